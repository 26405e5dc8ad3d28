"""Everything that the engine is given to drive one run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fanfold.contract.calls import Ref
from fanfold.contract.entries import Entry
from fanfold.contract.program import Program
from fanfold.contract.settings import Settings
from fanfold.journal import Journal, Ownership
from fanfold.models.gateway import Gateway
from fanfold.replay.decide import Overrides
from fanfold.replay.history import History
from fanfold.replay.record import Record
from fanfold.sandbox import Nursery

Mode = Literal["run", "dry", "plan", "snippet"]


@dataclass(frozen=True, kw_only=True)
class Job:
    mode: Mode
    workspace: Path
    program: Program
    settings: Settings
    journal: Journal
    record: Record
    """The run so far: just its header, unless it is being resumed."""
    history: History
    overrides: Overrides
    rulings: Overrides
    """What the user has just said of `once` commands in doubt. Unlike `overrides`, a resume does not inherit it."""
    gateway: Gateway
    nursery: Nursery
    attended: bool
    """Whether a question may wait for its answer, or must stop the run."""
    home: Path
    """The state folder."""
    snapshots: Path | None = None
    worktrees: Path | None = None
    """The folder for this run's worktrees."""
    ownership: Ownership | None = None
    conversation: Callable[[Ref], Iterable[Entry]] = lambda _: ()
    """Reads what an ask of this chain added to its conversation."""
    written_since: Callable[[str], set[str]] = lambda _: set()
    """The workspace's paths that other runs have written since the run with this id began."""

    last_active: Callable[[str], float] = lambda _: 0
    """When the run of this chain with this id was last known to be alive."""

    taken_up: float = field(default_factory=time.time)

    def running_since(self, moment: float) -> float:
        """The seconds since `moment`, less those in which the run was stopped."""
        last_alive = self.ownership.last_beat if self.ownership else 0
        return max(0, time.time() - moment - self.record.paused_since(moment, last_alive, self.taken_up))

    @property
    def id(self) -> str:
        return self.record.id
