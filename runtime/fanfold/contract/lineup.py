"""What a Claude model's name says of it, under any cloud's spelling."""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Literal, NamedTuple, get_args

Effort = Literal["low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)

_NAME = re.compile(
    r"claude(?:-(?P<line>[a-z]+))?(?:-(?P<major>\d\d?)\b(?:[-.](?P<minor>\d\d?)\b)?(?:-(?P<later>[a-z]{3,})\b)?)?"
)
_NEWEST = (99, 0)


class Release(NamedTuple):
    name: str
    """As Claude's own API spells it, with no date."""
    line: str
    version: tuple[int, int]

    @property
    def output_tokens(self) -> int:
        """The longest reply, thinking included."""
        if self.version >= (4, 6):
            return 128_000
        if self.version >= (3, 7):
            return 32_000 if self.line == "opus" and self.version < (4, 5) else 64_000
        return 8192 if self.version == (3, 5) else 4096

    def nearest(self, effort: Effort) -> Effort | None:
        """The most that it takes, up to that. The API rejects any other."""
        if self.version < (4, 6):
            takes = EFFORTS[:3] if (self.line, self.version) == ("opus", (4, 5)) else ()
        else:
            takes = tuple(one for one in EFFORTS if one != "xhigh" or self.version > (4, 6))
        return at_most(effort, takes)


def at_most(effort: Effort, offered: Container[str]) -> Effort | None:
    """The highest of the levels that are offered, up to that one."""
    return next((one for one in EFFORTS[EFFORTS.index(effort) :: -1] if one in offered), None)


def release(model: str) -> Release | None:
    """None if it is not Claude. One with no version is taken to be the newest."""
    if not (found := _NAME.search(model.lower())):
        return None
    version = (int(found["major"]), int(found["minor"] or 0)) if found["major"] else _NEWEST
    name = found[0].removesuffix("-latest").replace(".", "-")
    return Release(name, found["line"] or found["later"] or "", version)
