"""Runs a script, and kills its own process when a call of one kind has acted and nothing of that is stored yet.

Usage: python -m kinds.dying KIND SCRIPT
"""

import os
import signal
import sys
from pathlib import Path

import anyio

import fanfold
from fanfold.contract.entries import Made, Outcome, Wrote
from fanfold.journal import Journal
from fanfold.testing import ScriptedAgents
from kinds.examples import functions, play


async def main(kind, script):
    append, doomed = Journal.append, set()

    def append_or_die(journal, fact, call=None):
        if isinstance(fact, Made) and fact.kind == kind:
            doomed.add(call)
        if doomed.intersection(fact.calls if isinstance(fact, Wrote) else [call] * isinstance(fact, Outcome)):
            os.kill(os.getpid(), signal.SIGKILL)
        append(journal, fact, call)

    Journal.append = append_or_die
    play(agents := ScriptedAgents())
    async with fanfold.Runtime(
        ".", approve=fanfold.allow_all, client=agents, functions=functions(Path.cwd())
    ) as runtime:
        print(await (await runtime.create(script)).wait())


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
