"""Carries out the arbiter's verdicts: delivers reused outcomes, in the order that they had."""

from __future__ import annotations

import heapq
from typing import Any, NamedTuple

from fanfold.contract.calls import Call
from fanfold.contract.entries import Began, Made, Notice, Outcome, Plan, Reused, Unchecked
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.traits import Rule
from fanfold.contract.values import plural
from fanfold.engine.dispatch import Settled
from fanfold.engine.once import OnceLedger
from fanfold.engine.places import Places
from fanfold.engine.routing import Router
from fanfold.engine.worktrees import Worktrees
from fanfold.journal import Journal
from fanfold.replay.arbiter import Arbiter
from fanfold.replay.history import History, Offer
from fanfold.replay.past import PastCall


class _Waiting(NamedTuple):
    rank: int
    order: int
    n: int
    call: Call[Any]
    offer: Offer
    recorded: Outcome
    plan: Plan | None
    """None for a live call that only keeps its turn."""


class Reuse:
    def __init__(
        self,
        journal: Journal,
        history: History,
        arbiter: Arbiter,
        places: Places,
        worktrees: Worktrees,
        router: Router,
        once: OnceLedger,
        *,
        planning: bool,
    ) -> None:
        self._journal = journal
        self._history = history
        self._arbiter = arbiter
        self._places = places
        self._worktrees = worktrees
        self._router = router
        self._once = once
        self._planning = planning
        self._waiting: list[_Waiting] = []

    def take_new(self, call: Call[Any]) -> bool:
        """Journals a new call with the decision on it. True unless it is to run live."""
        reason, unchecked, reuse = self._arbiter.decide(call)
        self._journal.append(Made.of(call, reason, unchecked, reuse[1] if reuse else None), call.n)
        return self._take(call, reuse)

    def take_again(self, past: PastCall) -> bool:
        """Takes up a decision made before a resume. True unless the call is to run live."""
        reuse = self._arbiter.recall(past)
        return past.outcome is not None or self._take(past.call, reuse)

    def _take(self, call: Call[Any], reuse: tuple[Offer, Plan] | None) -> bool:
        if reuse:
            self._queue(call, *reuse)
        # Were an artifact or a missing file to wait for all reused outcomes, a pool would deal its work anew.
        elif (turn := self._history.turns.get((call.key, call.nth))) and (
            call.kind.reuse is Rule.AFRESH or not self._planning
        ):
            self._queue(call, turn, None)
        return reuse is not None

    def _queue(self, call: Call[Any], offer: Offer, plan: Plan | None) -> None:
        assert offer.past.outcome, "only a finished call is reused, or has a turn"
        waiting = _Waiting(offer.source.rank, offer.past.order, call.n, call, offer, offer.past.outcome, plan)
        heapq.heappush(self._waiting, waiting)

    def received(self, call: Call[Any]) -> None:
        """The script now has this call's outcome."""
        if self._history.runs:
            trace = self._places.wrote.get(call.n)
            self._arbiter.received(call, trace.wrote if trace else ())

    @property
    def pending(self) -> bool:
        return bool(self._waiting)

    def release_instant(self) -> tuple[Call[Any], int] | None:
        """If a live call's turn has come, gives it up, with the time that its outcome had before."""
        if self._waiting[0].plan:
            return None
        waiting = heapq.heappop(self._waiting)
        return waiting.call, waiting.recorded.at

    def release_beside_live_call(self) -> Call[Any] | None:
        """Gives up the call whose turn has come, if it must run live now that another is in flight."""
        if not (reason := self._arbiter.reconsider_beside_live_call(self._waiting[0].call)):
            return None
        call = heapq.heappop(self._waiting).call
        self._journal.append(Began(reason), call.n)
        return call

    async def next_outcomes(self, most: int) -> list[Settled]:
        """The earliest outcome, and those recorded directly after it, between which no later call could fall."""
        taken = [heapq.heappop(self._waiting)]
        while self._waiting and len(taken) < most:
            ahead, last = self._waiting[0], taken[-1]
            follows = (ahead.rank, ahead.order) == (last.rank, last.order + 1)
            if not follows or ahead.call.kind.reuse is Rule.TIMER or not ahead.plan:
                break
            taken.append(heapq.heappop(self._waiting))
        return [(waiting.call, await self._outcome(waiting)) for waiting in taken]

    async def _outcome(self, waiting: _Waiting) -> Outcome:
        _, _, _, call, offer, recorded, plan = waiting
        assert plan
        unchecked = self._once.skips_another(call) or plan.unchecked
        try:
            if call.ties.worktree:
                await self._worktrees.reused(call, offer.source.run)
            elif self._arbiter.needs_second_look(call, plan):
                value, unchecked = await self._look_again(call, offer, plan)
                if value != recorded.value:
                    return Outcome(recorded.at, value)
        except CallFailed as error:
            return Outcome.failed(error)
        return Outcome(
            recorded.at, recorded.value, recorded.error, Reused(offer.origin, unchecked, offer.spend.dollars)
        )

    async def _look_again(self, call: Call[Any], offer: Offer, plan: Plan) -> tuple[Any, bool]:
        """A matched read's value as of now, and whether that is unchecked."""
        place, value = self._places[call.place], offer.value
        verdict = await self._arbiter.second_look(call, offer, plan, place)
        if verdict.action == "search":
            value = await self._router.update(place, call, value, set(verdict.paths))
        elif verdict.action == "live" and (value := await self._router.serve_in(place, call)) != offer.value:
            self._journal.append(Began(verdict.reason), call.n)
        return value, verdict.unchecked

    def mark_outdated(self) -> None:
        if found := self._arbiter.outdated_by_dropped_writes():
            for n in found:
                self._journal.append(Unchecked(), n)
            message = (
                f"{min(found.values())} was written by a call that this script no longer makes, and files are "
                "never rolled back. "
                f"{plural(len(found), 'reused result')} from before that write may be out of date: amend with "
                "--redo to check."
            )
            self._journal.append(Notice(message))
