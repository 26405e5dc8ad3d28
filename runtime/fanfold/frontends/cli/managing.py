"""The verbs that act on a stored run without running it."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import anyio

from fanfold.contract.errors import Refused
from fanfold.contract.values import plural
from fanfold.frontends.cli import output, terminal
from fanfold.host import control
from fanfold.host.archive import Archive
from fanfold.host.handle import Run
from fanfold.host.reader import Reader
from fanfold.journal import StoredRun
from fanfold.views.summarising import summarise


def stop(options: Namespace) -> int:
    stored = _find(options)
    was_running = stored.is_owned()
    anyio.run(Run(stored).stop)
    summary = _summary(stored)
    text = output.closing(summary) if was_running else f"Run {stored.id} was not running: it has {summary['status']}."
    return _done(options, summary, text)


def answer(options: Namespace) -> int:
    stored = _find(options)
    anyio.run(Run(stored).answer, options.question, options.answer)
    summary = _summary(stored)
    return _done(options, summary, "\n".join(["Answered.", *output.next_steps(summary)]))


def diff(options: Namespace) -> int:
    stored = _find(options)
    patch = anyio.run(control.diff, stored)
    if options.json:
        output.emit({"runId": stored.id, "changed": list(control.changes(stored)), "diff": patch})
    elif patch:
        output.content(patch.encode("utf-8", "surrogateescape"))
    else:
        output.note(f"Run {stored.id} changed no files.")
    return 0


def undo(options: Namespace) -> int:
    confirm_workspace(options)
    stored = _find(options)
    if changed := list(control.changes(stored)):
        listed = "".join(f"\n  {path}" for path in changed[:20]) + "\n  …" * (len(changed) > 20)
        _confirm(options, f"This puts back {plural(len(changed), 'file')} as run {stored.id} found them:{listed}")
    restored = anyio.run(control.undo, stored)
    text = f"Put back {plural(len(restored), 'file')}." if restored else "There was nothing to put back."
    return _done(options, {"runId": stored.id, "restored": restored}, text)


def remove(options: Namespace) -> int:
    stored = _find(options)
    if not stored.is_owned() and stored.worktrees.is_dir() and any(stored.worktrees.iterdir()):
        _confirm(options, f"This also deletes the unmerged work in {stored.worktrees}.")
    kept = control.remove(stored)
    text = f"Removed run {stored.id}." + " Its journal stays until the later runs of its chain are removed too." * kept
    return _done(options, {"runId": stored.id, "keptForChain": kept}, text)


def confirm_workspace(options: Namespace) -> None:
    """A run keeps to its own workspace. Says so if that is not the current folder, and refuses a `-C` that differs."""
    archive = Archive(options.workspace)
    with Reader(archive.find(options.run)) as reader:
        header = reader.header()
    if (own := control.workspace_of(header)) == archive.workspace:
        return
    if options.workspace != ".":
        advice = "Drop -C to work there, or start a new run here."
        raise Refused("InvalidArgument", f"Run {header.run_id} works in {own}, not in {archive.workspace}. {advice}")
    output.note(f"Run {header.run_id} works in {own}.")


def _find(options: Namespace) -> StoredRun:
    return Archive(options.workspace).find(options.run)


def _summary(stored: StoredRun) -> dict[str, Any]:
    with Reader(stored) as reader:
        return summarise(reader.refresh())


def _confirm(options: Namespace, what: str) -> None:
    if options.yes:
        return
    if not terminal.is_present():
        raise Refused("NotApproved", f"{what}\nThere is no terminal to ask at. Add --yes to go ahead.")
    output.note(what)
    if not anyio.run(terminal.confirm, "Go ahead?"):
        raise Refused("NotApproved", "Nothing was changed.")


def _done(options: Namespace, fields: dict[str, Any], text: str) -> int:
    if options.json:
        output.emit(fields)
    else:
        output.say(text)
    return 0
