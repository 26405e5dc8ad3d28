"""The only process of a run that talks to Ray. It takes requests on stdin, and ends its nodes' work when that closes.

Ray allows a process one cluster, takes over its signals, and ends it when the head is lost. None of that may happen to
a server or an embedder, and this process has no model's key for Ray to pass on.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import ray
from anyio.abc import SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fanfold.cluster import wire
from fanfold.cluster.wire import Gone, Machine, Size

T = TypeVar("T")

_JOIN_SECONDS = 30
_START_SECONDS = 90
_RESERVE_SECONDS = 2
_CLOSE_SECONDS = 8


class Actor:
    """Ray sends this class to the node as it is, so it holds nothing that depends on the fanfold installed there."""

    async def start(self, version: int) -> str | None:
        try:
            from fanfold.cluster import node_service, wire
        except ImportError as error:
            return f"fanfold cannot be imported by the Python that runs Ray there ({error})"
        if version != wire.VERSION:
            return "it has another version of fanfold"
        self.service = node_service.Service()
        return None

    async def serve(self, request: bytes) -> bytes:
        return await self.service.serve(request)

    async def ping(self) -> bool:
        return self.service.ping()

    async def close(self) -> None:
        await self.service.close()


class Bridge:
    """Its public methods are the requests. A key stands for one life of an actor, or for one reservation."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._kind: Any = ray.remote(Actor)
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, set[anyio.CancelScope]] = {}
        self._reserved: dict[int, PlacementGroup] = {}

    async def join(self, address: str) -> None:
        await _blocking(lambda: ray.init(address, log_to_driver=False, logging_level=logging.ERROR), _JOIN_SECONDS)

    async def machines(self) -> list[Machine]:
        return [
            Machine(n["NodeID"], n["NodeManagerAddress"], Size(*(n["Resources"].get(r, 0) for r in ("CPU", "memory"))))
            for n in await _blocking(ray.nodes, wire.SILENT_SECONDS)
            if n["Alive"]
        ]

    async def reserve(self, key: int, machine: str, size: Size) -> bool:
        """A placement group holds resources as an actor would, and costs no process."""

        def reserve() -> PlacementGroup | None:
            bundle = {"CPU": size.cpus} | ({"memory": size.memory} if size.memory else {})
            group: PlacementGroup = placement_group([bundle], bundle_label_selector=[{"ray.io/node-id": machine}])
            if group.wait(_RESERVE_SECONDS):
                return group
            remove_placement_group(group)
            return None

        if group := await _blocking(reserve, wire.SILENT_SECONDS):
            self._reserved[key] = group
        return group is not None

    async def release(self, key: int) -> None:
        group = self._reserved.pop(key)
        await _blocking(lambda: remove_placement_group(group), wire.SILENT_SECONDS)

    async def start(self, key: int, machine: str) -> None:
        # Ray must repeat nothing: a command may have taken effect.
        options = {"num_cpus": 0, "max_restarts": 0, "max_task_retries": 0, "max_concurrency": 100_000}
        kind = self._kind.options(scheduling_strategy=NodeAffinitySchedulingStrategy(machine, soft=False), **options)
        self._actors[key], self._calls[key] = await _blocking(kind.remote, wire.SILENT_SECONDS), set()
        if objection := await self._ask(key, "start", wire.VERSION, patience=_START_SECONDS):
            self._drop(key)
            raise Gone(objection, for_good=True)
        self._tasks.start_soon(self._keep_in_touch, key)

    async def call(self, key: int, request: bytes) -> Any:
        return await self._ask(key, "serve", request)

    async def stop(self, key: int) -> None:
        with suppress(Gone):
            await self._ask(key, "close", patience=_CLOSE_SECONDS)
        self._drop(key)

    async def close(self) -> None:
        async with anyio.create_task_group() as tasks:
            for key in list(self._actors):
                tasks.start_soon(self.stop, key)
        with suppress(Exception):  # The head frees the reservations of a driver that has only gone quiet much later.
            await _blocking(ray.shutdown, 2)

    async def _keep_in_touch(self, key: int) -> None:
        with suppress(Gone):
            while await self._ask(key, "ping", patience=wire.SILENT_SECONDS):
                await anyio.sleep(wire.PING_SECONDS)
        self._drop(key)

    async def _ask(self, key: int, method: str, *given: object, patience: float | None = None) -> Any:
        if key not in self._actors:
            raise Gone("it stopped answering")
        with anyio.move_on_after(patience) as scope:
            (calls := self._calls[key]).add(scope)
            try:
                return await getattr(self._actors[key], method).remote(*given)
            except RayError as error:
                self._drop(key)
                raise Gone("its process ended") from error
            finally:
                calls.discard(scope)
        self._drop(key)
        raise Gone("it stopped answering")

    def _drop(self, key: int) -> None:
        """Whatever that life of the actor says later is not heard. Ray ends an actor that nothing refers to."""
        self._actors.pop(key, None)
        for scope in self._calls.pop(key, ()):
            scope.cancel()


async def _blocking(work: Callable[[], T], seconds: float) -> T:
    """Ray's calls to a lost head never return, so each gets a thread that nothing waits for."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    with anyio.move_on_after(seconds):
        return await asyncio.wrap_future(future)
    raise TimeoutError(f"its head did not answer in {seconds:g} s")


async def _main() -> None:
    stream, sending = await anyio.abc.UNIXSocketStream.from_socket(os.dup(0)), anyio.Lock()
    requests = BufferedByteReceiveStream(stream)

    async def answer(line: SocketStream, number: int, name: str, given: tuple[object, ...]) -> None:
        try:
            outcome = await getattr(bridge, name)(*given)
        except Gone as gone:
            outcome = gone
        except Exception as error:  # Ray's own classes would have the coordinator import it.
            outcome = ConnectionError(str(error) or type(error).__name__)
        with suppress(anyio.BrokenResourceError):
            async with sending:
                await line.send(wire.frame((number, outcome)))

    async with anyio.create_task_group() as tasks:
        bridge = Bridge(tasks)
        with suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
            while True:
                tasks.start_soon(answer, stream, *await wire.receive(requests))
        await bridge.close()
        sys.stderr.flush()
        os._exit(0)


if __name__ == "__main__":
    anyio.run(_main)
