"""Each kind of back end, thinking with one scripted model. The real adapters run with only loopback and dummy keys."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from backends.any_model import AnyModel
from clients import loopback
from clients.installing import QUIET_CODEX, install

ADAPTERS = (
    "@agentclientprotocol/claude-agent-acp@0.117.1",
    "@agentclientprotocol/codex-acp@2.13.0",
    f"node-linux-{'arm64' if os.uname().machine == 'aarch64' else 'x64'}@22.24.0",
)
MODELS = {
    "chat": "chat:small",
    "responses": "responses:gpt-5.2",
    "plain": "plain:",
    "claude-code": "claude-code:",
    "codex": "codex:",
}
KEYS = {"LAB_KEY": "dummy-lab-key", "ANTHROPIC_API_KEY": "dummy-claude-key", "OPENAI_API_KEY": "dummy-openai-key"}


@pytest.fixture
def model():
    server = AnyModel()
    yield server
    server.close()


class Lab:
    """The library, with the providers `chat`, `responses` and `plain`. Its methods are the project's."""

    def __init__(self, project, model):
        self.project, self.model = project, model
        self.sessions = project.base / "sessions"
        self.settings = {
            "providers": {
                "chat": {"api": "openai-chat", "base_url": f"{model.url}/v1", "api_key_env": "LAB_KEY"},
                "responses": {"api": "openai-responses", "base_url": f"{model.url}/v1", "api_key_env": "LAB_KEY"},
                "plain": self.agent(),
            }
        }

    def agent(self, *lacks):
        program = str(Path(__file__).with_name("plain_agent.py"))
        command = [sys.executable, "-I", "-S", program, self.model.url, str(self.sessions), *lacks]
        self.sessions.mkdir(exist_ok=True)
        return {"api": "acp", "command": command, "writable": [str(self.sessions)]}

    def lacking(self, *lacks):
        self.settings["providers"]["plain"] = self.agent(*lacks)

    def __getattr__(self, name):
        method = getattr(self.project, name)
        return lambda *given, **options: method(*given, **{"settings": self.settings, "client": None} | options)

    def configure(self):
        """Writes the settings to the user's config.toml, for the command line."""
        lines = [
            f"providers.{name}.{key} = {json.dumps(value)}"
            for name, table in self.settings["providers"].items()
            for key, value in table.items()
        ]
        (folder := Path(self.project.env["HOME"], ".config/fanfold")).mkdir(parents=True, exist_ok=True)
        self.project.env |= {"XDG_CONFIG_HOME": str(folder.parent), "LAB_KEY": KEYS["LAB_KEY"]}
        (folder / "config.toml").write_text("\n".join(lines))


@pytest.fixture
def lab(project, model, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "CODEX_", "CLAUDE"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LAB_KEY", KEYS["LAB_KEY"])
    project.commit({"a.txt": "one\n", "b.txt": "two\n"})
    return Lab(project, model)


class Backend:
    """The command line, on one kind of back end."""

    def __init__(self, kind, lab):
        self.kind, self.name, self.project, self.model = kind, MODELS[kind], lab.project, lab.model
        self.is_real = kind in ("claude-code", "codex")
        lab.configure()
        self.project.env |= KEYS

    def use_adapters(self, programs):
        env, url = self.project.env, self.model.url
        env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
        env |= {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        env |= {"CLAUDE_CODE_MAX_RETRIES": "0"}
        (folder := Path(env["HOME"], ".codex")).mkdir()
        (folder / "config.toml").write_text(f"""
            {QUIET_CODEX}
            [model_providers.scripted]
            name = "scripted"
            base_url = "{url}/v1"
            wire_api = "responses"
            env_key = "OPENAI_API_KEY"
            request_max_retries = 0
            stream_max_retries = 0
        """)

    @contextmanager
    def started(self, *words):
        if not self.is_real:
            yield self.project.spawn(*words)
            return
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command, where = [sys.executable, "-m", "fanfold", *words], {"cwd": self.project.dir, "env": self.project.env}
        with loopback.started(command, [self.model], **pipes, **where) as process:
            yield process

    def json(self, *words, status=0):
        with self.started(*words, "--json") as process:
            stdout, stderr = process.communicate(timeout=240)
        assert process.returncode == status and "Traceback" not in stderr, f"{stdout[-2000:]}\n{stderr[-3000:]}"
        return json.loads(stdout)

    def running(self, script, *flags):
        return "run", self.project.script(script), "--yes", "--model", self.name, *flags

    def run(self, script, *flags, status=0):
        return self.json(*self.running(script, *flags), status=status)

    def amend(self, script=None, *flags, status=0):
        return self.json(
            "amend", "last", *[self.project.script(script or "")] * bool(script), "--yes", *flags, status=status
        )


def _marked(kind):
    return pytest.param(kind, marks=pytest.mark.real if kind in ("claude-code", "codex") else pytest.mark.slow)


def _backend(request, lab):
    backend = Backend(request.param, lab)
    if backend.is_real:
        backend.use_adapters(install(request.config, *ADAPTERS) / "node_modules/.bin")
    return backend


@pytest.fixture(params=list(map(_marked, MODELS)))
def backend(request, lab):
    return _backend(request, lab)


@pytest.fixture(params=list(map(_marked, ("claude-code", "codex"))))
def adapter(request, lab):
    return _backend(request, lab)
