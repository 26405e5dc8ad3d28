"""The JSON object that sums up a run, a check or a refusal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.program import Checked
from fanfold.contract.usage import NOTHING, Spend
from fanfold.views.call_view import CallView
from fanfold.views.dashboards import DASHBOARDS, ArtifactView
from fanfold.views.excerpts import excerpt, illustrated
from fanfold.views.run_view import RunView


def usage(spend: Spend) -> dict[str, Any]:
    return {
        "inputTokens": spend.input,
        "outputTokens": spend.output,
        "cacheReadTokens": spend.cache_read,
        "cacheWriteTokens": spend.cache_write,
        "costUsd": spend.dollars,
    }


UNUSED = usage(NOTHING)
"""Most calls use no tokens, and share this."""


def outline(view: RunView) -> dict[str, Any]:
    header, ending = view.start, view.ending
    return {
        "runId": header and header.run_id,
        "name": header and header.name,
        "workspace": header and header.workspace,
        "amendedFrom": header and header.amended_from,
        "dryRun": bool(header and header.dry_run),
        "status": ending.status,
        "stopReason": ending.stop_reason,
        "message": ending.message,
        "error": ending.error and _error(msgspec.to_builtins(ending.error), view.source, view.files),
        "startedAt": view.started_at,
        "endedAt": view.ended_at,
        "stoppedAt": view.stopped_at,
        "pausedSeconds": round(view.paused_seconds, 3),
        "usage": usage(view.spend),
        "waitingQuestions": 0 if view.handed_on else len(view.questions),
        "failedVerifications": sum(map(view.is_red, view.verifications.values())),
        "failedCalls": sum(view.state(call) == "failed" for call in view.calls.values() if call.error),
        "uncheckedCalls": sum(call.unchecked for call in view.calls.values()),
    }


def summarise(view: RunView) -> dict[str, Any]:
    header = view.start
    return {
        "version": 1,
        **outline(view),
        "result": view.ending.result,
        "args": header.args if header else {},
        "diagnostics": illustrated(header.diagnostics, view.source, view.files) if header else [],
        "commands": header.commands if header else [],
        "logs": [message for _, message in view.logs],
        "notices": view.notices,
        "reports": view.reports,
        "phases": [
            {"name": phase.name, "rounds": phase.rounds, "calls": len(phase.calls)} for phase in view.phases.values()
        ],
        "artifacts": [_artifact(artifact) for artifact in view.artifacts.values()],
        "calls": [describe_call(view, call) for call in view.calls.values()],
        "verifications": [
            {key: v[key] for key in ("name", "passed", "passedLater", "stopReason", "summary")}
            for v in view.verifications.values()
        ],
        "questions": [
            {"id": q.id, "question": q.question, "answerSchema": q.schema, "agent": view.asker(q), "hole": q.hole}
            for q in view.questions
        ],
        "worktrees": [{"name": name, "path": path} for name, path in view.worktrees.items()],
        "savedUsd": None if view.saved is None else round(view.saved, 8),
        "forecast": forecast(view),
        "models": list(view.models),
        "webSearch": view.searches,
    }


def forecast(view: RunView) -> dict[str, Any] | None:
    if (found := view.forecast) is None:
        return None
    return {"asks": found.asks, "costUsd": found.cost, "covered": found.covered, "message": found.message}


def describe_call(view: RunView, call: CallView) -> dict[str, Any]:
    return {
        "id": call.id,
        "kind": call.kind,
        "name": call.name,
        "state": view.state(call),
        "resumable": view.will_resume(call),
        "exitCode": call.exit_code,
        "reused": call.reused,
        "unchecked": call.unchecked,
        "rechecked": call.rechecked,
        "reason": call.reason,
        "doubt": call.doubt,
        "phase": call.phase,
        "line": call.line,
        "file": call.file,
        "error": call.error,
        "usage": UNUSED if call.spend is NOTHING else usage(call.spend),
        "repairs": call.repairs,
    }


def _artifact(artifact: ArtifactView) -> dict[str, Any]:
    fields = {"id": artifact.id, "kind": artifact.kind, "title": artifact.title, "primary": artifact.primary}
    if artifact.kind in DASHBOARDS:
        return {**fields, "version": 1, "items": artifact.items}
    return {**fields, "version": len(artifact.versions)}


def _error(error: dict[str, Any], source: str, files: Mapping[str, str]) -> dict[str, Any]:
    line, column, file = error.get("line"), error.get("column"), error.get("file", "")
    shown = excerpt(files.get(file, source), line, column)
    return {**error, "line": line, "column": column, "excerpt": shown, "file": file}


def _without_run(
    status: str, diagnostics: Sequence[Diagnostic], source: str, files: Mapping[str, str]
) -> dict[str, Any]:
    problems = illustrated(diagnostics, source, files)
    return summarise(RunView()) | {"status": status, "stopReason": None, "message": None, "diagnostics": problems}


def refusal(error: FanfoldError) -> dict[str, Any]:
    refused = error if isinstance(error, Refused) else Refused(error.code, error.message)
    diagnostics, texts = refused.diagnostics, (refused.script, refused.files)
    where = next(
        ({"line": p.line, "column": p.column, "file": p.file} for p in diagnostics if p.severity == "error"), {}
    )
    return _without_run("refused", diagnostics, *texts) | {
        "error": _error({"code": error.code, "message": error.message, **where}, *texts)
    }


def of_check(checked: Checked) -> dict[str, Any]:
    if checked.program is None:
        return refusal(checked.refusal())
    phases = [{"name": name, "rounds": 0, "calls": 0} for name in checked.program.phases]
    return _without_run("ok", checked.diagnostics, checked.source, checked.files) | {
        "models": checked.program.models,
        "webSearch": checked.program.web_search,
        "commands": checked.program.needs.commands,
        "phases": phases,
    }
