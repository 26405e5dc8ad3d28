"""`fanfold doctor`."""

from __future__ import annotations

import shutil
import textwrap
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict

import anyio

from fanfold.contract.values import printable
from fanfold.frontends.cli import output, spelling
from fanfold.host import config, doctor
from fanfold.host.doctor import Finding


def examine(options: Namespace) -> int:
    settings = config.load(config.workspace_folder(options.workspace))
    found = anyio.run(doctor.providers, settings)
    sections = {"machine": doctor.machine(settings), "providers": list(found.values())}
    default = settings.choose(settings.model)
    if not options.json:
        _show("This machine", sections["machine"])
        _show("Providers", sections["providers"])
        lack = " Its provider is missing, so give a run --model." * (found[default.via].status == "missing")
        output.say(f"The default model is {default.name}.{lack}")
        output.say(f"Aliases: {', '.join(f'{alias} = {name}' for alias, name in settings.models.items())}")
    if options.live is not None:
        sections["live"] = anyio.run(doctor.trials, settings, found, options.live)
    if options.json:
        listed = {title: list(map(asdict, findings)) for title, findings in sections.items()}
        output.emit({**listed, "model": default.name, "aliases": dict(settings.models)})
    elif options.live is None:
        output.say(f"No model was asked. To try each with one cheap ask: {spelling.command('doctor', '--live')}")
    elif sections["live"]:
        output.say("")
        _show("Live", sections["live"])
    else:
        output.say("No provider is ready, so none was tried.")
    return int("live" in sections and {finding.status for finding in sections["live"]} != {"ok"})


def _show(title: str, findings: Sequence[Finding]) -> None:
    names = [printable(finding.name, one_line=True) for finding in findings]
    column, lines = max(12, *map(len, names)), [title]
    for name, finding in zip(names, findings, strict=True):
        lead = f"  {name:<{column}}  {finding.status:<7}  "
        room = max(40, shutil.get_terminal_size((10_000, 0)).columns - len(lead))
        for text in (finding.detail, *finding.gaps):
            for line in textwrap.wrap(spelling.in_prose(text), room, break_long_words=False, break_on_hyphens=False):
                lines.append(lead + line)
                lead = " " * len(lead)
    output.say("\n".join([*lines, ""]))
