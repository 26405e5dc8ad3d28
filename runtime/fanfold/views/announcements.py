"""Stored events, as the public ones. The stored format can then change without breaking a program."""

from __future__ import annotations

from fanfold import events
from fanfold.contract import entries
from fanfold.contract.entries import Entry
from fanfold.views.account import label
from fanfold.views.run_view import RunView


def translate(view: RunView, entry: Entry) -> events.Event | None:
    """Applies an event to the view, and returns what a subscriber should hear of it, if anything."""
    fact, time = entry.fact, entry.time
    already_waiting = isinstance(fact, entries.Waiting) and view.waits.get(fact.model, (0, ""))[0] > time
    call = view.calls.get(entry.call or 0)
    already_rechecking = call is not None and bool(call.activity)
    view.apply(entry)
    match fact:
        case entries.Phase():
            return events.PhaseEntered(time=time, name=fact.name)
        case entries.Log():
            return events.Logged(time=time, message=fact.message)
        case entries.Report():
            return events.Reported(time=time, item=fact.item, artifact=fact.artifact)
        case entries.Began() if call:
            return events.CallStarted(time=time, id=call.id, kind=call.kind, name=call.name, reason=call.reason)
        case entries.Outcome() if call and (state := view.state(call)) != "running":
            return events.CallFinished(
                time=time,
                id=call.id,
                kind=call.kind,
                name=call.name,
                state=state,
                reused=call.reused,
                detail=call.detail,
            )
        case entries.Document():
            return events.ArtifactPublished(time=time, id=fact.id, version=fact.version)
        case entries.Question():
            return asked(fact, time)
        case entries.Verification() if fact.stop_reason is not None:
            return events.Verified(time=time, name=fact.name, passed=fact.passed, stop_reason=fact.stop_reason)
        case entries.Notice():
            return events.Notice(time=time, message=fact.message)
        case entries.Rechecking() if call and not already_rechecking:
            return events.Notice(time=time, message=f"Rechecking {label(call.kind, call.name)}, which costs no tokens")
        case entries.Waiting() if not already_waiting:
            return events.Notice(
                time=time, message=f"Waiting {fact.seconds:.1f} s to try {fact.model} again ({fact.why})"
            )
    return None


def asked(question: entries.Question, time: float) -> events.QuestionAsked:
    return events.QuestionAsked(time=time, id=question.id, question=question.question, schema=question.schema)
