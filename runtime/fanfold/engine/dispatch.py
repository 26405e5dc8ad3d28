"""The live calls of a run: which wait, which are in flight, and which have an outcome ready."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import anyio
from anyio.abc import TaskGroup

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.entries import Outcome
from fanfold.contract.errors import CallFailed, Halt, ScriptFault
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.contract.limits import MIB
from fanfold.engine.endings import Halting
from fanfold.engine.forecasting import TURNED_AWAY, Forecaster
from fanfold.engine.questions import Questions
from fanfold.engine.routing import Router
from fanfold.journal import Journal

_READ_AT_ONCE_BYTES = 8 * MIB

Settled: TypeAlias = tuple[Call[Any], Outcome]


class Dispatch:
    """A call that meets a Halt is left with no outcome, for a resume to take up. The rest are let finish."""

    def __init__(
        self,
        journal: Journal,
        router: Router,
        questions: Questions,
        halting: Halting,
        forecaster: Forecaster,
        wake: Callable[[], None],
        abort: Callable[[Exception], None],
    ) -> None:
        self._journal = journal
        self._router = router
        self._questions = questions
        self._halting = halting
        self._forecaster = forecaster
        self._wake = wake
        self._abort = abort
        self.ready: deque[Settled] = deque()
        self._instant: deque[Call[Any]] = deque()
        self._unstarted: list[Call[Any]] = []
        self._in_flight: dict[int, tuple[Call[Any], anyio.CancelScope]] = {}
        self._queues: dict[int | None, deque[Call[Any]]] = {}
        """By agent: its live asks that have no outcome, in order."""
        self._winding_down: set[int] = set()

    def add(self, call: Call[Any]) -> None:
        if self._router.is_instant(call):
            return self._instant.append(call)
        self._router.expect(call)
        self._forecaster.queued(call)
        if call.kind.role is Role.ASKS:
            queue = self._queues.setdefault(call.ties.agent, deque())
            queue.append(call)
            if len(queue) > 1:
                return None
        return self._unstarted.append(call)

    @property
    def has_slow_calls(self) -> bool:
        return bool(self._unstarted or self._in_flight)

    @property
    def has_unserved(self) -> bool:
        return bool(self._instant or (self._unstarted and not self._halting.cause and not self._winding_down))

    @property
    def busy(self) -> bool:
        """Whether anything in flight can go on without an answer."""
        return len(self._in_flight) > len(self._questions.waiting)

    def start(self, tasks: TaskGroup, most: int) -> None:
        """Starts the calls that wait, and serves up to `most` instant ones."""
        # Nothing starts until a cancelled agent's shell has ended, so that the two never overlap.
        if self._unstarted and not self._halting.cause and not self._winding_down:
            self._journal.commit()
            for call in self._unstarted:
                self._in_flight[call.n] = call, (scope := anyio.CancelScope())
                tasks.start_soon(self._serve, call, scope)
            self._unstarted.clear()
        room = 0 if self.ready else _READ_AT_ONCE_BYTES
        while self._instant and len(self.ready) < most and room > 0:
            self._serve_at_once(self._instant.popleft())
            if isinstance(value := self.ready[-1][1].value, str):
                room -= len(value)
        self._router.after_batch()

    @property
    def next_artifact(self) -> Call[Any] | None:
        return next((call for call in self._instant if _is_artifact(call)), None)

    def serve_through(self, last: Call[Any]) -> list[Settled]:
        """Serves an instant call out of turn, and gives its outcome. An artifact's versions stay in order."""
        is_artifact, due = _is_artifact(last), []
        for call in self._instant:
            if call.n > last.n:
                return []
            if call is last or (is_artifact and _is_artifact(call)):
                due.append(call)
            if call is last:
                for taken in due:
                    self._instant.remove(taken)
                    self._serve_at_once(taken)
                self._router.after_batch()
                return [self.ready.pop() for _ in due][::-1]
        return []

    async def look_up(self) -> list[Settled]:
        """For a plan: serves the next call of a function that only reads, if one waits."""
        for call in self._unstarted:
            if call.kind.reuse is Rule.FUNCTION and not call.kind.pretend and call.place == WORKSPACE:
                self._unstarted.remove(call)
                try:
                    return [(call, Outcome.done(await self._router.serve(call)))]
                except CallFailed as error:
                    return [(call, Outcome.failed(error))]
        return []

    def publish_rest(self) -> None:
        """At the end of a run: artifacts that the script did not wait for are still kept."""
        while self._instant:
            if _is_artifact(call := self._instant.popleft()):
                self._serve_at_once(call)

    def cancel(self, agent: object) -> list[Call[Any]]:
        """Ends an agent's live asks, and returns them."""
        if not isinstance(agent, int) or not (queue := self._queues.get(agent)):
            return []
        cancelled = list(queue)
        queue.clear()
        for call in cancelled:
            self._forecaster.ended(call, typical=False)
            if call.n in self._in_flight:
                self._winding_down.add(call.n)
                self._in_flight[call.n][1].cancel()
            else:
                self.ready.append((call, _cancelled()))
        self._unstarted = [call for call in self._unstarted if call is not cancelled[0]]
        return cancelled

    def _serve_at_once(self, call: Call[Any]) -> None:
        try:
            self.ready.append((call, Outcome.done(self._router.at_once(call))))
        except CallFailed as error:
            self.ready.append((call, Outcome.failed(error)))
        except ScriptFault as fault:
            fault.position = call.position
            raise

    async def _serve(self, call: Call[Any], scope: anyio.CancelScope) -> None:
        outcome = None
        try:
            with scope:
                outcome = Outcome.done(await self._router.serve(call))
        except CallFailed as error:
            outcome = Outcome.failed(error)
        except Halt as halt:
            self._begin_halt(halt)
        except Exception as error:
            self._abort(error)
        finally:
            del self._in_flight[call.n]
            self._wake()
        if call.n in self._winding_down:
            self._winding_down.discard(call.n)
            self.ready.append((call, outcome or _cancelled()))
        elif outcome:
            self.ready.append((call, outcome))
            if call.kind.role is Role.ASKS:
                self._forecaster.ended(call, typical=not (outcome.error and outcome.error.code in TURNED_AWAY))
                self._advance(call.ties.agent)

    def _advance(self, agent: int | None) -> None:
        queue = self._queues[agent]
        queue.popleft()
        if queue:
            self._unstarted.append(queue[0])
        else:
            del self._queues[agent]

    def _begin_halt(self, halt: Halt) -> None:
        if self._halting.cause is None:
            self._halting.cause = halt
            for call, scope in self._in_flight.values():
                if call.kind.reuse is Rule.TIMER:  # It may be the timeout of a call that is now held back.
                    scope.cancel()


def _is_artifact(call: Call[Any]) -> bool:
    return call.kind.reuse is Rule.AFRESH


def _cancelled() -> Outcome:
    return Outcome.failed(CallFailed("Cancelled", "The script cancelled this agent."))
