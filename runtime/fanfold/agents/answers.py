"""Checks a typed answer against its schema."""

from __future__ import annotations

import json
from contextlib import suppress
from itertools import islice
from typing import Any

from fanfold.contract.values import parse_json, shorten, well_formed

_SHOWN = 8


def judge(schema: dict[str, Any], value: Any) -> tuple[Any, list[str]]:
    """The value, and what is wrong with it. A fitting value that came as a string of JSON is unwrapped."""
    problems = _problems(schema, value)
    if problems and isinstance(value, str):
        with suppress(ValueError):
            if not _problems(schema, parsed := parse_json(value)):
                return parsed, []
    return value, problems


def _problems(schema: dict[str, Any], value: Any) -> list[str]:
    import jsonschema_rs

    schema, value = json.loads(well_formed(json.dumps([schema, value], ensure_ascii=False)))
    try:
        patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True, pattern_options=patterns)
        if validator.is_valid(value):
            return []
        errors = (leaf for error in validator.iter_errors(value) for leaf in _nearest(error))
        return [f"{_path(error.instance_path)}: {_middle_cut(error.message)}" for error in islice(errors, _SHOWN)]
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return [f"result: cannot be checked ({shorten(str(error), 300)})"]


def _nearest(error: Any) -> list[Any]:
    """For a value that fits no member of a union, the errors of the member that it came closest to."""
    members = getattr(error.kind, "context", None)
    if not members or not all(members):
        return [error]
    best = min(members, key=lambda errors: (-min(len(e.instance_path) for e in errors), len(errors)))
    if all(len(e.instance_path) == len(error.instance_path) and "type" in e.schema_path[-1:] for e in best):
        return [error]
    return [leaf for inner in best for leaf in _nearest(inner)]


def _path(steps: list[str | int]) -> str:
    return "result" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)


def _middle_cut(message: str) -> str:
    """A message opens with the value, however long, and ends with what is wrong."""
    return message if len(message) <= 400 else f"{message[:120]} … {message[-260:]}"
