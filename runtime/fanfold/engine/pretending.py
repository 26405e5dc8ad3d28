"""The values that a dry run makes up, and the others that it could have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fanfold.contract.calls import Call
from fanfold.contract.diagnostics import Position
from fanfold.contract.errors import MADE_UP
from fanfold.contract.kinds.traits import Pretence, Role
from fanfold.contract.values import plural
from fanfold.engine.loose_ends import label
from fanfold.models.samples import Samples, Variation

_TIMES = 25
"""A turn holds for so many calls from its place, so that a loop which waits for success still ends."""


class Turn(NamedTuple):
    """Another outcome for the calls that one place in the script makes."""

    position: Position
    variation: Variation | None
    """With None, the call fails as its kind does."""


class Pretender:
    def __init__(self, turns: Sequence[Turn] = (), looked_up: dict[str, Any] | None = None) -> None:
        self.turns = turns
        self.looked_up = {} if looked_up is None else looked_up
        """By call: what the functions that only read gave. All the rehearsals of one dry run share it."""
        self.open: dict[Turn, str] = {}
        """The turns that it could have taken, each in words."""
        self.asked: dict[Position, str] = {}
        self._served: Counter[Position] = Counter()
        self._latest = ""

    def made(self, call: Call[Any]) -> None:
        if call.kind.role is Role.ASKS:
            self.asked.setdefault(call.position, call.name)

    def value(self, call: Call[Any], pretence: Pretence, schema: dict[str, Any] | None) -> Any:
        if not (pretence.sample or pretence.otherwise):
            return pretence.value
        self._served[call.position] += 1
        self._latest = who = label(call)
        holds = self._served[call.position] <= _TIMES
        taken = [turn.variation for turn in self.turns if holds and turn.position == call.position]
        if pretence.otherwise:
            self.open.setdefault(Turn(call.position, None), f"{who} fails")
            return pretence.otherwise if None in taken else pretence.value
        samples = Samples(call.n, schema, list(filter(None, taken)))
        value = samples.value()
        for variation in samples.variations:
            self.open.setdefault(Turn(call.position, variation), f"{who} gives {variation}")
        return value

    def excuse(self) -> str:
        """For a script that has failed. Empty if it was given nothing made up."""
        if not self._latest:
            return ""
        return (
            f"{MADE_UP}, and be right for a real run: this dry run made up the "
            f"outcomes of {plural(self._served.total(), 'call')}, last of {self._latest}. Its commands print nothing, "
            "and its answers are placeholders."
        )
