"""The verbs for saved workflows, and the guide."""

from __future__ import annotations

import shlex
from argparse import Namespace
from pathlib import Path

from fanfold.contract.errors import Refused
from fanfold.frontends import guide as guidebook
from fanfold.frontends.cli import inputs, output
from fanfold.host.scripts import Loaded
from fanfold.views import catalogue


def save(options: Namespace) -> int:
    script = inputs.script(options)
    name = options.name or (Loaded("", script).name if isinstance(script, Path) else None)
    if not name:
        raise Refused("InvalidArgument", "A script from standard input has no name. Give one: fanfold save - NAME.")
    with inputs.saved_workflows(options) as workflows:
        path, replaced = workflows.save(name, script, options.scope, options.description, options.when_to_use)
        nearest = workflows.find(name)
    to_run = name
    if nearest and nearest[0].resolve() != path.resolve():
        output.note(f"In this workspace, {name} still means {nearest[0]}.")
        to_run = shlex.quote(str(path))
    if options.json:
        output.emit({"name": name, "path": str(path), "replaced": replaced})
    else:
        output.say(f"{'Replaced' if replaced else 'Saved'} {path}\nNext: fanfold run {to_run}")
    return 0


def saved(options: Namespace) -> int:
    with inputs.saved_workflows(options) as workflows:
        found = workflows.catalogue()
    if options.json:
        output.emit(found)
    else:
        output.say(catalogue.as_text(found) or "No workflows are saved. Save one with `fanfold save FILE`.")
    return 0


def guide(options: Namespace) -> int:
    text = guidebook.read(options.topic)
    if options.json:
        output.emit({"guide": text})
    else:
        output.result(text)
    return 0
