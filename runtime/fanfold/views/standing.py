"""How a run or a call stands, in the few words that go beside its name. Each function takes its summary."""

from __future__ import annotations

from typing import Any, TypeAlias

from fanfold.contract.errors import unanswered
from fanfold.contract.values import plural

Json: TypeAlias = dict[str, Any]


def concerns(run: Json) -> list[str]:
    """What a bare status would hide, gravest first."""
    counts = [
        (run["failedVerifications"], "verification", " not passed"),
        (run["failedCalls"], "call", " failed"),
        (run["uncheckedCalls"], "result", " unchecked"),
    ]
    return [plural(count, noun) + rest for count, noun, rest in counts if count]


def stop_reason(run: Json) -> str | None:
    return "answered" if run["message"] == unanswered(0) else run["stopReason"] or None


def of_run(run: Json) -> str:
    cause = stop_reason(run) or (run["error"] or {}).get("code")
    waiting = [f"{plural(count, 'question')} waiting"] if (count := run["waitingQuestions"]) else []
    return ", ".join([run["status"] + (f" ({cause})" if cause else ""), *waiting, *concerns(run)])


def of_call(call: Json) -> str:
    state: str = "paused" if call["resumable"] else call["state"]
    if state == "failed":
        return f"failed ({call['error']['code']})"
    return f"done, exit {call['exitCode']}" if call["exitCode"] else state


def seconds(run: Json) -> float:
    """How long one that has ended was going."""
    return max(0.0, float(run["stoppedAt"] - run["startedAt"] - run["pausedSeconds"]))
