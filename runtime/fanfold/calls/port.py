"""The two shapes of handler, and all that a handler may ask of its run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias

from fanfold.contract.calls import Call, Ref
from fanfold.contract.entries import Fact, Reached
from fanfold.contract.kinds.traits import A, Kind
from fanfold.contract.limits import Limits
from fanfold.contract.usage import Spend
from fanfold.tracing import Tracing
from fanfold.workspace.place import Place

Laid: TypeAlias = Mapping[str, bytes | None]
"""Files that are to count as having these bytes, or as absent, whatever the place holds."""


class Serving(Protocol):
    """A run, as one call sees it."""

    @property
    def place(self) -> Place: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def instructions(self) -> str:
        """What the repository has to say to agents."""

    @property
    def tracing(self) -> Tracing: ...

    def earlier(self, since: Ref | None) -> Iterable[Sequence[Fact]]:
        """What the call's conversation has recorded after the ask `since`: a list for each ask, and last its own."""

    def note(self, fact: Fact) -> None:
        """Stored no later than the call's outcome."""

    def record(self, fact: Fact) -> None:
        """Durable on return."""

    def tell(self, message: str) -> None:
        """Gives the run a notice."""

    def begin(self) -> None:
        """Records that an ask or a process starts now. Raises Halt if the run may start no more."""

    def permit(self) -> None:
        """Before each model request. Raises Halt if the budget is spent."""

    def spend(self, model: str, used: Spend) -> None: ...

    def done_before(self, key: str) -> Reached | None:
        """An agent's use of a tool that has effects, in another run of the chain, unless its writes are undone."""

    async def question(
        self, text: str, schema: dict[str, Any] | None = None, key: str = "", hole: str | None = None
    ) -> Any:
        """Waits for an answer. `key` tells apart the questions of one call."""

    def waited(self) -> float:
        """The seconds that count as gone by since the call was first made, before a resume."""


@dataclass(frozen=True)
class Instant(Generic[A]):
    """Serves a call with no waiting, and changes nothing outside the journal. It gives a value or raises CallFailed."""

    kind: Kind[A]
    serve: Callable[[Call[A], Serving], Any]
    in_worktree: Callable[[Call[A], Serving], Awaitable[Any]] | None = None
    """Serves it instead where it may have to wait for another machine."""


@dataclass(frozen=True)
class Awaited(Generic[A]):
    """Serves a call in a task of its own. If the run dies first, a resume serves it again."""

    kind: Kind[A]
    serve: Callable[[Call[A], Serving], Awaitable[Any]]
    vet: Callable[[Call[A], Serving], object] | None = None
    """In a dry run: raises the CallFailed that the arguments alone make certain."""
    update: Callable[[Call[A], Serving, Any, set[str], Laid], Awaitable[Any]] | None = None
    """Of a search: brings a recorded value up to date for some paths."""
    turn: Callable[[Call[A]], AbstractAsyncContextManager[object]] | None = None
    """Waits for the call's turn, and holds it. A worktree gets its folder only after that."""
    expect: Callable[[Call[A]], None] | None = None
    """Hears of a call as soon as it is known to be live, before any that was made with it is served."""
    gives: Callable[[Call[A]], dict[str, Any]] | None = None
    """The schema of its value, if its arguments do not have that."""


Handler: TypeAlias = Instant[Any] | Awaited[Any]
