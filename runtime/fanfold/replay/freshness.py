"""The freshness rules: whether a matched call may be reused over what has changed, and the reason."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Literal

from fanfold.contract.changes import ANY_FILE, is_file, spoken
from fanfold.contract.kinds.traits import Attempt, Rule
from fanfold.replay.drift import Drift
from fanfold.replay.history import Offer
from fanfold.replay.seen_paths import Paths, saw

_IGNORE_RULES = ".gitignore"


@dataclass(frozen=True)
class Verdict:
    action: Literal["reuse", "live", "search"]
    reason: str = ""
    unchecked: bool = False
    paths: frozenset[str] = frozenset()
    """For `search`: the paths to search again."""


def judge(offer: Offer, drift: Drift) -> Verdict:
    verdict = _judge_changes(offer, drift)
    if verdict.action == "live" or not offer.past.settled:
        return verdict
    # An edit can move a call from before a writer to after it. No path differs, yet the call never saw that work.
    later = drift.received[bisect_right(drift.received, offer.past.settled, key=itemgetter(0)) :]
    if not later:
        return verdict
    call, writers, paths = offer.past.call, {path: name for _, name, wrote in later for path in wrote}, Paths()
    paths.add(writers.keys())
    seen = set(writers) if call.kind.reuse is Rule.COMMAND else saw(call, offer.trace, paths, drift.root)
    if seen:
        path = _first(seen)
        return Verdict("live", f"it ran before {writers[path]} wrote {spoken(path)}, and now comes after")
    return replace(verdict, unchecked=verdict.unchecked or offer.trace.used_shell)


def judge_merge(offer: Offer, inside: Drift) -> Verdict | None:
    """Why a merge must run again although the workspace is as it left it, given the drift of its worktree."""
    if not offer.value["merged"]:
        return Verdict("live", "it met a conflict before")
    later = (path for made, _, paths in inside.received if made > offer.past.made for path in paths)
    if changed := set(filter(is_file, (*inside.changed.all, *later))):
        return Verdict("live", f"{min(changed)} has changed in its worktree")
    return None


def _judge_changes(offer: Offer, drift: Drift) -> Verdict:
    call, trace = offer.past.call, offer.trace
    rule, ties = call.kind.reuse, call.ties
    command, blind = rule is Rule.COMMAND, ANY_FILE in drift.changed.all
    if ties.checks:
        if _is_last(ties.checks, offer):
            return Verdict("live", "the last check of a verification always runs")
    elif command and drift.lost_ignored and _may_have_installed(offer):
        return Verdict("live", "its worktree was made again, without the ignored files that it may have installed")
    if not drift.changed.all:
        return Verdict("reuse", unchecked=offer.past.unchecked)

    seen = saw(call, trace, drift.changed, drift.root)
    if call.sight.searches:
        rules = [path for path in drift.changed.all if path.rpartition("/")[2] == _IGNORE_RULES]
        if blind or rules:  # Files may have come into view, or left it, without changing.
            return Verdict("live", _changed(min(rules, default=ANY_FILE), drift))
        if seen:
            return Verdict("search", f"searched again where {_changed(min(seen), drift)}", paths=frozenset(seen))

    exempt = {path for path in seen if _is_exempt(path, offer, drift)}
    if stale := seen - exempt:
        return Verdict("live", f"it saw {_changed(_first(stale), drift, 'which ')}")

    only_looked = rule is Rule.ASK and trace.used_shell and not trace.used_file_tools
    if drift.new_work and (command or only_looked or rule is Rule.QUESTION):
        path = _first(set(drift.new_work))
        return Verdict("live", f"it follows new work: {drift.new_work[path]} wrote {spoken(path)}")

    if command and (_is_last(ties.custom, offer) or not (_is_history(offer) or _is_setup(offer))):
        return Verdict("live", _changed(_first(drift.changed.all), drift))

    could_have_seen = command or trace.used_shell or (blind and bool(trace.globs))
    return Verdict("reuse", unchecked=offer.past.unchecked or bool(exempt) or could_have_seen)


def _is_exempt(path: str, offer: Offer, drift: Drift) -> bool:
    """A hand edit on top of a call's work does not undo that work, unless it puts the file back as it was."""
    if path not in offer.trace.wrote or path in drift.new_work or path in drift.by_runs:
        return False
    own = offer.source.run.files[offer.past.call.place].own
    earlier = [offer.trace.wrote[path][0], *own.get(path, ())[:1]]
    return drift.edited[path] not in earlier


def _is_last(check: Attempt | None, offer: Offer) -> bool:
    return check is not None and check["attempt"] in (0, offer.source.last_attempt.get(check["name"]))


def _is_history(offer: Offer) -> bool:
    return offer.source.last_ask_write.get(offer.past.call.place, 0) > offer.past.settled


def _is_setup(offer: Offer) -> bool:
    return offer.past.succeeded and offer.source.first_ask.get(offer.past.call.place, 0) > offer.past.settled


def _may_have_installed(offer: Offer) -> bool:
    """One that also wrote files is left alone: run again, it could write over the work that followed it."""
    past = offer.past
    before_check = past.succeeded and offer.source.first_check.get(past.call.place, 0) > past.settled
    return (before_check or _is_setup(offer)) and not any(map(is_file, offer.trace.wrote))


def _first(paths: set[str]) -> str:
    return min(paths, key=lambda path: (not is_file(path), path))


def _changed(path: str, drift: Drift, link: str = "") -> str:
    name = f"{spoken(path)}, {link}" if link else f"{spoken(path)} "
    if path in drift.new_work:
        return f"{name}was written by {drift.new_work[path]}"
    return f"{name}{'may have' if path == ANY_FILE else 'has'} changed"
