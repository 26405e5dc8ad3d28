"""A run's arguments, from the forms in which callers give them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from fanfold.compiler import bind_arguments
from fanfold.contract.errors import Refused
from fanfold.contract.program import WHOLE, Program
from fanfold.contract.values import parse_json

Arguments: TypeAlias = Mapping[str, Any] | str | Sequence[Any] | float
"""JSON values by name, or that object as JSON text. A workflow of Claude Code's takes any JSON value, or any text."""


class TypedIn(str):
    """An argument from a command line, which the script's header gives its type."""


def as_object(args: Arguments | None) -> dict[str, Any]:
    try:
        if not isinstance(values := _as_value(args), dict):
            raise ValueError("it is not an object")
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(
            "InvalidArgument", f'The arguments must be a JSON object, such as {{"base": "main"}}: {error}.'
        ) from error
    return values


def _as_value(args: Arguments | None) -> Any:
    if isinstance(args, str):
        return parse_json(args.removeprefix("\ufeff").strip() or "{}")
    return parse_json(json.dumps({} if args is None else dict(args) if isinstance(args, Mapping) else args))


def given_arguments(program: Program, args: Arguments | None, inherited: Mapping[str, Any]) -> dict[str, Any]:
    """By name, `{"value": ...}` or `{"text": ...}`. They are kept as given, so that an edited header applies afresh."""
    if program.dialect != "fanfold":
        if args is None:
            return dict(inherited)
        whole = args if isinstance(args, str) else {"": None}
        with suppress(ValueError, TypeError, RecursionError):
            whole = _as_value(args)
        if not isinstance(whole, dict) or not (whole or inherited.keys() - {WHOLE}):
            return {WHOLE: {"value": whole}}
    typed_in = (
        {name for name, value in args.items() if isinstance(value, TypedIn)} if isinstance(args, Mapping) else set()
    )
    own = {name: {"text" if name in typed_in else "value": value} for name, value in as_object(args).items()}
    return {name: value for name, value in inherited.items() if name != WHOLE} | own


def bind(program: Program, given: Mapping[str, Any], may_drop: set[str]) -> tuple[dict[str, Any], list[str]]:
    """The script's `args`, and the names in `may_drop` that were left out because its header does not declare them."""
    header = program.header
    dropped = sorted(may_drop - header.args.keys()) if header.args is not None else []
    values, texts = (
        {name: arg[form] for name, arg in given.items() if form in arg and name not in dropped}
        for form in ("value", "text")
    )
    return bind_arguments(header, values, texts), dropped
