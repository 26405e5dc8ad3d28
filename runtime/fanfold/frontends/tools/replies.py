"""Replies for a model to read. Each is bounded, and says how to get the rest and what to do next."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

from fanfold.contract.errors import FanfoldError
from fanfold.contract.program import CODE_ONLY
from fanfold.contract.values import plural, printable, shorten
from fanfold.frontends.tools.definition import Reply
from fanfold.views import account, excerpts
from fanfold.views.summarising import refusal

PAGE = 16_000
_RESULT = 8000
_LISTED = 8
_ITEMS = 20
_QUESTION = 2000
_FIELDS = {
    "--max-asks": "max_asks",
    "--max-tokens": "max_tokens",
    "--max-cost": "max_cost_usd",
    "--redo": "redo",
    "--assume-done": "assume_done",
    "--rewind": "rewind",
    "--dry-run": "dry_run",
}
_ADVISED_FLAG = re.compile(rf"\b(add|with|without|higher|needs|or|[Uu]se) ({'|'.join(_FIELDS)})(?![\w-])")
_ADVISED_AMEND = re.compile(r"(?<=: )fanfold amend \w+(?: --redo (\S+))?\Z")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _reworded(advice: str) -> str:
    """fanfold's own advice names the command line's verbs and flags. A model has the tools and their fields."""
    advice = re.sub(r"`fanfold show \w+`", 'Section "calls"', advice.replace("`fanfold runs`", "ListWorkflowRuns"))
    advice = _ADVISED_AMEND.sub(lambda found: "AmendWorkflow" + f" with `redo` {found[1]}" * bool(found[1]), advice)
    return _ADVISED_FLAG.sub(lambda found: f"{found[1]} `{_FIELDS[found[2]]}`", advice)


def for_tools(summary: dict[str, Any]) -> dict[str, Any]:
    return summary | {
        "message": summary["message"] and _reworded(summary["message"]),
        "notices": list(map(_reworded, summary["notices"])),
        "forecast": (forecast := summary["forecast"]) and forecast | {"message": _reworded(forecast["message"])},
        "calls": [
            call | {key: _reworded(call[key]) for key in ("reason", "doubt") if call[key]} for call in summary["calls"]
        ],
    }


def whole_account(summary: dict[str, Any]) -> str:
    summary = for_tools(summary)
    return "\n".join([account.headline(summary), *account.sections(summary, None, "")])


def page(text: str, offset: int, tool: str) -> Reply:
    end = offset + PAGE
    more = f"\n\n[Characters {offset:,} to {end:,} of {len(text):,}. For more, call {tool} again with offset {end}.]"
    shown = text[offset:end] or (f"(Nothing: there are only {len(text):,} characters.)" if offset else "(Nothing.)")
    return {"ok": True, "response": shown + more * (end < len(text)), "nextOffset": end if end < len(text) else None}


def diagnostics(summary: dict[str, Any]) -> list[dict[str, Any]]:
    keys = ("code", "severity", "line", "column")
    return [
        {key: p[key] for key in keys} | _file(p) | {"message": shorten(p["message"], 600)}
        for p in summary["diagnostics"][:_ITEMS]
    ]


def _file(problem: dict[str, Any]) -> dict[str, str]:
    return {"file": problem["file"]} if problem.get("file") else {}


def error_of(summary: dict[str, Any]) -> dict[str, Any] | None:
    error = summary["error"]
    return error and {key: error[key] for key in ("code", "line", "column")} | _file(error) | {
        "message": shorten(error["message"], 2000)
    }


def refused(error: FanfoldError | OSError) -> Reply:
    if isinstance(error, OSError):
        error = FanfoldError("SystemError", f"{error}. Tell your user, who may be able to put it right.")
    summary = refusal(error)
    text = _reworded(shorten(error.message, 6000))
    if summary["diagnostics"]:
        advice = "Fix the script and send it again. GetWorkflowGuide has the API and the rules."
        text = joined(
            error.message.partition(" Line ")[0],
            shorten(excerpts.as_text(summary["diagnostics"], "script"), PAGE),
            advice,
        )
    return {"ok": False, "response": text, "error": error_of(summary), "diagnostics": diagnostics(summary)}


def questions(summary: dict[str, Any]) -> list[dict[str, Any]]:
    shown = []
    for question in summary["questions"][:5]:
        brief, schema = (
            {"id": question["id"], "question": shorten(question["question"], _QUESTION)},
            question["answerSchema"],
        )
        if question["agent"] is not None:
            brief["agent"] = shorten(question["agent"], 100)
        if question["hole"] is not None:
            brief["hole"] = shorten(question["hole"], 100)
        if schema and len(as_text(schema)) <= _QUESTION:
            brief["answerSchema"] = schema
        if brief["question"] != question["question"] or (schema and "answerSchema" not in brief):
            brief["cut"] = True
        shown.append(brief)
    return shown


def _answered_with(question: dict[str, Any]) -> str:
    if question.get("answerSchema", CODE_ONLY) == CODE_ONLY:
        return ""
    lead = "Its body must return what" if "hole" in question else "Answer with JSON that"
    return f"\n{lead} fits: {as_text(question['answerSchema'])}"


def of_run(summary: dict[str, Any], ending: str) -> Reply:
    """The result first, then failures, reuse, artifacts, cost, and an `ending` that has the next step."""
    summary = for_tools(summary)
    calls, result = summary["calls"], as_text(summary["result"])
    cut = len(result) > _RESULT
    lead = ""
    if summary["status"] == "completed":
        unchecked = summary["uncheckedCalls"]
        caveat = f" (it may be out of date: it rests on {plural(unchecked, 'unchecked call')}, listed below)"
        red = f" (not verified: {plural(summary['failedVerifications'], 'verification')} did not pass)"
        lead = (
            f"Result{red * bool(summary['failedVerifications'])}{caveat * bool(unchecked)}: {result[:_RESULT]}"
            + f'\n[Cut at {_RESULT:,} of {len(result):,} characters. Get it whole with section "result".]' * cut
        )
    waiting = questions(summary)
    asked = [
        f"Question {q['id']}: {account.spoken(q.get('agent'), q['question'])}"
        + _answered_with(q)
        + '\n[Cut. Section "questions" has it whole, with the type of its answer.]' * ("cut" in q)
        for q in waiting
    ]
    if hidden := len(summary["questions"]) - len(waiting):
        asked.append(f'And {plural(hidden, "more question")}: see section "questions".')
    rest = 'GetWorkflowRun with section "account"' if summary["runId"] else "plan again with offset 0"
    body = "\n".join(account.sections(summary | {"questions": []}, _LISTED, rest))
    if len(body) > PAGE // 2:
        body = "\n".join(account.sections(summary | {"questions": []}, 2, rest))
    return {
        "ok": True,
        "response": joined(lead, account.headline(summary), *asked, _progress(summary), body, ending),
        **{key: summary[key] for key in ("runId", "status", "stopReason", "usage", "savedUsd", "forecast")},
        "result": None if cut else summary["result"],
        "resultCut": cut,
        "error": error_of(summary),
        "questions": waiting,
        "calls": {
            "total": len(calls),
            **Counter(call["state"] for call in calls),
            **{key: sum(call[key] for call in calls) for key in ("reused", "unchecked")},
        },
        "artifacts": [
            {
                "id": a["id"],
                "kind": a["kind"],
                "title": shorten(a["title"], 100),
                "primary": a["primary"],
                "version": a["version"],
            }
            for a in summary["artifacts"]
        ],
        "verifications": [
            {"name": shorten(v["name"], 100), "passed": v["passed"], "stopReason": v["stopReason"]}
            for v in sorted(summary["verifications"], key=lambda v: v["passed"])[:_ITEMS]
        ],
        "reportCount": len(summary["reports"]),
        "logCount": len(summary["logs"]),
    }


def _progress(summary: dict[str, Any]) -> str:
    status, lines = summary["status"], []
    if not summary["runId"]:  # A plan is not stored, so it has no sections to read.
        return ""
    if status == "running" and (active := [call for call in summary["calls"] if call["state"] == "running"]):
        names = ", ".join(account.label(call["kind"], call["name"]) for call in active[:5])
        phase = next((f' in phase "{shorten(call["phase"], 100)}"' for call in reversed(active) if call["phase"]), "")
        lines.append(f"{plural(len(active), 'call')} under way or queued{phase}: {names}{', …' * (len(active) > 5)}")
    latest = [] if status == "completed" else summary["logs"][-5:]
    lines += [f"log: {shorten(message, 300)}" for message in latest]
    unseen = {"reports": "report"} | ({"logs": "log line"} if latest != summary["logs"] else {})
    kept = [f'{plural(len(summary[name]), noun)} in section "{name}"' for name, noun in unseen.items() if summary[name]]
    lines += [f"Kept: {'; '.join(kept)}."] if kept else []
    return "\n".join(printable(line, one_line=True) for line in lines)
