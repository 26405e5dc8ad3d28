"""Checks a typed answer against its schema, at a bounded cost.

A pattern or a recursive union can take the validator for ever, and nothing interrupts it. So all but plainly cheap
checks are made in a process of their own.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fanfold.agents import validator
from fanfold.contract.limits import GIB
from fanfold.contract.values import MAX_DEPTH, parse_json, shorten, too_deep, well_formed
from fanfold.workspace import children

CPU_SECONDS = 3
_MEMORY_BYTES = GIB
# Without these keywords, the work is at most the schema's length times the value's.
_UNBOUNDED = re.compile(r'"(?:pattern|\$ref)": "|"patternProperties": |"format": "regex"')
_CHEAP = 5_000_000


def judge(schema: dict[str, Any], value: Any) -> tuple[Any, list[str]]:
    """The value, and what is wrong with it. A fitting value that came as a string of JSON is unwrapped.

    This may block for seconds. On the event loop, use `judge_async`.
    """
    found = []
    for reading in _readings(value):
        if isinstance(problems := _at_once(schema, reading), bytes):
            done = subprocess.run(_command(), input=problems, capture_output=True, cwd="/", env=_environment())
            problems = _reply(done.returncode, done.stdout)
        if not problems:
            return reading, []
        found.append(problems)
    return value, found[0]


async def judge_async(schema: dict[str, Any], value: Any) -> tuple[Any, list[str]]:
    """As `judge`, while other tasks go on. Cancelling it ends the check."""
    found = []
    for reading in _readings(value):
        if isinstance(problems := _at_once(schema, reading), bytes):
            done = await children.run(_command(), Path("/"), env=_environment(), stdin=problems)
            problems = _reply(done.code, done.output)
        if not problems:
            return reading, []
        found.append(problems)
    return value, found[0]


def unusable(schema: dict[str, Any] | None) -> str | None:
    """Why no answer could be checked against it. Only a schema that a script has made itself can be so."""
    return _unusable(json.dumps(schema, ensure_ascii=False)) if schema else None


@lru_cache(maxsize=64)
def _unusable(schema: str) -> str | None:
    import jsonschema_rs

    try:
        jsonschema_rs.validator_for(json.loads(well_formed(schema)), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return shorten(str(error).split("\n")[0], 400)
    return None


def _readings(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, str):
        with suppress(ValueError):
            yield parse_json(value)


def _at_once(schema: dict[str, Any], value: Any) -> list[str] | bytes:
    """The problems, if they are cheap to find. Otherwise, the request to give the validator's process."""
    if too_deep(value):
        return [f"result: is nested more than {MAX_DEPTH} deep"]
    try:
        shape, text = json.dumps(schema, ensure_ascii=False), json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return ["result: holds a number that JSON cannot carry"]
    request = well_formed(f"[{shape},{text}]")
    is_cheap = len(shape) * len(text) <= _CHEAP and not _UNBOUNDED.search(shape)
    return validator.problems(request) if is_cheap else request.encode()


def _command() -> list[str]:
    library = find_spec("jsonschema_rs")
    assert library and library.origin, "jsonschema-rs is a required dependency"
    folder = str(Path(library.origin).parents[1])
    return [sys.executable, "-I", "-S", validator.__file__, folder, str(CPU_SECONDS), str(_MEMORY_BYTES)]


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")}


def _reply(status: int, output: bytes) -> list[str]:
    if status:
        advice = "Give a shorter or less deeply nested value, or simplify the type's patterns and recursive unions"
        return [f"result: could not be checked within {CPU_SECONDS} s of CPU and 1 GiB. {advice}"]
    return list(json.loads(output))
