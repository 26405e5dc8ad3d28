"""Stored events, as the public ones. The stored format can then change without breaking a program."""

from __future__ import annotations

from typing import Any

from fanfold import events
from fanfold.contract import entries
from fanfold.contract.entries import Entry
from fanfold.contract.usage import NOTHING, Spend
from fanfold.views.account import label
from fanfold.views.run_view import RunView


def translate(view: RunView, entry: Entry) -> events.Event | None:
    """Applies an event to the view, and returns what a subscriber should hear of it, if anything."""
    fact, time = entry.fact, entry.time
    already_waiting = isinstance(fact, entries.Waiting) and view.waits.get(fact.model, (0, ""))[0] > time
    already_said = isinstance(fact, entries.Notice) and fact.message in view.notices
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
        case entries.Began() if call and not fact.again:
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
                usage=usage(call.spend),
                turns=call.turns,
                tool_calls=call.tool_calls,
            )
        case entries.Document():
            return events.ArtifactPublished(time=time, id=fact.id, version=fact.version)
        case entries.Question():
            return asked(view, fact, time)
        case entries.Verification() if fact.stop_reason is not None:
            return events.Verified(time=time, name=fact.name, passed=fact.passed, stop_reason=fact.stop_reason)
        case entries.Notice() if not already_said:
            return events.Notice(time=time, message=fact.message)
        case entries.Rechecking() if call and not already_rechecking:
            return events.Notice(time=time, message=f"Rechecking {label(call.kind, call.name)}, which costs no tokens")
        case entries.Waiting() if not already_waiting:
            how_long = f" {fact.seconds:.1f} s" * bool(fact.seconds)  # An external agent does not say.
            return events.Notice(time=time, message=f"Waiting{how_long} to try {fact.model} again ({fact.why})")
    return None


def asked(view: RunView, question: entries.Question, time: float) -> events.QuestionAsked:
    return events.QuestionAsked(
        time=time, id=question.id, question=question.question, schema=question.schema, agent=view.asker(question)
    )


def usage(spend: Spend) -> events.Usage:
    return events.Usage(
        input_tokens=spend.input,
        output_tokens=spend.output,
        cache_read_tokens=spend.cache_read,
        cache_write_tokens=spend.cache_write,
        cost_usd=spend.dollars,
    )


class Turns:
    """Translates agents' turns and tool calls too."""

    def __init__(self) -> None:
        self._unreported: dict[int, Spend] = {}
        self._estimated: dict[int, Spend] = {}
        self._uses: dict[tuple[int, str], dict[str, Any]] = {}

    def translate(self, view: RunView, entry: Entry) -> events.Event | None:
        event = translate(view, entry)
        if (call := view.calls.get(entry.call or 0)) is None:
            return event
        match fact := entry.fact:
            case entries.Spent() if fact.usage.provisional:
                self._estimated[call.n] = self._estimated.get(call.n, NOTHING) + fact.usage
            case entries.Spent():
                used_in_all = self._estimated.pop(call.n, NOTHING) + fact.usage
                self._unreported[call.n] = self._unreported.get(call.n, NOTHING) + used_in_all
            case entries.Replied():
                self._uses |= {(call.n, block["id"]): block for block in fact.content if block["type"] == "tool_use"}
                used = usage(self._unreported.pop(call.n, NOTHING))
                return events.TurnTaken(time=entry.time, id=call.id, agent=call.name, turn=call.turns, usage=used)
            case entries.ToolResult() if use := self._uses.pop((call.n, fact.id), None):
                failed = bool(fact.error or fact.exit_code(use["name"]))
                return events.ToolUsed(
                    time=entry.time, id=call.id, agent=call.name, tool=use["name"], input=use["input"], failed=failed
                )
        return event
