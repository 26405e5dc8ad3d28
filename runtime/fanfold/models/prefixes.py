"""Lets one request write a shared prefix to the prompt cache, and the others read it.

An entry can be read only once the reply that wrote it has begun. Requests that are sent together would each pay a
premium to write their own.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio

from fanfold.models.protocol import Request

LIFE_SECONDS = 300.0
"""Of an entry, from the start of the request that last used it."""
WORTH_SHARING = 6000
"""Characters. Fewer are too few for some models to cache, and save too little to wait for."""
_LONGEST_HOLD = 60


def of(request: Request) -> list[int]:
    """A key for each prefix that is worth waiting for, shortest first."""
    if len(request.messages) > 1:
        return []
    opening = [request.messages[0]["content"][0]["text"]] if request.shares_opening else []
    if sum(map(len, parts := [*request.system, *opening])) < WORTH_SHARING:
        return []
    keys, key, length = [], hash((request.model, request.effort, json.dumps(request.tools))), 0
    for part in parts:
        key, length = hash((key, part)), length + len(part)
        if length >= WORTH_SHARING:
            keys.append(key)
            length = 0
    return keys


class Prefixes:
    def __init__(self) -> None:
        self._writing: dict[int, anyio.Event] = {}
        self._used_at: dict[int, float] = {}
        """Oldest first."""

    async def wait(self, keys: Sequence[int]) -> None:
        """Until no other request is writing any of them. If that one fails, the first to wake takes its place."""
        if keys:
            with anyio.move_on_after(_LONGEST_HOLD):
                while writer := next((self._writing[key] for key in keys if key in self._writing), None):
                    await writer.wait()

    @contextmanager
    def sending(self, keys: Sequence[int]) -> Iterator[None]:
        """Surrounds a request, at least until its reply begins."""
        while self._used_at:
            if anyio.current_time() - self._used_at[oldest := next(iter(self._used_at))] < LIFE_SECONDS:
                break
            del self._used_at[oldest]
        cold = [key for key in keys if key not in self._used_at and key not in self._writing]
        self._writing |= dict.fromkeys(cold, done := anyio.Event())
        try:
            yield
        finally:
            for key in cold:
                del self._writing[key]
            done.set()

    def used(self, keys: Sequence[int], sent_at: float) -> None:
        for key in keys:
            self._used_at.pop(key, None)
            self._used_at[key] = sent_at
