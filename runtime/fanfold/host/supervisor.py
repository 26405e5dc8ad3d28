"""Owns the runs that this process drives: gives each its journal and its task, and stops them all at the end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from fanfold.contract.diagnostics import Position
from fanfold.contract.entries import Notice, Resumed
from fanfold.contract.errors import Halt
from fanfold.contract.program import Program
from fanfold.contract.settings import Settings
from fanfold.embedding.python_functions import Functions
from fanfold.engine.driver import Driver
from fanfold.engine.job import Job, Mode
from fanfold.engine.pretending import Pretender
from fanfold.host import chains, exploring
from fanfold.host.chains import Chain
from fanfold.host.handle import Live, Run
from fanfold.host.readiness import Readiness
from fanfold.host.starts import Start
from fanfold.journal import Journal, Ownership, StateFolder, StoredRun, create, mounts
from fanfold.models.gateway import Gateway
from fanfold.replay.overrides import Overrides
from fanfold.replay.past import UNNEEDED, PastRun
from fanfold.sandbox import Nursery
from fanfold.views.run_view import BULK, RunView
from fanfold.views.summarising import summarise


@dataclass(frozen=True)
class Course:
    """What a run is to follow, whether it is new or resumed."""

    program: Program
    prelude: str
    settings: Settings
    chain: Chain
    rulings: Overrides
    resumed: bool = False
    start: Start | None = None
    pretender: Pretender | None = None
    """For a further rehearsal of a dry run."""

    @classmethod
    def of(cls, start: Start, chain: Chain, pretender: Pretender | None = None) -> Course:
        return cls(start.program, start.prelude, start.settings, chain, start.overrides, False, start, pretender)


@dataclass
class Supervisor:
    state: StateFolder
    gateway: Gateway
    functions: Functions
    attended: bool
    tasks: TaskGroup
    live: dict[str, Live] = field(default_factory=dict)
    nursery: Nursery = field(default_factory=Nursery)
    halt: Halt | None = None
    """Why every run must stop, once the Runtime is closing."""

    @cached_property
    def readiness(self) -> Readiness:
        return Readiness(self.gateway, self.state)

    async def begin(self, start: Start, chain: Chain, earlier: StoredRun | None) -> Run:
        def store() -> tuple[StoredRun, Ownership]:
            stored = self.state.new_run(start.workspace, start.id, earlier)
            return stored, create(stored, start.first_events())

        stored, ownership = await anyio.to_thread.run_sync(store)
        chain.runs[stored.id] = stored
        return self.take_up(stored, ownership, None, Course.of(start, chain))

    def take_up(self, stored: StoredRun, ownership: Ownership, past: PastRun | None, course: Course) -> Run:
        """Drives a run that this process has claimed, from its start or from where `past` leaves off."""
        with ExitStack() as held:
            held.callback(ownership.release)
            journal = held.enter_context(stored.open(sync=course.settings.sync_journal))
            cursor = past.cursor if past else 0
            if past:
                journal.upgrade()
                approved = course.program.needs if past.header.unapproved and not past.header.dry_run else None
                resumed = Resumed(past.header.settings, None if past.ended else ownership.last_beat, approved)
                journal.append(resumed)
                past.header = past.header.after(resumed)
            held.enter_context(stored.shelf.held())
            for message in filter(None, (*course.chain.notices, mounts.warning(self.state.home))):
                journal.append(Notice(message))
            journal.commit()
            past = past or PastRun(journal.read(skip=UNNEEDED))
            dry = past.header.dry_run
            self.state.private("snapshots")
            snapshots = None if dry and not course.chain.history.sources else stored.snapshots
            job = self._job("dry" if dry else "live", journal, past, course, snapshots, stored.worktrees, ownership)
            live = self.live[stored.id] = Live(driver := Driver(job), cursor)
            if self.halt:
                driver.end(self.halt)
            self.tasks.start_soon(self._drive, stored.id, live, held.pop_all().close)
        return Run(stored, live)

    async def _drive(self, run_id: str, live: Live, release: Callable[[], None]) -> None:
        assert live.driver
        try:
            live.ending = await live.driver.run()
        finally:
            release()
            live.driver = None
            del self.live[run_id]
            live.done.set()

    async def run_unstored(
        self,
        mode: Mode,
        start: Start,
        chain: Chain,
        snapshots: Path | None = None,
        cut: Callable[[Driver], Any] | None = None,
        pretender: Pretender | None = None,
    ) -> dict[str, Any]:
        """Drives a plan, a snippet, a check or a rehearsal. `cut` is a coroutine function that may end it early."""
        with Journal(None) as journal:
            for fact in start.first_events():
                journal.append(fact)
            journal.commit()
            past, member = PastRun(journal.read(skip=UNNEEDED)), next(iter(chain.runs.values()), None)
            worktrees = (member.worktrees.parent if member else self.state.home / "worktrees") / start.id
            course = Course.of(start, chain, pretender)
            driver = Driver(self._job(mode, journal, past, course, snapshots, worktrees, None))
            async with anyio.create_task_group() as timer:
                if cut:
                    timer.start_soon(cut, driver)
                await driver.run()
                timer.cancel_scope.cancel()
            view = RunView(journal.read(skip=BULK))
        return summarise(view) | {"runId": None}

    async def _explore(self, start: Start, first: Pretender, failed_at: Position) -> list[str]:
        afresh = replace(start, rewinding=None, notices=[], overrides=Overrides())

        async def rehearse(pretender: Pretender) -> dict[str, Any]:
            return await self.run_unstored("dry", afresh, chains.load(None), pretender=pretender)

        return await exploring.explore(start.program, rehearse, first, failed_at)

    def _job(
        self,
        mode: Mode,
        journal: Journal,
        past: PastRun,
        course: Course,
        snapshots: Path | None,
        worktrees: Path,
        ownership: Ownership | None,
    ) -> Job:
        chain = course.chain
        return Job(
            mode=mode,
            workspace=Path(past.header.workspace).resolve(),
            program=course.program,
            prelude=course.prelude,
            settings=course.settings,
            journal=journal,
            past=past,
            resumed=course.resumed,
            history=chain.history,
            rulings=course.rulings,
            gateway=self.gateway,
            nursery=self.nursery,
            functions=self.functions,
            pretender=(course.pretender or Pretender()) if mode == "dry" else None,
            explore=partial(self._explore, course.start) if course.start and not course.pretender else None,
            attended=self.attended and ownership is not None,  # Nobody can answer a run that is not stored.
            home=self.state.home,
            snapshots=snapshots,
            worktrees=worktrees,
            kept=self.state.shelf(Path(past.header.workspace)).kept / past.id,
            ownership=ownership,
            conversation=chain.conversation,
            written_since=partial(chain.written_since, but=past.id),
            rivals=partial(chain.going_beside, past.id),
            last_active=lambda run: chain.runs[run].last_active(),
        )

    async def stop_all(self, halt: Halt) -> None:
        self.halt, runs = halt, list(self.live.values())
        for live in runs:
            if live.driver:
                live.driver.end(halt)
        for live in runs:
            await live.done.wait()
