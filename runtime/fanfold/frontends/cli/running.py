"""The verbs that run something."""

from __future__ import annotations

import signal
import time
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

from fanfold.contract.errors import Refused
from fanfold.contract.summary import Summary
from fanfold.embedding.loading import off_stdout
from fanfold.frontends.cli import inputs, managing, next_steps, output, progress, terminal
from fanfold.frontends.cli.orders import Order
from fanfold.host.archive import Archive
from fanfold.host.handle import Run, plain_summary
from fanfold.host.reader import Reader
from fanfold.views import excerpts


def run(options: Namespace) -> int:
    return _drive(Order("run", options, inputs.script(options), inputs.arguments(options)))


def resume(options: Namespace) -> int:
    managing.confirm_workspace(options)
    return _drive(Order("resume", options))


def amend(options: Namespace) -> int:
    if options.plan and options.detach:
        raise Refused("InvalidArgument", "--plan runs nothing, so there is nothing to detach. Drop one of the two.")
    managing.confirm_workspace(options)
    script = inputs.script(options) if options.script else None
    return _drive(Order("plan" if options.plan else "amend", options, script, inputs.arguments(options)))


def evaluate(options: Namespace) -> int:
    code = inputs.piped(options) if options.code == "-" else options.code
    return _drive(Order("eval", options, code, inputs.arguments(options)))


def _drive(order: Order) -> int:
    options = order.options
    if getattr(options, "detach", False):
        from fanfold.frontends.cli import detaching

        return detaching.start(order)

    async def main() -> dict[str, Any]:
        since = time.time()
        async with order.runtime(terminal.approver(options), wait_for_answers=terminal.is_present()) as runtime:
            started = await order.start(runtime)
            if isinstance(started, Summary):
                output.note("" if started.status == "planned" else "\n".join(started.logs))
                return started.model_dump()
            await _attend(started, options, since)
            for number in (
                signal.SIGHUP,
                signal.SIGTERM,
            ):  # A closing terminal signals twice; the run must still close.
                signal.signal(number, signal.SIG_IGN)
        return plain_summary(started)

    try:
        with off_stdout() if options.functions else nullcontext():  # They may print.
            summary = progress.run_loop(main)
    except Refused as refused:
        return output.refuse(refused, as_json=options.json, name=inputs.label(options))
    steps = next_steps.after(summary, Archive(options.workspace).find(summary["runId"])) if summary["runId"] else []
    return output.finish(summary, steps, as_json=options.json)


async def _attend(started: Run, options: Namespace, since: float) -> None:
    """Follows a run until it ends. Ctrl-C stops it; at SIGTERM or SIGHUP, leaving the Runtime interrupts it."""

    async def obey(number: int) -> bool:
        if number == signal.SIGINT:
            await started.stop()
        return number != signal.SIGINT

    stored = Archive(options.workspace).find(started.id)
    with Reader(stored) as reader:
        header = reader.header()
        output.note(excerpts.as_text(reader.warnings(), inputs.label(options)))
    await progress.attend(started, stored, header, obey, since=since, keys="Ctrl-C stops the run")
