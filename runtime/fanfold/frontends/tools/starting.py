"""The tools that run something."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from anyio.to_thread import run_sync
from pydantic import Field, model_validator

from fanfold.contract.approval import Approver
from fanfold.contract.errors import Refused
from fanfold.contract.lineup import Effort
from fanfold.contract.values import shorten
from fanfold.frontends.tools import following, next_calls, replies
from fanfold.frontends.tools.definition import Context, Input, Reply, RunId, Tool
from fanfold.host.given_arguments import as_object
from fanfold.host.reader import Reader
from fanfold.host.scripts import Script
from fanfold.views import account, excerpts

if TYPE_CHECKING:
    from fanfold.contract.summary import Summary
    from fanfold.host.handle import Run
    from fanfold.host.starts import RunSettings

_Args: TypeAlias = dict[str, Any] | str | list[Any] | bool | int | float | None
_LOG_LINES = 100
_WARNINGS = 6000
_AGAIN = (
    "An earlier, equal call may have been cut off while it waited, so this one takes up its work and does not pay for "
    "it twice. For a new start, call again."
)


class _Budgets(Input):
    max_concurrency: int | None = Field(None, ge=1)
    """Asks at once. Default 16."""
    subagent_model: str | None = None
    """For agents whose persona names no model."""
    effort: Effort | None = None
    """How hard agents think, unless their persona says. Default: the model's own."""
    max_cost_usd: float | None = Field(None, ge=0)
    """The run stops, resumably, when it has spent this. Default 50."""
    max_asks: int | None = Field(None, ge=0)
    """Likewise for live asks. Default 1000."""
    max_tokens: int | None = Field(None, ge=0)
    """Likewise for tokens. Default: no limit."""

    def settings(self) -> RunSettings:
        return {
            "model": self.subagent_model,
            "effort": self.effort,
            "concurrency": self.max_concurrency,
            "max_asks": self.max_asks,
            "max_tokens": self.max_tokens,
            "max_cost_usd": self.max_cost_usd,
        }


class _Script(Input):
    script: str | None = None
    """The TypeScript source, or a Claude Code workflow."""
    path: str | None = None
    """In place of `script`: a file, relative to the workspace."""
    name: str | None = None
    """A short title for lists of runs."""
    args: _Args = None
    """The script's `args`."""
    dry_run: bool = False
    """Rehearse at no cost: answers are made up from their types, and commands and writes are skipped."""


class _Saved(Input):
    name: str
    args: _Args = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) and not given.lstrip().startswith("{") else given


class _Create(following.Waiting, _Budgets, _Script):
    saved: _Saved | None = None
    """In place of `script`: a workflow from ListSavedWorkflows."""


class _Target(Input):
    run_id: RunId
    redo: list[str] = Field(default_factory=list)
    """Calls to run again: ids, or globs over agent names, command lines and paths."""
    assume_done: list[str] = Field(default_factory=list)
    """Interrupted `once` commands that you have confirmed did take effect."""


class _Amend(following.Waiting, _Budgets, _Script, _Target):
    keep: list[str] = Field(default_factory=list)
    """Calls to reuse even though files that they saw have changed."""
    rewind: bool = False
    """Give what a new run would: take the chain's work out of the files, and put back what still holds, for free."""
    plan: bool = False
    """Only say what would be reused, and what would run and why."""
    offset: int | None = Field(None, ge=0)
    """With `plan`: list every call, a page from this character on."""


class _Resume(following.Waiting, _Budgets, _Target):
    pass


class _Fill(following.Waiting):
    run_id: RunId
    hole_id: str
    """Its question's id, or its name."""
    script: str | None = None
    """The statements of its body, which end by returning the hole's value."""
    path: str | None = None
    """In place of `script`: a file, relative to the workspace."""


class _Eval(Input):
    code: str | None = None
    """TypeScript. A lone expression is returned; otherwise use `return`."""
    path: str | None = None
    """In place of `code`: a file, relative to the workspace."""
    timeout_ms: float | None = Field(None, alias="timeoutMs", gt=0)
    """Default 60000."""


def source(context: Context, **forms: Any) -> Script:
    """The one of a script's forms that was given. Those with `path` in their name are files."""
    given = [name for name, value in forms.items() if value]
    if len(given) != 1:
        raise Refused(
            "InvalidArgument", f"Give exactly one of {', '.join(forms)}; you gave {' and '.join(given) or 'none'}."
        )
    if "path" not in given[0]:
        return str(forms[given[0]])
    path = os.path.join(context.host.workspace, os.path.expanduser(forms[given[0]]))
    # Reading a pipe could wait for ever, and a server's own standard input carries its protocol.
    if os.path.exists(path) and not os.path.isfile(path):
        raise Refused("InvalidArgument", f"{shorten(path, 300)} is not a file. Give the path of a script.")
    with suppress(ValueError):  # Loading reports a path that no file can have.
        if not (
            (real := Path(os.path.realpath(path))).is_relative_to(context.host.workspace)
            or real.suffix in (".ts", ".js")
        ):
            advice = (
                "Give a file in the workspace, or one whose name ends in .ts or .js."  # Diagnostics quote its lines.
            )
            raise Refused("OutsideWorkspace", f"{shorten(path, 300)} is outside the workspace. {advice}")
    return Path(forms[given[0]])


