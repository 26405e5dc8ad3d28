"""Finds what a run's calls wrote in its last moments, which it died too suddenly to record."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.agents.conversation import Conversation
from fanfold.agents.tools import CHANGING
from fanfold.contract import naming
from fanfold.contract.calls import Ref
from fanfold.contract.changes import Changes
from fanfold.engine.job import Job
from fanfold.replay.record import Record

_HEARTBEAT_SLACK = 0.5


class _Suspect(NamedTuple):
    n: int
    text: str
    is_process: bool


def last_writes(
    job: Job, record: Record, place: str, root: Path, changes: Changes, last_beat: float
) -> list[dict[str, Any]]:
    """The `wrote` events for those of `changes` that the calls in flight at the run's death are to blame for."""
    if record.ended or not changes or not (suspects := list(_suspects(job, record, place))):
        return []
    named = {
        s.n: naming.candidates(s.text, str(root)) | naming.spelled_out(s.text, str(root), changes) for s in suspects
    }
    # A change just after the last heartbeat may be a hand edit. An amend that took it for the run's own work would
    # reuse over it unmarked, so there it must also be named.
    unnamed_until = last_beat + (_HEARTBEAT_SLACK if record is job.record else 0)
    blamed: defaultdict[tuple[_Suspect, ...], Changes] = defaultdict(dict)
    for path, change in changes.items():
        if (at := _changed_at(root / path)) <= last_beat + _HEARTBEAT_SLACK and path != record.header["scriptFile"]:
            guilty = tuple(s for s in suspects if path in named[s.n] or (s.is_process and at < unnamed_until))
            blamed[guilty][path] = change
    return [
        {"calls": [s.n for s in guilty], "changes": theirs, "tool": not any(s.is_process for s in guilty)}
        | ({"place": place} if place else {})
        for guilty, theirs in blamed.items()
        if guilty
    ]


def _suspects(job: Job, record: Record, place: str) -> Iterator[_Suspect]:
    for n, recorded in record.calls.items():
        call = recorded.call
        if recorded.outcome or recorded.planned or call.place != place or "invalid" in call.args:
            continue
        if call.kind == "write":
            yield _Suspect(n, call.args["path"], False)
        elif call.kind in ("worktree.merge", "verify.account", "verify.restore"):
            yield _Suspect(n, "", True)
        elif call.kind == "run" and recorded.began:
            yield _Suspect(n, "\n".join(call.args["args"]), True)
        elif call.kind == "ask" and recorded.began:
            talk = Conversation()
            for entry in job.conversation(Ref(record.id, n)):
                talk.apply(entry.type, entry.data)
            if talk.unanswered and (use := talk.unanswered[0])["name"] in CHANGING and isinstance(use["input"], dict):
                is_shell = use["name"] == "bash"
                yield _Suspect(n, str(use["input"].get("command" if is_shell else "path")), is_shell)


def _changed_at(path: Path) -> float:
    """When a path last changed. For one that is gone, its nearest folder tells."""
    for candidate in (path, *path.parents):
        with suppress(OSError):
            return os.lstat(candidate).st_ctime
    return 0
