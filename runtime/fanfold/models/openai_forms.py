"""What OpenAI's two APIs have in common, in the way that they are written and read."""

from __future__ import annotations

import json
from collections.abc import Iterable

from fanfold.contract.entries import Json
from fanfold.contract.usage import Spend
from fanfold.contract.values import well_formed
from fanfold.models.protocol import Block, Request, new_call_id
from fanfold.models.streams import CHARACTERS_PER_TOKEN, tool_input

UNFINISHED = "unfinished"
"""The stop reason of a reply that ended in some way of its server's own. The model is asked to go on."""


def functions(request: Request) -> list[Json]:
    """Web search is left out: only Claude's API runs that for an agent."""
    return [
        {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
        for tool in request.tools
        if "input_schema" in tool
    ]


def answer_format(schema: Json) -> Json:
    """The APIs take only an object at the top, and references start from there."""
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    result = {key: value for key, value in schema.items() if key not in (*shared, "$schema")}
    whole = {"type": "object", "properties": {"result": result}, "required": ["result"], "additionalProperties": False}
    return {"name": "answer", "schema": whole | shared}


def arguments(use: Block) -> str:
    return json.dumps(use["input"], ensure_ascii=False)


def image_url(block: Block) -> str:
    return f"data:{block['source']['media_type']};base64,{block['source']['data']}"


def result_text(result: Block) -> str:
    """Neither API has a mark for a failure."""
    return f"Error: {result['content']}" if result.get("is_error") else str(result["content"])


def text_of(blocks: Iterable[Block], joint: str) -> str:
    return joint.join(block["text"] for block in blocks if block["type"] == "text")


class Reply:
    """The part of a `Gathering` that is the same for both."""

    def __init__(self, request: Request) -> None:
        self.stop_reason: str | None = None
        self.why = ""
        self.may_be_silent = True  # A reasoning model thinks, and a local one reads the prompt, before a word comes.
        self._request = request
        self._usage: Spend | None = None
        self._characters: int | None = None
        self._taken = {block.get("id") for message in request.messages for block in message["content"]}

    def _heard(self, *texts: object) -> None:
        self._characters = (self._characters or 0) + sum(len(text) for text in texts if isinstance(text, str))

    def _count(self, usage: Json, into: str, out: str) -> None:
        """Cached tokens are part of the input's count. Some servers count thinking only in the total."""
        counts = usage | (usage.get(f"{into}_details") or {})
        keys = into, out, "total_tokens", "cached_tokens", "cache_write_tokens"
        given, made, total, read, written = (n if type(n := counts.get(key)) is int else 0 for key in keys)
        if given or made:
            self._usage = Spend(max(0, given - read - written), max(made, total - given), read, written)

    def spend(self) -> Spend | None:
        """Usage comes last, and from some servers never. Without it, lengths stand in."""
        if self._usage or self._characters is None:
            return self._usage
        blocks = (block for message in self._request.messages for block in message["content"])
        sent = [*self._request.system, *self._request.tools, *(b for b in blocks if type(b.get("content")) is not list)]
        return Spend(len(str(sent)) // CHARACTERS_PER_TOKEN, self._characters // CHARACTERS_PER_TOKEN)

    def _tool_use(self, given_id: str | None, name: str | None, text: str) -> Block:
        """Some servers give no id, or the same in every turn."""
        own = well_formed(given_id) if given_id and given_id not in self._taken else new_call_id()
        self._taken.add(own)
        return {"type": "tool_use", "id": own, "name": well_formed(name or "unnamed"), "input": tool_input(text)}
