"""Scripts and arguments, as the command line gives them."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fanfold.compiler import Compiler, decode
from fanfold.compiler.surroundings import read_bytes
from fanfold.contract.errors import Refused
from fanfold.contract.values import parse_json
from fanfold.frontends.cli import orders, output
from fanfold.host import config
from fanfold.host.given_arguments import Arguments, TypedIn, as_object
from fanfold.host.saved import SavedWorkflows
from fanfold.host.scripts import Desk, Script


def script(options: Namespace) -> Script:
    """A file in the current folder, then one in the workspace, then a saved workflow."""
    if options.script == "-":
        return piped(options)
    if path := file_named(options.script, options):
        return path
    with desk(options) as at_hand:
        found = SavedWorkflows(at_hand).find(options.script)
    if found:
        output.note(found[1])
        return found[0]
    if "/" in options.script or options.script.endswith((".ts", ".js")):
        return Path(options.script).absolute()
    advice = "Check the path, or list the names with `fanfold saved`."
    raise Refused("NotFound", f"{options.script!r} is neither a file nor a saved workflow. {advice}")


def file_named(name: str, options: Namespace) -> Path | None:
    paths = Path(name).absolute(), Path(options.workspace, name).absolute()
    return next((path for path in paths if os.path.exists(path) and not os.path.isdir(path)), None)


def piped(options: Namespace) -> bytes:
    cap = config.load(config.workspace_folder(options.workspace)).limits.script_bytes
    return read_bytes(sys.stdin.buffer, cap)


@contextmanager
def desk(options: Namespace) -> Iterator[Desk]:
    workspace = config.workspace_folder(options.workspace)
    settings = config.load(workspace)
    with closing(Compiler(settings.limits)) as compiler:
        yield Desk(workspace, settings, orders.functions(options), compiler)


def label(options: Namespace) -> str:
    """What diagnostics call the script."""
    given = getattr(options, "script", None)
    return "script" if given in (None, "-") else str(given)


def arguments(options: Namespace) -> Arguments | None:
    whole: str | None = _from_file(options.args[1:]) if (options.args or "").startswith("@") else options.args
    if not options.arg:
        return whole
    values = as_object(whole)
    for pair in options.arg:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise Refused("InvalidArgument", f"--arg {pair!r} has no name or no value. Write it as --arg KEY=VALUE.")
        values[name] = TypedIn(value)
    return values


def _from_file(name: str) -> str:
    try:
        text = decode(Path(name).expanduser().read_bytes(), "It").strip()
        if text:
            fenced = re.fullmatch(r"```\w*\s*\n(.*)\n```", text, re.DOTALL)
            parse_json(text := fenced[1] if fenced else text)
            return text
        problem = "It is empty. Put a JSON object in it."
    except OSError as error:
        problem = f"{error.strerror}. Check the path."
    except ValueError as error:
        problem = f'It must be a JSON object, such as {{"base": "main"}}: {error}.'
    except Refused as error:
        problem = error.message
    raise Refused("InvalidArgument", f"The arguments file {name} cannot be used. {problem}")
