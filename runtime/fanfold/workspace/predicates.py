"""Judges a command's output with real jq."""

from __future__ import annotations

import importlib.util
import json
import sys
from pathlib import Path

from fanfold.contract.values import well_formed
from fanfold.workspace import children

CPU_SECONDS = 10


async def jq_problem(predicate: str, text: str) -> str | None:
    """Why the predicate does not hold of the text, or None if it does."""
    spec = importlib.util.find_spec("jq")
    assert spec and spec.origin, "jq is a required dependency"
    argv = [sys.executable, "-I", "-S", str(Path(__file__).with_name("jq_child.py")), str(Path(spec.origin).parent)]
    request = json.dumps([well_formed(predicate), well_formed(text).removeprefix("\ufeff")])
    done = await children.run([*argv, str(CPU_SECONDS)], Path("/"), env={}, stdin=request.encode())
    if done.code:
        return f"could not be judged by jq within {CPU_SECONDS} s and its memory. Simplify `{predicate}`"
    return str(json.loads(done.output)) if done.output else None
