"""Pinned copies of the real clients, run with only loopback, an empty environment, a new HOME and dummy keys."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from clients import loopback, models
from clients.installing import QUIET_CODEX, install
from project import DUMMY_KEY

CLAUDE_CODE, CODEX = "@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3"
MANUAL = (Path(__file__).parents[2] / "docs/mcp.md").read_text()


def documented(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", MANUAL)


@pytest.fixture(scope="session")
def installed(pytestconfig):
    """Gives the path of a package's native program."""
    return lambda package, program: str(min(install(pytestconfig, package).glob(f"node_modules/{program}")))


class Client:
    """`fanfold` on its PATH notes the key that it was given, and points the agents at the project's stand-in."""

    def __init__(self, project, program):
        self.project, self.program = project, program
        self.home = Path(project.env["HOME"])
        self.home.mkdir(exist_ok=True)
        noted = f"printf %s \"$ANTHROPIC_API_KEY\" > '{project.base}/key'"
        places = f"ANTHROPIC_BASE_URL={project.claude.url} FANFOLD_HOME='{project.home}'"
        project.program("fanfold", f"{noted}\n{places} exec '{sys.executable}' -m fanfold \"$@\"")
        project.commit({"a.txt": "one\n"})
        self.env = {name: project.env[name] for name in ("PATH", "HOME", "LANG")} | {"ANTHROPIC_API_KEY": DUMMY_KEY}

    @contextmanager
    def started(self, model, *words, **options):
        options = {"cwd": self.project.dir, "env": self.env, "stdin": subprocess.DEVNULL} | options
        with model, loopback.started([self.program, *words], [model, self.project.claude], **options) as process:
            yield process
        if model.fault:
            raise model.fault

    def run(self, model, *words):
        with self.started(model, *words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            said = process.communicate(timeout=180)[0]
        assert process.returncode == 0 and model.ended.is_set(), said
        return model


class ClaudeCode(Client):
    def prepare(self, plot, *flags):
        """`flags` are added to the server's."""
        entry = json.loads(documented("json")[0])
        entry["mcpServers"]["fanfold"]["args"] += flags
        settings = {"enabledMcpjsonServers": ["fanfold"], "permissions": {"allow": ["mcp__fanfold"]}}
        self.project.write({".mcp.json": json.dumps(entry)})
        (self.home / ".claude").mkdir()
        (self.home / ".claude/settings.json").write_text(json.dumps(settings))
        answered = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [DUMMY_KEY]},
            "projects": {str(self.project.dir): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(answered))
        model = models.Messages(plot)
        self.env |= {"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        self.env |= {"DISABLE_AUTOUPDATER": "1"}
        return model

    def play(self, plot, *flags):
        return self.run(self.prepare(plot, *flags), "--print", "Go.")


class Codex(Client):
    def play(self, plot, *flags, unattended=True, more=""):
        model = models.Responses(plot)
        entry, approving = documented("toml")
        settings = f"""
            {QUIET_CODEX}
            model_providers.scripted = {{ name = "scripted", base_url = "{model.url}/v1", wire_api = "responses" }}
        """
        entry = entry.replace('["mcp"]', json.dumps(["mcp", *flags])) + approving * unattended
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(f"{settings}\n{entry}{more}")
        return self.run(model, "exec", "Go.")


@pytest.fixture
def claude_code(project, installed):
    return ClaudeCode(project, installed(CLAUDE_CODE, "@anthropic-ai/claude-code-linux-*/claude"))


@pytest.fixture
def codex(project, installed):
    return Codex(project, installed(CODEX, "@openai/codex-linux-*/vendor/*/bin/codex"))
