"""OpenTelemetry spans for a run, by the GenAI conventions. docs/tracing.md lists them."""

from fanfold.tracing.recording import Span
from fanfold.tracing.spans import Tracing

__all__ = ["Span", "Tracing"]
