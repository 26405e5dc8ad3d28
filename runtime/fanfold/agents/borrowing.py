"""Makes an agent's tools of the functions and MCP servers that its persona `uses`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

from fanfold.agents import prompts
from fanfold.agents.toolbox import Toolbox
from fanfold.agents.tools import Tool
from fanfold.contract.entries import Fact, Reached, ToolResult
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds.traits import CUT_SHORT, NO_EFFECT, Effect, Reach
from fanfold.contract.values import digest, encode, shorten
from fanfold.embedding.gadgets import Gadget
from fanfold.embedding.whereabouts import called_from
from fanfold.models.protocol import Block
from fanfold.workspace.actors import Process

_KEPT_CHARACTERS = 4000


@dataclass
class Borrower:
    """For one ask."""

    record: Callable[[Fact], None]
    done_before: Callable[[str], Reached | None]
    """By key: a use with effects, in another run of the chain, unless its writes are undone."""
    tell: Callable[[str], None]
    _told: set[str] = field(default_factory=set)

    def tool(self, gadget: Gadget) -> Tool:
        return Tool(
            name=gadget.name,
            description=lambda _: gadget.description,
            schema=gadget.schema,
            offered=lambda access, _: access != "readonly" or not gadget.acts,
            repeatable=not gadget.acts,
            effect=Effect(Reach.PROCESS, encode) if gadget.acts else NO_EFFECT,
            run=partial(self._use, gadget),
        )

    async def _use(self, gadget: Gadget, box: Toolbox, use: Block) -> ToolResult:
        if not isinstance(given := use["input"], dict):
            raise CallFailed("InvalidArgument", "The input must be an object.")
        reached = partial(Reached, use["id"], gadget.source, key := digest([gadget.name, given]), gadget.acts)
        if gadget.acts and key not in self._told and (earlier := self.done_before(key)):
            self._told.add(key)
            what = f"{gadget.name}({shorten(encode(given), 200)})"
            self.tell(f"An agent's call of {what} was not repeated. It was told the outcome from an earlier run.")
            return ToolResult(use["id"], prompts.done_before(earlier.result))
        self.record(reached())
        try:
            async with box.place.running(Process(box.call, box.part, encode(given))) if gadget.acts else nullcontext():
                with called_from(box.place.root):
                    content = await gadget.use(given)
        except CallFailed as error:
            if gadget.acts and error.code not in CUT_SHORT:
                self.record(reached(failed=True))
            raise
        if gadget.acts:
            self.record(reached(shorten(content if isinstance(content, str) else content[0]["text"], _KEPT_CHARACTERS)))
        return ToolResult(use["id"], content)
