"""The functions and MCP servers that one run has."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anyio.abc import TaskGroup

from fanfold.contract.limits import Limits
from fanfold.contract.settings import McpServer
from fanfold.embedding.gadgets import MCP, Content, Gadget, fitted
from fanfold.embedding.python_functions import Function, Functions

if TYPE_CHECKING:
    from fanfold.embedding.mcp_client import Connection

_TAKEN = (
    *("read", "glob", "grep", "write", "edit", "bash", "submit_result", "escalate"),
    *("web_search", "search", "fetch", "think", "other"),
)


class Outfit:
    """A server is started when an agent first needs it, and ends with `tasks`."""

    def __init__(self, functions: Functions, servers: Mapping[str, McpServer], workspace: Path, limits: Limits) -> None:
        self.functions = functions
        self._servers = servers
        self._workspace = workspace
        self._limits = limits
        self._connections: dict[str, Connection] = {}
        self.tasks: TaskGroup

    async def gadgets(self, source: str) -> list[Gadget]:
        """Raises Halt. There are none if it is no longer on offer."""
        if source in self.functions:
            return [self._of_function(self.functions[source])]
        if (name := source.removeprefix(MCP)) == source or name not in self._servers:
            return []
        if name not in self._connections:
            from fanfold.embedding.mcp_client import Connection  # The SDK takes a second to import.

            self._connections[name] = Connection(name, self._servers[name], self._workspace, self._limits, self.tasks)
        return await self._connections[name].gadgets()

    def _of_function(self, one: Function[..., Any]) -> Gadget:
        async def use(given: dict[str, Any]) -> Content:
            value = await one.run(one.bind(given, self._limits), self._limits)
            text = value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
            return fitted(text, self._limits)

        name = f"host_{one.name}" if one.name in _TAKEN else one.name
        return Gadget(name, one.name, one.description or one.name, one.signature.input_schema, one.acts, use)
