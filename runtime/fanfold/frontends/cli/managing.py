"""The verbs that act on a stored run without running it."""

from __future__ import annotations

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import anyio

from fanfold.contract.errors import Refused
from fanfold.contract.limits import size
from fanfold.contract.values import plural
from fanfold.frontends.cli import next_steps, output, spelling, terminal
from fanfold.host import collecting, control
from fanfold.host.archive import Archive
from fanfold.host.handle import Run
from fanfold.host.reader import Reader, amends_of
from fanfold.journal import StoredRun
from fanfold.views.summarising import summarise


def stop(options: Namespace) -> int:
    stored = _find(options)
    was_running = stored.is_owned()
    anyio.run(Run(stored).stop)
    summary = _summary(stored)
    if not was_running:
        return _done(options, summary, f"Run {stored.id} was not running: it has {summary['status']}.")
    return _done(options, summary, output.closing(summary, next_steps.after(summary, stored)))


def answer(options: Namespace) -> int:
    stored = _find(options)
    anyio.run(Run(stored).answer, options.question, options.answer)
    summary = _summary(stored)
    later = [header.run_id for header in amends_of(stored) if not header.dry_run]
    output.note(f"Run {later[-1]} amends this one, and does not get the answer." if later else "")
    return _done(options, summary, "\n".join(["Answered.", *next_steps.after(summary, stored)]))


def undo(options: Namespace) -> int:
    root = confirm_workspace(options)
    stored = _find(options)
    plan, folder = anyio.run(control.plan_undo, stored), stored.next_undone()
    if changed := [path + " (removed, as it is new)" * (version is None) for path, version in plan.due.items()]:
        confirm(
            options, f"This puts back {plural(len(changed), 'file')} as run {stored.id} found them:{_lines(changed)}"
        )
    restored, kept, left = anyio.run(control.undo, stored, folder), folder.exists(), list(plan.left)
    lines = [f"Put back {plural(len(restored), 'file')}." if restored else "There was nothing to put back."]
    if kept:
        lines += ["What that removed or overwrote is kept. To get it all back:"]
        lines += [f"  {shlex.join(['cp', '-RPp', f'{folder}/.', str(root)])}"]
    for reason in dict.fromkeys(plan.left.values()):
        lines += [f"Left alone, because {reason}:{_lines([path for path in left if plan.left[path] == reason])}"]
    fields = {"runId": stored.id, "restored": restored, "kept": str(folder) if kept else None, "leftAlone": left}
    return _done(options, fields, "\n".join(lines))


def remove(options: Namespace) -> int:
    stored = _find(options)
    if not stored.is_owned() and any(stored.worktrees.glob("[!.]*")):
        confirm(options, f"This also deletes the unmerged work in {stored.worktrees}.")
    advice = f"`{spelling.command('gc')}` frees them."
    kept = control.remove(stored, lambda why: output.note(f"Snapshots stay for now: {why}. {advice}"))
    text = f"Removed run {stored.id}." + " Its journal stays until the runs that rely on it are removed too." * kept
    return _done(options, {"runId": stored.id, "keptForChain": kept}, text)


def collect(options: Namespace) -> int:
    archive = Archive(options.workspace)
    garbage = collecting.find(archive.state, None if options.all else archive.workspace, options.older_than)
    ids, freed = [run.id for run in garbage.runs], garbage.size()
    worktrees, kept = list(map(str, garbage.worktrees)), list(map(str, garbage.kept))
    parts = {"Runs": ids, "Their worktrees with unmerged work": worktrees, "Copies of files that were put back": kept}
    preview = [f"{label} ({len(names):,}):{_lines(names)}" for label, names in parts.items() if names]
    fields = {"runs": ids, "worktrees": worktrees, "kept": kept, "bytes": freed, "dryRun": options.dry_run}
    if options.dry_run:
        return _done(
            options, fields, "\n".join([*preview, f"This would free about {size(freed)}. Nothing was removed."])
        )
    if preview:
        confirm(options, "\n".join([*preview, f"This removes them for good, and frees about {size(freed)}."]))
    if reasons := garbage.remove():
        fields["bytes"] = freed = max(0, freed - collecting.Garbage(garbage.shelves, [], [], []).size())
    text = f"Removed {plural(len(ids), 'run')}, and freed about {size(freed)}."
    return _done(options, fields, "\n".join([text, *reasons]))


def _lines(names: list[str]) -> str:
    return "".join(f"\n  {name}" for name in names[:20]) + "\n  …" * (len(names) > 20)


def confirm_workspace(options: Namespace) -> Path:
    """A run keeps to its own workspace. Says so if that is not the current folder, and refuses a `-C` that differs."""
    archive = Archive(options.workspace)
    with Reader(archive.find(options.run)) as reader:
        header = reader.header()
    if (own := control.workspace_of(header)) == archive.workspace:
        return own
    if options.workspace != ".":
        advice = "Drop -C to work there, or start a new run here."
        raise Refused("InvalidArgument", f"Run {header.run_id} works in {own}, not in {archive.workspace}. {advice}")
    output.note(f"Run {header.run_id} works in {own}.")
    return own


def _find(options: Namespace) -> StoredRun:
    return Archive(options.workspace).find(options.run)


def _summary(stored: StoredRun) -> dict[str, Any]:
    with Reader(stored) as reader:
        return summarise(reader.refresh())


def confirm(options: Namespace, what: str) -> None:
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
