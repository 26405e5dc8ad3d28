"""Rechecks commands: runs each on today's files, and if it goes otherwise, again without the changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from anyio.to_thread import run_sync

from fanfold.contract.changes import Changes
from fanfold.contract.naming import named_ref
from fanfold.evidence import causes, command_lines, noise
from fanfold.evidence.differences import Difference, Untold
from fanfold.evidence.lanes import CONTROL, FIRST, TODAY, Lane, Lanes, can_be_run
from fanfold.evidence.noise import Sort, Spots
from fanfold.evidence.steps import Step
from fanfold.evidence.vantage import Vantage
from fanfold.evidence.written import Written
from fanfold.replay.freshness import Case
from fanfold.workspace import leftovers
from fanfold.workspace.rehearsing.rehearsals import CannotRehearse, OutOfTime, Rehearsal

_MOST_TAKES = 4
_INSTALLED = "what it installs"


class ShellSteps:
    def __init__(self, lanes: Lanes, case: Case, rebuilding: set[str]) -> None:
        """`rebuilding` has what other asks of this run have been sent to build again. One is enough."""
        self._lanes = lanes
        self._case = case
        self._rebuilding = rebuilding
        self._written = Written(lanes, bool(case.ignored))

    async def check(self, step: Step, vantage: Vantage) -> Difference | Untold | None:
        if command_lines.only_installs(step.text):  # It needs a registry, and only its manifests can bear on it.
            if manifests := command_lines.manifests(vantage.changes):
                return Difference(step, manifests, "installs something else")
            is_gone = any(map(leftovers.is_remade, self._case.vanished)) and self._is_due(step, [_INSTALLED])
            return Difference(step, [], "has to install again") if is_gone else None
        if step.failed:
            return Untold(step, "it did not finish the first time")
        try:
            return await self._check(step, vantage) or await self._check_build(step, vantage)
        except CannotRehearse as error:
            return Untold(step, str(error), passing=isinstance(error, OutOfTime))

    async def writes(self, step: Step) -> Changes | None:
        """What it writes on today's files, if it can be run there and ends as it did.

        A revision rests on what it wrote at the time, so one that was revised runs on the files of that time.
        """
        with suppress(CannotRehearse):
            again = await self._lanes.run(FIRST if step.told_at else TODAY, step) if can_be_run(step) else None
            if again and self._lanes.lines(step, again)[-1] == self._lanes.lines(step)[-1]:
                return again.aftermath.wrote
        return None

    async def prepares_for(self, earlier: Step, step: Step) -> bool:
        """Whether it leaves something that the later step, made for real, would not find as the copy had it."""
        with suppress(CannotRehearse):
            if can_be_run(earlier):
                has_temporary = (await self._lanes.run(TODAY, earlier)).aftermath.has_temporary
                is_wanted = has_temporary and command_lines.uses_temporary_files(step.text)
                return is_wanted or bool(await self._written.not_on_disk(earlier))
        return False

    async def _check(self, step: Step, vantage: Vantage) -> Difference | Untold | None:
        lanes, record = self._lanes, self._lanes.lines(step)
        if not step.is_external:
            return await self._compare(step, vantage, record)
        # The report may lack the very line that has changed, so a run without the changes stands in for it.
        if found := await self._compare(step, vantage, lanes.lines(step, await lanes.run(CONTROL, step))):
            return found
        today = lanes.lines(step, await lanes.run(TODAY, step))
        if self._beyond_the_control(step, vantage) is None and _bears_out(step.text, today, record):
            return None
        return await self._compare(step, vantage, record)

    async def _compare(self, step: Step, vantage: Vantage, record: list[str]) -> Difference | Untold | None:
        lanes = self._lanes
        todays = [await lanes.run(TODAY, step)]
        today = lanes.lines(step, todays[0])
        if today == record and not await self._written.unlike_the_record(step, todays[0]):
            return None
        controls = [await lanes.run(CONTROL, step)]
        while True:
            outputs = [[lanes.lines(step, one) for one in side] for side in (todays, controls)]
            effect, foreign = await run_sync(noise.weigh, record, outputs[0], outputs[1])
            foreign = self._telling(step, foreign, today)
            writes = await self._written.otherwise(step, vantage, todays)
            obstacle = foreign and command_lines.obstacle(step.text, set(today) - set(record))
            unlaid = self._beyond_the_control(step, vantage) if foreign and not obstacle else None
            if not (spots := effect | ({} if unlaid is None else foreign)) and not writes:
                why = obstacle or self._unfaithful(step, foreign, today, record)
                return Untold(step, why) if why else None
            # Two runs often take the same time, or find things in the same order.
            is_shaky = not writes and all(spot.sort in (Sort.TIME, Sort.ORDER) for spot in spots)
            if len(todays) >= (_MOST_TAKES if is_shaky else 2) or not await self._again(step, todays, controls):
                clues = "\n".join([*set(record) ^ set(today), *writes])
                paths = await self._causes(step, vantage, clues) if effect or writes else []
                what = "gives another result" if spots else f"writes {writes[0]} otherwise"
                cause = "" if paths else unlaid or ""
                return Difference(step, paths, what, "\n".join(record), "\n".join(today), cause)

    def _beyond_the_control(self, step: Step, vantage: Vantage) -> str | None:
        """A change that a run without the changes still finds, if there is one. It is empty for an ignored file."""
        if ref := named_ref(step.text, self._case.refs):
            return f"{ref} has moved"
        if self._case.ignored:
            return ""
        kept = self._lanes.vantages.place.store.objects.contents
        too_large = (path for path, (then, _) in vantage.changes.items() if then and kept(then) is None)
        return next((f"{path} has changed" for path in too_large), None)

    async def _again(self, step: Step, todays: list[Rehearsal], controls: list[Rehearsal]) -> bool:
        """Runs it once more, to see what varies by itself. False if it cannot be."""
        try:
            todays.append(await self._lanes.run(Lane(True, len(todays)), step))
            if len(todays) > 2:
                controls.append(await self._lanes.run(Lane(False, len(controls)), step))
        except CannotRehearse:
            return False
        return True

    def _telling(self, step: Step, foreign: Spots, today: Sequence[str]) -> Spots:
        """Less what being in a copy explains, unless the command or the line names an ignored file that has changed."""
        entries, lists = [entry.rstrip("/") for entry in self._case.ignored], command_lines.lists(step.text)

        def tells(spot: noise.Spot, recorded: object) -> bool:
            line = _line(spot, recorded, today)
            is_named = any(entry in step.text for entry in entries)
            if spot.sort is Sort.ORDER or (spot.sort is Sort.TIME and "." in str(recorded)):
                return is_named
            if lists and (command_lines.is_long_listing(line) or command_lines.lists_what_is_remade(line)):
                return not leftovers.is_cache(line) and (is_named or line.rpartition(" ")[2] in entries)
            return True

        return {spot: recorded for spot, recorded in foreign.items() if tells(spot, recorded)}

    def _unfaithful(self, step: Step, foreign: Spots, today: list[str], record: list[str]) -> str:
        """Why the copy cannot be trusted, where it went otherwise than the record even without the changes."""
        lines = {spot: _line(spot, value, today) for spot, value in foreign.items() if spot.sort is not Sort.TIME}
        if not any(map(str.strip, lines.values())):
            return ""
        if today[-1] != record[-1] and record[-1].endswith(" 0]"):
            return "it fails in the copy, even without the changes"
        if any(wrote.calls != [step.ran.n] for wrote in self._written.recorded(step)):
            return ""  # It saw a part of other calls' work.
        is_lacking = any(spot.sort is Sort.LACKING for spot in lines)
        if (
            is_lacking
            or command_lines.may_hide_complaints(step.text)
            or any(map(command_lines.tells_an_outcome, lines.values()))
        ):
            return "it goes otherwise in the copy, even without the changes"
        return ""

    async def _check_build(self, step: Step, vantage: Vantage) -> Difference | None:
        """What it built must be built again, or a later check would judge the old build."""
        if step.tool and not (self._case.is_relied_on or self._case.ignored):
            return None
        built = await self._written.outdated_build(step, or_rebuilt=bool(self._case.ignored and not step.tool))
        if not (built and self._is_due(step, built)):
            return None
        is_there = self._lanes.vantages.place.has(built[0])
        paths = await self._causes(step, vantage, "\n".join(built)) if is_there or not self._case.ignored else []
        return Difference(step, paths, f"has to build {built[0]} again")

    def _is_due(self, step: Step, built: list[str]) -> bool:
        is_new = not self._rebuilding.issuperset(built)
        self._rebuilding.update(built)
        return is_new or not step.tool

    async def _causes(self, step: Step, vantage: Vantage, clues: str) -> list[str]:
        objects, root = self._lanes.vantages.place.store.objects, self._lanes.root_in(step.ran.run)
        return await run_sync(causes.likely, objects, vantage.changes, self._case.changes, step.text, clues, root)


def _bears_out(command: str, today: list[str], report: list[str]) -> bool:
    """Whether a run has all that an external agent reported. Codex may lose lines, and Claude Code a harmless 1."""
    is_harmless = (today[-1], report[-1]) == ("[exit code 1]", "[exit code 0]") and command_lines.tells_by_1(command)
    lines, reported = (Counter(line.strip() for line in side[:-1]) for side in (today, report))
    return lines == reported if is_harmless else today[-1] == report[-1] and reported <= lines


def _line(spot: noise.Spot, recorded: object, today: Sequence[str]) -> str:
    return str(recorded) if spot.sort is Sort.LACKING else today[int(spot.line)]
