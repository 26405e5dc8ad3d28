"""What the user has said of particular calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from fanfold.contract.calls import Call
from fanfold.contract.kinds.traits import Rule


@dataclass(frozen=True)
class Overrides:
    """Each pattern is a call's id, its name, or a glob over names. A function also goes by its bare name."""

    redo: Sequence[str] = ()
    keep: Sequence[str] = ()
    assume_done: Sequence[str] = ()


def selects(patterns: Sequence[str], call: Call[Any]) -> bool:
    names = [call.name, once] if (once := call.ties.once) else [call.name]
    if call.kind.reuse is Rule.FUNCTION:
        names.append(call.name.partition("(")[0])
    return any(
        pattern == call.id or any(pattern == name or fnmatchcase(name, pattern) for name in names)
        for pattern in patterns
    )
