"""What a checker answers: diagnostics and perhaps a program, or why it gave up."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.program import Header, Needs, Program

ADVICE = "Look for a recursive or very large type and simplify it, or split the script."


class GaveUp(Exception):
    """The check cannot be finished, and the checker is of no more use. The message is for the script's author."""


class Died(GaveUp):
    """A process ended or broke down, which may be no fault of the script's."""


class Import(NamedTuple):
    file: str
    specifier: str
    line: int
    column: int
    type_only: bool


class Mention(NamedTuple):
    """A workflow or a kind of agent that a script names. With no `name` or `path`, it chooses as it runs."""

    line: int
    column: int
    file: str
    name: str | None = None
    path: str | None = None


class Reply(NamedTuple):
    diagnostics: list[Diagnostic]
    program: Program | None = None
    """It has the empty header, since the checker never sees one."""
    imports: Sequence[Import] = ()
    """The files that the checker needs before it can go on."""
    workflows: Sequence[Mention] = ()
    agent_types: Sequence[Mention] = ()
    meta: Mapping[str, str] = {}
    returns: bool = False
    """Of an outline: whether it has a `return` that is in no function."""


def read_reply(line: bytes) -> Reply:
    """Raises `GaveUp`."""
    try:
        reply = json.loads(line)
        if "failure" in reply:
            cause = reply["failure"].partition("\n")[0][:200]
            raise GaveUp(f"The checker failed on this script ({cause}). {ADVICE}")
        diagnostics = [Diagnostic(**fields) for fields in reply["diagnostics"]]
        if not all(map(_is_sound, diagnostics)):
            raise TypeError("a field of a diagnostic is of the wrong type")
        if "program" in reply:
            return _with_program(diagnostics, reply["program"])
        if "imports" in reply:
            imports = [Import(type_only=one.pop("typeOnly"), **one) for one in reply["imports"]]
            return Reply(diagnostics, imports=imports, returns=reply.get("returns", False))
        if not any(each.severity == "error" for each in diagnostics):
            raise ValueError("there is neither a program nor an error")
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Died("The checker's reply cannot be read. Check again, and if this lasts, reinstall fanfold.") from None
    return Reply(diagnostics)


def _with_program(diagnostics: list[Diagnostic], fields: dict[str, Any]) -> Reply:
    workflows, agent_types = ([Mention(**one) for one in fields.pop(key, ())] for key in ("workflows", "agentTypes"))
    meta, source_map, needs = fields.pop("meta", {}), fields.pop("sourceMap"), Needs(**fields.pop("needs"))
    fields["uses_default"] = fields.pop("usesDefault")
    program = Program(**fields, source_map=source_map, needs=needs, header=Header())
    return Reply(diagnostics, program, (), workflows, agent_types, meta)


def _is_sound(found: Diagnostic) -> bool:
    texts = found.message + found.excerpt + found.file
    has_numbers = all(type(number) is int for number in (found.code, found.line, found.column))
    return has_numbers and found.severity in ("error", "warning") and isinstance(texts, str)
