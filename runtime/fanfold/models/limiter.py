"""The adaptive limit on one model's requests."""

from __future__ import annotations

import math
from collections import deque

import anyio


class Limiter:
    """How many requests a model takes at once: halved when it is crowded, and raised by one a round as it answers."""

    def __init__(self) -> None:
        self.limit = math.inf
        self.answered_at = -math.inf
        self._active = 0
        self._closed_until = -math.inf
        self._lowered_at = -math.inf
        self._queue: deque[anyio.Event] = deque()

    async def acquire(self) -> None:
        while True:
            if (left := self._closed_until - anyio.current_time()) > 0:
                await anyio.sleep(left)
            elif self._active + 1 > self.limit:
                self._queue.append(turn := anyio.Event())
                try:
                    await turn.wait()
                finally:
                    if not turn.is_set():
                        self._queue.remove(turn)
            else:
                self._active += 1
                return

    def release(self) -> None:
        self._active -= 1
        while self._queue:  # All look again, in order, so a waiter that was cancelled strands nobody.
            self._queue.popleft().set()

    def answered(self) -> None:
        self.answered_at = anyio.current_time()
        self.limit += 1 / self.limit

    def crowded(self, sent_at: float, wait: float) -> None:
        now = anyio.current_time()
        self._closed_until = max(self._closed_until, now + wait)
        if sent_at > self._lowered_at:  # Requests that were sent together count as one refusal.
            self._lowered_at = now
            self.limit = max(1, min(self.limit, self._active) / 2)
