"""The verbs that run something."""

from __future__ import annotations

import signal
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.summary import Summary
from fanfold.frontends.cli import inputs, output, progress, terminal
from fanfold.frontends.library import Runtime
from fanfold.host.run import Run
from fanfold.host.starts import RunSettings
from fanfold.views import excerpts


def run(options: Namespace) -> int:
    script, args = inputs.script(options), inputs.arguments(options)
    return _drive(
        options, lambda runtime: runtime.create(script, args=args, dry_run=options.dry_run, **settings(options))
    )


def resume(options: Namespace) -> int:
    return _drive(
        options,
        lambda runtime: runtime.resume(
            options.run, redo=options.redo, assume_done=options.assume_done, **settings(options)
        ),
    )


def amend(options: Namespace) -> int:
    script = inputs.script(options) if options.script else None
    shared: dict[str, Any] = {
        "args": inputs.arguments(options),
        "redo": options.redo,
        "keep": options.keep,
        **settings(options),
    }
    if options.plan:
        return _drive(options, lambda runtime: runtime.plan(options.run, script, **shared))
    return _drive(
        options,
        lambda runtime: runtime.amend(
            options.run, script, assume_done=options.assume_done, dry_run=options.dry_run, **shared
        ),
    )


def evaluate(options: Namespace) -> int:
    code, args = sys.stdin.buffer.read() if options.code == "-" else options.code, inputs.arguments(options)
    return _drive(options, lambda runtime: runtime.eval(code, args=args, timeout=options.timeout))


def settings(options: Namespace) -> RunSettings:
    return {
        "model": options.model,
        "concurrency": options.concurrency,
        "max_asks": options.max_asks,
        "max_tokens": options.max_tokens,
        "max_cost_usd": options.max_cost,
    }


def _drive(options: Namespace, start: Callable[[Runtime], Awaitable[Run | Summary]]) -> int:
    async def main() -> Summary:
        async with Runtime(
            options.workspace,
            approve=terminal.approver(options),
            settings={"writable": getattr(options, "writable", None)},
            wait_for_answers=terminal.is_present(),
        ) as runtime:
            started = await start(runtime)
            if isinstance(started, Summary):
                output.note("" if started.status == "planned" else "\n".join(started.logs))
                return started
            await _attend(going := started, inputs.label(options))
        return await going.summary()

    try:
        summary = anyio.run(main)
    except Refused as refused:
        return output.refuse(refused, as_json=options.json, name=inputs.label(options))
    except ExceptionGroup as group:
        raise next((error for error in group.exceptions if isinstance(error, FanfoldError)), group) from None
    return output.finish(summary.model_dump(), as_json=options.json)


async def _attend(started: Run, name: str) -> None:
    """Follows a run until it ends. Ctrl-C stops it; at SIGTERM or SIGHUP, leaving the Runtime interrupts it."""
    wanted = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    with anyio.open_signal_receiver(*wanted) as signals:

        async def obey(scope: anyio.CancelScope) -> None:
            async for number in signals:
                if number == signal.SIGINT:
                    await started.stop()
                else:
                    scope.cancel()

        first = await started.summary()
        output.note(excerpts.as_text(first.model_dump(include={"diagnostics"})["diagnostics"], name))
        output.note(f"{'Dry run' if first.dry_run else 'Run'} {started.id}: {first.name}")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(obey, tasks.cancel_scope)
            await progress.follow(started)
            tasks.cancel_scope.cancel()
