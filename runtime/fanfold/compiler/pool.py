"""A cache and a small pool of checkers, behind one method."""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from typing import Any

from fanfold.compiler.checker import Checker
from fanfold.compiler.checker_replies import Died, Reply
from fanfold.contract.errors import FanfoldError
from fanfold.contract.limits import MIB, Limits

_CHECKERS = 4
_IDLE_BYTES = 256 * MIB
_CACHED_REQUESTS = 64
_CACHED_CHARACTERS = 4 * MIB


class Pool:
    """Serves any number of threads. What it returns may be shared between callers: do not change it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(_CHECKERS)
        self._idle: list[Checker] = []
        self._busy: set[Checker] = set()
        self._closed = False
        self._cache: OrderedDict[str, Reply] = OrderedDict()

    def ask(self, request: dict[str, Any]) -> Reply:
        """Raises `GaveUp`, which is not cached: a busy machine may be the cause."""
        key = json.dumps(request, ensure_ascii=False)
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        with self._slots:
            try:
                reply = self._ask_one(request, fresh=False)
            except Died:
                reply = self._ask_one(request, fresh=True)
        with self._lock:
            self._cache[key] = reply
            while len(self._cache) > _CACHED_REQUESTS or sum(map(len, self._cache)) > _CACHED_CHARACTERS:
                self._cache.popitem(last=False)
        return reply

    def close(self) -> None:
        """Ends every checker. Checks that are under way raise `FanfoldError`."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
            for checker in self._busy:
                checker.kill()
        for checker in idle:
            checker.close()

    def _ask_one(self, request: dict[str, Any], *, fresh: bool) -> Reply:
        with self._lock:
            if self._closed:
                raise FanfoldError("Cancelled", "The compiler has been closed.")
            checker = self._idle.pop() if self._idle and not fresh else None
        checker = checker or Checker(self._limits)
        keep = False
        try:
            with self._lock:
                self._busy.add(checker)
                if self._closed:
                    checker.kill()
            reply = checker.compile(request)
            # What a large script left behind must not count against the next one.
            keep = checker.memory() < min(_IDLE_BYTES, self._limits.check_memory_bytes // 2)
            return reply
        finally:
            with self._lock:
                self._busy.discard(checker)
                if keep := keep and not self._closed and len(self._idle) < _CHECKERS:
                    self._idle.append(checker)
            if not keep:
                checker.close()
