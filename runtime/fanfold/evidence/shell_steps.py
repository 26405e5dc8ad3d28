"""Rechecks commands: runs each on today's files, and if it goes otherwise, again without the changes."""

from __future__ import annotations

import filecmp
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync

from fanfold.agents.toolbox import shell_result
from fanfold.contract import naming
from fanfold.contract.changes import Changes, Version, is_file
from fanfold.contract.entries import Wrote
from fanfold.contract.errors import FanfoldError
from fanfold.contract.values import well_formed
from fanfold.evidence import command_lines, noise
from fanfold.evidence.differences import Difference, Untold
from fanfold.evidence.steps import Step, command_result
from fanfold.evidence.vantage import Vantage, Vantages
from fanfold.replay.freshness import Case
from fanfold.workspace import ignored_files, leftovers
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.rehearsing.aftermath import FILES
from fanfold.workspace.rehearsing.rehearsals import CannotRehearse, OutOfTime, Rehearsal, Rehearsals

_MOST_TAKES = 4
_MOST_SUSPECTS = 200


class _Side(Enum):
    TODAY = auto()
    CONTROL = auto()
    AS_CHECKED_OUT = auto()
    """Today's files, with HEAD and the index as they are now."""


class _Lane(NamedTuple):
    """A call's commands follow one another in it, so each finds what the earlier ones built or left in TMPDIR."""

    side: _Side = _Side.TODAY
    take: int = 0


