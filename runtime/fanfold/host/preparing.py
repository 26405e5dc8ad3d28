"""From what a caller gives to a Start: loads and checks the script, and applies what an amend inherits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from fanfold.compiler import Compiler, decode
from fanfold.contract.errors import FanfoldError
from fanfold.contract.program import Checked
from fanfold.contract.settings import Settings
from fanfold.host import config, control, scripts
from fanfold.host.reader import Reader
from fanfold.host.scripts import Script
from fanfold.host.starts import RunSettings, Start
from fanfold.journal import StoredRun
from fanfold.sandbox import installed_prelude


@dataclass(frozen=True)
class Preparer:
    """In each method, `more` are further fields of the Start."""

    workspace: Path
    settings: Settings
    compiler: Compiler

    async def check(self, script: Script, snippet: bool = False) -> tuple[Checked, scripts.Loaded]:
        def work() -> tuple[Checked, scripts.Loaded]:
            loaded = scripts.load(script, self.workspace, self.settings.limits.script_bytes)
            return self.compiler.check(loaded.content, snippet=snippet), loaded

        return await run_sync(work, abandon_on_cancel=True)

    async def new(
        self, script: Script, name: str | None, settings: Settings, snippet: bool = False, **more: Any
    ) -> Start:
        checked, loaded = await self.check(script, snippet)
        if checked.program is None:
            raise checked.refusal()
        earlier = more.get("earlier")
        name = name or loaded.name or (earlier and earlier.name) or "workflow"
        workspace = control.workspace_of(earlier) if earlier else self.workspace
        return Start(
            workspace,
            name,
            checked.source,
            checked.program,
            checked.diagnostics,
            loaded.path,
            settings,
            installed_prelude(),
            **more,
        )

    async def amending(
        self, stored: StoredRun, script: Script | None, name: str | None, given: RunSettings, **more: Any
    ) -> Start:
        with Reader(stored) as reader:
            header, compiled, prelude = reader.header(), reader.script(), reader.prelude()
        settings = self.settings_for(given, header.settings)
        if script is not None:
            return await self.new(script, name, settings, earlier=header, **more)
        path = Path(header.script_path) if header.script_path else None
        source, program = compiled.source, compiled.program
        workspace = control.workspace_of(header)
        start = Start(
            workspace,
            name or header.name,
            source,
            program,
            header.diagnostics,
            path,
            settings,
            prelude,
            earlier=header,
            **more,
        )
        if path and _was_edited(path, source):
            start.notices.append(
                f"This uses the stored script, although {path} has been edited. Give that file to use it."
            )
        return start

    def settings_for(self, given: RunSettings, inherited: Mapping[str, Any] | None = None) -> Settings:
        if unknown := given.keys() - RunSettings.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return config.apply(replace(self.settings, **(inherited or {})), given, "The run's settings")


def _was_edited(path: Path, source: str) -> bool:
    try:
        return path.is_file() and decode(path.read_bytes()).split() != source.split()
    except (OSError, ValueError, FanfoldError):
        return False
