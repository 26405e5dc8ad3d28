"""Opens and closes a run's spans. With no tracer provider it does nothing, and does not even import the API."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from fanfold.contract.calls import Call
from fanfold.contract.entries import Fact, Phase, Started, Verification
from fanfold.contract.values import shorten, well_formed
from fanfold.tracing import contents
from fanfold.tracing.contents import Json
from fanfold.tracing.recording import Span, cleaned

if TYPE_CHECKING:
    from opentelemetry import trace

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_NAME_LENGTH = 200


class Tracing:
    """One run's. A request or a tool is a child of whichever span its task is in."""

    def __init__(self, header: Started, *, wanted: bool) -> None:
        self._header = header
        self._tracer = _tracer() if wanted else None
        capture = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        self._with_text = capture and self._tracer is not None
        self._run: trace.Span | None = None
        self._phases: dict[str, trace.Span] = {}
        self._phase: str | None = None
        self._unfinished: Counter[str | None] = Counter()
        self._red = 0

    @contextmanager
    def run(self, *, resumed: bool) -> Iterator[Span]:
        header = self._header
        attributes = {
            "gen_ai.workflow.name": header.name,
            "fanfold.run.id": header.run_id,
            "fanfold.chain.id": header.chain_id,
            "fanfold.run.amended_from": header.amended_from,
            "fanfold.run.resumed": resumed,
            "fanfold.run.dry": header.dry_run,
        }
        with self._operation("invoke_workflow", header.name, attributes) as span:
            self._run = span.inner
            try:
                yield span
            finally:
                span.set({"fanfold.run.failed_verifications": self._red})
                for phase in self._phases.values():
                    phase.end()

    def heard(self, note: Fact, *, new: bool) -> None:
        """Takes what the script says. What is not `new` is being replayed."""
        if isinstance(note, Phase) and self._run:
            left, self._phase = self._phase, note.name
            self._end_if_over(left)
            if new:
                self._within(note.name)
        elif isinstance(note, Verification) and note.stop_reason is not None and self._run:
            self._red += (not note.passed) - len(note.mends)
            if new:
                verdict = {"fanfold.verification.name": note.name, "fanfold.verification.passed": note.passed}
                self._run.add_event("fanfold.verification", cleaned(verdict))

    def made(self, call: Call[Any]) -> None:
        if self._run:
            self._unfinished[call.phase] += 1

    def received(self, call: Call[Any]) -> None:
        if self._run:
            self._unfinished[call.phase] -= 1
            self._end_if_over(call.phase)

    @contextmanager
    def ask(self, call: Call[Any], model: str, task: str) -> Iterator[Span]:
        attributes = {
            "gen_ai.agent.name": call.name,
            "gen_ai.conversation.id": f"{self._header.run_id}.{call.ties.agent}",
            "gen_ai.request.model": model,
            **_about(call),
        }
        with self._operation("invoke_agent", call.name, attributes, parent=self._within(call.phase)) as span:
            span.quote(lambda: {"gen_ai.input.messages": contents.said("user", task)})
            yield span

    @contextmanager
    def request(self, provider: str, model: str, system: Sequence[str], messages: Sequence[Json]) -> Iterator[Span]:
        attributes = {"gen_ai.provider.name": provider, "gen_ai.request.model": model}
        with self._operation("chat", model, attributes, remote=True) as span:
            span.quote(
                lambda: {
                    "gen_ai.system_instructions": list(map(contents.text, system)),
                    "gen_ai.input.messages": [contents.message(each["role"], each["content"]) for each in messages],
                }
            )
            yield span

    @contextmanager
    def tool(self, use: Json) -> Iterator[Span]:
        attributes = {"gen_ai.tool.name": use["name"], "gen_ai.tool.call.id": use["id"], "gen_ai.tool.type": "function"}
        with self._operation("execute_tool", use["name"], attributes) as span:
            span.quote(lambda: {"gen_ai.tool.call.arguments": use["input"]})
            yield span

    @contextmanager
    def command(self, call: Call[Any], words: list[str]) -> Iterator[Span]:
        attributes = {"process.executable.name": (program := os.path.basename(words[0])), **_about(call)}
        with self._span(f"command {program}", attributes, self._within(call.phase)) as span:
            span.set({"process.command_args": words} if self._with_text else {})
            yield span

    def _within(self, phase: str | None) -> trace.Span | None:
        if phase is None or not (self._tracer and self._run):
            return self._run
        if phase not in self._phases:
            self._phases[phase] = self._start(f"phase {phase}", {"fanfold.phase.name": phase}, self._run)
        return self._phases[phase]

    def _end_if_over(self, phase: str | None) -> None:
        if phase in self._phases and phase != self._phase and not self._unfinished[phase]:
            self._phases.pop(phase).end()

    def _operation(self, name: str, subject: str, attributes: Json, **how: Any) -> AbstractContextManager[Span]:
        return self._span(f"{name} {subject}", {"gen_ai.operation.name": name, **attributes}, **how)

    @contextmanager
    def _span(
        self, name: str, attributes: Json, parent: trace.Span | None = None, remote: bool = False
    ) -> Iterator[Span]:
        if self._tracer is None:
            yield Span(None, False)
            return
        from opentelemetry import trace

        started = self._start(name, attributes, parent, remote)
        # The API would record an exception's message, which may quote a prompt.
        with trace.use_span(started, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            span = Span(started, self._with_text)
            try:
                yield span
            except BaseException as error:
                span.raised(error)
                raise

    def _start(self, name: str, attributes: Json, parent: trace.Span | None, remote: bool = False) -> trace.Span:
        from opentelemetry import trace

        assert self._tracer
        context = trace.set_span_in_context(parent) if parent else None
        kind = trace.SpanKind.CLIENT if remote else trace.SpanKind.INTERNAL
        return self._tracer.start_span(well_formed(shorten(name, _NAME_LENGTH)), context, kind, cleaned(attributes))


def _tracer() -> trace.Tracer | None:
    """A provider is set through the API, so there is none unless something has imported that."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    try:
        provider = trace.get_tracer_provider()
    except Exception:  # OTEL_PYTHON_TRACER_PROVIDER names one that cannot be loaded, which the API has logged.
        return None
    return None if isinstance(provider, trace.ProxyTracerProvider) else provider.get_tracer("fanfold")


def _about(call: Call[Any]) -> Json:
    where = {"code.line.number": call.position.line, "code.file.path": call.position.file or None}
    return {"fanfold.call.id": call.id, "fanfold.worktree.name": call.place or None, **where}
