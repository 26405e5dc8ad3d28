"""Everything that the engine is given to drive one run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fanfold.contract.calls import Ref
from fanfold.contract.diagnostics import Position
from fanfold.contract.entries import Entry
from fanfold.contract.program import Program
from fanfold.contract.settings import Settings
from fanfold.embedding.python_functions import Functions
from fanfold.engine.pretending import Pretender
from fanfold.journal import Journal, Ownership
from fanfold.models.gateway import Gateway
from fanfold.replay.history import History
from fanfold.replay.overrides import Overrides
from fanfold.replay.past import PastRun
from fanfold.sandbox import Nursery

Mode = Literal["live", "dry", "plan", "snippet"]


@dataclass(frozen=True, kw_only=True)
class Job:
    """Only the driver and `Parts` see this. Each part is handed just what it uses."""

    mode: Mode
    workspace: Path
    program: Program
    prelude: str
    settings: Settings
    journal: Journal
    past: PastRun
    """The run so far: just its header, unless it is being resumed."""
    resumed: bool
    history: History
    rulings: Overrides
    """What the user has just said of `once` commands in doubt. A later resume does not inherit it."""
    gateway: Gateway
    nursery: Nursery
    functions: Functions
    pretender: Pretender | None
    """Of a dry run."""
    explore: Callable[[Pretender, Position], Awaitable[list[str]]] | None = None
    """Rehearses a dry run's other branches, given where its script failed, and gives notices."""
    attended: bool
    """Whether a question may wait for its answer, or must stop the run."""
    home: Path
    """The state folder."""
    snapshots: Path | None
    worktrees: Path
    """The folder for this run's worktrees."""
    kept: Path
    """The folder for copies of the files that this run puts back or leaves behind."""
    ownership: Ownership | None = None
    conversation: Callable[[Ref], Iterable[Entry]]
    """Reads what an ask of another run of this chain added to its conversation."""
    written_since: Callable[[str], set[str]]
    """The workspace's paths that other runs have written since the run with this id began."""
    rivals: Callable[[], list[PastRun]]
    """Reads the other runs that are going in the workspace."""
    last_active: Callable[[str], float]
    """When the run of this chain with this id was last known to be alive."""
