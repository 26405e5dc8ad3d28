"""A script, from the forms in which callers give it, and its check in the workspace's surroundings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from fanfold.compiler import Compiler, Surroundings
from fanfold.compiler.surroundings import Scope, read_bytes
from fanfold.contract.errors import Refused
from fanfold.contract.program import Checked
from fanfold.contract.settings import Settings
from fanfold.embedding.declarations import declare
from fanfold.embedding.gadgets import MCP
from fanfold.embedding.python_functions import Functions
from fanfold.host import config

Script: TypeAlias = str | bytes | os.PathLike[str]
"""A script's text, or the path of its file."""


@dataclass(frozen=True)
class Loaded:
    content: str | bytes
    path: Path | None = None
    folder: Path | None = None
    """Where its imports start from, if it has no file."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """By name: texts that count, whatever their files now hold."""

    @property
    def name(self) -> str | None:
        if self.path is None:
            return None
        return (
            self.path.stem
            if self.path.suffix in (".js", ".mjs")
            else self.path.name.removesuffix(".ts").removesuffix(".dwf")
        )


@dataclass(frozen=True)
class Desk:
    """Where one workspace's scripts are read and checked."""

    workspace: Path
    settings: Settings
    functions: Functions
    compiler: Compiler

    @cached_property
    def declarations(self) -> str:
        return declare(self.functions)

    @property
    def surroundings(self) -> Surroundings:
        workspace, user = self.workspace, config.config_folder()
        claude = workspace / ".claude", Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        saved: dict[Path, Scope] = {
            own / "workflows": "project" for own in (workspace / ".fanfold", workspace / ".zcode", claude[0])
        }
        for folder in (user, user / ".zcode", Path.home() / ".zcode", claude[1]):
            saved.setdefault(folder / "workflows", "global")
        return Surroundings(
            workspace,
            self.settings.limits,
            saved,
            [folder / "agents" for folder in claude],
            {name: function.acts for name, function in self.functions.items()},
            self.declarations,
            [MCP + name for name in self.settings.mcp_servers],
        )

    def load(self, script: Script | Loaded) -> Loaded:
        """Reads a file once, so that what is checked, approved, stored and run is the same bytes."""
        if isinstance(script, Loaded):
            return script
        if isinstance(script, str | bytes):
            return Loaded(script)
        try:
            path = self.workspace / Path(script).expanduser()
            with path.open("rb") as file:
                return Loaded(read_bytes(file, self.settings.limits.script_bytes), path.resolve())
        except (OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or error
            message = f"The script {os.fspath(script)} cannot be read: {why}. Check the path."
            raise Refused("NotFound", message) from error

    def check(self, loaded: Loaded, *, snippet: bool = False) -> Checked:
        around = replace(self.surroundings, kept=loaded.kept)
        is_file = loaded.path is not None and loaded.path.is_file()  # A pipe has a path too.
        path = loaded.path if is_file else None
        return self.compiler.check(loaded.content, around, path=path, folder=loaded.folder, snippet=snippet)
