"""Gives each recheck its call's record and a place to run in, and keeps to the run's one allowance for them."""

from __future__ import annotations

from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.changes import Version
from fanfold.contract.entries import Rechecking, Shift, Wrote
from fanfold.contract.errors import FanfoldError
from fanfold.contract.kinds.traits import Rule
from fanfold.contract.settings import Settings
from fanfold.embedding.outfit import Outfit
from fanfold.engine.lineage import Lineage
from fanfold.engine.moves import Moves, in_texts
from fanfold.engine.places import Places
from fanfold.engine.worktrees import Worktrees
from fanfold.evidence import steps
from fanfold.evidence.file_steps import FileSteps
from fanfold.evidence.lanes import Lanes
from fanfold.evidence.lookups import Lookups
from fanfold.evidence.recheck import Finding, Recheck, Write
from fanfold.evidence.shell_steps import ShellSteps
from fanfold.evidence.steps import Step
from fanfold.evidence.vantage import Shifts, Vantages
from fanfold.journal import Journal
from fanfold.replay.freshness import Case, Verdict
from fanfold.replay.history import History, Offer
from fanfold.replay.past import PastRun
from fanfold.workspace.rehearsing.rehearsals import Rehearsals

_PATHS = ("path", "pattern", "glob")


class Rechecks:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        history: History,
        places: Places,
        worktrees: Worktrees,
        lineage: Lineage,
        home: Path,
        settings: Settings,
        outfit: Outfit,
    ) -> None:
        self._journal = journal
        self._past = past
        self._history = history
        self._places = places
        self._worktrees = worktrees
        self._lineage = lineage
        self._home = home
        self._settings = settings
        self._moves = Moves(past.header.homes)
        self._repeats = past.header.recheck and not past.header.unapproved
        self._why_not = "its chain has not been approved here" if past.header.recheck else "you gave --no-recheck"
        self._lookups = Lookups(outfit if self._repeats else None, self._why_not, self._has_acted_since)
        self._rebuilding: defaultdict[str, set[str]] = defaultdict(set)
        self._at_once = anyio.Semaphore(2 * settings.limits.commands_at_once)

    async def find(self, call: Call[Any], offer: Offer, verdict: Verdict) -> tuple[Finding, Shift | None] | None:
        """With all the changes that the call has now been held against. None if it has no record to go by."""
        if (case := verdict.case) is None or call.place not in self._places:
            return None
        try:
            async with self._at_once, AsyncExitStack() as held:
                if (made := self._steps(call, offer)) is None:
                    return None
                place = await held.enter_async_context(self._worktrees.using(call))
                if self._past.header.recheck and any(step.invocation for step in made):
                    await place.provide_here()
                recheck = await self._prepare(call, offer, case, made)
                finding, changes = await recheck.run(verdict.doubt), recheck.vantages.changes
                for shift in reversed(finding.cut_off):
                    joined = recheck.vantages.place.store.patching.joined
                    changes = await run_sync(joined, await self._shifts.read(shift), changes)
                return finding, await self._shifts.keep(changes)
        except (FanfoldError, OSError):  # A snapshot or a journal has been lost.
            return None

    def _steps(self, call: Call[Any], offer: Offer) -> list[Step] | None:
        if call.kind.reuse is Rule.ASK:
            facts = self._lineage.whole(offer.origin)
            found = steps.of_ask(facts, offer.trace.reached, call.ties.read_only, self._settings.limits)
        else:
            span = offer.trace.span
            found = span and [steps.of_command(offer.origin, call, span, offer.value, self._settings.limits)]
        if found and self._past.header.homes:
            if self._repeats and not all(map(self._is_approved, found)):
                return None
            found = list(map(self._led_here, found))
        snapshots = (self._history.runs[step.ran.run].files[call.place].snapshot for step in found or ())
        return found if all(snapshot and snapshot.tree for snapshot in snapshots) else None

    def _is_approved(self, step: Step) -> bool:
        """A record that came in a pack may hold a step that its agent could not have taken."""
        approved = self._past.header.approved
        if step.reached:
            return step.reached.source in approved.uses
        return not (step.invocation and step.tool and approved.tools == "none")

    def _led_here(self, step: Step) -> Step:
        lead, given, what = self._moves.to_here, step.given or {}, step.invocation
        if what:
            argv, env = tuple(map(lead, what.argv)), tuple((name, lead(value)) for name, value in what.env)
            return replace(step, invocation=what._replace(argv=argv, env=env, cwd=lead(what.cwd)))
        return replace(step, given=given | in_texts({key: given[key] for key in given.keys() & _PATHS}, lead))

    async def _prepare(self, call: Call[Any], offer: Offer, case: Case, made: list[Step]) -> Recheck:
        place, root_in = self._places.tracked(call.place), partial(self._worktrees.address, call.place)
        earlier = {} if case.rewound else await self._shifts.read(offer.past.shift)
        changes = await run_sync(place.store.patching.joined, earlier, case.changes)
        outright = {path: case.changes[path][1] for path in case.outright & case.changes.keys()}
        files = {step.ran.run: self._history.runs[step.ran.run].files[call.place] for step in made}
        vantages = Vantages(place, files, self._shifts, changes, outright)

        def announce(step: Step) -> None:
            self._journal.store(Rechecking(step.label.strip("`")), call.n)

        commands = [step for step in made if step.invocation]
        lanes = Lanes(commands, vantages, self._rehearsals, root_in, self._moves.to_here, announce)
        shell = ShellSteps(lanes, case, self._rebuilding[call.place]) if self._repeats else None
        writes = [Write(*write) for write in self._history.writes(offer.origin)]
        file_steps = FileSteps(vantages, self._settings.limits, bool(case.ignored))
        by_hand = partial(self._by_hand, call)
        return Recheck(call, case, made, writes, vantages, file_steps, shell, self._lookups, root_in, by_hand)

    def _has_acted_since(self, step: Step) -> bool:
        runs = self._history.runs
        asked = runs[step.ran.run].calls[step.ran.n]
        own = runs[step.ran.run].files[asked.call.place].log
        logs = (files.log for run in runs.values() for files in run.files.values())
        later = (entry for log in logs for entry in (log[step.span[1] :] if log is own else log))
        return any(run.acted_at >= asked.time for run in runs.values()) or any(
            time >= asked.time and isinstance(fact, Wrote) and fact.calls for time, fact in later
        )

    def _by_hand(self, call: Call[Any], path: str) -> tuple[Version, Version] | None:
        if not (self._past.rewinding and (found := self._history.before_work(call.place, path))):
            return None
        if call.place != WORKSPACE:
            return self._past.rewinding.edits.get(call.place, {}).get(path, (found[0], found[0]))
        marks = self._past.files[WORKSPACE].timeline.marks.get(path, ())
        at_start = next((mark.before for mark in marks if mark.calls), self._places.tracked(WORKSPACE).peek(path))
        return found[0], at_start

    @cached_property
    def _shifts(self) -> Shifts:
        return Shifts(self._places.tracked(WORKSPACE).store)

    @cached_property
    def _rehearsals(self) -> Rehearsals:
        return Rehearsals(self._places.tracked(WORKSPACE), self._home, self._settings)

    async def aclose(self) -> None:
        if "_rehearsals" in vars(self):
            await self._rehearsals.aclose()
