"""Runs one call's commands in order, on today's files or without the changes, and gives their outputs as lines."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fanfold.agents.toolbox import shell_result
from fanfold.contract.values import well_formed
from fanfold.evidence import command_lines, noise
from fanfold.evidence.steps import Step, command_result
from fanfold.evidence.vantage import Vantages
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.rehearsing.rehearsals import CannotRehearse, Rehearsal, Rehearsals


class Lane(NamedTuple):
    """A call's commands follow one another in it, so each finds what the earlier ones built or left in TMPDIR."""

    with_changes: bool = True
    take: int = 0
    shifted: bool = True
    """Whether it has the changes over which earlier amends took the call up."""


TODAY, CONTROL, FIRST = Lane(), Lane(with_changes=False), Lane(with_changes=False, shifted=False)


@dataclass
class Lanes:
    steps: Sequence[Step]
    """All the commands of one call."""
    vantages: Vantages
    rehearsals: Rehearsals
    root_in: Callable[[str], str]
    """The place's path in the run with this id."""
    to_here: Remapping
    """From the paths that the chain had before it travelled."""
    announce: Callable[[Step], None]
    _done: dict[tuple[Lane, Step], Rehearsal | CannotRehearse] = field(default_factory=dict)

    async def run(self, lane: Lane, step: Step) -> Rehearsal:
        """Raises CannotRehearse."""
        left, first = None, None
        for earlier in filter(can_be_run, self.steps[: self.steps.index(step)]):
            with suppress(CannotRehearse):
                # What leaves nothing behind on today's files is taken to leave nothing on any.
                if (run := await self._run_after(TODAY, earlier, first)).aftermath.left:
                    first = run.aftermath.left
                    left = (await self._run_after(lane, earlier, left)).aftermath.left or left
        return await self._run_after(lane, step, left)

    async def _run_after(self, lane: Lane, step: Step, left: Path | None) -> Rehearsal:
        if isinstance(done := self._done.get(key := (lane, step)), CannotRehearse):
            raise done
        if done is None:
            assert step.invocation
            vantage = await self.vantages.of(step if lane.shifted else replace(step, shifts=()))
            view = vantage.today if lane.with_changes else vantage.control
            view = view._replace(follows_commits=command_lines.names_a_range(step.text))
            what = step.invocation._replace(argv=tuple(map(self._moved(step), step.invocation.argv)))
            if lane == TODAY:
                self.announce(step)
            try:
                done = self._done[key] = await self.rehearsals.run(self.vantages.place, view, what, left, lane.take)
            except CannotRehearse as error:
                self._done[key] = error
                raise
        return done

    def lines(self, step: Step, run: Rehearsal | None = None) -> list[str]:
        """What a run shows, or with none what the step was shown."""
        if run is None:
            text = self._moved(step)(self.to_here(str(step.shown)))
        else:
            text = well_formed(shell_result(run.finished)) if step.tool else command_result(run.finished)
            text = self.to_here(text)  # A file may hold such a path, and show it on both sides.
        lines = text.split("\n")
        if command_lines.uses_git(step.text):
            lines = command_lines.without_tracking(lines)
        if command_lines.lists(step.text):
            lines = list(map(command_lines.without_bookkeeping, lines))
        return noise.in_path_order(lines, self._is_path) if command_lines.searches(step.text) else lines

    def _is_path(self, word: str) -> bool:
        place = self.vantages.place
        path = posixpath.normpath(word.removeprefix(f"{place.address}/"))
        return bool(word) and (path in self.vantages.changes or place.has(path) or ("/" in word and " " not in word))

    def _moved(self, step: Step) -> Remapping:
        return Remapping({Path(self.root_in(step.ran.run)): self.vantages.place.root})


def can_be_run(step: Step) -> bool:
    return not (step.failed or command_lines.only_installs(step.text))