async def _create(context: Context, given: _Create) -> Reply:
    script = source(context, script=given.script, path=given.path, saved=given.saved)
    args, warning = given.args, ""
    if given.saved:
        if (found := await run_sync(context.workflows.find, given.saved.name)) is None:
            raise Refused(
                "NotFound", f"No workflow is saved as {shorten(given.saved.name, 100)!r}. See ListSavedWorkflows."
            )
        (script, warning), own = found, given.saved.args
        args = own if args is None else args if own is None else as_object(own) | as_object(args)
    begin = partial(context.host.create, script, args=args, name=given.name, dry_run=given.dry_run, **given.settings())
    return await _start(context, given, script, begin, "has started", warning)


def _saved_at(context: Context, script: Script | None) -> int | None:
    with suppress(OSError, ValueError, RuntimeError):
        if isinstance(script, Path):
            return (context.host.workspace / script.expanduser()).stat().st_mtime_ns
    return None


async def _amend(context: Context, given: _Amend) -> Reply:
    script = source(context, script=given.script, path=given.path) if given.script or given.path else None
    shared: dict[str, Any] = {"args": given.args, "redo": given.redo, "keep": given.keep, "rewind": given.rewind}
    shared |= given.settings()
    if given.plan:
        return await run_sync(_planned, await context.host.plan(given.run_id, script, **shared), given.offset)
    shared |= {"name": given.name, "assume_done": given.assume_done, "dry_run": given.dry_run}
    what = "has started, and reuses the chain's finished work where it is still fresh"
    return await _start(context, given, script, partial(context.host.amend, given.run_id, script, **shared), what)


def _planned(plan: Summary, offset: int | None) -> Reply:
    summary = plan.model_dump()
    reply = replies.of_run(summary, replies.joined(_warned(summary["diagnostics"]), next_calls.after_plan(summary)))
    if offset is not None:
        reply |= replies.page(replies.whole_account(summary), offset, "AmendWorkflow")
    return reply | {"ok": summary["status"] == "planned", "diagnostics": replies.diagnostics(summary)}


async def _fill(context: Context, given: _Fill) -> Reply:
    from fanfold.host import holes

    body = source(context, script=given.script, path=given.path)

    async def begin(approve: Approver | None) -> Run:
        stored = context.archive.find(given.run_id)
        statements = (await run_sync(context.workflows.desk.load, body)).content
        script = await run_sync(holes.filled, stored, given.hole_id, statements)
        return await context.host.amend(stored.id, cast(Script, script), approve=approve)

    kept = 'The filled script is stored with the new run, and no file is changed: section "script" has it.'
    return await _start(context, given, body, begin, "has started with the hole filled", kept)


async def _resume(context: Context, given: _Resume) -> Reply:
    begin = partial(
        context.host.resume, given.run_id, redo=given.redo, assume_done=given.assume_done, **given.settings()
    )
    return await _start(context, given, None, begin, "has resumed")


async def _start(
    context: Context,
    given: _Create | _Amend | _Resume | _Fill,
    script: Script | None,
    begin: Callable[..., Awaitable[Run]],
    what: str,
    warning: str = "",
) -> Reply:
    request = type(given), repr(given.model_dump(exclude={"wait_seconds"})), _saved_at(context, script)
    async with context.unheard.claim(request) as earlier:
        if earlier and not getattr(given, "dry_run", False):  # A rehearsal is free, so it is simply made again.
            run, warning = await _take_up(context, context.host.get(earlier), given), replies.joined(_AGAIN, warning)
        else:
            run = await begin(approve=context.approve)
    with context.unheard.waiting(request, run.id):
        return await _started(context, run, given.wait_seconds, what, warning)


async def _take_up(context: Context, run: Run, given: _Create | _Amend | _Resume | _Fill) -> Run:
    """The files may have changed since a run ended, so its result is not handed over as it stands."""
    if isinstance(given, _Resume) or (await run.summary()).status not in ("completed", "errored"):
        return run
    return await context.host.amend(run.id, approve=context.approve)


async def _started(context: Context, run: Run, wait_seconds: float, what: str, warning: str) -> Reply:
    with Reader(context.archive.find(run.id)) as reader:
        header = reader.header()
        warnings = reader.warnings()
        warned = replies.joined(warning, _warned(warnings))
        fields = {"runId": run.id, "diagnostics": replies.diagnostics({"diagnostics": warnings})}
        if wait_seconds:
            await following.wait(reader, wait_seconds)
            return await run_sync(following.overview, reader, warned) | fields
    text = replies.joined(
        f"{'Dry run' if header.dry_run else 'Run'} {run.id} {what}. It goes on in the background.",
        warned,
        f"Next: call {next_calls.to_wait(run.id)}.",
    )
    return {"ok": True, "response": text, **fields}


