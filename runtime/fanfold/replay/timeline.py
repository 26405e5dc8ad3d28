"""What each path of a place held at any point of a run's log."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from fanfold.contract.changes import Version
from fanfold.contract.entries import Seen, Wrote


class Mark(NamedTuple):
    """`at` counts the events before it. With `calls` None the path was only seen, and `before` is not known."""

    at: int
    before: Version
    after: Version
    calls: Sequence[int] | None


class Timeline:
    def __init__(self, log: Sequence[tuple[float, Seen | Wrote]]) -> None:
        """The log may grow."""
        self._log = log
        self._read = 0
        self._marks: dict[str, list[Mark]] = {}

    @property
    def marks(self) -> dict[str, list[Mark]]:
        for at in range(self._read, len(self._log)):
            if isinstance(fact := self._log[at][1], Wrote):
                for path, change in fact.changes.items():
                    self._marks.setdefault(path, []).append(Mark(at, *change, fact.calls))
            else:
                for path, version in fact.versions.items():
                    self._marks.setdefault(path, []).append(Mark(at, None, version, None))
        self._read = len(self._log)
        return self._marks

    def state(
        self,
        at: int,
        is_ignored: Callable[[str], bool],
        counts: Callable[[int], bool] | None = None,
        only: Set[str] | None = None,
    ) -> dict[str, Version]:
        """The paths that may not be as in the run's snapshot, after `at` events.

        An ignored file is taken to have been all along as it was first seen. With `counts`, a path's latest writes are
        left out unless one of their calls counts.
        """
        state: dict[str, Version] = {}
        every = self.marks
        for path in every if only is None else every.keys() & only:
            first = (marks := every[path])[0]
            if first.calls is not None or is_ignored(path):
                state[path] = first.after if first.calls is None else first.before
            for mark in reversed(marks):
                if mark.at < at:
                    is_left_out = counts and mark.calls and not any(map(counts, mark.calls))
                    state[path] = mark.before if is_left_out else mark.after
                    if not is_left_out:
                        break
        return state
