"""The process behind `--detach`. Its one argument is the descriptor on which the command talks to it."""

from __future__ import annotations

import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.approval import ApprovalRequest
from fanfold.contract.errors import FanfoldError
from fanfold.frontends.cli.orders import Order
from fanfold.host.archive import Archive
from fanfold.host.handle import Run
from fanfold.host.reader import Reader
from fanfold.views.summarising import refusal, summarise


async def _serve(line: Connection[Any, Any], order: Order) -> None:
    async def approve(request: ApprovalRequest) -> bool:
        line.send(request)
        return bool(await run_sync(line.recv))

    async with order.runtime(approve, wait_for_answers=True) as runtime:
        run = await order.start(runtime)
        assert isinstance(run, Run), "a plan is never detached"
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            # Nothing is awaited until this is sent, so even the shortest run is still running.
            stored = Archive(order.options.workspace).find(run.id)
            with line, Reader(stored) as reader:
                line.send(summarise(reader.refresh()))
            async with anyio.create_task_group() as tasks:

                async def obey() -> None:
                    await anext(signals)
                    tasks.cancel_scope.cancel()

                tasks.start_soon(obey)
                await run.wait()
                tasks.cancel_scope.cancel()


def main() -> None:
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    line: Connection[Any, Any] = Connection(descriptor)
    try:
        anyio.run(_serve, line, line.recv())
    except FanfoldError as error:
        line.send(refusal(error))
    except OSError as error:
        line.send(refusal(FanfoldError("SystemError", f"{error}. Put that right, and try again.")))


if __name__ == "__main__":
    main()
