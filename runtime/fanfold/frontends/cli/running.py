"""The verbs that run something."""

from __future__ import annotations

import signal
import time
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any, Literal

from fanfold.contract.approval import Approver
from fanfold.contract.errors import Refused
from fanfold.contract.summary import Summary
from fanfold.frontends.cli import inputs, managing, output, progress, terminal
from fanfold.frontends.library import Runtime
from fanfold.host.archive import Archive
from fanfold.host.reader import Reader
from fanfold.host.run import Run, plain_summary
from fanfold.host.scripts import Script
from fanfold.host.starts import RunSettings
from fanfold.views import excerpts


@dataclass
class Order:
    """What to start, with all its input read, so that another process can start it too."""

    verb: Literal["run", "resume", "amend", "plan", "eval"]
    options: Namespace
    script: Script | None = None
    args: dict[str, Any] = field(default_factory=dict)

    def runtime(self, approve: Approver, *, wait_for_answers: bool) -> Runtime:
        given = {"writable": getattr(self.options, "writable", None)}
        return Runtime(self.options.workspace, approve=approve, settings=given, wait_for_answers=wait_for_answers)

    async def start(self, runtime: Runtime) -> Run | Summary:
        options, script, args = self.options, self.script, self.args
        if self.verb == "eval":
            return await runtime.eval(script or "", args=args, timeout=options.timeout)
        if self.verb == "run":
            return await runtime.create(script or "", args=args, dry_run=options.dry_run, **settings(options))
        shared: dict[str, Any] = {"redo": options.redo, **settings(options)}
        if self.verb == "resume":
            return await runtime.resume(options.run, assume_done=options.assume_done, **shared)
        shared |= {"args": args, "keep": options.keep}
        if self.verb == "plan":
            return await runtime.plan(options.run, script, **shared)
        return await runtime.amend(
            options.run, script, assume_done=options.assume_done, dry_run=options.dry_run, **shared
        )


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


def settings(options: Namespace) -> RunSettings:
    return {
        "model": options.model,
        "concurrency": options.concurrency,
        "max_asks": options.max_asks,
        "max_tokens": options.max_tokens,
        "max_cost_usd": options.max_cost,
    }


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
        summary = progress.run_loop(main)
    except Refused as refused:
        return output.refuse(refused, as_json=options.json, name=inputs.label(options))
    return output.finish(summary, as_json=options.json)


async def _attend(started: Run, options: Namespace, since: float) -> None:
    """Follows a run until it ends. Ctrl-C stops it; at SIGTERM or SIGHUP, leaving the Runtime interrupts it."""

    async def obey(number: int) -> bool:
        if number == signal.SIGINT:
            await started.stop()
        return number != signal.SIGINT

    stored = Archive(options.workspace).find(started.id)
    with Reader(stored) as reader:
        header = reader.header()
        if header["diagnostics"]:
            warnings = excerpts.illustrated(header["diagnostics"], reader.script()[0])
            output.note(excerpts.as_text(warnings, inputs.label(options)))
    await progress.attend(started, stored, header, obey, since=since, keys="Ctrl-C stops the run")
