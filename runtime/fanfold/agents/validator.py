"""Says what is wrong with a value under a schema. It imports nothing of fanfold, so it can also run as a process.

As a process it is started with `python -I -S`. It reads `[schema, value]`, and prints the list of problems.
"""

from __future__ import annotations

import json
import resource
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

_SHOWN = 8


def problems(request: str) -> list[str]:
    """`request` is `[schema, value]` as JSON. Nothing here bounds the time or the memory that this takes."""
    import jsonschema_rs

    schema, value = json.loads(request)
    if definitions := schema.get("$defs"):
        schema = _tags_first(schema, definitions)
    try:
        patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True, pattern_options=patterns)
        if validator.is_valid(value):
            return []
        errors = (leaf for error in validator.iter_errors(value) for leaf in _nearest(error))
        return [f"{_path(error.instance_path)}: {_middle_cut(error.message)}" for error in islice(errors, _SHOWN)]
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return [f"result: cannot be checked ({_middle_cut(str(error))})"]


def _tags_first(schema: Any, definitions: dict[str, Any]) -> Any:
    """The same schema, in which a member of a union is entered only if its literal fields fit.

    Otherwise every member is tried at every level of a tree, and an ordinary syntax tree takes hours.
    """
    if not isinstance(schema, dict):
        return schema
    made = dict(schema)
    for key in made.keys() & {"items", "additionalProperties"}:
        made[key] = _tags_first(made[key], definitions)
    for key in made.keys() & {"prefixItems", "anyOf"}:
        made[key] = [_tags_first(part, definitions) for part in made[key]]
    for key in made.keys() & {"properties", "patternProperties", "$defs"}:
        made[key] = {name: _tags_first(part, definitions) for name, part in made[key].items()}
    for index, member in enumerate(made.get("anyOf", ())):
        if isinstance(member, dict) and (tags := _tags(member, definitions)):
            made["anyOf"][index] = {"if": {"properties": tags}, "then": member, "else": {"properties": tags}}
    return made


def _tags(member: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    target = definitions.get(member.get("$ref", "").removeprefix("#/$defs/"), member)
    return {
        name: {key: field[key] for key in literal}
        for name, field in target.get("properties", {}).items()
        if isinstance(field, dict) and (literal := field.keys() & {"const", "enum"})
    }


def _nearest(error: Any) -> list[Any]:
    """For a value that fits no member of a union, the errors of the member that it came closest to."""
    members = getattr(error.kind, "context", None)
    if not members or not all(members):
        return [error]
    depth = len(error.instance_path)

    def distance(errors: list[Any]) -> tuple[bool, bool, int, int]:
        other_type = all(len(e.instance_path) == depth and "type" in e.schema_path[-1:] for e in errors)
        other_tag = all(len(e.instance_path) == depth + 1 and "else" in e.schema_path[-4:-3] for e in errors)
        return other_type, other_tag, -min(len(e.instance_path) for e in errors), len(errors)

    best = min(members, key=distance)
    return [error] if distance(best)[0] else [leaf for inner in best for leaf in _nearest(inner)]


def _path(steps: list[str | int]) -> str:
    return _middle_cut("result" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps))


def _middle_cut(message: str) -> str:
    """A message opens with the value, however long, and ends with what is wrong."""
    return message if len(message) <= 400 else f"{message[:120]} … {message[-260:]}"


def main(library_folder: str, cpu_seconds: str, memory_bytes: str) -> None:
    caps = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: int(cpu_seconds), resource.RLIMIT_AS: int(memory_bytes)}
    for limit, value in caps.items():
        with suppress(ValueError, OSError):  # macOS cannot cap the address space.
            resource.setrlimit(limit, (value, value))
    sys.path.append(library_folder)
    print(json.dumps(problems(sys.stdin.buffer.read().decode())))


if __name__ == "__main__":
    main(*sys.argv[1:])
