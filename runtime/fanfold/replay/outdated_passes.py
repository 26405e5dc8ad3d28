"""Finds a pass that was given to files as they were before someone changed them during a stop.

A resume replays that pass as it was. Whatever cannot be taken back must not start on its word.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import Version
from fanfold.contract.kinds.traits import Rule
from fanfold.replay.past import PastCall, PastRun


class Pass(NamedTuple):
    """Of one command, or of a verification that ran none. A later pass of the same `label` and place replaces it."""

    label: str
    place: str
    position: int
    verification: str
    redo: str = ""
    """The id of a plain command, which an amend might otherwise reuse."""


def first(run: PastRun, now: Callable[[str, str], Version]) -> tuple[Pass, list[str]] | None:
    """With the paths that outdate it. `now` gives the version of a path in a place."""
    passes = sorted(_verified(run) if run.passes else _successes(run), key=lambda one: one.position)
    latest = {(one.label, one.place): one for one in passes}
    in_workspace = max((one.position for one in passes if one.place == WORKSPACE), default=0)
    for one in latest.values():
        # Work from a worktree is shipped from the workspace, so its pass speaks for that until a check runs there.
        for place in {one.place, WORKSPACE} if one.position > in_workspace else {one.place}:
            judged: dict[str, Version] = {}
            for position, was in run.files[place].stops:
                judged = was | judged if position > one.position else judged
            if changed := sorted(path for path, version in judged.items() if now(place, path) != version):
                return one, changed
    return None


def _verified(run: PastRun) -> Iterator[Pass]:
    begun: dict[str, int] = {}
    for position, name in run.passes:
        commands = [
            (past, attempt["attempt"])
            for past in run.settled
            if (attempt := past.call.ties.checks or past.call.ties.custom)
            and attempt["name"] == name
            and begun.get(name, 0) < past.settled < position
        ]
        begun[name] = position
        for past, number in commands:
            if number == commands[-1][1]:
                yield _of(past, name)
        if not commands:
            yield Pass(name, WORKSPACE, position, name)


def _successes(run: PastRun) -> list[Pass]:
    """A script with no `verify` may gate on any exit code but git's.

    A command that an agent's edits followed may only have been setting up, so it counts only if none came after.
    """
    found: list[Pass] = []
    for past in reversed(run.settled):
        if found and past.call.kind.reuse is Rule.ASK and past.trace and past.trace.wrote:
            break
        if past.succeeded and not past.call.ties.once and not past.call.name.startswith("git "):
            found.append(_of(past, past.call.name)._replace(redo=past.call.id))
    return found


def _of(past: PastCall, verification: str) -> Pass:
    return Pass(past.call.name, past.call.place, past.settled, verification)
