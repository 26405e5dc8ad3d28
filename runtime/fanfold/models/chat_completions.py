"""Translates to and from Chat Completions. A block's `native` holds what the server must be sent back unchanged."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fanfold.contract.entries import Json
from fanfold.contract.values import shorten, well_formed
from fanfold.models import openai_forms as forms
from fanfold.models.protocol import Block, PassingFault, Request

_REASONING = ("reasoning_content", "reasoning")
_STOPS = {
    "broken": "error|abort|insufficient_system_resource|network_error",
    "refusal": "content_filter.*|safety|recitation|sensitive|refusal",
    "max_tokens": "(model_)?length|max_tokens",
    "end_turn": "stop(_sequence)?|eos(_token)?|end(_turn)?|complete|tool_calls?|tool_use|function_call",
}
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


def parameters(request: Request) -> Json:
    system = [{"role": "system", "content": "\n\n".join(request.system)}]
    turns = (_asked(m["content"]) if m["role"] == "user" else [_said(m["content"])] for m in request.messages)
    shape = request.answer_schema
    return {
        "model": request.model,
        "messages": [*system, *(message for turn in turns for message in turn)],
        "tools": [{"type": "function", "function": one} for one in forms.functions(request)] or None,
        "stream_options": {"include_usage": True},
        "max_completion_tokens": request.output_tokens,
        "reasoning_effort": request.effort,
        "response_format": shape and {"type": "json_schema", "json_schema": forms.answer_format(shape)},
    }


def _asked(blocks: list[Block]) -> Iterator[Json]:
    """A tool's message holds only text, so its image follows in the user's."""
    images: list[Json] = []
    for result in (block for block in blocks if block["type"] == "tool_result"):
        if is_image := not isinstance(result["content"], str):
            images += [{"type": "image_url", "image_url": {"url": forms.image_url(one)}} for one in result["content"]]
        text = "The image follows." if is_image else forms.result_text(result)
        yield {"role": "tool", "tool_call_id": result["tool_use_id"], "content": text}
    text = forms.text_of(blocks, "\n\n")
    if images:
        yield {"role": "user", "content": [*images, {"type": "text", "text": text or "That is the image."}]}
    elif text:
        yield {"role": "user", "content": text}


def _said(blocks: list[Block]) -> Json:
    message: Json = {"role": "assistant", "content": forms.text_of(blocks, "")}
    for block in blocks:
        if block["type"] == "thinking":
            message |= {key: block["thinking"] if kept is True else kept for key, kept in block["native"].items()}
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": forms.arguments(block)}
            call = {"id": block["id"], "type": "function", "function": function, **block.get("native", {})}
            message.setdefault("tool_calls", []).append(call)
    return message


@dataclass
class _Call:
    id: str | None
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    native: Json = field(default_factory=dict)


class Reply(forms.Reply):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._native: Json = {}
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}

    def add(self, event: Any) -> None:
        chunk = event.to_dict(mode="json", warnings=False) if event else {}
        self._heard()
        if usage := chunk.get("usage"):
            self._count(usage, "prompt_tokens", "completion_tokens")
        for choice in (chunk.get("choices") or ())[:1]:
            self._extend(choice.get("delta") or {})
            if finish := choice.get("finish_reason"):
                self._finish(str(finish))

    def _finish(self, reason: str) -> None:
        stop = next((stop for stop, words in _STOPS.items() if re.fullmatch(words, reason, re.I)), forms.UNFINISHED)
        if stop == "broken":
            raise PassingFault(f"The reply ended with {reason}.")
        self.why = well_formed(shorten("".join(self._texts["refusal"]) or reason * (stop == "refusal"), 500))
        if stop == "end_turn":
            stop = "refusal" if self.why else "tool_use" if self._calls else stop
        self.stop_reason, self.may_be_silent = stop, False

    def _extend(self, delta: Json) -> None:
        if isinstance(parts := delta.get("content"), list):
            delta["content"] = "".join(part.get("text") or "" for part in parts)
        for key in ("content", "refusal", *_REASONING):
            if isinstance(text := delta.get(key), str) and (text or key == "reasoning_content"):
                self._texts[key].append(text)
                self._heard(text)
        if details := delta.get("reasoning_details"):
            self._native.setdefault("reasoning_details", []).extend(details)
        if extra := delta.get("extra_content"):
            self._native["extra_content"] = extra
        for part in delta.get("tool_calls") or ():
            function, call = part.get("function") or {}, self._by_index.get(part.get("index"))
            # Some servers give every call the same index.
            if call is None or (function.get("name") and call.name and part.get("id") not in (None, "", call.id)):
                self._calls.append(call := _Call(part.get("id")))
                self._by_index[part.get("index")] = call
            call.name = call.name or function.get("name") or ""
            given = function.get("arguments") or ""
            call.fragments.append(given if isinstance(given, str) else forms.arguments({"input": given}))
            call.native |= {"extra_content": extra} if (extra := part.get("extra_content")) else {}
            self._heard(given)

    def content(self) -> list[Block]:
        texts = {key: well_formed("".join(fragments)) for key, fragments in self._texts.items() if fragments}
        blocks: list[Block] = []
        thought_in = next((key for key in _REASONING if key in texts), None)
        if native := self._native | ({thought_in: True} if thought_in else {}):
            blocks.append({"type": "thinking", "thinking": texts.get(thought_in or "", ""), "native": native})
        if inline := _THOUGHT.match(texts.get("content", "")):
            blocks.append({"type": "thinking", "thinking": inline[1], "native": {}})
            texts["content"] = texts["content"][inline.end() :]
        if "content" in texts:
            blocks.append({"type": "text", "text": texts["content"]})
        for call in self._calls:
            use = self._tool_use(call.id, call.name, "".join(call.fragments))
            blocks.append(use | {"native": call.native} if call.native else use)
        return blocks
