"""Guards the protected files that git ignores and that are not source code.

One may be a test's fixture, or only what running the tests leaves. Nothing tells which, so a worker's changes to them
are put back, and fail no attempt.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fanfold.contract.changes import Changes, Version
from fanfold.contract.globs import within
from fanfold.workspace import leftovers
from fanfold.workspace.tracked_place import TrackedPlace


class Fixtures:
    """Of one place."""

    def __init__(self) -> None:
        self._before: dict[str, Version] = {}
        self._there: set[str] = set()

    async def keep(self, place: TrackedPlace, paths: set[str], globs: Sequence[str], in_use: Sequence[str]) -> bool:
        """Before a worker starts. What other workers are at, under `in_use`, may be rigged already, and is not read.

        Returns whether all could be kept.
        """

        def is_renewed(path: str) -> bool:
            return within(globs, path) and not within(in_use, path)

        there = set(filter(is_renewed, paths))
        kept = await place.keep(wanted := sorted(path for path in there if not leftovers.is_output(path)))
        self._there = {path for path in self._there if not is_renewed(path)} | there
        self._before = {path: version for path, version in self._before.items() if not is_renewed(path)} | kept
        return len(kept) == len(wanted)

    def changes(self, place: TrackedPlace, paths: Iterable[str], globs: Sequence[str]) -> Changes:
        """`paths` are those that are there now. Of new ones, only settings could sway a check."""
        before = {path: version for path, version in self._before.items() if within(globs, path)}
        before |= {path: None for path in paths if path not in self._there and leftovers.is_settings(path)}
        return {path: (was, now) for path, was in before.items() if (now := place.peek(path)) != was}
