"""One reply of Claude's, as its events arrive."""

from __future__ import annotations

from typing import Any

from fanfold.contract.usage import Spend
from fanfold.contract.values import shorten, well_formed
from fanfold.models.protocol import Block
from fanfold.models.streams import CHARACTERS_PER_TOKEN, tool_input

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Message:
    """Gathers a stream into plain blocks. The SDK's helper parses a tool's whole input again at every fragment."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self.why = ""
        self.may_be_silent = False
        """Whether it is in a block that the API may send nothing of until it is whole: thinking, or a tool's input."""
        self.tokens: dict[str, Any] = {}
        self._blocks: dict[int, Block] = {}
        self._fragments: dict[tuple[int, str], list[str]] = {}

    def add(self, event: Any) -> None:
        match event.type:
            case "message_start":
                self.count(event.message.usage)
            case "content_block_start":
                self._blocks[event.index] = event.content_block.to_dict(mode="json", exclude_none=True, warnings=False)
                self.may_be_silent = event.content_block.type != "text"
            case "content_block_stop":
                self.may_be_silent = False
            case "content_block_delta":
                self._extend(event.index, event.delta)
            case "message_delta":
                self.stop_reason = event.delta.stop_reason
                self.count(event.usage)
                if details := getattr(event.delta, "stop_details", None):
                    self.why = well_formed(
                        shorten(": ".join(filter(None, (details.category, details.explanation))), 500)
                    )

    def _extend(self, index: int, delta: Any) -> None:
        field = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}.get(delta.type)
        block = self._blocks[index]
        if field:
            self._fragments.setdefault((index, field), []).append(getattr(delta, field))
        elif delta.type == "signature_delta":
            block["signature"] = delta.signature
        elif delta.type == "citations_delta":
            block.setdefault("citations", []).append(delta.citation.to_dict(mode="json", warnings=False))

    def count(self, usage: Any) -> None:
        for name in _COUNTS:
            if (count := getattr(usage, name, None)) is not None:
                self.tokens[name] = count
        if tools := getattr(usage, "server_tool_use", None):
            self.tokens["searches"] = tools.web_search_requests or 0

    def spend(self) -> Spend | None:
        """A reply's length is told only at its end, so one that broke off is measured by what came, in hundreds."""
        if not (tokens := dict(self.tokens)):
            return None
        if self.stop_reason is None:
            characters = sum(len(text) for fragments in self._fragments.values() for text in fragments)
            tokens["output_tokens"] = tokens.get("output_tokens", 0) + characters // (100 * CHARACTERS_PER_TOKEN) * 100
        return Spend(*(tokens.get(name, 0) for name in (*_COUNTS, "searches")))

    def content(self) -> list[Block]:
        for (index, field), fragments in self._fragments.items():
            block, text = self._blocks[index], "".join(fragments)
            if field == "partial_json":
                block["input"] = tool_input(text)
            else:
                block[field] = well_formed(block.get(field, "") + text)
        return list(self._blocks.values())
