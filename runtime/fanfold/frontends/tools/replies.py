"""Replies for a model to read. Each is bounded, and says how to get the rest and what to do next."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from fanfold.contract.errors import FanfoldError
from fanfold.contract.values import printable, shorten
from fanfold.frontends.tools.definition import Reply
from fanfold.views import account, excerpts
from fanfold.views.summary import refusal

PAGE = 16_000
_RESULT = 8000
_LISTED = 8
_ITEMS = 20


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def page(text: str, offset: int, tool: str) -> Reply:
    end = offset + PAGE
    more = f"\n\n[Characters {offset:,} to {end:,} of {len(text):,}. For more, call {tool} again with offset {end}.]"
    shown = text[offset:end] or (f"(Nothing: there are only {len(text):,} characters.)" if offset else "(Nothing.)")
    return {"ok": True, "response": shown + more * (end < len(text)), "nextOffset": end if end < len(text) else None}


def diagnostics(summary: dict[str, Any]) -> list[dict[str, Any]]:
    keys = ("code", "severity", "line", "column")
    return [
        {key: p[key] for key in keys} | {"message": shorten(p["message"], 600)} for p in summary["diagnostics"][:_ITEMS]
    ]


def error_of(summary: dict[str, Any]) -> dict[str, Any] | None:
    error = summary["error"]
    return error and {key: error[key] for key in ("code", "line", "column")} | {
        "message": shorten(error["message"], 2000)
    }


def refused(error: FanfoldError) -> Reply:
    summary = refusal(error)
    text = shorten(error.message, 6000)
    if summary["diagnostics"]:
        advice = "Fix the script and send it again. GetWorkflowGuide has the API and the rules."
        text = joined(
            error.message.partition(" Line ")[0],
            shorten(excerpts.as_text(summary["diagnostics"], "script"), PAGE),
            advice,
        )
    return {"ok": False, "response": text, "error": error_of(summary), "diagnostics": diagnostics(summary)}


def questions(summary: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"id": q["id"], "question": shorten(q["question"], 2000)}
        | ({"answerSchema": q["answerSchema"]} if q["answerSchema"] and len(as_text(q["answerSchema"])) < 2000 else {})
        for q in summary["questions"][:5]
    ]


def of_run(summary: dict[str, Any]) -> Reply:
    """The result first, then failures, reuse, artifacts, cost and the next step."""
    calls, result = summary["calls"], as_text(summary["result"])
    cut = len(result) > _RESULT
    lead = ""
    if summary["status"] == "completed":
        lead = (
            f"Result: {result[:_RESULT]}"
            + f'\n[Cut at {_RESULT:,} of {len(result):,} characters. Get it whole with section "result".]' * cut
        )
    waiting = questions(summary)
    asked = [
        f"Question {q['id']}: {q['question']}"
        + (f"\nAnswer with JSON that fits: {as_text(q['answerSchema'])}" if "answerSchema" in q else "")
        for q in waiting
    ]
    if hidden := len(summary["questions"]) - len(waiting):
        asked.append(f'{hidden:,} more questions wait: see section "questions".')
    body = "\n".join(account.sections(summary | {"questions": []}, _LISTED, 'GetWorkflowRun with section "account"'))
    if len(body) > PAGE // 2:
        body = "\n".join(account.sections(summary | {"questions": []}, 2, 'GetWorkflowRun with section "account"'))
    return {
        "ok": True,
        "response": joined(lead, account.headline(summary), *asked, _progress(summary), body, _next_step(summary)),
        **{key: summary[key] for key in ("runId", "status", "stopReason", "usage", "savedUsd")},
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
    lines = []
    if summary["status"] == "running":
        active = [call for call in summary["calls"] if call["state"] == "running"]
        names = ", ".join(account.label(call["kind"], call["name"]) for call in active[:5])
        phase = next((f' in phase "{shorten(call["phase"], 100)}"' for call in reversed(active) if call["phase"]), "")
        lines += (
            [f"{len(active):,} calls are under way or queued{phase}: {names}{', …' * (len(active) > 5)}"]
            if active
            else []
        )
    if summary["status"] != "completed":
        lines += [f"log: {shorten(message, 300)}" for message in summary["logs"][-5:]]
        if summary["reports"]:
            lines.append(f'{len(summary["reports"]):,} reports are kept: see section "reports".')
    return "\n".join(printable(line, one_line=True) for line in lines)


def _next_step(summary: dict[str, Any]) -> str:
    status, reason = summary["status"], summary["stopReason"]
    if summary["questions"]:
        then = "wait again with GetWorkflowRun" if status == "running" else "call ResumeWorkflowRun"
        return f"Next: answer with ResolveWorkflowQuestion (ask your user if it is their decision), then {then}."
    if status == "running":
        return "Next: call GetWorkflowRun with wait_seconds, or do other work meanwhile."
    if status == "errored":
        return (
            "Next: fix the script and call AmendWorkflow, which reuses the finished work. CreateWorkflow would pay "
            "for it again."
        )
    if status == "planned":
        return "Next: call AmendWorkflow without `plan` to go ahead. `keep` and `redo` override these decisions."
    if status == "stopped":
        return {
            "budget": (
                "Next: ask your user whether to spend more, then call ResumeWorkflowRun with a higher max_cost_usd, "
                "max_asks or max_tokens."
            ),
            "provider": "Next: tell your user the cause. When it is put right, call ResumeWorkflowRun.",
            "needs-answer": "Next: call ResumeWorkflowRun, with `redo` or `assume_done` if a once command is in doubt.",
            "superseded": "Next: follow the run that took its place.",
        }.get(
            reason, "Next: ResumeWorkflowRun continues it, and AmendWorkflow changes it. Neither repeats finished work."
        )
    if summary["dryRun"]:
        return (
            "Next: if the shape is right, call CreateWorkflow without dry_run. This result is made up: do not report "
            "it."
        )
    if any(not v["passed"] for v in summary["verifications"]):
        return (
            "Next: a verification did not pass, so do not report that work as done. Say so, or AmendWorkflow to try "
            "further."
        )
    if any(call["state"] == "failed" for call in summary["calls"]):
        return (
            "Next: mention the failed calls when you report. AmendWorkflow with no script retries them and reuses "
            "the rest."
        )
    return "Next: report the result." + " GetWorkflowArtifact reads an artifact." * bool(summary["artifacts"])
