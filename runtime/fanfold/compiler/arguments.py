"""Holds a run's arguments to what the script's header declares."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from fanfold.contract.errors import Refused
from fanfold.contract.program import Header

TYPES = {"string": "a string", "number": "a number", "boolean": "true or false", "json": "JSON"}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bind_arguments(
    header: Header, given: Mapping[str, Any] | str, typed_in: Mapping[str, str] = MappingProxyType({})
) -> dict[str, Any]:
    """The script's `args`, from JSON values and, over those, texts from a command line. Raises `Refused`."""
    declared = header.args or {}
    values = _as_object(given)
    faults: dict[str, str] = {}
    for name, text in typed_in.items():
        kind = declared[name].type if name in declared else "string"
        try:
            values[name] = _from_text(kind, text)
        except (ValueError, RecursionError):
            values[name] = text
            quoting = ", with text in double quotes" if kind == "json" else ""
            faults[name] = f"must be {TYPES[kind]}{quoting}, not {_shown(text)}"
    for name, argument in declared.items():
        if name in values and values[name] is None and argument.type != "json":
            del values[name]  # callers that must send every field send null for "not given"
        if name not in values and argument.default is not None:
            values[name] = argument.default
        elif name not in values and argument.required:
            about = f": {argument.description.strip()}" if argument.description else ""
            faults[name] = f"is required ({argument.type}{about})"
    for name, value in values.items():
        kind = declared[name].type if name in declared else "json"
        if header.args is not None and name not in declared:
            faults[name] = "is unknown"
        elif not fits(kind, value):
            faults.setdefault(name, f"must be {TYPES[kind]}, not {_shown(value)}")
    if faults:
        message = " ".join(f"The argument `{name}` {fault}." for name, fault in faults.items())
        if header.args is not None:
            takes = ", ".join(f"{name} ({argument.type})" for name, argument in declared.items())
            message += f" The script takes {takes or 'no arguments'}."
        raise Refused("InvalidArgument", message)
    copy: dict[str, Any] = json.loads(json.dumps(values))
    return copy


def fits(kind: str, value: Any) -> bool:
    if kind == "string":
        return isinstance(value, str)
    if kind == "boolean":
        return isinstance(value, bool)
    try:
        if kind == "number":
            return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return False
    return True


def type_of_args(header: Header) -> str | None:
    """The TypeScript type that `bind_arguments` guarantees, on one line."""
    if header.args is None:
        return None
    fields = (
        f"readonly {json.dumps(name)}{'' if argument.required or argument.default is not None else '?'}: "
        f"{'unknown' if argument.type == 'json' else argument.type};"
        for name, argument in header.args.items()
    )
    return f"{{ {' '.join(fields)} }}"


def _as_object(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            message = f'The arguments are not valid JSON ({error}). Give an object, such as {{"base": "main"}}.'
            raise Refused("InvalidArgument", message) from None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        message = f'The arguments must be an object, such as {{"base": "main"}}, not {_shown(given)}.'
        raise Refused("InvalidArgument", message)
    return dict(given)


def _from_text(kind: str, text: str) -> Any:
    if kind == "string":
        return text
    if kind == "json":
        return json.loads(text)
    word = text.strip().lower()
    if kind == "number":
        return int(word) if re.fullmatch(r"[-+]?[0-9]+", word) else float(word)
    if word not in _TRUTHS:
        raise ValueError(word)
    return _TRUTHS[word]


def _shown(value: Any) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return f"this {type(value).__name__}"
    return text if len(text) <= 60 else f"{text[:60]}…"
