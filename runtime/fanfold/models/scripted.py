"""A model that follows a user's rules, for testing workflows with no network."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeAlias

from fanfold.contract.errors import Halt
from fanfold.contract.usage import Spend
from fanfold.contract.values import shorten
from fanfold.models.protocol import Listener, Request, Turn

_USED = Spend(input=100, output=20)


@dataclass(frozen=True)
class ToolUse:
    name: str
    arguments: dict[str, Any]


Step: TypeAlias = str | ToolUse | Callable[[str], str | ToolUse | Awaitable[str | ToolUse]]


class Asked(NamedTuple):
    agent: str
    text: str


def tool(name: str, /, **arguments: Any) -> ToolUse:
    """A turn that uses one of the agent's tools, which really runs."""
    return ToolUse(name, arguments)


def submit(result: Any) -> ToolUse:
    """A turn that answers a typed ask."""
    return tool("submit_result", result=result)


class ScriptedAgents:
    """Stands in for every model: pass it to a Runtime as `client`. Each turn counts as 100 tokens in and 20 out."""

    def __init__(self) -> None:
        self.asks: list[Asked] = []
        """Each ask that was begun, in order."""
        self._rules: list[tuple[str, str, tuple[Step, ...]]] = []

    def on(self, text: str, first: Step, *later: Step, agent: str = "*") -> None:
        """Scripts the asks whose text contains `text`, of the agents whose names fit the glob `agent`.

        There is one step for each turn, and the last repeats. A step is a reply, `tool(...)`, `submit(...)`, or a
        function (async or not) from the ask's text to one of those. The newest rule that matches wins.
        """
        self._rules.insert(0, (text, agent, (first, *later)))


class Scripted:
    """The Model that plays a set of rules."""

    provider = "fanfold.testing"

    def __init__(self, agents: ScriptedAgents) -> None:
        self._agents = agents

    async def prepare(self) -> None:
        """There is nothing to connect to."""

    async def context_of(self, model: str) -> None:
        """There is no server to tell."""

    async def aclose(self) -> None:
        """There is nothing to release."""

    async def refresh(self, request: Request) -> None:
        """There is no cache."""

    async def reply(self, request: Request, listener: Listener) -> Turn:
        listener.heard()
        for text, agent, steps in self._agents._rules:
            if text in request.ask and (agent == request.agent or fnmatchcase(request.agent, agent)):
                if request.turn == 0:
                    self._agents.asks.append(Asked(request.agent, request.ask))
                step = steps[min(request.turn, len(steps) - 1)]
                made = step(request.ask) if callable(step) else step
                made = await made if inspect.isawaitable(made) else made
                listener.used(_USED)
                if isinstance(made, str):
                    return Turn([{"type": "text", "text": made}], "end_turn")
                use = {"type": "tool_use", "id": f"use_{len(request.messages)}", "name": made.name}
                return Turn([{**use, "input": made.arguments}], "tool_use")
        ask = shorten(request.ask, 300)
        raise Halt("provider", f'No rule matches the ask of agent "{request.agent}". Add one with `on`. It was: {ask}')
