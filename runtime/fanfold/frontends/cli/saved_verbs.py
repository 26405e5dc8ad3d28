"""The verbs for saved workflows, and the guide."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import anyio

from fanfold.contract.errors import Refused
from fanfold.contract.program import Needs
from fanfold.frontends import guide as guidebook
from fanfold.frontends.cli import inputs, next_steps, output, spelling, terminal
from fanfold.host import permission
from fanfold.host.saved import SavedWorkflows
from fanfold.host.scripts import Desk, Loaded
from fanfold.views import catalogue


def save(options: Namespace) -> int:
    script = inputs.script(options)
    name = options.name or (Loaded("", script).name if isinstance(script, Path) else None)
    if not name:
        raise Refused("InvalidArgument", "A script from standard input has no name. Give one: fanfold save - NAME.")
    with inputs.desk(options) as desk:
        workflows = SavedWorkflows(desk)
        path, replaced = workflows.save(name, script, options.scope, options.description, options.when_to_use)
        if path.suffix == ".js" and (options.description or options.when_to_use):
            output.note("--description and --when-to-use were not applied: edit this workflow's own `meta` instead.")
        nearest = workflows.find(name)
        meant = inputs.file_named(name, options) or (nearest and nearest[0])
        if shadowed := meant and meant.resolve() != path.resolve():
            output.note(f"In this workspace, {name} still means {meant}.")
        if options.json:
            output.emit({"name": name, "path": str(path), "replaced": replaced})
        else:
            steps = _running(str(path) if shadowed else name, path, desk)
            output.say("\n".join([f"{'Replaced' if replaced else 'Saved'} {path}", *steps]))
    return 0


def _running(name: str, path: Path, desk: Desk) -> list[str]:
    """With no terminal to ask at, the command must carry the approval, so what it approves is shown first."""
    checked = desk.check(desk.load(path))
    if (program := checked.program) is None:
        raise checked.refusal()
    declared = program.header.args or {}
    required = {key: given for key, given in declared.items() if given.required and given.default is None}
    words = [word for key, given in required.items() for word in ("--arg", f"{key}={given.type.upper()}")]
    lines = []
    if not terminal.is_present():
        wanted = anyio.run(permission.request, name, checked.source, program, desk.workspace, desk.settings, Needs())
        if permission.asks_for_more(wanted):
            lines = ["The command below approves this:", *str(wanted).split("\n")[1:]]
            words += terminal.least_approval(wanted)
    return [*lines, next_steps.step(spelling.command("run", name, *words))]


def saved(options: Namespace) -> int:
    with inputs.desk(options) as desk:
        found = SavedWorkflows(desk).catalogue()
    if options.json:
        output.emit(found)
    else:
        advice = f"Save one with `{spelling.command('save', 'FILE')}`."
        output.say(catalogue.as_text(found) or f"No workflows are saved. {advice}")
    return 0


def guide(options: Namespace) -> int:
    with inputs.desk(options) as desk:
        text = guidebook.read(options.topic, desk)
    if options.json:
        output.emit({"guide": text})
    else:
        output.result(text)
    return 0
