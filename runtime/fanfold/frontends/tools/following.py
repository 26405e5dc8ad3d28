"""The tools that follow, answer and stop runs."""

from __future__ import annotations

import base64
from itertools import islice
from typing import Any, Literal

import anyio
from anyio.to_thread import run_sync
from pydantic import Field

from fanfold.contract.errors import Refused
from fanfold.contract.usage import money
from fanfold.contract.values import shorten
from fanfold.frontends.tools import next_calls, replies
from fanfold.frontends.tools.definition import Context, Input, Reply, RunId, Tool
from fanfold.host.reader import Reader
from fanfold.views import account, standing, transcripts
from fanfold.views.dashboards import CELL, DASHBOARDS, aligned, cell
from fanfold.views.summarising import summarise

_LONGEST_WAIT = 3600
_MOST_RUNS = 100
_POLL_SECONDS = 0.05
_COUNTS = ("waitingQuestions", "failedVerifications", "failedCalls", "uncheckedCalls")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_IMAGE_BYTES = 750_000


class _Run(Input):
    run_id: RunId


class Waiting(Input):
    wait_seconds: float = Field(0, ge=0)
    """Wait this long for it to end or to ask a question. Keep it under your client's tool timeout, often 60."""


class _Get(Waiting, _Run):
    section: Literal["result", "account", "calls", "logs", "reports", "questions", "script"] | None = None
    """Read one part in full, a page at a time."""
    call: str | None = None
    """Read one call's transcript or output, by its id or its agent's name."""
    offset: int = Field(0, ge=0)
    """Where the page of `section` or `call` starts."""


class _List(Input):
    limit: int = Field(20, ge=1)
    statuses: list[Literal["running", "completed", "errored", "stopped"]] = Field(default_factory=list)


class _Resolve(Input):
    question_id: str
    """From GetWorkflowRun."""
    answer: Any
    """Text; or for a typed question, JSON that fits its schema."""


class _Artifact(_Run):
    id: str
    version: int | None = None
    """Default: the latest."""
    offset: int = Field(0, ge=0)
    """Where the page starts."""


async def _get(context: Context, given: _Get) -> Reply:
    with Reader(context.archive.find(given.run_id)) as reader:
        await wait(reader, given.wait_seconds)
        return await run_sync(_read, reader, given)


async def wait(reader: Reader, seconds: float) -> None:
    """Until the run ends or asks a question, or the time is up."""
    give_up = anyio.current_time() + min(seconds, _LONGEST_WAIT)
    while True:
        view = await run_sync(reader.refresh)
        # An ended run is still owned for a moment, in which a resume or an undo would be refused.
        settled = not view.alive or (view.status == "running" and view.questions)
        if settled or anyio.current_time() >= give_up:
            return
        await anyio.sleep(_POLL_SECONDS)


def overview(reader: Reader, warnings: str = "") -> Reply:
    summary = summarise(reader.view)
    return replies.of_run(summary, replies.joined(warnings, _next_step(reader, summary)))


def _next_step(reader: Reader, summary: dict[str, Any]) -> str:
    return next_calls.Position(summary, reader.view, reader.rehearsed()).next_step()


def _look(context: Context, run_id: str) -> tuple[dict[str, Any], str]:
    """The run's summary, and the next step."""
    with Reader(context.archive.find(run_id)) as reader:
        summary = summarise(reader.refresh())
        return replies.for_tools(summary), _next_step(reader, summary)


def _read(reader: Reader, given: _Get) -> Reply:
    if given.call:
        text = transcripts.as_text(reader.detail(reader.find_call(given.call)))
    elif given.section == "script":
        others = (f"// ---- The file {name}\n{text}" for name, text in reader.view.files.items())
        text = "\n\n".join([reader.view.source, *others])
    elif given.section:
        text = _section(summarise(reader.view), given.section)
    else:
        return overview(reader)
    return replies.page(text, given.offset, "GetWorkflowRun") | {
        "runId": reader.stored.id,
        "status": reader.view.status,
    }


def _section(summary: dict[str, Any], name: str) -> str:
    if name == "result":
        if summary["status"] != "completed":
            return f"There is no result. {account.headline(replies.for_tools(summary))}"
        return replies.as_text(summary["result"])
    if name == "account":
        return replies.whole_account(summary)
    if name == "calls":
        return "\n".join(
            f"[{call['id']}] {account.label(call['kind'], call['name'])}: {standing.of_call(call)}"
            + ", reused" * call["reused"]
            + ", unchecked" * call["unchecked"]
            for call in summary["calls"]
        )
    return "\n".join(map(replies.as_text, summary[name]))


