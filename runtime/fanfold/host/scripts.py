"""A script and its arguments, from the forms in which callers give them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from fanfold.compiler import bind_arguments
from fanfold.contract.errors import Refused
from fanfold.contract.program import Header
from fanfold.contract.values import parse_json

_PIECE_BYTES = 1 << 16

Script: TypeAlias = str | bytes | os.PathLike[str]
"""A script's text, or the path of its file."""

Arguments: TypeAlias = Mapping[str, Any] | str
"""JSON values by name, or that object as JSON text."""


class TypedIn(str):
    """An argument from a command line, which the script's header gives its type."""


@dataclass(frozen=True)
class Loaded:
    content: str | bytes
    path: Path | None = None

    @property
    def name(self) -> str | None:
        return self.path.name.removesuffix(".ts").removesuffix(".dwf") if self.path else None


def read(file: BinaryIO, cap: int) -> bytes:
    """All of a script, or as much as the checker needs to refuse it as too long."""
    content = bytearray()
    while len(content) <= 8 * cap and (piece := file.read(_PIECE_BYTES)):
        content += piece
    return bytes(content)


def load(script: Script, workspace: Path, cap: int) -> Loaded:
    """Reads a file once, so that what is checked, approved, stored and run is the same bytes."""
    if isinstance(script, str | bytes):
        return Loaded(script)
    try:
        path = workspace / Path(script).expanduser()
        with path.open("rb") as file:
            return Loaded(read(file, cap), path.resolve())
    except (OSError, ValueError, RuntimeError) as error:
        why = getattr(error, "strerror", None) or error
        raise Refused("NotFound", f"The script {os.fspath(script)} cannot be read: {why}. Check the path.") from error


def as_object(args: Arguments | None) -> dict[str, Any]:
    try:
        values = (
            parse_json(args.removeprefix("\ufeff").strip() or "{}")
            if isinstance(args, str)
            else {}
            if args is None
            else args
        )
        if not isinstance(values, Mapping):
            raise ValueError("it is not an object")
        return dict(parse_json(json.dumps(dict(values))))
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(
            "InvalidArgument", f'The arguments must be a JSON object, such as {{"base": "main"}}: {error}.'
        ) from error


def given_arguments(args: Arguments | None, inherited: Mapping[str, Any]) -> dict[str, Any]:
    """By name, `{"value": ...}` or `{"text": ...}`. They are kept as given, so that an edited header applies afresh."""
    values = as_object(args)
    typed_in = (
        {name for name, value in args.items() if isinstance(value, TypedIn)} if isinstance(args, Mapping) else set()
    )
    return {**inherited, **{name: {"text" if name in typed_in else "value": value} for name, value in values.items()}}


def bind(header: Header, given: Mapping[str, Any], may_drop: set[str]) -> tuple[dict[str, Any], list[str]]:
    """The script's `args`, and the names in `may_drop` that were left out because its header does not declare them."""
    dropped = sorted(may_drop - header.args.keys()) if header.args is not None else []
    values, texts = (
        {name: arg[form] for name, arg in given.items() if form in arg and name not in dropped}
        for form in ("value", "text")
    )
    return bind_arguments(header, values, texts), dropped
