"""Writes a body into a run's open hole."""

from __future__ import annotations

import json
import re
import textwrap

from fanfold.compiler import decode
from fanfold.compiler.source import cut, lay_out
from fanfold.contract.errors import Refused
from fanfold.contract.values import listing, shorten
from fanfold.host import control
from fanfold.host.reader import Reader
from fanfold.host.scripts import Loaded
from fanfold.journal import StoredRun


def filled(stored: StoredRun, hole_id: str, statements: str | bytes) -> Loaded:
    """The run's script, with its other files as it stored them. Raises Refused."""
    _require_latest(stored)
    with Reader(stored) as reader:
        view, compiled = reader.refresh(), reader.script()
        holes = [one for one in view.questions if one.hole is not None]
        found = next((one for one in holes if hole_id in (one.id, one.id.partition(".")[2], one.hole)), None)
        if found is None:
            waiting = f"Open: {listing([f'{one.id} ({one.hole})' for one in holes])}." if holes else "None is open."
            raise Refused("NotFound", f"Run {stored.id} waits at no hole {shorten(hole_id, 80)!r}. {waiting}")
        n = view.call_of(found).n
        position, program = reader.journal.made(n).call(n).position, compiled.program
    where = next((where for site, *where in program.holes if program.position(site) == position), None)
    if where is None:
        raise Refused("NotFound", f"That hole is not written as a plain call. Edit the script, and amend {stored.id}.")
    texts = {"": compiled.source, **program.files}
    body, only = lay_out(decode(statements)).body, None if any(where[2:]) else found.hole
    texts[position.file] = _spliced(texts[position.file], where[0], where[1], body, only)
    folder = control.workspace_of(view.header) / program.folder
    return Loaded(texts.pop(""), folder=folder, kept=texts)


def _require_latest(stored: StoredRun) -> None:
    """Filling an earlier run's script would drop what has been filled since."""
    for member in reversed(stored.chain()):
        if member.id == stored.id:
            return
        with Reader(member) as reader:
            if not reader.header().dry_run:
                raise Refused("InvalidArgument", f"Run {stored.id} has been amended. Fill the hole in run {member.id}.")


def _spliced(source: str, line: int, column: int, body: str, only: str | None) -> str:
    """With `only`, the body is for the hole of that name, and the others at this place stay open."""
    lines = source.split("\n")
    before, after = cut(lines[line - 1], column)
    indent = re.split(r"\S", lines[line - 1], maxsplit=1)[0]
    # Indenting would change a template's text, and with it an ask.
    body = body.strip("\n") if re.search(r"`|\\\n", body) else textwrap.indent(body.strip("\n"), f"{indent}  ")
    function = f"async () => {{\n{body}\n{indent}}}"
    argument = function if only is None else f"[{json.dumps(only)}, {function}]"
    lines[line - 1] = f"{before}, {argument}{after}"
    return "\n".join(lines)
