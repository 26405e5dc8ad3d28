"""What is recorded on an open span."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fanfold.contract.entries import Ended, ToolResult
from fanfold.contract.errors import FanfoldError, Halt
from fanfold.contract.usage import Spend
from fanfold.contract.values import well_formed
from fanfold.tracing import contents
from fanfold.tracing.contents import Json

if TYPE_CHECKING:
    from opentelemetry import trace


class Span:
    """What a prompt, a reply or an error says goes only through `quote` and `failed`, which ask if it is wanted."""

    def __init__(self, span: trace.Span | None, with_text: bool) -> None:
        self.inner, self._with_text = span, with_text

    def set(self, attributes: Json) -> None:
        if self.inner:
            self.inner.set_attributes(cleaned(attributes))

    def quote(self, attributes: Callable[[], Json]) -> None:
        if self._with_text:
            self.set({name: _as_text(value) for name, value in attributes().items()})

    def failed(self, code: str, message: str = "") -> None:
        if self.inner:
            from opentelemetry.trace import StatusCode

            self.set({"error.type": code})
            self.inner.set_status(StatusCode.ERROR, well_formed(message) if self._with_text else None)

    def raised(self, error: BaseException) -> None:
        if not isinstance(error, Exception) or (isinstance(error, Halt) and error.reason != "provider"):
            self.set({"fanfold.interrupted": True})
        elif isinstance(error, FanfoldError):
            self.failed(error.code, error.message)
        else:
            status = getattr(cause := error.__cause__ or error, "status_code", 0)
            self.failed(str(status) if status >= 400 else type(cause).__name__, str(error))

    def used(self, spend: Spend) -> None:
        self.set(
            {
                "gen_ai.usage.input_tokens": spend.input + spend.cache_read + spend.cache_write,
                "gen_ai.usage.output_tokens": spend.output,
                "gen_ai.usage.cache_read.input_tokens": spend.cache_read,
                "gen_ai.usage.cache_write.input_tokens": spend.cache_write,
                "fanfold.cost_usd": spend.dollars,
            }
        )

    def replied(self, blocks: list[Json], stop_reason: str) -> None:
        self.set({"gen_ai.response.finish_reasons": [stop_reason]})
        self.quote(
            lambda: {"gen_ai.output.messages": [contents.message("assistant", blocks, finish_reason=stop_reason)]}
        )

    def answered(self, value: Any) -> None:
        self.quote(
            lambda: {"gen_ai.output.messages": contents.said("assistant", _as_text(value), finish_reason="stop")}
        )

    def gave(self, tool: str, result: ToolResult) -> None:
        self.quote(lambda: {"gen_ai.tool.call.result": contents.result(result.content)})
        if result.error:
            self.failed("ToolError", str(result.content))
        elif self.inner and (code := result.exit_code(tool)) is not None:
            self.exited(code)

    def exited(self, code: int) -> None:
        self.set({"process.exit.code": code})
        if code:
            self.failed("NonzeroExit")

    def ended(self, ending: Ended) -> None:
        self.set({"fanfold.run.status": ending.status, "fanfold.run.stop_reason": ending.stop_reason})
        if ending.error:
            self.failed(ending.error.code, ending.error.message)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def cleaned(attributes: Json) -> Json:
    """An exporter drops a whole batch for one lone surrogate."""

    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(clean, value))
        return well_formed(value) if isinstance(value, str) else value

    return {name: clean(value) for name, value in attributes.items() if value is not None}
