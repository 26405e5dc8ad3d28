"""Scripts and arguments, as the command line gives them."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from fanfold.compiler import decode
from fanfold.contract.errors import Refused
from fanfold.host.scripts import Script, TypedIn, as_object


def script(options: Namespace) -> Script:
    """A file is looked for in the current folder, then in the workspace."""
    if options.script == "-":
        return sys.stdin.buffer.read()
    here, there = Path(options.script).absolute(), Path(options.workspace, options.script).absolute()
    return there if there.is_file() and not here.exists() else here


def label(options: Namespace) -> str:
    """What diagnostics call the script."""
    given = getattr(options, "script", None)
    return "script" if given in (None, "-") else str(given)


def arguments(options: Namespace) -> dict[str, Any]:
    text = options.args or "{}"
    if text.startswith("@"):
        try:
            text = decode(Path(text[1:]).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            raise Refused(
                "InvalidArgument", f"The arguments file {text[1:]} cannot be read: {error}. Check it."
            ) from error
    values = as_object(text)
    for pair in options.arg:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise Refused("InvalidArgument", f"--arg {pair!r} has no name or no value. Write it as --arg KEY=VALUE.")
        values[name] = TypedIn(value)
    return values
