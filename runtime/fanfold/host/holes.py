"""Writes a body into a run's open hole."""

from __future__ import annotations

import json
import re
import textwrap

from fanfold.compiler import decode
from fanfold.compiler.source import cut, lay_out
from fanfold.contract.entries import Compiled
from fanfold.contract.errors import Refused
from fanfold.contract.values import listing, shorten
from fanfold.host import control
from fanfold.host.reader import Reader
from fanfold.host.scripts import Loaded
from fanfold.journal import StoredRun

_OPENING = re.compile(r'/\* fill (".*?") \*/')


def filled(stored: StoredRun, hole_id: str, statements: str | bytes) -> Loaded:
    """The run's script, with its other files as it stored them. Raises Refused."""
    _require_latest(stored)
    body = lay_out(decode(statements)).body
    with Reader(stored) as reader:
        view, compiled = reader.refresh(), reader.script()
        _require_interruptible(reader)
        program, texts = compiled.program, _texts(compiled)
        holes = [one for one in view.questions if one.hole is not None]
        found = next((one for one in holes if hole_id in (one.id, one.id.partition(".")[2], one.hole)), None)
        if found is not None:
            n = view.call_of(found).n
            position = reader.journal.made(n).call(n).position
            where = next((where for site, *where in program.holes if program.position(site) == position), None)
            if where is None:
                advice = f"Edit the script, and amend {stored.id}."
                raise Refused("NotFound", f"That hole is not written as a plain call. {advice}")
            texts[position.file] = _spliced(texts[position.file], where, found.hole or "", body)
        elif not _refill(texts, hole_id, body):
            waiting = f"Open: {listing([f'{one.id} ({one.hole})' for one in holes])}." if holes else "None is open."
            raise Refused("NotFound", f"Run {stored.id} waits at no hole {shorten(hole_id, 80)!r}. {waiting}")
    folder = control.workspace_of(view.header) / program.folder
    return Loaded(texts.pop(""), folder=folder, kept=texts)


def dropped_fills(earlier: Compiled, later: Compiled) -> list[str]:
    """Their names, each in quotes."""
    had, has = (_OPENING.findall("\n".join(_texts(script).values())) for script in (earlier, later))
    return sorted({*had} - {*has})


def _texts(script: Compiled) -> dict[str, str]:
    return {"": script.source, **script.program.files}


def _require_interruptible(reader: Reader) -> None:
    """The amend stops a live run, which would leave what must happen only once in doubt."""
    for call in reader.view.calls.values() if reader.view.alive else ():
        if call.outcome_seq is None and reader.journal.made(call.n).call(call.n).ties.once:
            problem = (
                f"Run {reader.stored.id} is still running {shorten(call.name, 80)!r}, which must not be cut short."
            )
            raise Refused("InvalidArgument", f"{problem} Wait until call {call.id} has ended, then fill the hole.")


def _require_latest(stored: StoredRun) -> None:
    """Filling an earlier run's script would drop what has been filled since."""
    for member in reversed(stored.chain()):
        if member.id == stored.id:
            return
        with Reader(member) as reader:
            if not reader.header().dry_run:
                raise Refused("InvalidArgument", f"Run {stored.id} has been amended. Fill the hole in run {member.id}.")


def _spliced(source: str, where: list[int], name: str, body: str) -> str:
    """Where the call's name is computed, the body is for this name only."""
    line, column, *is_fixed = where
    lines = source.split("\n")
    before, after = cut(lines[line - 1], column)
    function = _function(name, body, lines[line - 1])
    argument = function if any(is_fixed) else f"[{json.dumps(name)}, {function}]"
    lines[line - 1] = f"{before}, {argument}{after}"
    return "\n".join(lines)


def _refill(texts: dict[str, str], name: str, body: str) -> bool:
    """Replaces what a fill put in, if exactly one has this name."""
    opening, closing = _marks(name)
    places = [file for file, text in texts.items() for _ in range(text.count(opening))]
    if len(places) != 1:
        return False
    before, _, rest = texts[places[0]].partition(opening)
    _, is_closed, after = rest.partition(closing)
    if is_closed:
        texts[places[0]] = before + _function(name, body, before.rpartition("\n")[2]) + after
    return bool(is_closed)


def _function(name: str, body: str, line: str) -> str:
    indent = re.split(r"\S", line, maxsplit=1)[0]
    # Indenting would change a template's text, and with it an ask.
    body = body.strip("\n") if re.search(r"`|\\\n", body) else textwrap.indent(body.strip("\n"), f"{indent}  ")
    opening, closing = _marks(name)
    return f"{opening} async () => {{\n{body}\n{indent}}} {closing}"


def _marks(name: str) -> tuple[str, str]:
    quoted = json.dumps(name, ensure_ascii=False).replace("*/", "*\\/")
    return f"/* fill {quoted} */", f"/* end {quoted} */"
