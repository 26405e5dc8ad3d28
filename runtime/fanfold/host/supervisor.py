"""Owns the runs that this process drives: gives each its journal and its task, and stops them all at the end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from fanfold.contract.errors import Halt
from fanfold.contract.program import Program
from fanfold.contract.settings import Settings
from fanfold.engine.driver import Driver
from fanfold.engine.job import Job, Mode
from fanfold.host.chains import Chain
from fanfold.host.handle import Live, Run
from fanfold.host.starts import Start
from fanfold.journal import Journal, Ownership, StateFolder, StoredRun, create
from fanfold.models.gateway import Gateway
from fanfold.replay.decide import Overrides
from fanfold.replay.record import UNNEEDED, Record
from fanfold.sandbox import Nursery
from fanfold.views.run_view import BULK, RunView
from fanfold.views.summarising import summarise


@dataclass
class Supervisor:
    state: StateFolder
    gateway: Gateway
    attended: bool
    tasks: TaskGroup
    live: dict[str, Live] = field(default_factory=dict)
    nursery: Nursery = field(default_factory=Nursery)
    halt: Halt | None = None
    """Why every run must stop, once the Runtime is closing."""

    async def begin(self, start: Start, chain: Chain, earlier: StoredRun | None) -> Run:
        def store() -> tuple[StoredRun, Ownership]:
            stored = self.state.new_run(start.workspace, start.id, earlier)
            return stored, create(stored, start.first_events())

        stored, ownership = await anyio.to_thread.run_sync(store)
        chain.runs[stored.id] = stored
        return self.take_up(stored, ownership, None, start.program, start.settings, chain, start.overrides)

    def take_up(
        self,
        stored: StoredRun,
        ownership: Ownership,
        record: Record | None,
        program: Program,
        settings: Settings,
        chain: Chain,
        rulings: Overrides,
    ) -> Run:
        """Drives a run that this process has claimed, from its start or from where `record` leaves off."""
        with ExitStack() as held:
            held.callback(ownership.release)
            journal = held.enter_context(stored.open(sync=settings.sync_journal))
            cursor = record.cursor if record else 0
            if record:
                journal.append("resumed", {"settings": record.settings})
            for message in chain.notices:
                journal.append("notice", {"message": message})
            journal.commit()
            record = record or Record(journal.read(skip=UNNEEDED))
            dry = record.header["dryRun"]
            self.state.private("snapshots")
            job = self._job(
                "dry" if dry else "run",
                journal,
                record,
                program,
                settings,
                chain,
                rulings=rulings,
                ownership=ownership,
                worktrees=stored.worktrees,
                snapshots=None if dry and not chain.history.sources else stored.snapshots,
            )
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
    ) -> dict[str, Any]:
        """Drives a plan, a snippet or a check to its end. `cut` is a coroutine function that may end it early."""
        with Journal(None) as journal:
            for type, data in start.first_events():
                journal.append(type, data)
            journal.commit()
            record = Record(journal.read(skip=UNNEEDED))
            driver = Driver(
                self._job(
                    mode,
                    journal,
                    record,
                    start.program,
                    start.settings,
                    chain,
                    rulings=start.overrides,
                    snapshots=snapshots,
                    worktrees=self.state.home / "worktrees" / start.id,
                )
            )
            async with anyio.create_task_group() as timer:
                if cut:
                    timer.start_soon(cut, driver)
                await driver.run()
                timer.cancel_scope.cancel()
            view = RunView(journal.read(skip=BULK))
        return summarise(view) | {"runId": None}

    def _job(
        self,
        mode: Mode,
        journal: Journal,
        record: Record,
        program: Program,
        settings: Settings,
        chain: Chain,
        **more: Any,
    ) -> Job:
        return Job(
            mode=mode,
            workspace=Path(record.header["workspace"]).resolve(),
            program=program,
            settings=settings,
            journal=journal,
            record=record,
            history=chain.history,
            overrides=Overrides(record.header["redo"], record.header["keep"]),
            gateway=self.gateway,
            nursery=self.nursery,
            attended=self.attended and "ownership" in more,  # Nobody can answer a run that is not stored.
            home=self.state.home,
            conversation=chain.conversation,
            written_since=partial(chain.written_since, but=record.id),
            last_active=lambda run: chain.runs[run].last_active(),
            **more,
        )

    async def stop_all(self, halt: Halt) -> None:
        self.halt, runs = halt, list(self.live.values())
        for live in runs:
            if live.driver:
                live.driver.end(halt)
        for live in runs:
            await live.done.wait()
