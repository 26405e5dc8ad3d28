"""Tells apart calls that match on the same things, by giving each the `nth` of the earlier call that it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count
from typing import Any

from fanfold.contract.calls import Call, call_id
from fanfold.replay.past import PastRun

_Marks = Mapping[str, object]


class Pairing:
    """Calls with no marks are counted in order. Of others, only marks in which the earlier calls differed decide."""

    def __init__(self, earlier: Iterable[PastRun], own: PastRun) -> None:
        self._own = own
        self._runs = [*(earlier := list(earlier)), own]
        self._taken: defaultdict[str, dict[int, _Marks]] = defaultdict(dict)
        self._earlier: defaultdict[str, dict[int, _Marks]] = defaultdict(dict)
        self._telling: dict[str, set[str]] = {}
        for run in earlier:
            siblings: defaultdict[str, list[_Marks]] = defaultdict(list)
            for call in (past.call for past in run.calls.values() if not run.header.dry_run):
                if (marks := call.ties.marks) is not None:
                    self._earlier[call.key][call.nth] = marks
                    siblings[call.key].append(marks)
            for key, (first, *rest) in siblings.items():
                self._telling[key] = {name for marks in rest for name in _differences(first, marks)}

    @cached_property
    def keys(self) -> set[str]:
        """Those of all the calls that the chain has made."""
        return {past.call.key for run in self._runs for past in run.calls.values()}

    def number(self, call: Call[Any]) -> str | None:
        """Sets its `nth`. Returns the id of a call that came first and was taken for it, if one was."""
        taken, marks, earlier = self._taken[call.key], call.ties.marks or {}, self._earlier.get(call.key, {})
        if (made := self._own.calls.get(call.n)) and made.call.key == call.key:
            call.nth, earlier = made.call.nth, {}
        else:
            free = [(_differences(marks, theirs), nth) for nth, theirs in earlier.items() if nth not in taken]
            fits = [(len(apart), nth) for apart, nth in free if not apart & self._telling[call.key]]
            fresh = (nth for nth in count(len(taken) + 1) if nth not in taken and nth not in earlier)
            call.nth = min(fits)[1] if fits else next(fresh)
        taken[call.nth] = marks
        if earlier.get(call.nth) == marks:
            return None
        lent = (nth for nth, theirs in earlier.items() if theirs == marks and taken.get(nth, marks) != marks)
        return next((call_id(call.key, nth) for nth in lent), None)


def _differences(one: _Marks, other: _Marks) -> set[str]:
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}
