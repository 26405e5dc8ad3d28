"""What the command line is told to start, in a form that can be handed to another process."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from fanfold.contract.approval import Approver
from fanfold.embedding import loading
from fanfold.embedding.python_functions import Functions

if TYPE_CHECKING:
    from fanfold.contract.summary import Summary
    from fanfold.frontends.library import Runtime
    from fanfold.host.given_arguments import Arguments
    from fanfold.host.handle import Run
    from fanfold.host.scripts import Script
    from fanfold.host.starts import RunSettings


@dataclass
class Order:
    """All its input has been read."""

    verb: Literal["run", "resume", "amend", "plan", "eval"]
    options: Namespace
    script: Script | None = None
    args: Arguments | None = None

    def runtime(self, approve: Approver, *, wait_for_answers: bool) -> Runtime:
        from fanfold.frontends.library import Runtime  # Here, since `fanfold mcp` needs `settings` before the engine.

        given = {"writable": getattr(self.options, "writable", None)}
        return Runtime(
            self.options.workspace,
            approve=approve,
            settings=given,
            wait_for_answers=wait_for_answers,
            functions=functions(self.options).values(),
        )

    async def start(self, runtime: Runtime) -> Run | Summary:
        options, script, args = self.options, self.script, self.args
        if self.verb == "eval":
            return await runtime.eval(script or "", args=args, timeout=options.timeout)
        if self.verb == "run":
            return await runtime.create(script or "", args=args, dry_run=options.dry_run, **settings(options))
        shared: dict[str, Any] = {"redo": options.redo, **settings(options)}
        if self.verb == "resume":
            return await runtime.resume(options.run, assume_done=options.assume_done, **shared)
        shared |= {"args": args, "keep": options.keep, "rewind": options.rewind, "recheck": not options.no_recheck}
        if self.verb == "plan":
            return await runtime.plan(options.run, script, **shared)
        return await runtime.amend(
            options.run, script, assume_done=options.assume_done, dry_run=options.dry_run, **shared
        )


def functions(options: Namespace) -> Functions:
    return loading.load(options.functions) if options.functions else {}


def settings(options: Namespace) -> RunSettings:
    return {
        "model": options.model,
        "effort": options.effort,
        "concurrency": options.concurrency,
        "max_asks": options.max_asks,
        "max_tokens": options.max_tokens,
        "max_cost_usd": options.max_cost,
        "cluster": options.cluster,
    }
