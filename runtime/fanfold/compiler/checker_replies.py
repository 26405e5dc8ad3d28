"""What a checker answers: diagnostics and perhaps a program, or why it gave up."""

from __future__ import annotations

import json
from typing import NamedTuple

from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.program import Header, Needs, Program

ADVICE = "Look for a recursive or very large type and simplify it, or split the script."


class GaveUp(Exception):
    """The check cannot be finished, and the checker is of no more use. The message is for the script's author."""


class Died(GaveUp):
    """A process ended or broke down, which may be no fault of the script's."""


class Reply(NamedTuple):
    diagnostics: list[Diagnostic]
    program: Program | None
    """It has the empty header, since the checker never sees one."""


def read_reply(line: bytes) -> Reply:
    """Raises `GaveUp`."""
    try:
        reply = json.loads(line)
        if "failure" in reply:
            cause = reply["failure"].partition("\n")[0][:200]
            raise GaveUp(f"The checker failed on this script ({cause}). {ADVICE}")
        diagnostics, program = [Diagnostic(**fields) for fields in reply["diagnostics"]], None
        if not all(map(_is_sound, diagnostics)):
            raise TypeError("a field of a diagnostic is of the wrong type")
        if "program" in reply:
            fields = reply["program"]
            source_map, needs = fields.pop("sourceMap"), Needs(**fields.pop("needs"))
            fields["uses_default"] = fields.pop("usesDefault")
            program = Program(**fields, source_map=source_map, needs=needs, header=Header())
        elif not any(each.severity == "error" for each in diagnostics):
            raise ValueError("there is neither a program nor an error")
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Died("The checker's reply cannot be read. Check again, and if this lasts, reinstall fanfold.") from None
    return Reply(diagnostics, program)


def _is_sound(found: Diagnostic) -> bool:
    has_numbers = all(type(number) is int for number in (found.code, found.line, found.column))
    return has_numbers and found.severity in ("error", "warning") and isinstance(found.message + found.excerpt, str)
