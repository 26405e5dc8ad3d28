"""What ACP leaves open, and Claude Code and Codex each do in a way of their own."""

from __future__ import annotations

import json
import os
import shlex
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from fanfold.agents.external.codex_log import CodexLog
from fanfold.agents.external.fields import list_at, object_at
from fanfold.contract.entries import Json
from fanfold.contract.program import Tools
from fanfold.contract.providers import Choice
from fanfold.models.keys import key_of
from fanfold.models.streams import tool_input
from fanfold.workspace.environment import is_withheld


@dataclass(frozen=True, kw_only=True)
class Latitude:
    """What one agent may do."""

    access: Tools
    is_confined: bool
    searches: int = 0
    is_briefed: bool = True
    """Whether it is to read the repository's instructions and settings."""


@dataclass(frozen=True)
class Adapter:
    """Any agent. `scratch` is its TMPDIR."""

    choice: Choice
    latitude: Latitude
    kept: Callable[[str], Path]
    """Gives a folder that stays the same from run to run, as its sessions need."""
    scratch: Path

    package: ClassVar[str] = ""
    is_known: ClassVar[bool] = False
    reports_dollars: ClassVar[bool] = False
    """Counted from the start of its process."""

    @property
    def how_to_install(self) -> str:
        if self.package:
            return f"With Node 22 or later, run: npm install -g @agentclientprotocol/{self.package}"
        return f"Install it, or correct `command` under [providers.{self.choice.via}] in your config.toml."

    @property
    def how_to_log_in(self) -> str:
        return f"Log in with {self.choice.provider.command[0]} itself, or name its key's variable in `api_key_env`."

    def keys(self) -> dict[str, str]:
        """The withheld variables that it is given. Raises Halt."""
        own = {name: value for name, value in os.environ.items() if is_withheld(name) and self._is_its_key(name)}
        if key := key_of(self.choice.via, provider := self.choice.provider):
            own[str(provider.api_key_env)] = key
        return own

    def _is_its_key(self, name: str) -> bool:
        return False

    def environment(self) -> dict[str, str]:
        """Raises Halt."""
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        direct = direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"]))
        return {"TMPDIR": str(self.scratch), "NO_PROXY": direct, "no_proxy": direct, **self.keys()}

    def writable(self) -> list[Path]:
        """Where it keeps its sessions."""
        return list(self.choice.provider.writable)

    def session_meta(self) -> Json:
        return {}

    def folder(self, root: Path) -> Path:
        """Where it is started, to work on the files in `root`."""
        return self.kept("empty") if self.latitude.access == "none" else root

    def prompt(self, text: str) -> list[str]:
        """One that starts with a slash would be run as a command of the agent's."""
        return [f"This is your task.\n\n{text}" if text.lstrip().startswith("/") else text]

    def complete(self, news: Json) -> Json:
        """News of a tool call, with what the agent has left out of it."""
        return news

    @property
    def mode(self) -> str | None:
        return None


