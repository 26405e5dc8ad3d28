"""Treats a change to a file as a patch: lays it over other contents, or tells whether it is in them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from typing import NamedTuple

_WORD = re.compile(rb"[\w\x80-\xff]+")


class Presence(IntEnum):
    ABSENT = 0
    REPLACED = 1
    """What it changed has been changed to something else, or only a part of it is there."""
    REWORKED = 2
    """Its lines have been edited, and most of its words are still there."""
    THERE = 3


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: Sequence[bytes]


def blend(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes, or None if they changed the same line in different ways.

    Unlike git's merge, it lets changes to neighbouring lines through. Lines added in one place are all kept.
    """
    if b"\0" in base + ours + theirs:
        return None
    lines, done = base.splitlines(keepends=True), 0
    hunks = {(start, end, tuple(new)): None for side in (theirs, ours) for start, end, new in _hunks(lines, side)}
    blended: list[bytes] = []
    for start, end, new in sorted(hunks, key=lambda hunk: hunk[:2]):
        if start < done:
            return None
        blended += [*lines[done:start], *new]
        done = end
    blended += lines[done:]
    return None if any(not line.endswith((b"\n", b"\r")) for line in blended[:-1]) else b"".join(blended)


def _hunks(old: list[bytes], content: bytes) -> Iterator[_Hunk]:
    new = content.splitlines(keepends=True)
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "replace" and end - start == last - first:
            yield from (_Hunk(head + at, head + at + 1, [line]) for at, line in enumerate(new[first:last], start))
        elif tag != "equal":
            yield _Hunk(head + start, head + end, new[first:last])


def _alike(old: list[bytes], new: list[bytes]) -> int:
    """How many lines they begin with in common."""
    return next(
        (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(map(len, (old, new)))
    )


def presence(before: bytes, after: bytes, now: bytes) -> Presence:
    """Whether the change from `before` to `after` is in `now`. Lines are counted, so it may have been moved."""
    lines = [Counter(content.splitlines()) for content in (before, after, now)]
    added, removed = _shares(*lines)
    if added is None and removed is None:  # It only moved lines, or changed their ends.
        if blend(before, now, after) == now:
            return Presence.THERE
        return Presence.ABSENT if blend(after, now, before) == now else Presence.REPLACED
    if added in (None, 1) and removed in (None, 1):
        return Presence.THERE
    if not added and removed == 0:
        return Presence.ABSENT
    new_words, old_words = _shares(*(Counter(_WORD.findall(text)) for text in (before, after, now)))
    if (new_words or 0) > 0.5 and (old_words is None or old_words > 0.5):
        return Presence.REWORKED
    # With nothing of it left, some of the old lines being back tells a revert from a rewrite.
    return Presence.REPLACED if added or removed == 1 or (removed and added is None) else Presence.ABSENT


def _shares(before: Counter[bytes], after: Counter[bytes], now: Counter[bytes]) -> list[float | None]:
    """How much of what was added is there, and how much of what was removed is gone. None: there was none."""
    sides = [(after - before, now - before), (before - after, before - now)]
    telling = any(_WORD.search(piece) for change, _ in sides for piece in change)
    shares: list[float | None] = []
    for change, since in sides:
        # Anyone's edit may add or remove a blank line or a brace.
        counted = Counter({piece: count for piece, count in change.items() if not telling or _WORD.search(piece)})
        shares.append((counted & since).total() / counted.total() if counted else None)
    return shares
