"""A summary in plain text: what was reused, what went wrong, what the run made and what it cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from fanfold.contract.approval import NO_SEARCH, pinned
from fanfold.contract.diagnostics import Position
from fanfold.contract.usage import FORECAST, money
from fanfold.contract.values import plural, printable, shorten
from fanfold.views import standing

Json: TypeAlias = dict[str, Any]


_FREE = ("artifact.", "verify.", "function.read")
"""Kinds of call that every amend makes again."""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, hours = int(seconds // 60 % 60), int(seconds // 3600)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds % 60)} s"


def label(kind: str, name: str) -> str:
    return kind if name == kind else f"{kind} {shorten(name, 100)}"


def spoken(agent: str | None, question: str) -> str:
    return question if agent is None else f"{shorten(agent, 100)} asks: {question}"


def headline(summary: Json) -> str:
    status = summary["status"]
    if status == "planned":
        plan = f"Plan for amending run {summary['amendedFrom']}. Nothing was run or stored."
        return f"{plan}\nThe script would fail.\n{_failure(summary['error'])}" if summary["error"] else plan
    subject = f"{'Dry run' if summary['dryRun'] else 'Run'} {summary['runId']}" if summary["runId"] else "The script"
    concerns = f" But: {', '.join(found)}." if (found := standing.concerns(summary)) else ""
    if status == "running":
        waiting = f", and waits for {plural(count, 'answer')}" if (count := summary["waitingQuestions"]) else ""
        return f"{subject} is running{waiting}.{concerns}"
    took = f" after {duration(standing.seconds(summary))}" if summary["runId"] and summary["stoppedAt"] else ""
    if status == "stopped":
        why = standing.stop_reason(summary)
        return printable(f"{subject} stopped ({why}){took}. {shorten(summary['message'], 4000)}")
    if status == "completed":
        return f"{subject} completed{took}.{concerns}"
    return f"{subject} errored{took}.\n{_failure(summary['error'])}"


def _failure(error: Json) -> str:
    where = f" at {Position(error['line'], None, error['file'])}" if error["line"] else ""
    return printable(f"{error['code']}{where}: {shorten(error['message'], 4000)}\n{error['excerpt']}").rstrip()


def sections(summary: Json, most: int | None, rest: str) -> list[str]:
    """Each list is cut to `most` lines, and then `rest` says where to find the others."""
    calls, planned = summary["calls"], summary["status"] == "planned"

    def listed(title: str, lines: Sequence[str]) -> str:
        shown = [f"  {shorten(printable(line, one_line=True), 600)}" for line in lines[:most]]
        if len(lines) > len(shown):
            shown.append(f"  …and {len(lines) - len(shown):,} more: {rest}")
        return "\n".join([f"{title}:", *shown]) if lines else ""

    failed = [f"{_call(c)}: {c['error']['code']}: {c['error']['message']}" for c in calls if c["state"] == "failed"]
    unfinished = [
        _call(c)
        for c in calls
        if c["state"] == "cancelled"
        and not c["error"]
        and not (c["kind"] in ("askUser", "hole") and summary["questions"])
    ]
    repaired = [f"{_call(c)}: {plural(c['repairs'], 'repair')}" for c in calls if c["repairs"] and not c["error"]]
    unchecked = [f"{_call(c)}: {c['doubt']}" for c in calls if c["unchecked"]]
    live = [
        f"{_call(c)}: {c['reason']}"
        for c in calls
        if c["reason"] and c["state"] != "cancelled" and not c["kind"].startswith(_FREE)
    ]
    verifications = sorted(summary["verifications"], key=lambda verification: verification["passed"])
    forecast = summary["forecast"]
    parts = [
        _reuse(summary),
        listed(
            "Questions waiting for an answer",
            [f"[{q['id']}] {spoken(q['agent'], q['question'])}" for q in summary["questions"]],
        ),
        listed(plural(len(failed), "failed call"), failed),
        listed(
            "Verifications",
            [f"{_verdict(v)}  {v['name']}: {v['summary']}" for v in verifications],
        ),
        listed("Answers that fitted only after repairs", repaired),
        listed(
            "Unfinished, for a resume to take up" if any(c["resumable"] for c in calls) else "Unfinished when it ended",
            unfinished,
        ),
        listed("Would run live" if planned else "Not reused", live),
        listed(f"{len(unchecked):,} unchecked, so possibly out of date", unchecked),
        listed("Worktrees kept", [f"{tree['name']}: {tree['path']}" for tree in summary["worktrees"]]),
        listed("Notices", current(summary["notices"], summary["status"], has_forecast=bool(forecast))),
        f"{FORECAST}{forecast['message']}" if forecast else "",
        listed("In a real run", _choices(summary) if summary["dryRun"] else []),
    ]
    if planned:
        return [
            *filter(None, parts),
            "What follows those cannot be foreseen." if live else "Nothing would be paid for.",
        ]
    artifacts = sorted(summary["artifacts"], key=lambda artifact: not artifact["primary"])
    parts.append(
        listed("Artifacts", [f"{a['id']} ({a['kind']}{', primary' * a['primary']}): {a['title']}" for a in artifacts])
    )
    return [*filter(None, parts), _totals(summary)]


def current(notices: Sequence[str], status: str, *, has_forecast: bool) -> list[str]:
    """Without the forecasts that a later one, or the run's completion, has outdated."""
    is_outdated = has_forecast or status == "completed"
    return [notice for notice in notices if not (is_outdated and notice.startswith(FORECAST))]


