"""Calls and their outcomes: the two kinds of record that pass between a script and the host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fanfold.contract.errors import CallFailed

WORKSPACE = ""
"""The place of a call that is not made in a worktree. Any other place is a worktree's name."""


class Ref(NamedTuple):
    """One call of one run."""

    run: str
    n: int


@dataclass(slots=True)
class Call:
    """`n` counts a run's calls from 1. `key` hashes all that the call matches on, and `nth` counts calls with that key.

    An ask's `args` hold its `text`, `schema` and `timeoutMs`, and its `agent`'s index and persona.
    """

    n: int
    kind: str
    name: str
    args: dict[str, Any]
    key: str
    nth: int = 1
    place: str = WORKSPACE
    phase: str | None = None
    line: int | None = None
    column: int | None = None
    after: Ref | None = None
    """Of an ask: where the agent's previous ask ran."""
    continues: Ref | None = None
    """Of an ask: the interrupted ask that it takes up."""

    @property
    def id(self) -> str:
        return call_id(self.key, self.nth)

    def to_json(self) -> dict[str, Any]:
        fields = {"kind": self.kind, "name": self.name, "args": self.args, "key": self.key, "nth": self.nth}
        for name in _OPTIONAL:
            if value := getattr(self, name):
                fields[name] = value
        return fields

    @classmethod
    def from_json(cls, n: int, stored: dict[str, Any]) -> Call:
        call = cls(n, stored["kind"], stored["name"], stored["args"], stored["key"], stored["nth"])
        for name in _OPTIONAL:
            if value := stored.get(name):
                setattr(call, name, Ref(*value) if isinstance(value, list) else value)
        return call


_OPTIONAL = ("place", "phase", "line", "column", "after", "continues")


def call_id(key: str, nth: int) -> str:
    """What users call a call. It comes from what the call matches on, so it is the same in every run of a chain."""
    return key[:10] if nth == 1 else f"{key[:10]}.{nth}"


Outcome: TypeAlias = dict[str, Any]
"""`{"value": ...}`, or `{"error": {"code", "message", "draft"?}}`."""


def failed(error: CallFailed) -> Outcome:
    draft = {} if error.draft is None and error.code != "ValidationFailed" else {"draft": error.draft}
    return {"error": {"code": error.code, "message": error.message, **draft}}
