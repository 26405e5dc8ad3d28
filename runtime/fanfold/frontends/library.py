"""`fanfold.Runtime`: the host, and the tools that let a model use it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fanfold.contract.approval import Approver
from fanfold.host import permission
from fanfold.host.runtime import Host
from fanfold.host.saved import SavedWorkflows

if TYPE_CHECKING:
    from anthropic.types import ToolParam

    from fanfold.frontends.tools.unheard import Unheard


class Runtime(Host):
    """Checks, runs, resumes and amends workflows in one workspace. Use it as `async with Runtime(...) as runtime`."""

    def tools(self) -> list[ToolParam]:
        """The tools for a main agent, in the form that `messages.create` takes."""
        from fanfold.frontends.tools import described

        listed = described(self._desk.functions, list(self._settings.mcp_servers))
        return [{"name": tool.name, "description": tool.description, "input_schema": tool.schema()} for tool in listed]

    async def call_tool(self, name: str, input: object = None, *, approve: Approver | None = None) -> dict[str, Any]:
        """Returns `ok`, a `response` to give the model, and the tool's own fields. Bad input never raises."""
        from fanfold.frontends import tools

        workflows = SavedWorkflows(self._desk)
        # A program may raise its own run's budget unasked. A model may not, so there is always someone to refuse.
        approver = approve or self._approve or permission.nobody
        for_model = permission.ForModel(approver, self._settings)
        context = tools.Context(self, self._archive, workflows, self._checks(approver), for_model, self._unheard)
        return await tools.call(context, name, input)

    @cached_property
    def _unheard(self) -> Unheard:
        from fanfold.frontends.tools.unheard import Unheard

        return Unheard()
