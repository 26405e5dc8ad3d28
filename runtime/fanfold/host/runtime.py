"""Runtime's methods for checking, starting, resuming and amending runs."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, Unpack

import anyio
from anyio.to_thread import run_sync

from fanfold.cluster import reaching
from fanfold.compiler import Compiler
from fanfold.contract.approval import ApprovalRequest, Approver
from fanfold.contract.cast import Cast, cast_of
from fanfold.contract.errors import FanfoldError, Halt, Refused, ScriptFault
from fanfold.embedding.python_functions import by_name
from fanfold.engine.driver import Driver
from fanfold.host import chains, config, control, permission, provisions, rewinds
from fanfold.host.archive import Archive
from fanfold.host.checks import Checks
from fanfold.host.given_arguments import Arguments
from fanfold.host.handle import Run, as_model
from fanfold.host.packs import admission
from fanfold.host.preparing import Preparer
from fanfold.host.reader import Reader, read_past
from fanfold.host.scripts import Desk, Script
from fanfold.host.starts import RunSettings, Start, per_run
from fanfold.host.supervisor import Course, Supervisor
from fanfold.models.gateway import Gateway
from fanfold.models.scripted import ScriptedAgents
from fanfold.replay.overrides import Overrides
from fanfold.views.summarising import of_check

if TYPE_CHECKING:
    from fanfold.contract.summary import PackInfo, RunInfo, Summary

_OF_CLIENT = "with_options", "messages"


class Host:
    """Methods raise Refused where nothing could be started. A run's own failure is in its summary.

    Wherever a run is named, its id, a unique prefix of it or `last` will do. Wherever `approve` is taken, it stands
    in for the Runtime's for that call.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        approve: Approver | None = None,
        client: Any = None,
        settings: Mapping[str, Any] | None = None,
        home: str | os.PathLike[str] | None = None,
        wait_for_answers: bool = True,
        functions: Iterable[Callable[..., Any]] = (),
    ) -> None:
        """
        `approve` is asked before anything that runs commands or changes files; without it, such scripts are refused.
        `client` is an async client of the anthropic SDK. `settings` is shaped like config.toml, and overrides it.
        `home` is the state folder. Without `wait_for_answers`, a run that only a question holds up stops.
        `functions` are what scripts call as `host.NAME({...})`, and what agents may be given.
        """
        if approve is not None and not callable(approve):
            raise TypeError("`approve` must be a function of an ApprovalRequest, such as fanfold.allow_all.")
        if hasattr(client, "close") and not inspect.iscoroutinefunction(client.close):
            raise TypeError("`client` must be an async client, such as anthropic.AsyncAnthropic().")
        if not (client is None or isinstance(client, ScriptedAgents) or all(hasattr(client, n) for n in _OF_CLIENT)):
            raise TypeError(
                f"`client` must be the anthropic SDK's, and this is {type(client).__module__}.{type(client).__name__}. "
                'For another API, define it under `settings={"providers": ...}`, and name a model as "NAME:MODEL".'
            )
        self._archive = Archive(workspace, home)
        self._workspace = self._archive.workspace
        self._settings = config.load(self._workspace, settings)
        self._approve = approve
        self._client = client
        self._attended = wait_for_answers
        self._compiler = Compiler(self._settings.limits)
        self._desk = Desk(self._workspace, self._settings, by_name(functions), self._compiler)
        self._preparer = Preparer(self._desk)
        self._entered: Supervisor | None = None

    @property
    def workspace(self) -> Path:
        return self._workspace

    async def __aenter__(self) -> Self:
        if self._entered:
            raise RuntimeError("This Runtime is already open. Share it, or make another.")
        tasks = await anyio.create_task_group().__aenter__()
        gateway = Gateway(self._settings, self._client)
        self._entered = Supervisor(self._archive.state, gateway, self._desk.functions, self._attended, tasks)
        with suppress(OSError, FanfoldError):  # It gets ready while the first script is checked. A run reports a fault.
            self._entered.nursery.warm()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """Stops the runs that are still going, so that they can be resumed."""
        supervisor, self._entered = self._supervisor, None
        try:
            with anyio.CancelScope(shield=True):
                await supervisor.stop_all(Halt("interrupted", "The process that ran it was closed."))
                await supervisor.gateway.aclose()
                await run_sync(self._compiler.close)
        finally:
            # The task group hears only of cancellation: it would wrap the caller's own exception in a group.
            passed = (kind, error, trace) if isinstance(error, anyio.get_cancelled_exc_class()) else (None, None, None)
            try:
                await supervisor.tasks.__aexit__(*passed)
            finally:
                supervisor.nursery.close()

    @property
    def _supervisor(self) -> Supervisor:
        if self._entered is None:
            raise RuntimeError("Use the Runtime inside `async with fanfold.Runtime(...) as runtime:`.")
        return self._entered

    async def check(self, script: Script) -> Summary:
        """Checks a script without running it. The status is `ok` or `refused`."""
        return as_model(of_check((await self._preparer.check(script))[0]))

    async def eval(
        self,
        code: Script,
        *,
        args: Arguments | None = None,
        timeout: float | None = None,
        approve: Approver | None = None,
    ) -> Summary:
        """Runs a snippet, which has no agents and is not stored. `timeout` is in seconds."""
        settings = config.apply(self._settings, {"limits": {"snippet_seconds": timeout}}, "The timeout")
        start = await self._preparer.new(code, "The snippet", settings, snippet=True, args=args)
        await self._get_approval(start, approve)

        async def time_out(driver: Driver) -> None:
            await anyio.sleep(seconds := settings.limits.snippet_seconds)
            advice = "Raise the timeout, or run it as a workflow."
            driver.end(ScriptFault("Timeout", f"The snippet ran for over {seconds:g} s (snippet_seconds). {advice}"))

        return as_model(await self._supervisor.run_unstored("snippet", start, chains.load(None), None, time_out))

    async def create(
        self,
        script: Script,
        *,
        args: Arguments | None = None,
        name: str | None = None,
        dry_run: bool = False,
        approve: Approver | None = None,
        **settings: Unpack[RunSettings],
    ) -> Run:
        """Checks a script, has it approved, and starts it in the background."""
        start = await self._preparer.new(
            script, name, self._preparer.settings_for(settings), args=args, dry_run=dry_run
        )
        await self._get_approval(start, approve)
        return await self._supervisor.begin(start, chains.load(None), None)

    async def amend(
        self,
        run: str,
        script: Script | None = None,
        *,
        args: Arguments | None = None,
        name: str | None = None,
        redo: Sequence[str] = (),
        keep: Sequence[str] = (),
        assume_done: Sequence[str] = (),
        rewind: bool = False,
        recheck: bool = True,
        dry_run: bool = False,
        approve: Approver | None = None,
        **settings: Unpack[RunSettings],
    ) -> Run:
        """Starts a new run that reuses the finished work of `run` and its chain. With no script, it uses the same.

        With `rewind`, the chain's work is first taken out of the files. Without `recheck`, no command is repeated.
        """
        earlier, overrides = self._archive.find(run), _overrides(redo, keep, assume_done)
        start = await self._preparer.amending(
            earlier, script, name, settings, args=args, overrides=overrides, recheck=recheck, dry_run=dry_run
        )
        if any(vars(overrides).values()):
            await run_sync(chains.load_for, earlier, overrides)
        if rewind and any(member.is_owned() for member in earlier.chain()):  # A refusal must leave that run going.
            with earlier.shelf.held():
                await rewinds.plan(start, await run_sync(chains.load, earlier), earlier.snapshots)
        approved = await run_sync(permission.approved_settings, earlier, self._settings)
        await self._get_approval(start, approve, approved, is_stored=script is None)
        async with chains.locked(earlier):
            for member in () if dry_run else earlier.chain():  # Two live runs would pay for the same work.
                await control.stop(member, "superseded", f"Run {start.id} took its place.")
            chain = await run_sync(chains.load, earlier)
            with earlier.shelf.held():
                await rewinds.prepare(start, chain, earlier.snapshots, asked=rewind)
                return await self._supervisor.begin(start, chain, earlier)

    async def plan(
        self,
        run: str,
        script: Script | None = None,
        *,
        args: Arguments | None = None,
        redo: Sequence[str] = (),
        keep: Sequence[str] = (),
        rewind: bool = False,
        recheck: bool = True,
        **settings: Unpack[RunSettings],
    ) -> Summary:
        """Says what that amend would reuse, and what it would run first and why. Nothing is changed or stored."""
        earlier, overrides = self._archive.find(run), _overrides(redo, keep, ())
        start = await self._preparer.amending(
            earlier, script, None, settings, args=args, overrides=overrides, recheck=recheck
        )
        chain = await run_sync(chains.load_for, earlier, overrides)
        if recheck and admission.lacks_approval(start):
            await self._approve_rechecks(start, is_stored=script is None)
        start.notices += chain.notices
        with earlier.shelf.held():
            await rewinds.prepare(start, chain, earlier.snapshots, asked=rewind)
            return as_model(await self._supervisor.run_unstored("plan", start, chain, earlier.snapshots))

    async def resume(
        self,
        run: str,
        *,
        redo: Sequence[str] = (),
        assume_done: Sequence[str] = (),
        approve: Approver | None = None,
        **settings: Unpack[RunSettings],
    ) -> Run:
        """Continues a stopped run. `redo` and `assume_done` settle `once` commands that were cut short."""
        stored, rulings = self._archive.find(run), _overrides(redo, (), assume_done)
        with ExitStack() as held:
            async with chains.locked(stored):
                ownership = control.claim(stored)
                held.callback(ownership.release)
                past = await run_sync(read_past, stored)
                chains.check_resumable(stored, past, rulings)
            with Reader(stored) as reader:
                compiled, prelude, header = reader.script(), reader.prelude(), past.header
            merged = self._preparer.settings_for(settings, header.settings)
            workspace = control.workspace_of(header)
            provisions.require(compiled.program, self._desk.functions, merged, is_real=not header.dry_run)
            if past.left:
                await admission.require_its_work(stored, past, workspace)
            notices: list[str] = []
            if not header.dry_run:
                wanted = await permission.request(
                    header.name, compiled.source, compiled.program, workspace, merged, header.approved
                )
                cast = cast_of(compiled.program, header.args, merged)
                before = permission.stored_cast(header, compiled.program, merged)
                wanted = (await self._supervisor.readiness.check(cast, before, merged)).added_to(wanted)
                await reaching.check(merged, compiled.program)
                if header.unapproved:
                    external, code = cast.external(merged.choose), (compiled, prelude)
                    wanted, notices = await admission.request(wanted, external, code, self._preparer)
                await permission.obtain(wanted, approve or self._approve, header.settings)
            header.settings = per_run(merged)
            chain = await run_sync(chains.load, stored, stored.id)
            chain.notices += notices
            supervisor = self._supervisor
            held.pop_all()
        course = Course(compiled.program, prelude, merged, chain, rulings, resumed=True)
        return supervisor.take_up(stored, ownership, past, course)

    async def pack(self, run: str, file: str | os.PathLike[str]) -> PackInfo:
        """Writes a run's chain as one file, which holds its prompts and the workspace's files."""
        from fanfold.contract.summary import PackInfo
        from fanfold.host.packs import packing

        return PackInfo.model_validate(await packing.pack(self._archive, run, file, self._settings.limits))

    async def unpack(self, file: str | os.PathLike[str], *, overwrite: bool = False) -> PackInfo:
        """Takes up a packed chain in this workspace, with no approval. A `once` command holds only within one copy.

        With `overwrite`, a worktree that has been edited here gives way to the pack's later one, and is kept aside.
        """
        from fanfold.contract.summary import PackInfo
        from fanfold.host.packs import unpacking

        return PackInfo.model_validate(await unpacking.unpack(self._archive, file, self._settings, overwrite=overwrite))

    def get(self, run: str) -> Run:
        """The handle on a run, whichever process started it."""
        stored = self._archive.find(run)
        live = self._entered.live.get(stored.id) if self._entered else None
        return Run(stored, live)

    async def runs(self, limit: int | None = None) -> list[RunInfo]:
        """The workspace's runs, newest first."""
        from fanfold.contract.summary import RunInfo

        return await run_sync(lambda: list(map(RunInfo.model_validate, islice(self._archive.outlines(), limit))))

    def _checks(self, approve: Approver) -> Checks:
        async def evaluate(script: str, args: dict[str, Any]) -> dict[str, Any]:
            start = await self._preparer.new(script, "check", self._settings, args=args)
            return await self._supervisor.run_unstored("live", start, chains.load(None))

        async def obtain(wanted: ApprovalRequest) -> None:
            routes = {wanted.model: self._settings.choose(wanted.model).via} if wanted.agents else {}
            cast, readiness = Cast(routes, tuple(routes)), self._supervisor.readiness
            outlook = await readiness.check(cast, Cast(), self._settings, needs_claude=False)
            await permission.obtain(outlook.added_to(wanted), approve)

        return Checks(self._archive, self._settings, obtain, evaluate)

    async def _get_approval(
        self, start: Start, approve: Approver | None, earlier: Mapping[str, Any] | None = None, is_stored: bool = False
    ) -> None:
        """`is_stored` says that its program is the earlier run's."""
        if start.dry_run and admission.lacks_approval(start):
            admission.forgo_rechecks(start)
        if not start.dry_run:
            wanted = await permission.request(
                start.name, start.source, start.program, start.workspace, start.settings, start.granted
            )
            outlook = await self._supervisor.readiness.check(
                start.cast,
                earlier["cast"] if earlier else Cast(),
                start.settings,
                searches=bool(start.program.searches),
                # A critic may never be reached, and an amend of a run that had no agents stops when it needs Claude.
                needs_claude=bool(start.program.agents and (earlier or not start.earlier)),
            )
            await reaching.check(start.settings, start.program)
            gaps = *outlook.caveats, *reaching.gaps(start.settings, start.program, start.cast)
            start.notices += gaps
            wanted = outlook._replace(caveats=(*gaps, *reaching.terms(start.settings, start.program))).added_to(wanted)
            if (start.earlier and start.earlier.unapproved) or (earlier and earlier["unapproved"]):
                wanted = await admission.request_for(start, wanted, self._preparer, is_stored=is_stored)
            await permission.obtain(wanted, approve or self._approve, earlier)

    async def _approve_rechecks(self, start: Start, *, is_stored: bool) -> None:
        """A plan needs no approval, but the commands that a pack recorded do."""
        wanted = await permission.request(
            start.name, start.source, start.program, start.workspace, start.settings, start.granted
        )
        wanted = await admission.request_for(start, wanted, self._preparer, is_stored=is_stored)
        try:
            await permission.obtain(wanted, self._approve)
        except Refused:
            admission.forgo_rechecks(start)


def _overrides(*lists: Sequence[str]) -> Overrides:
    return Overrides(*([patterns] if isinstance(patterns, str) else list(patterns) for patterns in lists))
