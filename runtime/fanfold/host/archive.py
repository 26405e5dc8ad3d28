"""The stored runs that a front end can reach without starting a Runtime."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanfold.contract.entries import Started
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.values import listing
from fanfold.host import config
from fanfold.host.reader import read_outline
from fanfold.journal import StateFolder, StoredRun


class Archive:
    def __init__(self, workspace: str | os.PathLike[str], home: str | os.PathLike[str] | None = None) -> None:
        self.workspace = config.workspace_folder(workspace)
        self.state = StateFolder(Path(home).expanduser().resolve() if home else config.state_folder())

    def find(self, run: str) -> StoredRun:
        """By id, unique prefix or `last`. Of a run that has been unpacked in several workspaces, this one's copy."""
        try:
            found = self.state.find(run, self.workspace)
        except Refused as refused:
            if run == "last" and (hint := self.if_moved()):
                raise Refused(refused.code, f"{refused.message} {hint}") from None
            raise
        if found[1:] and len(found := [one for one in found if not _is_stranded(one)] or found[-1:]) > 1:
            places = listing(sorted(map(_workspace, found)))
            raise Refused("NotFound", f"Run {found[0].id} has a copy in each of {places}. Choose one with -C.")
        return found[0]

    def if_moved(self) -> str:
        """For a workspace with no runs: tells of the latest whose own is gone, and that has not been taken up."""
        runs = self.state.runs(None)
        copies, latest = Counter(run.id for run in runs), {run.shelf: run for run in reversed(runs)}
        for run in runs:
            if latest[run.shelf] == run and copies[run.id] == 1 and _is_stranded(run):
                return f"The workspace of run {run.id}, {_workspace(run)}, is gone. {how_to_take_up(run.id)}"
        return ""

    def outlines(self, *, everywhere: bool = False) -> Iterator[dict[str, Any]]:
        """The workspace's runs, or every workspace's, newest first."""
        return map(read_outline, self.state.runs(None if everywhere else self.workspace))


def how_to_take_up(run: str) -> str:
    """The pack is put outside the workspace, where it would count as a change."""
    file = shlex.quote(os.path.join(tempfile.gettempdir(), f"{run}.fanfold"))
    return f"If it has moved, run `fanfold pack {run} -o {file}` and then `fanfold unpack {file}` in its new place."


def _workspace(run: StoredRun) -> str:
    with suppress(FanfoldError), run.open() as journal:
        return journal.first(Started).workspace
    return ""


def _is_stranded(run: StoredRun) -> bool:
    return bool(workspace := _workspace(run)) and not os.path.isdir(workspace)
