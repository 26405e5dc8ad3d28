"""The verbs that read stored runs."""

from __future__ import annotations

import base64
import time
from argparse import Namespace
from typing import Any

from fanfold.contract.errors import Refused
from fanfold.contract.usage import money
from fanfold.contract.values import shorten, utf8
from fanfold.frontends.cli import next_steps, output
from fanfold.host.archive import Archive
from fanfold.host.reader import Reader, amends_of
from fanfold.views import sheets, standing, transcripts
from fanfold.views.account import duration
from fanfold.views.call_view import QUEUED, CallView
from fanfold.views.dashboards import DASHBOARDS, aligned
from fanfold.views.run_view import RunView
from fanfold.views.summarising import describe_call, summarise


def runs(options: Namespace) -> int:
    archive = Archive(options.workspace)
    found = list(archive.outlines(everywhere=options.all))
    if options.json:
        output.emit({"runs": found})
    elif found:
        rows = [[*_row(run), *[run["workspace"] or ""] * options.all] for run in found]
        output.say(aligned([["RUN", "STARTED", "STATUS", "COST", "NAME", *["WORKSPACE"] * options.all], *rows]))
    else:
        here = f"There are no runs in {archive.workspace}. Add --all for those elsewhere."
        output.note("There are no runs yet." if options.all else f"{here} {archive.if_moved()}".strip())
    return 0


def _row(run: dict[str, Any]) -> list[str]:
    cost = "dry" if run["dryRun"] else "unknown" if run["usage"]["costUsd"] is None else money(run["usage"]["costUsd"])
    name = (run["name"] or "") + (f" (amends {run['amendedFrom']})" if run["amendedFrom"] else "")
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(run["startedAt"]))
    return [run["runId"], started, standing.of_run(run), cost, name]


def show(options: Namespace) -> int:
    with Reader(Archive(options.workspace).find(options.run)) as reader:
        view = reader.refresh()
        shown = reader.detail(reader.find_call(options.call)) if options.call else summarise(view)
    if options.json:
        output.emit(shown)
    elif options.call:
        output.say(transcripts.as_text(shown))
    else:
        logs = (
            "\n".join(["Log:", *("  " + message.replace("\n", "\n  ") for message in shown["logs"])])
            if shown["logs"]
            else ""
        )
        result = "" if shown["result"] is None else f"Result:\n{output.as_text(shown['result'])}"
        closing = output.closing(shown, next_steps.after(shown, reader.stored), None)
        amends = ", ".join(later.run_id + " (a dry run)" * later.dry_run for later in amends_of(reader.stored))
        output.say("\n\n".join(filter(None, [_calls(view), logs, result, amends and f"Amended by: {amends}", closing])))
    return 0


def _state(view: RunView, call: CallView) -> str:
    state = standing.of_call(describe_call(view, call))
    if state == "running" and (call.questions or call.since is None):
        return "asking" if call.questions else "waiting"
    if how := "unchecked" if call.unchecked else "reused" if call.reused else "":
        return f"{how}, {state}".replace(", done", "", 1)
    return state


def _calls(view: RunView) -> str:
    now = view.stopped_at or time.time()
    rows = [
        [
            call.id,
            call.kind,
            shorten(call.name, 50),
            _state(view, call),
            duration(took) if call.kind in QUEUED and (took := call.seconds(now)) is not None else "",
            money(call.spend.dollars) if call.spend.tokens else "",
            shorten(call.phase or "", 40),
        ]
        for call in view.calls.values()
    ]
    return aligned([["CALL", "KIND", "NAME", "STATE", "TIME", "COST", "PHASE"], *rows]) if rows else ""


def artifact(options: Namespace) -> int:
    if options.json and options.format not in (None, "json"):
        raise Refused("InvalidArgument", f"--json and --format {options.format} disagree. Drop one of the two.")
    as_json = options.json or options.format == "json"
    with Reader(Archive(options.workspace).find(options.run)) as reader:
        reader.refresh()
        found = reader.artifact(options.id)
        about = {"id": found.id, "kind": found.kind, "title": found.title}
        if found.kind in DASHBOARDS:
            if options.version not in (None, 1):
                raise Refused("NotFound", f'"{found.id}" is a {found.kind}, which has no versions. Drop --version.')
            if as_json:
                output.emit({**about, "spec": found.spec, "items": found.items})
            elif options.format == "csv":
                output.content(utf8(sheets.as_csv(found)))
            else:
                output.say(found.as_text())
            return 0
        if options.format == "csv":
            raise Refused(
                "InvalidArgument", f'"{found.id}" is a document, and only a dashboard has rows. Drop --format.'
            )
        document, data = reader.document(found, options.version)
    if not as_json:
        output.content(data)
        return 0
    try:
        body = {"content": data.decode()}
    except UnicodeDecodeError:
        body = {"base64": base64.b64encode(data).decode()}
    output.emit({**about, "version": document.version, "contentType": document.content_type, **body})
    return 0
