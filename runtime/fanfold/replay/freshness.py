"""The freshness rules: whether a matched call may be reused over what has changed, must run, or must be rechecked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from fanfold.contract import doubts
from fanfold.contract.changes import ANY_FILE, HEAD, Changes, is_file, is_link, spoken
from fanfold.contract.entries import Doubt
from fanfold.contract.kinds.traits import Attempt, Role, Rule
from fanfold.contract.naming import named_ref
from fanfold.replay.authorship import Claim
from fanfold.replay.drift import Drift
from fanfold.replay.history import Offer
from fanfold.replay.own_work import OwnWork
from fanfold.replay.seen_paths import named, saw, used

_IGNORE_RULES = ".gitignore"


@dataclass(frozen=True)
class Verdict:
    action: Literal["reuse", "live", "search", "recheck"]
    reason: str = ""
    doubt: Doubt | None = None
    paths: frozenset[str] = frozenset()
    """For `search`: the paths to search again."""
    case: Case | None = None
    """For `recheck`."""


@dataclass(frozen=True)
class Case:
    """What a recheck is to find out, as things stood when the call was made."""

    changes: Changes
    outright: frozenset[str]
    writers: dict[str, str]
    """By path: the new work that wrote it."""
    ignored: dict[str, str]
    """The ignored files and folders that have changed, each with that in words."""
    vanished: frozenset[str]
    refs: frozenset[str]
    missing: dict[str, Claim]
    """Paths for which it shares the blame, and from which that change is gone."""
    rewound: bool
    is_history: bool
    is_relied_on: bool
    """Whether a command or a shell came after it, and may have used what it built."""
    suspicion: str
    """Why it must run if one of its commands cannot be repeated."""
    by_names: Verdict
    """For a call that has no record to go by."""


def judge(offer: Offer, drift: Drift, work: OwnWork) -> Verdict:
    call = offer.past.call
    if call.kind.reuse is Rule.FUNCTION:
        if call.ties.custom and not _is_last(call.ties.custom, offer):  # Its loop's last check speaks for today.
            return Verdict("reuse")
        return Verdict("live", "a function that only reads, or that a check calls, is always called again")
    verdict = _judge_by_files(offer, drift, work)
    has_looked_up = any(not use.acts for use in offer.trace.reached.values())
    if verdict.action == "reuse" and has_looked_up and ANY_FILE not in drift.changes:
        verdict = _recheck(offer, drift, work, verdict)
    act = next((use for use in offer.trace.reached.values() if use.acts), None)
    if act and verdict.action != "live" and (change := _any_change(drift)):
        why = f"{change}, and its use of {act.source} has effects, so that was not repeated"
        doubt = verdict.doubt if verdict.doubt and verdict.doubt.until == "redone" else Doubt(doubts.redo(why, call.id))
        return replace(verdict, doubt=doubt)
    return verdict


def _judge_by_files(offer: Offer, drift: Drift, work: OwnWork) -> Verdict:
    rule, ties = offer.past.call.kind.reuse, offer.past.call.ties
    if ties.checks:
        if _is_last(ties.checks, offer):
            return Verdict("live", "the last check of a verification always runs")
    elif rule is Rule.COMMAND and drift.lost_ignored and _may_have_installed(offer):
        return Verdict("live", "its worktree was made again, without the ignored files that it may have installed")
    if not (drift.changes or drift.ignored or drift.stirred or drift.refs or drift.rewound or offer.past.doubt):
        return Verdict("reuse")
    if undone := [path for path, claim in work.missing.items() if claim is Claim.SOLE]:
        return Verdict("live", not_in_files(min(undone)))
    if rule is Rule.ASK:
        return _judge_ask(offer, drift, work)
    return _judge_command(offer, drift, work) if rule is Rule.COMMAND else _judge_by_names(offer, drift, work)


def judge_after_rewind(offer: Offer) -> Verdict | None:
    kind = offer.past.call.kind
    if kind.reuse in (Rule.FORK, Rule.MERGE) or (kind.role is Role.FOLLOWS and kind.uses_files):
        return Verdict("live", "a rewind does that afresh")
    if kind.reuse is Rule.COMMAND and "mkdir" in offer.past.call.name and not offer.trace.wrote:
        return Verdict("live", "no snapshot has the folders that it makes")
    return None


def judge_merge(offer: Offer, inside: Drift) -> Verdict | None:
    """Why a merge must run again although the workspace is as it left it, given the drift of its worktree."""
    if not offer.value["merged"]:
        return Verdict("live", "it met a conflict before")
    later = (path for made, writer in inside.received if made > offer.past.made for path in writer.changes)
    if changed := set(filter(is_file, (*inside.changes, *later))):
        return Verdict("live", f"{min(changed)} has changed in its worktree")
    return None


def not_in_files(path: str) -> str:
    return f"its change to {path} is no longer in the file; with --rewind it would be put back for nothing"


def _judge_ask(offer: Offer, drift: Drift, work: OwnWork) -> Verdict:
    call, trace, by_names = offer.past.call, offer.trace, _judge_by_names(offer, drift, work)
    by_tools = used(call, trace, drift.changed) - work.fixed
    if ANY_FILE in drift.changes or not (trace.paths or trace.globs or trace.used_shell or trace.wrote):
        return by_names
    if call.sight.judged and by_tools:  # A critic answers for all of its files, whatever it chose to open.
        return by_names
    if trace.used_shell:
        due = _has_news(offer, drift, work) or bool(drift.rewound and trace.wrote)
        due |= HEAD in trace.wrote and HEAD in drift.changes
    else:
        due = bool(by_tools or (trace.globs and drift.ignored_change))
        due = due or any(is_link(version) for change in drift.changes.values() for version in change)
    return _recheck(offer, drift, work, by_names) if due else Verdict("reuse", doubt=_lasting(offer, work))


def _judge_command(offer: Offer, drift: Drift, work: OwnWork) -> Verdict:
    call, by_names = offer.past.call, _judge_by_names(offer, drift, work)
    if by_names.action == "live":
        return by_names
    is_kept = (_is_history(offer) or _is_setup(offer)) and not _is_last(call.ties.custom, offer)
    if not is_kept and (change := _any_change(drift) or _moved_ref(offer, drift)):
        return Verdict("live", change)
    if ANY_FILE in drift.changes:
        return by_names
    if call.ties.checks and not drift.rewound:  # Its loop's last check speaks for the files as they are.
        return Verdict("reuse")
    if _has_news(offer, drift, work) or (drift.rewound and offer.trace.wrote):
        return _recheck(offer, drift, work, by_names)
    asks_git = "git" in call.name.split() and any(not is_file(path) for path in drift.changes)
    return by_names if asks_git else Verdict("reuse", doubt=_lasting(offer, work))


def _judge_by_names(offer: Offer, drift: Drift, work: OwnWork) -> Verdict:
    """Goes by the paths that a call used or named."""
    call, trace = offer.past.call, offer.trace
    blind, is_opaque = ANY_FILE in drift.changes, call.kind.reuse is Rule.COMMAND or trace.used_shell
    seen = {path for root in {drift.root, *drift.former} for path in saw(call, trace, drift.changed, root, work.others)}
    if call.sight.searches:
        rules = [path for path in drift.changes if path.rpartition("/")[2] == _IGNORE_RULES]
        if blind or rules:  # Files may have come into view, or left it, without changing.
            return Verdict("live", drift.said(min(rules, default=ANY_FILE)))
        if seen:
            return Verdict("search", f"searched again where {drift.said(min(seen))}", paths=frozenset(seen))
    if undone := [path for path, claim in work.missing.items() if claim is not Claim.OTHERS]:
        return Verdict("live", not_in_files(min(undone)))
    if stale := seen - work.fixed:
        return Verdict("live", f"it saw {drift.said(_first(stale), 'which ')}")
    if follows := _follows_new_work(offer, drift):
        return Verdict("live", follows)
    doubt = _lasting(offer, work) or offer.past.doubt
    if not doubt and (is_opaque or (blind and trace.globs)) and (change := _any_change(drift)):
        doubt = Doubt(doubts.redo(f"{change}, and it could not be rechecked", call.id))
    return Verdict("reuse", doubt=doubt)


def _recheck(offer: Offer, drift: Drift, work: OwnWork, by_names: Verdict) -> Verdict:
    texts, roots = offer.past.call.sight.texts, {drift.root, *drift.former}
    prompted = {path for root in roots for path in named(texts, drift.changed, root)} - work.fixed
    case = Case(
        changes={path: change for path, change in drift.changes.items() if is_file(path) and path not in work.fixed},
        outright=frozenset(drift.outright),
        writers=dict(drift.new_work),
        ignored=drift.ignored_changes,
        vanished=frozenset(drift.vanished),
        refs=frozenset(drift.refs),
        missing=work.missing,
        rewound=drift.rewound,
        is_history=not (drift.rewound or _is_setup(offer)),
        is_relied_on=offer.source.last_process.get(offer.past.call.place, 0) > offer.past.settled,
        suspicion=drift.said(min(prompted)) if prompted else _follows_new_work(offer, drift),
        by_names=by_names,
    )
    return Verdict("recheck", doubt=_lasting(offer, work), case=case)


def _has_news(offer: Offer, drift: Drift, work: OwnWork) -> bool:
    is_due = offer.past.doubt is not None and offer.past.doubt.until == "retried"
    is_due = is_due or bool(drift.ignored_change or _moved_ref(offer, drift))
    return is_due or any(is_file(p) and p not in work.fixed for p in drift.changes)


def _moved_ref(offer: Offer, drift: Drift) -> str:
    call = offer.past.call
    commands = [" ".join(call.sight.texts)] if call.kind.reuse is Rule.COMMAND else offer.trace.texts
    return next((f"{ref} has moved" for text in commands if (ref := named_ref(text, drift.refs))), "")


def _lasting(offer: Offer, work: OwnWork) -> Doubt | None:
    """What stands against a call, unless a recheck clears it."""
    if work.fixed:
        path = min(work.replaced or work.fixed)
        state = "not all there any more" if work.replaced else "still there"
        why = f"{path} was edited after it wrote that. The edit is kept, and its own change is {state}"
        return Doubt(doubts.redo(why, offer.past.call.id))
    return offer.past.doubt


def _follows_new_work(offer: Offer, drift: Drift) -> str:
    rule, trace = offer.past.call.kind.reuse, offer.trace
    if rule in (Rule.COMMAND, Rule.QUESTION) or (trace.used_shell and not trace.used_file_tools):
        if drift.new_work:
            path = _first(set(drift.new_work))
            return f"it follows new work: {drift.new_work[path]} wrote {spoken(path)}"
        if drift.stirred:
            return f"it follows new work: {drift.ignored_change}"
    return ""


def _any_change(drift: Drift) -> str:
    return drift.said(_first(set(drift.changes))) if drift.changes else drift.ignored_change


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
