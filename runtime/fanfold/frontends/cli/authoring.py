"""The verbs about scripts that run nothing. They start no event loop, so that they answer at once."""

from __future__ import annotations

import json
from argparse import Namespace

import anyio

from fanfold.contract.program import Argument, Needs
from fanfold.contract.values import shorten
from fanfold.frontends import guide
from fanfold.frontends.cli import inputs, output
from fanfold.host import permission
from fanfold.views import excerpts
from fanfold.views.dashboards import aligned
from fanfold.views.summarising import of_check


def check(options: Namespace) -> int:
    with inputs.desk(options) as desk:
        checked, name = desk.check(desk.load(inputs.script(options))), inputs.label(options)
    if checked.program is None:
        return output.refuse(checked.refusal(), as_json=options.json, name=name)
    summary = of_check(checked)
    output.note(excerpts.as_text(summary["diagnostics"], name))
    if options.json:
        output.emit(summary)
        return 0
    wanted = anyio.run(
        permission.request, name, checked.source, checked.program, desk.workspace, desk.settings, Needs()
    )
    verdict = "A run of it needs approval." if permission.asks_for_more(wanted) else "A run of it needs no approval."
    output.say("\n".join([f"{name} passes its check. {verdict}", *str(wanted).split("\n")[1:]]))
    if arguments := checked.program.header.args:
        rows = [["  " + key, given.type, _need(given), given.description.strip()] for key, given in arguments.items()]
        output.say(f"Arguments, given as --arg KEY=VALUE:\n{aligned(rows)}")
    return 0


def _need(argument: Argument) -> str:
    if argument.default is not None:
        return f"default {shorten(json.dumps(argument.default, ensure_ascii=False), 40)}"
    return "required" if argument.required else "optional"


def types(options: Namespace) -> int:
    with inputs.desk(options) as desk:
        text = guide.declarations(desk)
    if options.json:
        output.emit({"types": text})
    else:
        output.result(text)
    return 0


def version(_: Namespace) -> int:
    from importlib.metadata import version

    output.say(f"fanfold {version('fanfold')}")
    return 0
