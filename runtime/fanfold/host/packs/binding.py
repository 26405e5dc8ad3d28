"""Makes a pack's events those of a run of the present workspace."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from fanfold.contract.entries import Fact, Home, Resumed, Said, Saw, Started, StoredSettings, WorktreeState
from fanfold.contract.program import Needs
from fanfold.contract.settings import BUDGETS, Settings
from fanfold.engine.moves import Moves
from fanfold.host.packs import kept_folders
from fanfold.journal import StoredRun


class Binding:
    """No path in them that fanfold would open is kept, nor any approval. A budget above the user's would be one."""

    def __init__(self, homes: list[Home], settings: Settings) -> None:
        self.homes = homes
        self._settings = settings
        self._moves = Moves(homes)
        self._lowered: dict[str, float] = {}

    def bound(self, fact: Fact, run: StoredRun) -> Fact:
        match fact:
            case Started():
                workspace = self.homes[-1].workspace
                script = fact.script_file and str(Path(workspace, fact.script_file))
                here = replace(fact, workspace=workspace, script_path=script, homes=self.homes)
                return replace(here, settings=self._within(fact.settings), approved=Needs(), unapproved=True)
            case Resumed():
                return replace(fact, settings=self._within(fact.settings), approved=None)
            case WorktreeState(path=str()):
                return replace(fact, path=str(kept_folders.top_of(run, fact.name) / fact.prefix))
            case Saw():
                return replace(fact, texts=list(map(self._moves.to_here, fact.texts)))
            case Said(session=session) if session:  # An external agent's own record stays where it is.
                return replace(fact, session=session._replace(id=""))
        return fact

    def _within(self, stored: StoredSettings) -> StoredSettings:
        given: dict[str, Any] = dict(stored)
        given.pop("cluster", None)  # A pack must not choose where this workspace's files are sent.
        for key in BUDGETS:
            if (most := getattr(self._settings, key)) is not None and (given[key] is None or given[key] > most):
                given[key] = self._lowered[key] = most
        return cast(StoredSettings, given)

    @property
    def notices(self) -> list[str]:
        lowered = ", ".join(f"{key} = {most:,g}" for key, most in self._lowered.items())
        return [f"Its budget was above yours, and is now {lowered}. A resume or an amend can raise it."] * bool(lowered)
