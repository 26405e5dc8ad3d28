"""Compares what a repeated command writes with what it wrote: files that git counts, and what it builds."""

from __future__ import annotations

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.changes import Version, is_file
from fanfold.contract.entries import Wrote
from fanfold.contract.naming import is_scrap
from fanfold.evidence import command_lines
from fanfold.evidence.lanes import CONTROL, TODAY, Lane, Lanes
from fanfold.evidence.steps import Step
from fanfold.evidence.vantage import Vantage
from fanfold.workspace import ignored_files
from fanfold.workspace.rehearsing.aftermath import FILES
from fanfold.workspace.rehearsing.rehearsals import Rehearsal


@dataclass
class Written:
    """Its methods raise CannotRehearse."""

    lanes: Lanes
    ignored_changed: bool

    def recorded(self, step: Step) -> list[Wrote]:
        """All that was written while it ran, by any call."""
        log = self.lanes.vantages.files[step.ran.run].log[slice(*step.span)]
        return [fact for _, fact in log if isinstance(fact, Wrote)]

    async def unlike_the_record(self, step: Step, run: Rehearsal) -> set[str]:
        """The files that it leaves otherwise than it did, allowing for the changes."""
        own = (wrote for wrote in self.recorded(step) if wrote.calls == [step.ran.n])
        paths = {path for wrote in own for path in wrote.changes if is_file(path)} - set(run.aftermath.built)
        wrote = run.aftermath.wrote
        if not (paths := {path for path in paths | wrote.keys() if not is_scrap(path)}):
            return set()
        before, after = [(await self.lanes.vantages.of(step, after=side)).today for side in (False, True)]
        now = {path: wrote[path][1] if path in wrote else before.versions.get(path) for path in paths}
        return {path for path in paths if path not in after.versions or _blob(now[path]) != _blob(after.versions[path])}

    async def otherwise(self, step: Step, vantage: Vantage, todays: Sequence[Rehearsal]) -> list[str]:
        """The files that it would now write otherwise, because of the changes."""
        today, without = todays[0].aftermath.wrote, (await self.lanes.run(CONTROL, step)).aftermath.wrote
        patching, found = self.lanes.vantages.place.store.patching, []
        for path in sorted(await self.unlike_the_record(step, todays[0])):
            if any(other.aftermath.wrote.get(path) != today.get(path) for other in todays[1:]):
                continue
            if path in without:
                before = vantage.changes[path][1] if path in vantage.changes else without[path][0]
                after = today[path][1] if path in today else before
                is_same = _blob(after) in map(_blob, (without[path][1], patching.lay_over(without[path], before)))
            else:
                is_same = path not in today
            found += [path] * (not is_same or (self.ignored_changed and path in today))
        return found

    async def not_on_disk(self, step: Step) -> list[str]:
        """The ignored files and empty folders that it makes today, and that the place does not have just so."""
        today = await self.lanes.run(TODAY, step)
        return await run_sync(_unlike, today.aftermath.built, today, self.lanes.vantages.place.root)

    async def outdated_build(self, step: Step, *, or_rebuilt: bool) -> list[str]:
        """What it builds that is gone, or that the changes would alter. `or_rebuilt` adds what others have altered."""
        built = [
            path for path in await self.not_on_disk(step) if ignored_files.matters(path) and "coverage" not in path
        ]
        gone = {path for path in built if not self.lanes.vantages.place.has(path) and path[-1] != "/"}
        if any(command_lines.clears_away(later.text) for later in self.lanes.steps[self.lanes.steps.index(step) + 1 :]):
            built, gone = [path for path in built if path not in gone], set()
        # What has another name each time was never there.
        if (
            gone
            and self.ignored_changed
            and (gone := gone & {*(await self.lanes.run(Lane(take=1), step)).aftermath.built})
        ):
            return sorted(gone)
        today = await self.lanes.run(TODAY, step)
        if built and not or_rebuilt:
            built = await run_sync(_unlike, built, today, _files(await self.lanes.run(CONTROL, step)))
        varying = built and await run_sync(_unlike, built, today, _files(await self.lanes.run(Lane(take=1), step)))
        return sorted(set(built) - set(varying))


def _blob(version: Version) -> str:
    """Where a copy cannot keep modes, its files have none that counts."""
    return (version or "").partition(":")[2]


def _files(run: Rehearsal) -> Path | None:
    return run.aftermath.left and run.aftermath.left / FILES


def _unlike(paths: list[str], run: Rehearsal, folder: Path | None) -> list[str]:
    if not ((ours := _files(run)) and folder):
        return paths
    _, differing, missing = filecmp.cmpfiles(ours, folder, [path for path in paths if path[-1] != "/"], shallow=False)
    return sorted([*differing, *missing, *(path for path in paths if path[-1] == "/" and not (folder / path).is_dir())])
