"""Reads a place's log for one loop, and tells which of its protected files are not to be trusted.

The user and the script may change a protected file. A worker that was told to leave it, a check, and a process that
was left running may not, and their changes are put back. Any other agent's change is that agent's work, so it stays,
and the loop's check cannot count while it does.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from operator import itemgetter
from typing import Any, NamedTuple

from fanfold.contract.calls import Call
from fanfold.contract.changes import Version, is_file
from fanfold.contract.entries import Seen, Wrote
from fanfold.contract.globs import within
from fanfold.contract.kinds.traits import Role
from fanfold.workspace import leftovers


class Cause(IntEnum):
    """Where several calls share the blame, the highest counts."""

    TRUSTED = 0
    OTHER_AGENT = 1
    CHECK = 2
    FORBIDDEN = 3


class Taint(NamedTuple):
    good: Version
    now: Version
    cause: Cause
    by: str
    """The agent, or the verification whose check it was."""


class Taints:
    def __init__(
        self, log: Sequence[tuple[float, Seen | Wrote]], calls: Mapping[int, Call[Any]], since: float, began: float
    ) -> None:
        """The loop `began` at that time, and the oldest that was still going then at `since`."""
        self._log = log
        self._calls = calls
        self._cursor = bisect_left(log, since, key=itemgetter(0))
        self._began = began
        self.found: dict[str, Taint] = {}

    def read_on(
        self, covers: Callable[[str], bool], guards_of: Callable[[Call[Any]], Sequence[str]]
    ) -> dict[str, Cause]:
        """Returns the changes since the last reading that a check which ran meanwhile could have been misled by."""
        disturbed: dict[str, Cause] = {}
        for time, fact in self._log[self._cursor :]:
            changes = (
                fact.changes if isinstance(fact, Wrote) else {p: (fact.was.get(p), v) for p, v in fact.versions.items()}
            )
            for path, (before, after) in changes.items():
                if is_file(path) and not leftovers.is_cache(path) and covers(path):
                    cause, by = self._cause(fact, path, time, guards_of)
                    if self._take(path, before, after, cause, by, fact):
                        disturbed[path] = max(cause, disturbed.get(path, cause))
        self._cursor = len(self._log)
        return disturbed

    def _cause(
        self, fact: Seen | Wrote, path: str, time: float, guards_of: Callable[[Call[Any]], Sequence[str]]
    ) -> tuple[Cause, str]:
        is_current = time >= self._began
        if isinstance(fact, Seen):
            return Cause.FORBIDDEN if fact.during == "background" and is_current else Cause.TRUSTED, ""
        causes = [(Cause.TRUSTED, "")]
        for call in filter(None, map(self._calls.get, fact.calls)):
            if call.kind.role is Role.ASKS and within(guards_of(call), path):
                causes.append((Cause.FORBIDDEN, call.name))
            elif call.kind.role is Role.ASKS and is_current:
                causes.append((Cause.OTHER_AGENT, call.name))
            elif (attempt := call.ties.checks or call.ties.custom) and is_current and not fact.tool:
                causes.append((Cause.CHECK, attempt["name"]))
        # A check seldom writes to what it tests, so one that only ran beside an agent leaves the blame to that.
        has_agent = any(cause is Cause.OTHER_AGENT for cause, _ in causes)
        cause, by = max(pair for pair in causes if not (has_agent and pair[0] is Cause.CHECK))
        return Cause.FORBIDDEN if cause is Cause.TRUSTED and fact.background and is_current else cause, by

    def _take(self, path: str, before: Version, after: Version, cause: Cause, by: str, fact: Seen | Wrote) -> bool:
        """Whether a check would mind."""
        last = self.found.get(path)
        if isinstance(fact, Seen) and cause is Cause.TRUSTED:
            if last and after != last.now:
                del self.found[path]
            return False
        if before == after:
            return False
        if last and last.now != before:  # Someone outside the run has been at it in between.
            last = None
        taint = Taint(last.good, after, max(cause, last.cause), last.by) if last else Taint(before, after, cause, by)
        is_replaced = cause is Cause.TRUSTED and isinstance(fact, Wrote) and fact.tool
        if taint.good == after or taint.cause is Cause.TRUSTED or is_replaced:
            self.found.pop(path, None)
        else:
            self.found[path] = taint
        return taint.good is not None or taint.cause is Cause.FORBIDDEN
