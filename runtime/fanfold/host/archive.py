"""The stored runs that a front end can reach without starting a Runtime."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fanfold.host import config
from fanfold.host.reader import read_outline
from fanfold.journal import StateFolder, StoredRun


class Archive:
    def __init__(self, workspace: str | os.PathLike[str], home: str | os.PathLike[str] | None = None) -> None:
        self.workspace = config.workspace_folder(workspace)
        self.state = StateFolder(Path(home).expanduser().resolve() if home else config.state_folder())

    def find(self, run: str) -> StoredRun:
        """By id, unique prefix or `last`."""
        return self.state.find(run, self.workspace)

    def outlines(self, *, everywhere: bool = False) -> Iterator[dict[str, Any]]:
        """The workspace's runs, or every workspace's, newest first."""
        return map(read_outline, self.state.runs(None if everywhere else self.workspace))