@dataclass
class ShellSteps:
    steps: Sequence[Step]
    """All the commands of one call."""
    vantages: Vantages
    case: Case
    rehearsals: Rehearsals
    root_in: Callable[[str], str]
    """The place's path in the run with this id."""
    announce: Callable[[Step], None]
    _done: dict[tuple[_Lane, Step], Rehearsal | CannotRehearse] = field(default_factory=dict)

    async def check(self, step: Step, vantage: Vantage) -> Difference | Untold | None:
        changed = vantage.changes
        if command_lines.only_installs(step.text):  # It needs a registry, and only its manifests can bear on it.
            causes = command_lines.manifests(changed)
            is_gone = any(map(leftovers.is_remade, self.case.vanished)) and not step.tool
            return Difference(step, causes, "installs something else") if causes or is_gone else None
        if step.failed:
            return Untold(step, "it did not finish the first time")
        try:
            return await self._check(step, vantage)
        except CannotRehearse as error:
            return Untold(step, str(error), passing=isinstance(error, OutOfTime))

    async def writes(self, step: Step) -> Changes | None:
        """What it writes on today's files, if it can be run there and ends as it did."""
        if not (step.failed or command_lines.only_installs(step.text)):
            with suppress(CannotRehearse):
                today = await self._run(_Lane(), step)
                return today.aftermath.wrote if self._lines(step, today)[-1] == self._lines(step)[-1] else None
        return None

    async def _check(self, step: Step, vantage: Vantage) -> Difference | Untold | None:
        todays, record = [await self._run(_Lane(), step)], self._lines(step)
        if self._lines(step, todays[0]) == record and not await self._unlike_the_record(step, todays[0]):
            return await self._check_build(step, vantage, todays[0])
        controls = [await self._run(_Lane(_Side.CONTROL), step)]
        while True:
            outputs = [[self._lines(step, one) for one in side] for side in (todays, controls)]
            found = await run_sync(noise.weigh, record, outputs[0], outputs[1])
            writes = await self._other_writes(step, vantage, todays, controls[0])
            obstacle = found.foreign and command_lines.obstacle(step.text, set(outputs[0][0]) - set(record))
            by_ignored = bool(self.case.ignored and found.foreign and not obstacle)
            if not (found.effect or writes or by_ignored):
                break
            is_shaky = found.is_shaky(with_foreign=by_ignored) and not writes
            if len(todays) >= (_MOST_TAKES if is_shaky else 2) or not await self._again(step, todays, controls):
                if await self._is_as_checked_out(step, vantage, record):
                    return None
                return await self._difference(step, vantage, todays[0], writes, by_changes=bool(found.effect))
        if why := obstacle or self._unfaithful(step, found, outputs[0][0], record):
            return Untold(step, why)
        return await self._check_build(step, vantage, todays[0])

    async def _again(self, step: Step, todays: list[Rehearsal], controls: list[Rehearsal]) -> bool:
        """Runs it once more, to see what varies by itself. False if it cannot be."""
        try:
            todays.append(await self._run(_Lane(_Side.TODAY, len(todays)), step))
            if len(todays) > 2:
                controls.append(await self._run(_Lane(_Side.CONTROL, len(controls)), step))
        except CannotRehearse:
            return False
        return True

    async def _is_as_checked_out(self, step: Step, vantage: Vantage, record: list[str]) -> bool:
        """Against the old HEAD, all that a pull brought looks like uncommitted work. A new run would not see that."""
        if command_lines.uses_git(step.text) and vantage.control.checkout:
            with suppress(CannotRehearse):
                run = await self._run(_Lane(_Side.AS_CHECKED_OUT), step)
                return self._lines(step, run) == record and not await self._unlike_the_record(step, run)
        return False

    def _unfaithful(self, step: Step, found: noise.Weighing, today: list[str], record: list[str]) -> str:
        """Why the copy cannot be trusted, where it went otherwise than the record even without the changes."""
        if not found.foreign:
            return ""
        if today[-1] != record[-1] and record[-1].endswith(" 0]"):
            return "it fails in the copy, even without the changes"
        lacking = [line for line in found.lacking if line.strip() and not command_lines.lists_the_installed(line)]
        if (lacking or today[-1] != record[-1]) and not any(self._beside_others(step)):
            return "it goes otherwise in the copy, even without the changes"
        return ""

    def _recorded_writes(self, step: Step) -> list[Wrote]:
        log = self.vantages.files[step.ran.run].log[slice(*step.span)]
        return [fact for _, fact in log if isinstance(fact, Wrote)]

    def _beside_others(self, step: Step) -> list[Wrote]:
        """What other calls may have written while it ran, and so shown it in part."""
        return [wrote for wrote in self._recorded_writes(step) if wrote.calls != [step.ran.n]]

    async def _unlike_the_record(self, step: Step, run: Rehearsal) -> set[str]:
        """The files that it leaves otherwise than it did, allowing for the changes."""
        own = (wrote for wrote in self._recorded_writes(step) if wrote.calls == [step.ran.n])
        paths = {path for wrote in own for path in wrote.changes if is_file(path)} - set(run.aftermath.built)
        wrote = {path: change for path, change in run.aftermath.wrote.items() if not leftovers.is_product(path)}
        if not (paths := {path for path in paths if not leftovers.is_product(path)} | wrote.keys()):
            return set()
        before, after = [(await self.vantages.of(step, after=side)).today for side in (False, True)]
        now = {path: wrote[path][1] if path in wrote else before.versions.get(path) for path in paths}
        return {p for p in paths if p not in after.versions or _blob(now[p]) != _blob(after.versions[p])}

    async def _other_writes(
        self, step: Step, vantage: Vantage, todays: list[Rehearsal], control: Rehearsal
    ) -> list[str]:
        """The files that it would now write otherwise, because of the changes."""
        today, without = todays[0].aftermath.wrote, control.aftermath.wrote
        patching, found = self.vantages.place.store.patching, []
        for path in sorted(await self._unlike_the_record(step, todays[0])):
            if any(other.aftermath.wrote.get(path) != today.get(path) for other in todays[1:]):
                continue
            if path in without:
                before = vantage.changes[path][1] if path in vantage.changes else without[path][0]
                after = today[path][1] if path in today else before
                is_same = _blob(after) in map(_blob, (without[path][1], patching.lay_over(without[path], before)))
            else:
                is_same = path not in today
            found += [path] * (not is_same or bool(self.case.ignored and path in today))
        return found

    async def _check_build(self, step: Step, vantage: Vantage, today: Rehearsal) -> Difference | None:
        """A script's command that would now build something else must run, or a later check judges the old build."""
        built = [path for path in today.aftermath.built if ignored_files.matters(path) and "coverage" not in path]
        if step.tool or not (built := await run_sync(_unlike, built, today, self.vantages.place.root)):
            return None
        if not self.case.ignored:
            left = (await self._run(_Lane(_Side.CONTROL), step)).aftermath.left
            built = await run_sync(_unlike, built, today, left / FILES) if left else built
        return Difference(step, sorted(vantage.changes), f"builds another {built[0]}") if built else None

    async def _difference(
        self, step: Step, vantage: Vantage, today: Rehearsal, writes: list[str], *, by_changes: bool
    ) -> Difference:
        then, now = self._lines(step), self._lines(step, today)
        clues = "\n".join([*set(then) ^ set(now), *writes])
        paths = await run_sync(self._likely, step, vantage.changes, clues) if by_changes or writes else []
        what = f"writes {writes[0]} otherwise" if writes and not by_changes else "gives another result"
        return Difference(step, paths, what, "\n".join(then), "\n".join(now))

    def _likely(self, step: Step, changes: Changes, clues: str) -> list[str]:
        """Of the changed files, the ones that are named, and then those that have the words which differ."""
        named = naming.command_paths(f"{step.text}\n{clues[:20_000]}", self.root_in(step.ran.run))
        words, objects = set(re.findall(rb"\w{2,}", os.fsencode(well_formed(clues)))), self.vantages.place.store.objects

        def rank(path: str) -> tuple[bool, int, bool, bool]:
            sides: list[set[bytes]] = [set(), set()]
            with suppress(FanfoldError):
                sides = [set(re.findall(rb"\w{2,}", (v and objects.contents(v)) or b"")) for v in changes[path]]
            return path in named, len(words & (sides[0] ^ sides[1])), path in self.case.changes, leftovers.is_code(path)

        ranks = {path: rank(path) for path in sorted(changes, key=lambda path: path not in named)[:_MOST_SUSPECTS]}
        best = [path for path in ranks if any(ranks[path][:2])] or list(ranks)
        return sorted(best, key=ranks.__getitem__, reverse=True)

    def _lines(self, step: Step, run: Rehearsal | None = None) -> list[str]:
        """What the model is shown by a run, or with none what it was shown."""
        place = self.vantages.place
        if run is None:
            text = Remapping({Path(self.root_in(step.ran.run)): place.root})(str(step.shown))
        else:
            text = well_formed(shell_result(run.finished)) if step.tool else command_result(run.finished)
        lines = text.split("\n")
        if not command_lines.lists(step.text):
            return lines
        lines = [line for line in lines if not command_lines.lists_a_cache(line)]

        def is_path(word: str) -> bool:
            path = posixpath.normpath(word.removeprefix(f"{place.root}/"))
            return bool(word) and (path in self.vantages.changes or place.has(path) or "/" in word) and " " not in word

        return noise.in_path_order(lines, is_path) if command_lines.searches(step.text) else lines

    async def _run(self, lane: _Lane, step: Step) -> Rehearsal:
        """Raises CannotRehearse."""
        left, first = None, None
        for earlier in self.steps[: self.steps.index(step)]:
            if not (earlier.failed or command_lines.only_installs(earlier.text)):
                with suppress(CannotRehearse):
                    # What leaves nothing behind on today's files is taken to leave nothing on any.
                    if (run := await self._run_after(_Lane(), earlier, first)).aftermath.left:
                        first = run.aftermath.left
                        left = (await self._run_after(lane, earlier, left)).aftermath.left or left
        return await self._run_after(lane, step, left)

    async def _run_after(self, lane: _Lane, step: Step, left: Path | None) -> Rehearsal:
        if isinstance(done := self._done.get(key := (lane, step)), CannotRehearse):
            raise done
        if done is None:
            assert step.invocation
            vantage, place = await self.vantages.of(step), self.vantages.place
            view = vantage.control if lane.side is _Side.CONTROL else vantage.today
            view = view._replace(checkout=None) if lane.side is _Side.AS_CHECKED_OUT else view
            moved = Remapping({Path(self.root_in(step.ran.run)): place.root})
            what = step.invocation._replace(argv=tuple(map(moved, step.invocation.argv)))
            if lane == _Lane():
                self.announce(step)
            try:
                done = self._done[key] = await self.rehearsals.run(place, view, what, left, lane.take)
            except CannotRehearse as error:
                self._done[key] = error
                raise
        return done


def _blob(version: Version) -> str:
    """Where a copy cannot keep modes, its files have none that counts."""
    return (version or "").partition(":")[2]


def _unlike(paths: list[str], run: Rehearsal, folder: Path) -> list[str]:
    if not run.aftermath.left:
        return []
    _, differing, missing = filecmp.cmpfiles(run.aftermath.left / FILES, folder, paths, shallow=False)
    return sorted([*differing, *missing])
