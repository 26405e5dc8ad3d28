"""Prepares a run that is about to start: its checked script, arguments, settings and first events."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, cast

from fanfold.contract.cast import Cast, cast_of
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.entries import Compiled, Fact, Notice, Prelude, Rewinding, Started, StoredSettings
from fanfold.contract.lineup import Effort
from fanfold.contract.program import Needs, Program
from fanfold.contract.settings import PER_RUN, Settings
from fanfold.host.given_arguments import Arguments, bind, given_arguments
from fanfold.replay.overrides import Overrides


class RunSettings(TypedDict, total=False):
    """The settings that belong to one run. None, like leaving one out, means the default or the inherited value."""

    model: str | None
    effort: Effort | None
    concurrency: int | None
    max_asks: int | None
    max_tokens: int | None
    max_cost_usd: float | None
    cluster: str | None


def per_run(settings: Settings) -> StoredSettings:
    stored = {key: getattr(settings, key) for key in PER_RUN if key != "cluster" or settings.cluster}
    return cast(StoredSettings, stored)


@dataclass
class Start:
    """`earlier` is the header of the run that this one amends."""

    workspace: Path
    name: str
    source: str
    program: Program
    diagnostics: Sequence[Diagnostic]
    script_path: Path | None
    settings: Settings
    prelude: str
    args: Arguments | None = None
    earlier: Started | None = None
    overrides: Overrides = field(default_factory=Overrides)
    rewinding: Rewinding | None = None
    recheck: bool = True
    dry_run: bool = False
    unapproved: bool = False
    """Of a plan or a dry run: whether the commands that a pack recorded must be left alone."""
    id: str = field(default_factory=lambda: secrets.token_hex(5))
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        inherited = self.earlier.given if self.earlier else {}
        self._given = given_arguments(self.program, self.args, inherited)
        untouched = {name for name, value in self._given.items() if value is inherited.get(name)}
        self._bound, dropped = bind(self.program, self._given, untouched)
        if dropped:
            self.notices.append(
                f"The script's header no longer declares these inherited arguments: {', '.join(dropped)}."
            )
        if self.earlier and not self.earlier.dry_run:
            model, effort = self.earlier.settings["model"], self.earlier.settings.get("effort")
            advice = "Use --redo to replace it."
            if model != self.settings.model:
                kept = f"Work that {model} finished is kept, although the model is now {self.settings.model}."
                self.notices.append(f"{kept} {advice}")
            elif effort != self.settings.effort:
                self.notices.append(
                    f"Finished work is kept, although the effort is now {self.settings.effort}. {advice}"
                )

    @property
    def cast(self) -> Cast:
        return cast_of(self.program, self._bound, self.settings)

    @property
    def granted(self) -> Needs:
        return self.earlier.approved if self.earlier else Needs()

    def first_events(self) -> list[Fact]:
        earlier, path = self.earlier, self.script_path
        header = Started(
            run_id=self.id,
            chain_id=earlier.chain_id if earlier else self.id,
            amended_from=earlier.run_id if earlier else None,
            name=str(self.name),
            description=self.program.header.description,
            workspace=str(self.workspace),
            script_path=str(path) if path else None,
            script_file=path.relative_to(self.workspace).as_posix()
            if path and path.is_relative_to(self.workspace)
            else None,
            args=self._bound,
            given=self._given,
            settings=per_run(self.settings),
            dry_run=bool(self.dry_run),
            epoch=earlier.epoch if earlier else int(time.time() * 1000),
            seed=earlier.seed if earlier else secrets.token_hex(16),
            redo=list(self.overrides.redo),
            keep=list(self.overrides.keep),
            diagnostics=list(self.diagnostics),
            commands=self.program.needs.commands,
            approved=self.granted.joined(Needs() if self.dry_run else self.program.needs),
            recheck=bool(self.recheck),
            routes=self.cast.routes,
            plain_summaries=earlier.plain_summaries if earlier else True,
            token_target=self.settings.max_tokens,
            homes=earlier.homes if earlier else [],
            unapproved=self.unapproved,
        )
        script = Compiled(self.source, self.program), Prelude(self.prelude)
        return [header, *script, *filter(None, [self.rewinding]), *map(Notice, self.notices)]
