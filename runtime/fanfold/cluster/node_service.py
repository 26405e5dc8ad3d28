"""All that a node does for one run."""

from __future__ import annotations

import asyncio
import os
import pickle
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.cluster import lookalikes, wire
from fanfold.cluster.node_copy import NodeCopy, Origin
from fanfold.cluster.node_folder import NodeFolder
from fanfold.cluster.node_store import NodeStore
from fanfold.cluster.wire import Gone, Greeting, Report
from fanfold.contract.errors import CallFailed, FanfoldError, bug
from fanfold.contract.limits import Limits
from fanfold.workspace import copies, environment, files, search
from fanfold.workspace.commands import Commands, Finished
from fanfold.workspace.confinement import can_confine
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.ledger import Edits
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.routes import Routes
from fanfold.workspace.copying.setups import Recipe, Setups
from fanfold.workspace.launching import Invoked, Shell, writable_by_shell

_MOST_SPARES = 4
_SET_BY_RAY = ("OMP_NUM_THREADS",)


class Service:
    """It runs in an actor's event loop. The methods whose names start with `on_` are the coordinator's requests."""

    def __init__(self) -> None:
        environment.withhold([*_SET_BY_RAY, *(name for name in os.environ if name.startswith("RAY_"))])
        self._folder = NodeFolder()
        self._top = self._folder.path
        self._store = NodeStore(self._top)
        self._original: Original | None = None
        self._furnishing = anyio.Lock()
        self._copies: dict[int, NodeCopy] = {}
        self._spares: list[NodeCopy] = []
        self._commands: defaultdict[int, Commands] = defaultdict(Commands)
        self._running: defaultdict[int, tuple[anyio.CancelScope, anyio.Lock]] = defaultdict(
            lambda: (anyio.CancelScope(), anyio.Lock(fast_acquire=True))
        )
        self._serving: set[anyio.CancelScope] = set()
        self._notices: list[str] = []
        self._pinged_at = time.monotonic()
        self._closing: asyncio.Task[None] | None = None
        self._watching = asyncio.create_task(self._watch())

    def ping(self) -> bool:
        self._pinged_at = time.monotonic()
        return not self._closing

    async def _watch(self) -> None:
        while time.monotonic() - self._pinged_at < wire.ABANDONED_SECONDS:
            await anyio.sleep(wire.PING_SECONDS)
        await self.close()

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        for scope in self._serving:
            scope.cancel()
        while self._serving:
            await anyio.sleep(0.01)
        async with anyio.create_task_group() as tasks:
            for commands in self._commands.values():
                tasks.start_soon(commands.aclose)
        await run_sync(self._folder.remove)
        asyncio.get_running_loop().call_later(1, os._exit, 0)  # With its head lost, Ray would take a minute to end it.

    async def serve(self, request: bytes) -> bytes:
        """The reply is a value or Gone, with the code and message of a failed call, if it was one."""
        outcome: Any = Gone("it had lost touch with the run"), None
        name, given = pickle.loads(request)
        with anyio.CancelScope() as scope:
            self._serving.add(scope)
            try:
                if not self._closing:
                    outcome = await getattr(self, f"on_{name}")(*given), None
            except CallFailed as error:
                outcome = None, (error.code, self._as_known(error.message))
            except Gone as gone:
                outcome = gone, None
            except Exception as error:  # Such as a full disk, which is no verdict on the work.
                why = error if isinstance(error, OSError | FanfoldError) else bug(error, "").message
                outcome = Gone(str(why), for_good=True), None
            finally:
                self._serving.remove(scope)
        return pickle.dumps(outcome)

    def _as_known(self, text: str) -> str:
        for copy in self._copies.values():
            text = copy.as_known(text)
        return text

    async def on_greet(self, greeting: Greeting) -> bool:
        """Returns whether it can confine a shell."""
        if not shutil.which("git"):
            raise Gone("it has no git", for_good=True)
        environment.withhold(greeting.withheld)
        self._greeting = greeting
        return can_confine(moves=True)

    async def _furnish(self, paths: Iterable[str]) -> None:
        """Routes keep commands from the workspace, or whatever here could be taken for it."""
        workspace = self._greeting.workspace
        rival = workspace.resolve() if workspace.is_dir() else await lookalikes.checkout_of(paths, self._store)
        if not rival:
            (rival := self._top / "no-workspace").mkdir()
        (original := Original(rival, self._top / "routes")).open_routes()
        self._routes = partial(Routes, original, self._top, namespaces=self._greeting.namespaces)
        folder = self._top / "worktrees/setup"
        objects, tell = self._store.objects, self._notices.append
        self._setups = Setups(folder, objects, original, self._routes, tell, has_workspace=False)
        self._original = original

    async def on_missing(self, names: list[str]) -> list[str]:
        return await self._store.missing(names)

    async def on_put(self, objects: list[bytes]) -> set[str]:
        return await run_sync(self._store.objects.receive, objects)

    async def on_get(self, names: list[str]) -> list[bytes]:
        return await run_sync(self._store.objects.send, names, wire.BATCH_BYTES)

    async def on_history(self, part: bytes, is_last: bool) -> None:
        await self._store.add_to_pack(part, is_last)

    async def on_open(self, key: int, top: Path, prefix: str, edits: Edits) -> None:
        async with self._furnishing:
            if not self._original:
                await self._furnish(path.removeprefix(prefix) for path in edits)
        assert self._original
        layers = Layers(self._original, self._top / "worktrees" / str(key) / top.name, prefix, ())
        origin = Origin(top, None if (workspace := self._greeting.workspace).is_dir() else workspace)
        self._copies[key] = NodeCopy(origin, layers, self._routes(layers), self._store.objects)
        await self._copies[key].fill(edits, self._store.lenders, self._spares.pop() if self._spares else None)

    async def on_set_up(self, key: int, recipe: Recipe) -> None:
        await self._copies[key].set_up(recipe, self._setups)

    async def on_guard(self, key: int, globs: list[str]) -> None:
        await self._copies[key].guard(globs, self._setups)

    async def on_changed_in_setup(self, key: int) -> list[str]:
        return await run_sync(self._copies[key].layers.provided.written)

    async def on_exchange(self, key: int, edits: Edits) -> Report:
        report = await self._copies[key].exchange(edits)
        report.notices, self._notices[:] = list(self._notices), ()
        return report

    async def on_run(self, key: int, ticket: int, group: int, invoked: Invoked) -> tuple[Finished, bool] | None:
        """None if it was cancelled. What it leaves running lasts until its `group` is ended."""
        copy = self._copies[key]
        if invoked.shell:  # The node's own shell may be elsewhere.
            invoked = replace(invoked, argv=[shutil.which("bash") or "/bin/sh", *invoked.argv[1:]])
        scope, going = self._running[ticket]
        try:
            async with going:
                with scope:
                    shell = partial(self._shell, copy.layers)
                    return await copy.run(ticket, invoked, self._commands[group], shell, self._setups)
            return None
        finally:
            del self._running[ticket]

    def _shell(self, layers: Layers, theirs: Shell) -> Shell:
        (scratch := layers.top.with_name(".scratch") / theirs.scratch.name).mkdir(parents=True, exist_ok=True)
        own = [layers.root, *[layers.top / ".git"] * bool(layers.prefix), *self._greeting.writable]
        guarded = [self._top, *([self._original.root] if self._original else [])]
        return Shell(scratch, [] if theirs.is_read_only else writable_by_shell(own, guarded))

    async def on_cancel(self, ticket: int) -> None:
        """Returns once the command's whole tree has ended. It may come before the command does."""
        scope, going = self._running[ticket]
        scope.cancel()
        async with going:
            return

    async def on_end(self, group: int) -> None:
        if commands := self._commands.pop(group, None):
            await commands.aclose()

    async def _root(self, key: int) -> Path:
        return await self._copies[key].completed(self._setups)

    async def on_read(self, key: int, path: str, cap: int) -> bytes:
        return await run_sync(files.read_bytes, await self._root(key), path, cap)

    async def on_glob(self, key: int, pattern: str, limits: Limits) -> list[str]:
        return await search.glob(await self._root(key), pattern, limits)

    async def on_grep(self, key: int, pattern: str, glob: str, limits: Limits, width: int) -> list[dict[str, Any]]:
        return await search.grep(await self._root(key), pattern, glob, limits, width=width)

    async def on_close(self, key: int) -> None:
        if not (copy := self._copies.pop(key, None)):
            return
        is_plain = copy.layers.top.is_dir() and not copy.layers.top.is_symlink()
        if copy.is_quiet and is_plain and len(self._spares) < _MOST_SPARES:
            self._spares.append(copy)
        else:
            await run_sync(copies.delete, copy.layers.top.parent)
