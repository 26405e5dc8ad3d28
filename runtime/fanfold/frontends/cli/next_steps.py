"""The "Next:" lines. Each holds one command and nothing else, so that it can be pasted into a shell."""

from __future__ import annotations

import os
from typing import Any

from fanfold.contract.errors import MADE_UP
from fanfold.contract.program import CODE_ONLY
from fanfold.frontends.cli.spelling import command
from fanfold.host.reader import Reader
from fanfold.journal import StoredRun
from fanfold.views import obstacles


def step(first: str, *alternatives: str) -> str:
    return "\n  or: ".join([f"Next: {first}", *alternatives])


def answer(run: str, question: str) -> str:
    return command("answer", run, question.partition(".")[2], "ANSWER")


def after(summary: dict[str, Any], stored: StoredRun) -> list[str]:
    answerable = [question for question in summary["questions"] if question["answerSchema"] != CODE_ONLY]
    lines = [step(answer(stored.id, question["id"])) for question in answerable[:3]]
    if len(answerable) < len(summary["questions"]):
        lines.insert(0, "No JSON value is of a hole's type. Give it a body in the script, and amend.")
    elif any(question["hole"] is not None for question in answerable):
        lines.insert(0, "A hole takes a value as its answer. For code, give it a body in the script, and amend.")
    if summary["status"] == "stopped" and summary["stopReason"] != "superseded":
        return [*lines, *_going_on(summary, stored)]
    if summary["status"] == "errored":
        return _fixing(summary, stored)
    for tree in summary["worktrees"][:1] if summary["status"] == "completed" else ():
        lines.append(step(command("diff", stored.id, f"--worktree={tree['name']}")))
    if shown := sorted(summary["artifacts"], key=lambda a: (not a["primary"], a["kind"] != "markdown")):
        name = shown[0]["id"]
        lines.append(step(command("artifact", stored.id, *["--"] * name.startswith("-"), name)))
    return lines


def _fixing(summary: dict[str, Any], stored: StoredRun) -> list[str]:
    with Reader(stored) as reader:
        path, rehearsed = reader.header().script_path, reader.rehearsed()
    flags = [f"--{name}={call}" for name in ("redo", "keep") for call in rehearsed.get(name, ())]
    flags += ["--rewind"] * rehearsed.get("rewind", False)
    script = path if path and os.path.isfile(path) else "-"
    how = "Fix the script, and give it on standard input." if script == "-" else "Fix the script first."
    then = " Finished work is reused." * (not summary["dryRun"])
    then += " If only a made-up value is to blame, drop --dry-run." * any(MADE_UP in one for one in summary["notices"])
    return [how + then, step(command("amend", stored.id, script, *flags, run=summary))]


def _going_on(summary: dict[str, Any], stored: StoredRun) -> list[str]:
    with Reader(stored) as reader:
        ways = obstacles.ways_on(summary, reader.refresh)
    if not ways:
        return _fixing(summary, stored)
    why = ["An amend reuses the finished work."] * (ways[0][0] == "amend")
    return [*why, step(*(command(*words, run=summary) for words in ways))]
