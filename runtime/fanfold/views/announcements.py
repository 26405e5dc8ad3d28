"""Stored events, as the public ones. The stored format can then change without breaking a program."""

from __future__ import annotations

from fanfold import events
from fanfold.contract.entries import Entry
from fanfold.views.run_view import RunView


def translate(view: RunView, entry: Entry) -> events.Event | None:
    """Applies an event to the view, and returns what a subscriber should hear of it, if anything."""
    data, time = entry.data, entry.time
    already_waiting = entry.type == "waiting" and view.waits.get(data["model"], (0, ""))[0] > time
    view.apply(entry)
    call = view.calls.get(entry.call or 0)
    match entry.type:
        case "phase":
            return events.PhaseEntered(time=time, name=data["name"])
        case "log":
            return events.Logged(time=time, message=data["message"])
        case "report":
            return events.Reported(time=time, item=data["item"], artifact=data["artifact"])
        case "began" if call:
            return events.CallStarted(time=time, id=call.id, kind=call.kind, name=call.name, reason=call.reason)
        case "outcome" if call and (state := view.state(call)) != "running":
            return events.CallFinished(
                time=time,
                id=call.id,
                kind=call.kind,
                name=call.name,
                state=state,
                reused=call.reused,
                detail=call.detail,
            )
        case "artifact":
            return events.ArtifactPublished(time=time, id=data["id"], version=data["version"])
        case "question":
            return events.QuestionAsked(time=time, id=data["id"], question=data["question"], schema=data["schema"])
        case "verification" if "stopReason" in data:
            return events.Verified(time=time, name=data["name"], passed=data["passed"], stop_reason=data["stopReason"])
        case "notice":
            return events.Notice(time=time, message=data["message"])
        case "waiting" if not already_waiting:
            return events.Notice(
                time=time, message=f"Waiting {data['seconds']:.1f} s to try {data['model']} again ({data['why']})"
            )
    return None
