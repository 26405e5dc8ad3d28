"""The whole decision for one call: matching, the user's overrides, then freshness."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from fanfold.contract.calls import Call
from fanfold.contract.changes import is_file
from fanfold.replay.freshness import Drift, Verdict, judge, judge_merge
from fanfold.replay.history import NEVER_REUSED, History, Offer, in_doubt, succeeded


@dataclass(frozen=True)
class Overrides:
    """Each pattern is a call's id, its name, or a glob over names."""

    redo: Sequence[str] = ()
    keep: Sequence[str] = ()
    assume_done: Sequence[str] = ()


def selects(patterns: Sequence[str], call: Call) -> bool:
    names = (call.name, call.args["once"]) if isinstance(call.args.get("once"), str) else (call.name,)
    return any(
        pattern == call.id or any(pattern == name or fnmatchcase(name, pattern) for name in names)
        for pattern in patterns
    )


def decide(
    call: Call, history: History, overrides: Overrides, drift: Callable[[Offer, str], Drift]
) -> tuple[Verdict, Offer | None]:
    """`drift` is of an offer's source, in a place. The offer comes back unless the call runs from its beginning."""
    offer = history.match(call)
    if call.kind == "run" and (once := history.once.get(call.args.get("once") or "")):
        if succeeded(once.recorded):
            once = offer if offer and succeeded(offer.recorded) else once
            return Verdict(
                "reuse", unchecked=once.recorded.unchecked or bool(drift(once, once.recorded.call.place).changed.all)
            ), once
        if in_doubt(once.recorded):
            return Verdict("run", "it is a once command that was cut short, which needs --redo or --assume-done"), None
    if overrides.redo and selects(overrides.redo, call):
        return Verdict("run", "you asked to redo it"), None
    if offer is None:
        return Verdict("run", _why_no_match(call, history)), None
    verdict = judge(offer, drift(offer, call.place))
    if call.kind == "worktree.merge" and verdict.action == "reuse":
        verdict = judge_merge(offer, drift(offer, call.args["name"])) or verdict
    elif call.kind == "worktree" and any(map(is_file, drift(offer, call.place).changed.all)):
        verdict = replace(verdict, unchecked=True)  # The fork lacks what has changed in the workspace.
    if verdict.action != "reuse" and selects(overrides.keep, call):
        verdict = Verdict("reuse", unchecked=True)
    if verdict.action == "run":
        return verdict, None
    if offer.recorded.outcome is None:
        reason = f"it goes on from where run {offer.origin.run} was interrupted"
        return Verdict("run", reason, verdict.unchecked), offer
    return verdict, offer


def _why_no_match(call: Call, history: History) -> str:
    if call.kind in NEVER_REUSED:
        return "artifacts are always published afresh"
    if not history.sources:
        return "a dry run offers nothing to reuse"
    if code := history.failures.get((call.key, call.nth)):
        return f"it failed before, with {code}"
    if (call.key, call.nth) in history.made and not call.after:
        return "it did not finish before"
    if "of" in call.args and call.after and call.after.run not in history.records:
        return "it follows a live ask"
    if call.kind != "ask":
        return "it is new, or its arguments have changed"
    if not call.args["agent"]["name"]:
        return "its agent has no name"
    if call.name not in history.agents:
        return "its agent is new"
    if call.after and call.after.run not in history.records:
        return "an earlier ask of this agent ran live"
    if (call.key, call.nth) in history.made:
        return "it did not finish before, in this conversation"
    return "it is new, or its text, result type or persona has changed"
