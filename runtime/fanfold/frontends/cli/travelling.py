"""The verbs that carry a chain to another workspace."""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from typing import Any

import anyio

from fanfold.contract.errors import Refused
from fanfold.contract.limits import size
from fanfold.contract.values import listing, plural
from fanfold.frontends.cli import managing, next_steps, output, spelling
from fanfold.host import config
from fanfold.host.archive import Archive
from fanfold.host.packs import packing, unpacking
from fanfold.host.reader import Reader, read_past
from fanfold.views.summarising import summarise

_HOLDS = (
    "It holds prompts, replies, output and the workspace's files, unencrypted. "
    "An ignored file that a call named, such as .env, is among them."
)
_ONCE = "A `once` command holds only within one copy of a chain, so go on in only one."


def pack(options: Namespace) -> int:
    archive = Archive(options.workspace)
    info = anyio.run(packing.pack, archive, options.run, options.output, config.load(archive.workspace).limits)
    return _done(
        options,
        info,
        [f"Packed {plural(len(info['runs']), 'run')} in {info['path']} ({size(info['bytes'])}).", _HOLDS, _ONCE],
    )


def unpack(options: Namespace) -> int:
    archive = Archive(options.workspace)
    attempt = partial(unpacking.unpack, archive, options.file, config.load(archive.workspace))
    try:
        info = anyio.run(partial(attempt, overwrite=options.yes))
    except Refused as refused:
        if refused.code != unpacking.EDITED:
            raise
        managing.confirm(options, refused.message)
        info = anyio.run(partial(attempt, overwrite=True))
    with Reader(stored := archive.find(info["runId"])) as reader:
        summary = summarise(reader.refresh())
    if info["added"]:
        lines = [f"Unpacked {plural(len(info['added']), 'run')} in {info['workspace']}, with no approval.", _ONCE]
    else:
        lines = ["This workspace already has all that the pack holds."]
    lines.append(f"Run {stored.id} has {summary['status']}.")
    if info["missing"]:
        advice = "A rewind puts that back for nothing, if the files are as the run first found them."
        lines.append(f"This workspace lacks its work in {listing(info['missing'])}. {advice}")
        steps = [next_steps.step(spelling.command("amend", stored.id, "--rewind", run=summary))]
    elif summary["status"] == "stopped" and (left := read_past(stored).left) and left.stripped:
        steps = [next_steps.step(spelling.command("amend", stored.id, run=summary))]
    else:
        steps = next_steps.after(summary, stored)
    return _done(options, info, lines, steps)


def _done(options: Namespace, info: dict[str, Any], lines: list[str], steps: list[str] | None = None) -> int:
    text = "\n".join([*lines, *info["notices"], *(steps or ())])
    if options.json:
        output.note(text)
        output.emit({"added": [], "missing": []} | info)
    else:
        output.say(text)
    return 0
