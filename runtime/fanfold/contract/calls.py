"""A call that a script has made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from fanfold.contract.diagnostics import NOWHERE, Position
from fanfold.contract.kinds import KINDS, inert
from fanfold.contract.kinds.traits import A, Kind, Sight, Ties

WORKSPACE = ""
"""The place of a call that is not made in a worktree. Any other place is a worktree's name."""

_INVALID = "invalid"


class Ref(NamedTuple):
    """One call of one run."""

    run: str
    n: int


@dataclass(slots=True)
class Call(Generic[A]):
    """`n` counts a run's calls from 1. `key` hashes all that it matches on, and `nth` counts calls with that key."""

    n: int
    kind: Kind[A]
    name: str
    args: A
    key: str
    nth: int = 1
    place: str = WORKSPACE
    phase: str | None = None
    position: Position = NOWHERE
    after: Ref | None = None
    """Of a call that has an agent: where the agent's previous ask ran."""
    continues: Ref | None = None
    """Of an ask: the interrupted ask that it takes up."""

    @property
    def id(self) -> str:
        return call_id(self.key, self.nth)

    @property
    def sight(self) -> Sight:
        return self.kind.sees(self.args)

    @property
    def ties(self) -> Ties:
        return self.kind.ties(self.args)

    @property
    def problem(self) -> str | None:
        """Why its arguments do not fit, if they do not."""
        return self.args.get(_INVALID)


def invalid(name: str, problem: str) -> tuple[Kind[Any], dict[str, Any]]:
    """The kind and the arguments that stand in for those of a call whose own do not fit."""
    return inert(name), {_INVALID: f"{name}: {problem}"}


def stored_kind(name: str, args: dict[str, Any]) -> Kind[Any]:
    return KINDS[name] if name in KINDS and _INVALID not in args else inert(name)


def call_id(key: str, nth: int) -> str:
    """What users call a call. It comes from what the call matches on, so it is the same in every run of a chain."""
    return key[:10] if nth == 1 else f"{key[:10]}.{nth}"
