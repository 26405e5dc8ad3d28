"""A loop's `protect`: finds the protected files that a worker changed, even if its ask never got to its end."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fanfold.contract.changes import Changes, is_file
from fanfold.contract.globs import covers
from fanfold.replay.history import History


def forms(glob: str) -> tuple[str, str]:
    """A folder's name stands for all that is in it."""
    return glob, f"{glob.rstrip('/')}/**"


def within(globs: Sequence[str], path: str) -> bool:
    return any(covers(form, path) for glob in globs for form in forms(glob))


def offences(protect: Sequence[str], wrote: Changes) -> Changes:
    return {
        path: change
        for path, change in wrote.items()
        if change[0] != change[1] and is_file(path) and within(protect, path)
    }


def stranded(history: History, place: str) -> Changes:
    """The offences of workers whose run was killed under them, where no later run found that file changed."""
    found: Changes = {}
    for record in history.records.values():
        files = record.files[place]
        found = {
            path: change
            for path, change in found.items()
            if path not in files.own and all(version == change[1] for version in files.seen.get(path, ()))
        }
        for recorded in record.calls.values():
            call = recorded.call
            if call.kind == "ask" and call.place == place and recorded.trace and not recorded.outcome:
                found |= offences(call.args.get("protect", ()), recorded.trace.wrote)
    return found


def keep_copies(root: Path, paths: Iterable[str], folder: Path) -> int:
    """Returns how many there were to copy."""
    kept = 0
    for path in paths:
        with suppress(OSError):
            (root / path).lstat()
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / path, folder / path, follow_symlinks=False)
            kept += 1
    return kept
