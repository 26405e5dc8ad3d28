"""The events of a journal, as they are stored. docs/journal.md lists the fields of each type."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

FORMAT = 1
"""Covers the tables, the events, how calls are hashed, and the rule that outcomes are delivered one at a time in
stored order with the script coming to rest after each. Raise it, with a migration, to change any of them."""

EntryType = Literal[
    # The run.
    "started", "program", "resumed", "stop", "ended", "notice",
    # What the script said.
    "log", "phase", "report", "dashboard", "verification",
    # Calls.
    "call", "began", "outcome", "unchecked", "artifact", "question", "answer",
    # Conversations.
    "opened", "said", "turn", "tool", "spent", "waiting",
    # Files.
    "snapshot", "saw", "seen", "wrote", "worktree",
]  # fmt: skip

NOTES: tuple[EntryType, ...] = ("log", "phase", "report", "dashboard", "verification")
CONVERSATION: tuple[EntryType, ...] = ("opened", "said", "turn", "tool")


class Entry(NamedTuple):
    """One stored event. `time` is in seconds since 1970, and `call` is a call's number in its run."""

    seq: int
    time: float
    type: EntryType
    call: int | None
    data: dict[str, Any]