async def _stop(context: Context, given: _Run) -> Reply:
    run = context.host.get(given.run_id)
    await run.stop()
    summary, step = await run_sync(_look, context, run.id)
    resumable = summary["status"] == "stopped" and summary["stopReason"] != "superseded"
    then = step if resumable else "It had already ended."
    return {
        "ok": True,
        "response": f"{account.headline(summary)}\n{then}",
        **{key: summary[key] for key in ("runId", "status", "stopReason")},
    }


async def _list(context: Context, given: _List) -> Reply:
    limit = min(given.limit, _MOST_RUNS)
    wanted = (run for run in context.archive.outlines() if not given.statuses or run["status"] in given.statuses)
    found = await run_sync(lambda: list(islice(wanted, limit + 1)))
    runs: list[dict[str, Any]] = [
        {key: run[key] for key in ("runId", "status", "stopReason", "amendedFrom", "dryRun", "startedAt", *_COUNTS)}
        | {"name": shorten(run["name"] or "", 80), "costUsd": run["usage"]["costUsd"]}
        for run in found[:limit]
    ]
    rows = [
        [
            run["runId"],
            standing.of_run(whole),
            "dry run" if run["dryRun"] else money(run["costUsd"]),
            run["name"],
        ]
        for run, whole in zip(runs, found, strict=False)
    ]
    more = f"There are older runs. Filter by `statuses`, or raise `limit` (to {_MOST_RUNS} at most)." * (
        len(found) > limit
    )
    return {
        "ok": True,
        "response": replies.joined(aligned(rows) or "There are no such runs in this workspace.", more),
        "runs": runs,
    }


async def _resolve(context: Context, given: _Resolve) -> Reply:
    run_id, dot, _ = given.question_id.partition(".")
    if not dot:
        raise Refused(
            "NotFound", f"{shorten(given.question_id, 80)!r} is not a question's id. Copy it whole from GetWorkflowRun."
        )
    run = context.host.get(run_id)
    await run.answer(given.question_id, given.answer)
    step = f"Next: call {next_calls.to_wait(run.id)}."
    if not context.archive.find(run.id).is_owned():
        summary, to_go_on = await run_sync(_look, context, run.id)
        step = to_go_on if summary["status"] == "stopped" else step
    return {"ok": True, "response": f"Run {run.id} has the answer.\n{step}", "runId": run.id}


async def _artifact(context: Context, given: _Artifact) -> Reply:
    def read() -> Reply:
        with Reader(context.archive.find(given.run_id)) as reader:
            reader.refresh()
            artifact = reader.artifact(given.id)
            about: Reply = {"id": artifact.id, "kind": artifact.kind, "title": shorten(artifact.title, 200)}
            if artifact.kind in DASHBOARDS:
                if given.version not in (None, 1):
                    raise Refused("NotFound", f'"{artifact.id}" is a dashboard, which has no versions. Leave that out.')
                text = artifact.as_text()
                if any(len(cell(value)) > CELL for row in artifact.rows() for value in row):
                    text += '\n\n[Long cells are cut. GetWorkflowRun with section "reports" has them whole.]'
                return about | _content(text, given.offset)
            document, data = reader.document(artifact, given.version)
            about |= {"version": document.version, "contentType": document.content_type, "bytes": len(data)}
            if b"\0" not in data and document.content_type not in _IMAGE_TYPES:
                return about | _content(data.decode("utf-8", "replace"), given.offset)
            text = (
                f"It is {len(data):,} bytes of {document.content_type}. `fanfold artifact {reader.stored.id} "
                f"{artifact.id} > FILE` saves it."
            )
            if document.content_type in _IMAGE_TYPES and len(data) <= _IMAGE_BYTES:
                about["imageBase64"] = base64.b64encode(data).decode()
            return about | {"ok": True, "response": text}

    return await run_sync(read)


def _content(text: str, offset: int) -> Reply:
    return replies.page(text, offset, "GetWorkflowArtifact") | {"content": text[offset : offset + replies.PAGE]}


GET = Tool(
    "GetWorkflowRun",
    "Gives a run's result or progress, its failures, questions, reuse and cost, and the next step. Pass wait_seconds "
    "rather than polling: it returns early when the run ends or asks a question.",
    _Get,
    _get,
    read_only=True,
)
STOP = Tool("StopWorkflowRun", "Stops a run. Its finished work is kept, and it can be resumed or amended.", _Run, _stop)
LIST = Tool("ListWorkflowRuns", "Lists the workspace's runs, newest first.", _List, _list, read_only=True)
RESOLVE = Tool(
    "ResolveWorkflowQuestion",
    "Answers a question that a run's script or one of its agents has asked.",
    _Resolve,
    _resolve,
)
ARTIFACT = Tool(
    "GetWorkflowArtifact",
    "Reads a run's document or dashboard, a page at a time. GetWorkflowRun lists their ids.",
    _Artifact,
    _artifact,
    read_only=True,
)
