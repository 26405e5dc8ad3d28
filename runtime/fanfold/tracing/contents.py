"""A conversation's text, in the shapes that the GenAI conventions give it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]


def text(words: str) -> Json:
    return {"type": "text", "content": words}


def said(role: str, words: str, **more: str) -> list[Json]:
    return [{"role": role, "parts": [text(words)], **more}]


def message(role: str, blocks: Iterable[Json], **more: str) -> Json:
    return {"role": role, "parts": list(map(_part, blocks)), **more}


def _part(block: Json) -> Json:
    """An image, or any other block that is not text, is only named."""
    match block["type"]:
        case "text":
            return text(block["text"])
        case "thinking":
            return {"type": "reasoning", "content": block["thinking"]}
        case "tool_use":
            return {"type": "tool_call", "id": block["id"], "name": block["name"], "arguments": block["input"]}
        case "tool_result":
            return {"type": "tool_call_response", "id": block["tool_use_id"], "response": result(block["content"])}
    return {"type": block["type"]}


def result(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else list(map(_part, content))
