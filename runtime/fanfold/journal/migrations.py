"""The journal's format, and how a run in an earlier one is read and brought up to date.

Reading changes nothing. Only a run's new owner upgrades it, since an earlier fanfold may still be driving it.
"""

from __future__ import annotations

from pathlib import Path

from fanfold.contract.entries import Ended, Fact, Prelude
from fanfold.contract.errors import Mismatch

FORMAT = 2
"""Covers the tables, how calls are hashed, the meaning of events, and the rule that outcomes are delivered one at a
time in stored order with the script coming to rest after each. Raise it, with a migration, to change any of them."""


def as_current(fact: Fact, stored_in: int) -> Fact:
    """An event as the current format would have it."""
    if stored_in == 1 and isinstance(fact, Ended) and fact.error and fact.error.code == Mismatch.CODE:
        return Ended("stopped", error=fact.error, stop_reason="interrupted", message=fact.error.message)
    return fact


def lacking(stored_in: int) -> list[Fact]:
    """The events that a run in that format has none of."""
    if stored_in == 1:
        return [Prelude(Path(__file__).with_name("format_1_prelude.js").read_text(encoding="utf-8"))]
    return []
