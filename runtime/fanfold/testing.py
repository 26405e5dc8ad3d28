"""For unit-testing workflows: scripted agents, real files and commands, and no network."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import anyio

from fanfold.contract.approval import allow_all
from fanfold.contract.errors import Refused
from fanfold.contract.summary import Summary
from fanfold.events import QuestionAsked
from fanfold.frontends.library import Runtime
from fanfold.host.given_arguments import Arguments
from fanfold.host.scripts import Script
from fanfold.models.scripted import ScriptedAgents, submit, tool

__all__ = ["ScriptedAgents", "run_workflow", "submit", "tool"]


def run_workflow(
    script: Script,
    workspace: str | os.PathLike[str],
    agents: ScriptedAgents | None = None,
    *,
    args: Arguments | None = None,
    answers: Mapping[str, Any] | None = None,
    functions: Iterable[Callable[..., Any]] = (),
) -> Summary:
    """Runs a script to its end, approved, with its journal in a temporary folder. Raises Refused if it cannot start.

    A question gets the value of the first key of `answers` that it contains. With none, the run is stopped.
    """

    async def main(home: str) -> Summary:
        client = agents or ScriptedAgents()
        async with Runtime(workspace, approve=allow_all, client=client, home=home, functions=functions) as runtime:
            run = await runtime.create(script, args=args)
            async for event in run.events():
                if isinstance(event, QuestionAsked):
                    fitting = [answer for text, answer in (answers or {}).items() if text in event.question]
                    try:
                        await (run.answer(event.id, fitting[0]) if fitting else run.stop())
                    except Refused as error:
                        if error.code != "NotFound":  # The script may have gone on without the answer.
                            raise
        return await run.summary()

    with tempfile.TemporaryDirectory(prefix="fanfold-") as home:
        return anyio.run(main, home)