class ClaudeCode(Adapter):
    package = "claude-agent-acp"
    is_known = reports_dollars = True

    _UNATTENDED = (
        *("EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "AskUserQuestion"),
        *("ScheduleWakeup", "CronCreate", "CronDelete", "CronList", "RemoteTrigger"),
        *("Agent", "Task", "ListAgents", "SendMessage", "Workflow"),
    )
    """Tools that wait for a person, leave the folder, act after the ask, or start agents that no budget would see."""

    @property
    def how_to_log_in(self) -> str:
        return f"Set ANTHROPIC_API_KEY, or run: {shlex.join(self.choice.provider.command)} --cli auth login"

    def _is_its_key(self, name: str) -> bool:
        return name.startswith(("ANTHROPIC_", "CLAUDE_CODE_OAUTH_")) or name == "AWS_BEARER_TOKEN_BEDROCK"

    def environment(self) -> dict[str, str]:
        lines = [f". {shlex.quote(users)}"] if (users := os.environ.get("CLAUDE_ENV_FILE")) else []
        (prologue := self.scratch / ".prologue").write_text("\n".join([*lines, shlex.join(["unset", *self.keys()])]))
        return super().environment() | {
            "CLAUDE_ENV_FILE": str(prologue),
            "CLAUDE_CODE_TMPDIR": str(self.scratch),
            "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # A recheck starts each command at the top.
        }

    def writable(self) -> list[Path]:
        home = _folder("CLAUDE_CONFIG_DIR", ".claude")
        return [*super().writable(), home / "projects", *_existing(home / ".credentials.json")]

    def session_meta(self) -> Json:
        may, barred = self.latitude, list(self._UNATTENDED)
        barred += ["WebSearch", "WebFetch"] * (not may.searches)
        if may.access != "full":
            barred += ["Edit", "Write", "NotebookEdit", *["Bash", "Monitor"] * (not may.is_confined)]
        options: Json = {"disallowedTools": barred, "promptSuggestions": False}
        if may.access == "none":
            options["tools"] = ["WebSearch", "WebFetch"] * bool(may.searches)
        if not may.is_briefed:
            options["settingSources"] = ["user"]
        return {"claudeCode": {"options": options}}

    def prompt(self, text: str) -> list[str]:
        """It would send along any file that the last block mentions as `@path`, whatever its tools."""
        return [*super().prompt(text), *["(That is the whole message.)"] * ("@" in text)]

    @property
    def mode(self) -> str:
        return "default"


class Codex(Adapter):
    package = "codex-acp"
    is_known = True

    _OFF = "shell_snapshot", "goals", "multi_agent", "multi_agent_v2"
    """No budget would see a subagent, and a goal goes on after the ask."""

    @cached_property
    def _logs(self) -> Path:
        return Path(tempfile.mkdtemp(prefix=".log-", dir=self.scratch))

    @cached_property
    def _log(self) -> CodexLog:
        return CodexLog(self._logs)

    def complete(self, news: Json) -> Json:
        return self._log.complete(news)

    def folder(self, root: Path) -> Path:
        """Its adapter always trusts a folder's settings, in which a worker could write to its critic."""
        own = {(folder / ".codex").resolve() for folder in (root, *root.parents)} - {_folder("CODEX_HOME", ".codex")}
        is_exposed = self.latitude.access == "readonly" and not self.latitude.is_briefed and any(map(Path.is_dir, own))
        return self.kept("empty") if is_exposed else super().folder(root)

    @property
    def how_to_log_in(self) -> str:
        """A key in its environment is not enough."""
        variable = next(iter(self.keys()), "OPENAI_API_KEY")
        return f"Run: printenv {variable} | {shlex.join(self.choice.provider.command)} cli login --with-api-key"

    def _is_its_key(self, name: str) -> bool:
        return name in ("CODEX_API_KEY", "OPENAI_API_KEY")

    def environment(self) -> dict[str, str]:
        config, may = tool_input(os.environ.get("CODEX_CONFIG", "")), self.latitude
        policy = object_at(config, "shell_environment_policy")
        # A snapshot of the shell, or a login shell, would bring the keys back.
        config |= {
            "shell_environment_policy": policy | {"exclude": [*list_at(policy, "exclude"), *self.keys()]},
            "features": object_at(config, "features") | dict.fromkeys(self._OFF, False),
            "agents": object_at(config, "agents") | {"enabled": False},
            "allow_login_shell": False,
        }
        config["features"] |= {"shell_tool": False} if may.access == "none" else {}
        config |= {} if may.searches else {"web_search": "disabled"}
        config |= {} if may.is_briefed else {"project_doc_max_bytes": 0, "skills": {"include_instructions": False}}
        return super().environment() | {
            "APP_SERVER_LOGS": str(self._logs),
            "CODEX_ACP_PROMPT_SUGGESTIONS": "false",  # Each is a request, with the whole conversation.
            "CODEX_CONFIG": json.dumps(config),
            "CODEX_SQLITE_HOME": str(self.kept("codex")),
        }

    def writable(self) -> list[Path]:
        (home := _folder("CODEX_HOME", ".codex")).mkdir(parents=True, exist_ok=True)
        (identity := home / "installation_id").touch()
        folders = home / "sessions", home / "thread-writer-locks", self.kept("codex")
        return [*super().writable(), *folders, identity, *_existing(home / "auth.json")]

    @property
    def mode(self) -> str:
        if self.latitude.is_confined:  # Its own sandbox cannot start within that.
            return "agent-full-access"
        return "workspace-write" if self.latitude.access == "full" else "read-only"


def kind_of(choice: Choice) -> type[Adapter]:
    """By the command, or else by the provider's name, since the command may be a wrapper."""
    known: dict[str, type[Adapter]] = {"claude-code": ClaudeCode, "codex": Codex}
    named = (kind for kind in known.values() if any(kind.package in word for word in choice.provider.command))
    return next(named, known.get(choice.via, Adapter))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).resolve()


def _existing(path: Path) -> list[Path]:
    return [path] if path.is_file() else []
