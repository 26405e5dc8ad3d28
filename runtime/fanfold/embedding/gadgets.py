"""The tools that a persona's `uses` adds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from fanfold.contract.limits import Limits
from fanfold.contract.values import utf8

MCP = "mcp:"
Content: TypeAlias = str | list[dict[str, Any]]


@dataclass(frozen=True)
class Gadget:
    name: str
    source: str
    """As `uses` names it."""
    description: str
    schema: dict[str, Any]
    acts: bool
    use: Callable[[dict[str, Any]], Awaitable[Content]]
    """Raises CallFailed or Halt."""


def fitted(text: str, limits: Limits) -> str:
    whole, room = utf8(text), limits.tool_output_bytes
    rest = f"\n[The other {len(whole) - room:,} bytes are left out. Ask for less.]" * (len(whole) > room)
    return whole[:room].decode(errors="ignore") + rest
