"""Tells what in a command's output is the doing of the changed files, and what only varies from run to run.

Nothing is noise for its shape alone. A shape says only that something is worth running again for, or which of the
things that were seen to vary are of one kind.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import groupby, zip_longest
from typing import NamedTuple

_DURATION = r"(?<![\w.])(?:\d+[hm] ?)*\d+(?:[.,]\d+)? ?(?:[nµum]?s|sec(?:ond)?s?|min(?:ute)?s?)\b(?! ago)"
_CLOCK = (
    r"(?<![\w.:])(?:\d{4}-\d\d-\d\d[T ]?)?\d?\d:\d\d(?::\d\d(?:[.,]\d+)?)?Z?(?![\w:])|\b\d{4}-\d\d-\d\d\b"
    r"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d?\d(?: +\d{4}| +\d\d:\d\d(?::\d\d)?)?\b"
    r"|\b\d+ (?:second|minute|hour|day|week|month|year)s? ago\b"
)
_TIME = re.compile(rf" *(?:\((?:{_DURATION})\)|{_DURATION}|{_CLOCK})")
_WORD = re.compile(r"\d+(?:\.\d+)+\b|\w+")
_RUN = re.compile(r"(.)\1+")
_ENOUGH_ALIKE = 3


class Sort(Enum):
    WORD = auto()
    TIME = auto()
    LACKING = auto()
    """A line that today's output does not have."""
    ORDER = auto()


class Spot(NamedTuple):
    """A place in today's output at which another differs."""

    sort: Sort
    line: int | str = 0
    nth: int = 0


Spots = dict[Spot, object]
"""Each with what the other output has there."""


class _Line(NamedTuple):
    text: str
    bare: str
    """Without its times."""
    times: list[str]
    words: list[str]
    shape: str

    @classmethod
    def of(cls, text: str) -> _Line:
        bare = _TIME.sub("", text)
        times = [time.strip() for time in _TIME.findall(text)]
        return cls(text, bare, times, _WORD.findall(bare), _RUN.sub(r"\1", _WORD.sub("\0", bare)))

    @property
    def kind(self) -> str:
        """What a test runner's lines for its tests have in common."""
        return re.sub(r"\d+", "0", next(iter(self.bare.split()), ""))


class Weighing(NamedTuple):
    effect: Spots
    """Where today's runs differ from the record because of the changes."""
    foreign: Spots
    """Where today's runs agree with each other, changes or no, and not with the record."""


def weigh(record: Sequence[str], todays: Sequence[Sequence[str]], controls: Sequence[Sequence[str]]) -> Weighing:
    """Each output is a list of lines. `todays` ran with the changes, and `controls` without."""
    first = list(map(_Line.of, todays[0]))
    recorded, *without = (_spots(first, lines) for lines in (record, *controls))
    varying = {spot for lines in todays[1:] for spot in _spots(first, lines)}
    for spot in {spot for spots in without for spot in spots}:
        # The record is one more control, but only a time is bound to differ between it and the others.
        samples = [*without, recorded] if spot.sort is Sort.TIME else without
        if any(spots.get(spot, spot) != samples[0].get(spot, spot) for spots in samples):
            varying.add(spot)

    def kind(spot: Spot) -> tuple[str, int] | None:
        return (first[int(spot.line)].kind, spot.nth) if spot.sort is Sort.TIME else None

    alike = Counter(kind(spot) for spot in varying if kind(spot))
    left = {s: value for s, value in recorded.items() if s not in varying and alike[kind(s)] < _ENOUGH_ALIKE}
    effect = {spot: value for spot, value in left.items() if without and spot in without[0]}
    foreign = {spot: value for spot, value in left.items() if spot not in effect and not _is_clock(spot, value)}
    return Weighing(effect, foreign)


def _is_clock(spot: Spot, value: object) -> bool:
    return spot.sort is Sort.TIME and re.fullmatch(_CLOCK, str(value)) is not None


def _spots(ours: Sequence[_Line], lines: Sequence[str]) -> Spots:
    theirs = list(map(_Line.of, lines))
    pairs, spots = _paired(ours, theirs), Spots()
    for at, line in enumerate(ours):
        if at not in pairs:
            spots |= dict.fromkeys(Spot(Sort.WORD, at, index) for index in range(-1, len(line.words)))
        elif line.text != (other := theirs[pairs[at]]).text:
            here: Spots = {
                Spot(sort, at, index): theirs_has
                for sort, both in ((Sort.WORD, (line.words, other.words)), (Sort.TIME, (line.times, other.times)))
                for index, (ours_has, theirs_has) in enumerate(zip_longest(*both))
                if ours_has != theirs_has
            }
            spots |= here or {Spot(Sort.WORD, at, -1): other.text}  # Padding counts only if nothing else has moved it.
    counts, taken = Counter[str](), set(pairs.values())
    for line in (line for at, line in enumerate(theirs) if at not in taken):
        counts[line.shape] += 1
        spots[Spot(Sort.LACKING, line.shape, counts[line.shape])] = line.text
    if (order := sorted(pairs, key=pairs.__getitem__)) != sorted(pairs):
        spots[Spot(Sort.ORDER)] = order
    return spots


def _paired(ours: Sequence[_Line], theirs: Sequence[_Line]) -> dict[int, int]:
    pairs: dict[int, int] = {}
    keys: list[Callable[[_Line], object]] = [lambda line: line.bare, lambda line: line.shape]
    keys.append(lambda line: (line.kind, len(line.bare.split())))  # A random name may have any punctuation.
    for key in keys:
        free, taken = defaultdict[object, deque[int]](deque), set(pairs.values())
        for at, line in enumerate(theirs):
            free[key(line)] += [] if at in taken else [at]
        for at, line in enumerate(ours):
            if at not in pairs and free[key(line)]:
                pairs[at] = free[key(line)].popleft()
    return pairs


def in_path_order(lines: Sequence[str], is_path: Callable[[str], bool]) -> list[str]:
    """A search's output, with each run of hits sorted by file. A folder lists its files in no order that lasts."""
    found: list[str] = []
    paths = ((path if is_path(path := line.partition(":")[0]) else "", line) for line in lines)
    for _, run in groupby(paths, key=lambda pair: bool(pair[0])):
        found += (line for _, line in sorted(run, key=lambda pair: pair[0]))
    return found
