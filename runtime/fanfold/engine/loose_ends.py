"""The calls whose outcomes the script has not had, which a return cuts off."""

from __future__ import annotations

from typing import Any

from fanfold.contract.calls import Call
from fanfold.contract.entries import Failure, Notice
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.contract.values import listing, plural, shorten


class LooseEnds:
    def __init__(self) -> None:
        self._open: dict[int, Call[Any]] = {}

    def made(self, call: Call[Any]) -> None:
        # A sleep is often a timeout that was not needed, and artifacts are published even so.
        if call.kind.reuse not in (Rule.TIMER, Rule.AFRESH):
            self._open[call.n] = call

    def received(self, call: Call[Any]) -> None:
        self._open.pop(call.n, None)

    def cancelled(self, agent: object) -> None:
        self._open = {n: c for n, c in self._open.items() if c.kind.role is not Role.ASKS or c.ties.agent != agent}

    def notice(self) -> Notice | None:
        if not (calls := self._open.values()):
            return None
        names = listing(list(map(label, calls)))
        return Notice(
            f"The script returned without waiting for {plural(len(calls), 'call')}, so that work was cut off or never "
            f"looked at: {names}. Await each branch, as with `await Promise.all(items.map(...))`, or cancel its agent."
        )


def failed_late(call: Call[Any], failure: Failure) -> Notice:
    return Notice(f"{label(call)} failed after the script returned: {failure.message}")


def label(call: Call[Any]) -> str:
    return f"{call.kind.name} {shorten(call.name, 80)}" + f" ({call.position})" * bool(call.position.line)