def _verdict(verification: Json) -> str:
    return (
        "passed" if verification["passed"] else "failed, passed later" if verification["passedLater"] else "NOT PASSED"
    )


def _choices(summary: Json) -> list[str]:
    models = [f"Models that the script names: {pinned(summary['models'])}"] * bool(summary["models"])
    return models + [f"Web search: {NO_SEARCH}"] * (summary["webSearch"] is False)


def _call(call: Json) -> str:
    return f"[{call['id']}] {label(call['kind'], call['name'])}"


def _counted(calls: Sequence[Json]) -> str:
    kinds = Counter({"ask": "ask", "run": "command"}.get(call["kind"], "other call") for call in calls)
    if not (kinds["ask"] or kinds["command"]):
        return plural(len(calls), "call") if calls else "no calls"
    return ", ".join(plural(kinds[noun], noun) for noun in ("ask", "command", "other call") if kinds[noun])


def _reuse(summary: Json) -> str:
    if not summary["amendedFrom"]:
        return ""
    verb, saved = "Would reuse" if summary["status"] == "planned" else "Reused", summary["savedUsd"]
    reused, rechecked = ([call for call in summary["calls"] if call[how]] for how in ("reused", "rechecked"))
    saving = f", saving {money(saved)}" if saved != 0 else ""
    evidence = f" Rechecked against the changes, and found to hold: {_counted(rechecked)}." if rechecked else ""
    return f"{verb} {_counted(reused)}{saving}.{evidence}"


def _was_made(call: Json) -> bool:
    """An ask that ended before its first request, as at a spent budget, was never put to a model."""
    held_back = call["kind"] == "ask" and call["state"] == "cancelled" and not any(call["usage"].values())
    return not (call["reused"] or held_back)


def _totals(summary: Json) -> str:
    used, made = summary["usage"], _counted(list(filter(_was_made, summary["calls"])))
    if summary["dryRun"]:
        return f"Made {made}. Answers were made up from their types, commands were not run, and nothing was changed."
    if not (used["outputTokens"] or used["inputTokens"]):
        return f"Made {made}."
    tokens = (
        f"{used['inputTokens'] + used['cacheWriteTokens']:,} in, {used['cacheReadTokens']:,} cached, "
        f"{used['outputTokens']:,} out"
    )
    return f"Made {made}, for {money(used['costUsd'])} (tokens: {tokens})."
