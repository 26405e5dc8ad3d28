"""The wording of what is said of an unchecked result."""

from __future__ import annotations

from fanfold.contract.entries import Doubt


def redo(why: str, call_id: str) -> str:
    return f"{why}. To run it again, amend with --redo {call_id}."


def unexplained(call_id: str) -> Doubt:
    """For a mark that was stored without its reason."""
    return Doubt(redo("it was reused over a change that it could have seen", call_id))
