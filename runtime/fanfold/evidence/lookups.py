"""Rechecks an agent's uses of functions and MCP servers. No snapshot shows what those go by, so each is repeated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fanfold.contract.errors import CallFailed, Halt
from fanfold.embedding.gadgets import Content, Gadget
from fanfold.embedding.outfit import Outfit
from fanfold.embedding.whereabouts import called_from
from fanfold.evidence.differences import Difference, Untold
from fanfold.evidence.steps import Step


@dataclass
class Lookups:
    outfit: Outfit | None
    """None if nothing is to be repeated."""
    why_not: str
    is_own_doing: Callable[[Step], bool]
    """Whether the chain has since written a file, or called anything that has effects."""

    async def check(self, step: Step, root: Path) -> Difference | Untold | None:
        if not step.reached or step.reached.acts:
            return None
        if self.outfit is None:
            return Untold(step, self.why_not)
        try:
            gadgets = await self.outfit.gadgets(step.reached.source)
            if not (gadget := next((one for one in gadgets if one.name == step.tool and not one.acts), None)):
                return Untold(step, "it is no longer on offer as a tool that only reads")
            now, failed = await _use(gadget, step, root)
            if now == step.shown:
                return None
            if failed and not step.failed:
                return Untold(step, f"it failed: {now}")
            if self.is_own_doing(step):
                return Untold(step, "it now gives another result, which may be the chain's own doing")
            if await _use(gadget, step, root) != (now, failed):
                return Untold(step, "it gives another result each time")
        except Halt as halt:
            return Untold(step, halt.message)
        then, shown = (one if isinstance(one, str) else one[0]["text"] for one in (step.shown, now))
        return Difference(step, [], then=then, now=shown, cause="that rests on no file")


async def _use(gadget: Gadget, step: Step, root: Path) -> tuple[Content, bool]:
    try:
        with called_from(root):
            return await gadget.use(step.given or {}), False
    except CallFailed as error:
        return error.message, True
