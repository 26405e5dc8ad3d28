"""Keeps as much of one output stream as its command asked for."""

from __future__ import annotations

from typing import Literal

_LAST_WORDS_BYTES = 2000


class Capture:
    def __init__(self, name: str, output: Literal["full", "discard"] | int, cap: int) -> None:
        self.name = name
        self._cap = cap
        self._wanted = cap + 1 if output == "full" else 0 if output == "discard" else min(output, cap + 1)
        self._kept = bytearray()
        self._total = 0

    @property
    def overflowed(self) -> bool:
        return min(self._total, self._wanted) > self._cap

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        self._kept += chunk
        del self._kept[: -max(self._wanted, _LAST_WORDS_BYTES)]

    def result(self) -> tuple[str, int]:
        """The text, and how many bytes came before it."""
        tail = self._tail(self._wanted)
        return tail.decode(errors="replace"), self._total - len(tail)

    def last_words(self) -> str:
        return self._tail(_LAST_WORDS_BYTES).decode(errors="replace").strip()

    def _tail(self, count: int) -> bytearray:
        tail = self._kept[max(0, len(self._kept) - count) :]
        if len(tail) < self._total:
            for _ in range(3):  # the rest of a character that was cut
                if tail and tail[0] & 0xC0 == 0x80:
                    del tail[0]
        return tail
