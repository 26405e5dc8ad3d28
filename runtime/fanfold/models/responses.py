"""Translates to and from the Responses API. Nothing is stored there, so reasoning comes and goes back encrypted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fanfold.contract.entries import Json
from fanfold.contract.values import shorten, well_formed
from fanfold.models import openai_forms as forms
from fanfold.models.openai_faults import Failed
from fanfold.models.protocol import Block, Request


def parameters(request: Request) -> Json:
    turns = ((_asked if message["role"] == "user" else _said)(message["content"]) for message in request.messages)
    shape = request.answer_schema
    return {
        "model": request.model,
        "instructions": "\n\n".join(request.system),
        "input": [item for turn in turns for item in turn],
        "tools": [{"type": "function", **one, "strict": False} for one in forms.functions(request)] or None,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": request.output_tokens,
        "reasoning": request.effort and {"effort": request.effort},
        "text": shape and {"format": {"type": "json_schema", **forms.answer_format(shape), "strict": False}},
    }


def _asked(blocks: list[Block]) -> Iterator[Json]:
    for result in (block for block in blocks if block["type"] == "tool_result"):
        output: str | list[Json]
        if isinstance(result["content"], str):
            output = forms.result_text(result)
        else:
            output = [{"type": "input_image", "image_url": forms.image_url(one)} for one in result["content"]]
        yield {"type": "function_call_output", "call_id": result["tool_use_id"], "output": output}
    if text := forms.text_of(blocks, "\n\n"):
        yield {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def _said(blocks: list[Block]) -> Iterator[Json]:
    while blocks and blocks[-1]["type"] == "thinking":  # The API refuses reasoning that leads to nothing.
        blocks = blocks[:-1]
    for block in blocks:
        if block["type"] == "thinking":
            yield block["native"]
        elif block["type"] == "tool_use":
            given = forms.arguments(block)
            yield {"type": "function_call", "call_id": block["id"], "name": block["name"], "arguments": given}
        else:
            content = [{"type": "output_text", "text": block["text"], "annotations": []}]
            yield {"type": "message", "role": "assistant", "content": content, **block.get("native", {})}


class Reply(forms.Reply):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._items: list[Json] = []

    def add(self, event: Any) -> None:
        if event.type not in ("error", "response.failed"):
            self._heard(getattr(event, "delta", None))
        if event.type == "response.output_item.done":
            self._items.append(event.to_dict(mode="json", warnings=False)["item"])
        elif event.type == "error":
            raise Failed(event.to_dict(mode="json", warnings=False))
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._end(event.type, event.to_dict(mode="json", warnings=False)["response"])

    def _end(self, how: str, response: Json) -> None:
        if usage := response.get("usage"):
            self._count(usage, "input_tokens", "output_tokens")
        if how == "response.failed":
            raise Failed(response.get("error") or {})
        self._items, self.may_be_silent = self._items or response.get("output") or [], False
        parts = [part for item in self._items if item["type"] == "message" for part in item.get("content") or ()]
        self.why = well_formed(shorten("".join(part.get("refusal") or "" for part in parts), 500))
        if self.why or (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            self.stop_reason = "refusal"
        elif how == "response.incomplete":
            self.stop_reason = "max_tokens"
        else:
            self.stop_reason = "tool_use" if any(one["type"] == "function_call" for one in self._items) else "end_turn"

    def content(self) -> list[Block]:
        blocks: list[Block] = []
        for item in self._items:
            parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
            text = well_formed("".join(part.get("text") or "" for part in parts))
            if item["type"] == "function_call":
                blocks.append(self._tool_use(item.get("call_id"), item.get("name"), item.get("arguments") or ""))
            elif item["type"] == "message":
                phase = {"native": {"phase": item["phase"]}} if item.get("phase") else {}
                blocks.append({"type": "text", "text": text, **phase})
            elif item["type"] == "reasoning":
                # By its id alone the API would look for it in its store.
                can_go_back = item.get("encrypted_content") or item.get("content")
                native = {key: value for key, value in item.items() if key != "status" and value is not None}
                blocks.append({"type": "thinking", "thinking": text, "native": native if can_go_back else {}})
        return blocks
