"""Finds the files that reused work made and a later call of the script removed.

They are gone when an amend starts. Yet a live call that comes between the two must find them, or a check could pass
for want of its tests.
"""

from __future__ import annotations

from collections.abc import Iterable

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import Version, is_file
from fanfold.contract.kinds.traits import Reach
from fanfold.replay.drift import Drift
from fanfold.replay.history import History, Offer


class TemporaryFiles:
    def __init__(self, history: History) -> None:
        self._removed = {
            path
            for source in history.sources.values()
            for offer in source.writers
            if offer.past.call.place == WORKSPACE
            and offer.past.call.kind.effect.reach in (Reach.NAMED_PATHS, Reach.PROCESS)
            for path, (_, after) in offer.trace.wrote.items()
            if after is None and is_file(path)
        }
        self.due: dict[str, Version] = {}
        """Each such file of the workspace, as the reused outcomes that the script has received leave it."""

    def reused(self, offer: Offer, drift: Drift) -> None:
        for path in offer.trace.wrote.keys() & self._removed - drift.edited:
            self.due[path] = offer.trace.wrote[path][1]

    def rewritten(self, paths: Iterable[str]) -> None:
        """A live call has written these, so they are as they should be."""
        for path in paths:
            self.due.pop(path, None)
            self._removed.discard(path)
