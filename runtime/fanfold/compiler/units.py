"""Checks one workflow, in either dialect, with the files that it imports."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

from fanfold.compiler import claude_code, meta
from fanfold.compiler.arguments import type_of_args
from fanfold.compiler.checker_replies import GaveUp, Reply
from fanfold.compiler.header import parse_header
from fanfold.compiler.imports import Imports
from fanfold.compiler.pool import Pool
from fanfold.compiler.source import MALFORMED, Layout, lay_out
from fanfold.compiler.surroundings import Surroundings
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.program import Program


def check(
    pool: Pool, around: Surroundings, source: str, folder: Path, path: Path | None, *, snippet: bool = False
) -> tuple[Reply, dict[str, str]]:
    """With the texts of those files."""
    layout = lay_out(source)
    imports = Imports(around, folder, path, layout.body)
    try:
        if not snippet and (body := meta.unexported(layout.body)):
            return claude_code.completed(pool.ask({"claudeCode": body}), source, around), {}
        reply = _check_own(pool, around, layout, imports, snippet)
    except GaveUp as error:
        reply = _failed(str(error))
    line = meta.line_of(layout.body)
    if line and any(problem.line == line and not problem.file for problem in reply.diagnostics):
        reply = _failed("A workflow of Claude Code's begins with `export const meta`, and imports nothing.", line)
    return reply, imports.sources


def _check_own(pool: Pool, around: Surroundings, layout: Layout, imports: Imports, snippet: bool) -> Reply:
    header, diagnostics = parse_header(layout)
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        return Reply(diagnostics)
    if not layout.body.strip():
        return _failed('The script is empty. Write its code, such as `return await files.glob("*");`.')
    request = {
        "argsType": type_of_args(header) if layout.dialect == "workflow" else None,
        "snippet": snippet,
        "functions": list(around.functions),
        "declarations": around.declarations,
        "servers": list(around.servers),
    }
    while (reply := pool.ask(request | {"files": imports.for_checker()})).imports:
        if problems := imports.add(reply.imports):
            return Reply([*diagnostics, *problems])
    diagnostics += reply.diagnostics
    if (program := reply.program) is None or (bad := _bad_patterns(program)):
        return Reply([*diagnostics, *(bad if program else ())])
    functions = {name: around.functions[name] for name in program.functions}
    needs = replace(program.needs, functions=sorted(name for name, acts in functions.items() if acts))
    program = replace(program, header=header, functions=functions, needs=needs)
    return reply._replace(diagnostics=diagnostics, program=program)


def _failed(message: str, line: int = 1) -> Reply:
    return Reply([Diagnostic(MALFORMED, "error", line, 1, message)])


def _bad_patterns(program: Program) -> list[Diagnostic]:
    """Only the validator knows which regular expressions it takes, and a run should not be the first to find out."""
    diagnostics = []
    for index, schema in enumerate(program.schemas):
        if '"pattern": "' not in json.dumps(schema):
            continue
        import jsonschema_rs  # here, since it is slow to import and seldom needed

        try:
            jsonschema_rs.Draft202012Validator(schema)
        except ValueError as error:
            line, column, _, *file = next(site for site in program.sites if site[2] == index)
            message = f"A @pattern in the result type is not valid: {str(error).splitlines()[0]}. Correct the pattern."
            diagnostics.append(Diagnostic(9002, "error", line, column, message, file="".join(file)))
    return diagnostics
