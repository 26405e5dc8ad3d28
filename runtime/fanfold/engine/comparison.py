"""How a place's files differ from what a journal says of them."""

from __future__ import annotations

from contextlib import suppress

from fanfold.contract.changes import ANY_FILE, GIT_STATE, Changes, Version, is_file
from fanfold.contract.errors import FanfoldError
from fanfold.replay.drift import States
from fanfold.replay.past import Files
from fanfold.workspace.tracked_place import TrackedPlace


async def compare(place: TrackedPlace, files: Files) -> States:
    moved: Changes = {ANY_FILE: (None, "unknown")}
    present: dict[str, Version] = {}
    if place.tree and files.snapshot and files.snapshot.tree:
        with suppress(FanfoldError):  # With its snapshot lost, the journal says nothing of most paths.
            moved = await place.store.diff(files.snapshot.tree, place.tree)
            present = place.scanner.git_state()
            moved |= {path: (files.snapshot.git.get(path), present.get(path)) for path in GIT_STATE}
    present |= place.observe([path for path in files.own.keys() | files.seen.keys() if is_file(path)])
    states = {}
    for path in moved.keys() | present.keys():
        left = [files.own[path][1]] if path in files.own and path != ANY_FILE else list(moved.get(path, ())[:1])
        if known := left + files.seen.get(path, []):
            states[path] = known, present[path] if path in present else moved[path][1]
    if ANY_FILE in files.own:
        states[ANY_FILE] = [None], "unknown"
    return states


def differences(states: States) -> Changes:
    """What has changed since the journal's last word on each path."""
    return {path: (known[-1], now) for path, (known, now) in states.items() if known[-1] != now and path != ANY_FILE}
