"""From what a caller gives to a Start: loads and checks the script, and applies what an amend inherits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from fanfold.compiler import decode
from fanfold.compiler.imports import FORWARDS
from fanfold.contract.entries import Compiled
from fanfold.contract.errors import FanfoldError
from fanfold.contract.program import Checked
from fanfold.contract.settings import Settings
from fanfold.contract.values import listing
from fanfold.host import config, control, holes, provisions
from fanfold.host.reader import Reader
from fanfold.host.scripts import Desk, Loaded, Script
from fanfold.host.starts import RunSettings, Start
from fanfold.journal import StoredRun
from fanfold.sandbox import installed_prelude


@dataclass(frozen=True)
class Preparer:
    """In each method, `more` are further fields of the Start."""

    desk: Desk

    async def check(
        self, script: Script | Loaded, snippet: bool = False, folder: Path | None = None
    ) -> tuple[Checked, Loaded]:
        """`folder` is where its imports start from, if it is given as text."""

        def work() -> tuple[Checked, Loaded]:
            if isinstance(script, str | bytes):
                return self.desk.check(loaded := Loaded(script, folder=folder), snippet=snippet), loaded
            return self.desk.check(loaded := self.desk.load(script), snippet=snippet), loaded

        return await run_sync(work, abandon_on_cancel=True)

    async def new(
        self,
        script: Script | Loaded,
        name: str | None,
        settings: Settings,
        snippet: bool = False,
        folder: Path | None = None,
        **more: Any,
    ) -> Start:
        checked, loaded = await self.check(script, snippet, folder)
        if checked.program is None:
            raise checked.refusal()
        provisions.require(checked.program, self.desk.functions, settings, is_real=not more.get("dry_run"))
        earlier = more.get("earlier")
        name = name or loaded.name or (earlier and earlier.name) or "workflow"
        workspace = control.workspace_of(earlier) if earlier else self.desk.workspace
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
        self, stored: StoredRun, script: Script | Loaded | None, name: str | None, given: RunSettings, **more: Any
    ) -> Start:
        with Reader(stored) as reader:
            header, compiled, prelude = reader.header(), reader.script(), reader.prelude()
        settings = self.settings_for(given, header.settings)
        source, program, workspace = compiled.source, compiled.program, control.workspace_of(header)
        if script is not None:
            folder = workspace / program.folder if program.files else None
            start = await self.new(script, name, settings, folder=folder, earlier=header, **more)
            if lost := holes.dropped_fills(compiled, Compiled(start.source, start.program)):
                advice = f"Run {stored.id} has them: amend that with no script, or fill the holes again."
                start.notices.append(f"This script drops the bodies that were filled in for {listing(lost)}. {advice}")
            return start
        provisions.require(program, self.desk.functions, settings, is_real=not more.get("dry_run"))
        path = Path(header.script_path) if header.script_path else None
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
        elif edited := [name for name, text in program.files.items() if _was_edited(workspace / name, text)]:
            advice = "Give the script again to use what is there now."
            start.notices.append(f"This uses what was stored of {listing(edited)}, which has been edited. {advice}")
        return start

    def settings_for(self, given: RunSettings, inherited: Mapping[str, Any] | None = None) -> Settings:
        if unknown := given.keys() - RunSettings.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return config.apply(replace(self.desk.settings, **(inherited or {})), given, "The run's settings")


def _was_edited(path: Path, source: str) -> bool:
    try:
        return (
            not source.startswith(FORWARDS) and path.is_file() and decode(path.read_bytes()).split() != source.split()
        )
    except (OSError, ValueError, FanfoldError):
        return False