def _warned(warnings: list[dict[str, Any]]) -> str:
    return shorten(excerpts.as_text(warnings, "script"), _WARNINGS)


async def _eval(context: Context, given: _Eval) -> Reply:
    began, timeout = time.monotonic(), given.timeout_ms and given.timeout_ms / 1000
    summary = (
        await context.host.eval(
            source(context, code=given.code, path=given.path), timeout=timeout, approve=context.approve
        )
    ).model_dump()
    completed, result = summary["status"] == "completed", replies.as_text(summary["result"])
    logs = [shorten(message, 1000) for message in summary["logs"][-_LOG_LINES:]]
    while sum(map(len, logs)) > replies.PAGE // 2:
        del logs[0]
    cut = f"\n[Cut at {replies.PAGE:,} of {len(result):,} characters. Return a smaller part.]" * (
        len(result) > replies.PAGE
    )
    title = (
        "Log:"
        if len(logs) == len(summary["logs"])
        else f"Log (the last {len(logs)} of {len(summary['logs']):,} lines; log less to see others):"
    )
    text = replies.joined(
        f"Result: {result[: replies.PAGE]}{cut}" if completed else account.headline(summary),
        "Code of several statements gives a result only with `return`." * (completed and summary["result"] is None),
        "\n".join([title, *logs]) if logs else "",
    )
    return {
        "ok": completed,
        "response": text,
        "result": summary["result"],
        "error": replies.error_of(summary),
        "logs": logs,
        "diagnostics": replies.diagnostics(summary),
        "durationMs": round((time.monotonic() - began) * 1000),
    }


_CREATE = """\
Runs a TypeScript script that orchestrates coding agents in the workspace. It is type-checked first. With \
wait_seconds you get its result or progress; without, a run id at once, for GetWorkflowRun. To change or retry a run \
use AmendWorkflow, which reuses finished work.

The script is an async function body: top-level await and return; no Node, DOM or packages.
- agent(uniqueName, persona?).ask<T>(text): Promise<T>. An agent reads, edits and runs things, remembers its earlier \
asks, and sees nothing else. T is a JSON type whose doc comments it reads; without T you get its reply. A name may be \
created once: in loops use `fix-${path}`. persona: a string, or {system, tools: "full"|"readonly"|"none", model, \
effort}.
- world.run("npm", ["test"], {timeoutMs, cwd, once}?): {exitCode, stdout, stderr}. The program is one literal word; \
no shell; nonzero is a result.
- files.glob(p), grep(re, glob?): {path, line, text}[], read, exists, write; git.changedFiles(base?), diff, status, log.
- verify.loop(name, {task, check: verify.command("npm", ["test"]), maxAttempts}): {passed, summary}; \
verify.require(outcome); worktree(name): a private copy to merge().
- phase(title), log(text), report(item, dashboardId?), artifact.markdown(id, text), \
artifact.table/board/chart/metrics, askUser<T>(question), sleep(ms), args (each `unknown`: cast it). \
Run things at once with Promise.all. A failed call throws a catchable WorkflowError.

interface V { /** False unless you reproduced it. */ real: boolean; why: string }
const paths = await git.changedFiles();
return Promise.all(paths.map((p) => agent(`review-${p}`, { tools: "readonly" }).ask<V>(`Is there a bug in ${p}?`)));

An agent's "done" is a claim: gate on a command. Read GetWorkflowGuide before your first real script."""

_AMEND = """\
Starts a new run from an earlier one, with an edited script or the same, and reuses its finished work. An ask is \
reused when its agent's name and persona, its text and its type are unchanged and its tool calls give the same today; \
failed calls run again. Send the whole script, not a patch. Arguments, model and budgets are inherited unless given; \
dry_run is not. A run that is still going is stopped first. Only `rewind` rolls files back. `plan` shows what \
would run, for free."""

_EVAL = """\
Runs a few lines of workflow TypeScript now, and returns the result: `files`, `git`, `world.run` and `log`, with no \
agents, and nothing stored. Use it to try a search or see a command's real output before you write a workflow around \
it. Example: (await files.grep("TODO", "src/**")).length"""

CREATE = Tool("CreateWorkflow", _CREATE, _Create, _create)
AMEND = Tool("AmendWorkflow", _AMEND, _Amend, _amend)
EVAL = Tool("EvalWorkflowSnippet", _EVAL, _Eval, _eval)
FILL = Tool(
    "FillWorkflowHole",
    "Writes the body of a hole() that a run waits at, and amends the run. The body sees the script's variables.",
    _Fill,
    _fill,
)
RESUME = Tool(
    "ResumeWorkflowRun",
    "Continues a stopped run with the same script, repeating nothing that finished. After a budget stop, give a higher "
    "budget: it counts from the run's start. For an errored or completed run use AmendWorkflow.",
    _Resume,
    _resume,
)
