"""A scratch workspace with its own state folder, driven through the library or the command line."""

import json
import os
import subprocess
import sys
import time
from functools import cached_property

import anyio

import fanfold
from fake_claude import FakeClaude
from fanfold.testing import ScriptedAgents

DUMMY_KEY = "not-a-real-key"


def eventually(condition, seconds=60):
    """Waits for something that another process will do, and returns it."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return value


def ran_live(summary, kind="ask"):
    return sorted(call.name for call in summary.calls if call.kind == kind and not call.reused)


class Project:
    """Library calls use `agents`, or with `sdk=True` the real SDK and `claude`.

    The command line always uses `claude`.
    """

    def __init__(self, base):
        self.base, self.dir, self.home, self.bin = base, base / "workspace", base / "state", base / "bin"
        self.agents = ScriptedAgents()
        self.functions = []
        self._children = []
        self.dir.mkdir()
        self.bin.mkdir()
        self.env = {
            "PATH": os.pathsep.join(
                dict.fromkeys([str(self.bin), os.path.dirname(sys.executable), *os.get_exec_path()])
            ),
            "HOME": str(base / "home"),
            "LANG": "C.UTF-8",
            "FANFOLD_HOME": str(self.home),
        }

    @cached_property
    def claude(self):
        server = FakeClaude()
        self.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": DUMMY_KEY}
        return server

    def close(self):
        for child in self._children:
            child.kill()
            child.communicate()
        if "claude" in vars(self):
            self.claude.shutdown()
            self.claude.server_close()

    # Files and programs.

    def write(self, files):
        for name, content in files.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.dir / name).read_bytes().decode()

    def git(self, *words):
        command = ["git", "-c", "user.name=tests", "-c", "user.email=tests@example.com", *words]
        return subprocess.run(command, cwd=self.dir, env=self.env, check=True, capture_output=True, text=True).stdout

    def commit(self, files=None):
        """Makes the workspace a repository, if it is not one yet, and commits everything."""
        self.write(files or {})
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "A commit")

    def program(self, name, body="true"):
        """Puts a shell script on PATH, whose runs `runs_of` counts."""
        (self.bin / name).write_text(f"#!/bin/sh\nprintf . >> '{self.bin / name}.runs'\n{body}\n")
        (self.bin / name).chmod(0o755)

    def runs_of(self, name):
        tally = self.bin / f"{name}.runs"
        return tally.stat().st_size if tally.exists() else 0

    def script(self, source, name="script.ts"):
        """Saves a script outside the workspace."""
        (self.base / name).write_bytes(source if isinstance(source, bytes) else source.encode())
        return str(self.base / name)

    # The library.

    def runtime(self, *, sdk=False, **options):
        client = self.agents
        if sdk:
            import anthropic

            client = anthropic.AsyncAnthropic(base_url=self.claude.url, api_key=DUMMY_KEY)
        defaults = {"approve": fanfold.allow_all, "client": client, "home": self.home, "wait_for_answers": False}
        return fanfold.Runtime(self.dir, functions=self.functions, **(defaults | options))

    def _call(self, method, *given, sdk=False, settings=None, **options):
        client = {"client": options.pop("client")} if "client" in options else {}

        async def main():
            async with self.runtime(sdk=sdk, settings=settings, **client) as runtime:
                with anyio.fail_after(120):
                    started = await getattr(runtime, method)(*given, **options)
                    return await started.wait() if isinstance(started, fanfold.Run) else started

        summary = anyio.run(main)
        assert not (summary.error and summary.error.code == "InternalError"), summary.error.message
        assert not (sdk and self.claude.objections), self.claude.objections
        return summary

    def run(self, script, **options):
        return self._call("create", script, **options)

    def eval(self, code, **options):
        return self._call("eval", code, **options)

    def resume(self, earlier, **options):
        return self._call("resume", earlier.run_id, **options)

    def amend(self, earlier, script=None, **options):
        return self._call("amend", earlier.run_id, script, **options)

    def plan(self, earlier, script=None, **options):
        return self._call("plan", earlier.run_id, script, **options)

    # The command line.

    def spawn(self, *words, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "fanfold", *words]
        self._children.append(subprocess.Popen(command, **({"cwd": self.dir, "env": self.env} | pipes | options)))
        return self._children[-1]

    def cli(self, *words, status=0, stdin=None):
        """Runs the command to its end, and returns its `stdout` and `stderr`."""
        child = self.spawn(*words, **({} if stdin is None else {"stdin": subprocess.PIPE}))
        stdout, stderr = child.communicate(stdin, timeout=120)
        assert "Traceback" not in stderr, stderr
        assert child.returncode == status, f"exit {child.returncode}\n{stdout[-2000:]}\n{stderr[-2000:]}"
        return subprocess.CompletedProcess(words, status, stdout, stderr)

    def json(self, *words, **options):
        return json.loads(self.cli(*words, "--json", **options).stdout)
