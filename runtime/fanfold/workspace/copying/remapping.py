"""Replaces folders' paths in text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path


def mention(*folders: Path | str) -> str:
    """A regular expression for any of these paths, whole. The longest that fits is taken."""
    choices = "|".join(map(re.escape, sorted(map(str, folders), key=len, reverse=True)))
    return rf"(?<![\w.~-])(?:{choices})(?![\w.~+@-])"


class Remapping:
    def __init__(self, moves: Mapping[Path, Path]) -> None:
        self._moves = {str(old): str(new) for old, new in moves.items()}
        self._pattern = re.compile(mention(*moves) if moves else "(?!)")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._moves[found[0]], text)
