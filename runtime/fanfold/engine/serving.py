"""The engine's side of the port that handlers are given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fanfold.contract.calls import Call, Ref
from fanfold.contract.entries import Began, Fact, Notice, Reached
from fanfold.contract.kinds.traits import Role
from fanfold.contract.limits import Limits
from fanfold.contract.usage import Spend
from fanfold.engine.briefing import Briefing
from fanfold.engine.budget import Budget
from fanfold.engine.endings import Halting
from fanfold.engine.lineage import Lineage
from fanfold.engine.questions import Questions
from fanfold.engine.recovery import Recovery
from fanfold.journal import Journal
from fanfold.replay.past import Act
from fanfold.tracing import Tracing
from fanfold.workspace.place import Place


@dataclass(frozen=True)
class Services:
    journal: Journal
    limits: Limits
    halting: Halting
    budget: Budget
    questions: Questions
    lineage: Lineage
    recovery: Recovery
    briefing: Briefing
    tracing: Tracing
    acts: Mapping[str, Act]
    """Those of the chain's other runs."""


@dataclass(slots=True)
class CallServing:
    """A `Serving`."""

    _run: Services
    _call: Call[Any]
    place: Place

    @property
    def limits(self) -> Limits:
        return self._run.limits

    @property
    def instructions(self) -> str:
        return self._run.briefing.text

    @property
    def tracing(self) -> Tracing:
        return self._run.tracing

    def earlier(self, since: Ref | None) -> Iterable[Sequence[Fact]]:
        return self._run.lineage.asks(self._call.n, since)

    def note(self, fact: Fact) -> None:
        self._run.journal.append(fact, self._call.n)

    def record(self, fact: Fact) -> None:
        self._run.journal.store(fact, self._call.n)

    def tell(self, message: str) -> None:
        self._run.journal.append(Notice(message))

    def begin(self) -> None:
        self._run.halting.check()
        if self._call.kind.role is Role.ASKS:
            self._run.budget.admit(self._call.n)
        self.note(Began())
        self._run.journal.commit(sync=bool(self._call.ties.once))

    def permit(self) -> None:
        self._run.budget.check()

    def spend(self, model: str, used: Spend) -> None:
        self._run.budget.spend(self._call.n, model, used)

    def done_before(self, key: str) -> Reached | None:
        if (act := self._run.acts.get(key)) is None:
            return None
        now = self.place.observe(act.undone)
        return None if any(now[path] in act.undone[path] for path in now.keys() & act.undone.keys()) else act.use

    async def question(
        self, text: str, schema: dict[str, Any] | None = None, key: str = "", hole: str | None = None
    ) -> Any:
        return await self._run.questions.put(self._call, text, schema, key, hole)

    def waited(self) -> float:
        return self._run.recovery.waited(self._call.n)
