"""`fanfold diff`."""

from __future__ import annotations

import sys
import unicodedata
from argparse import Namespace
from contextlib import suppress

import anyio

from fanfold.contract.errors import FanfoldError
from fanfold.contract.values import plural
from fanfold.frontends.cli import output
from fanfold.frontends.cli.spelling import command
from fanfold.host import diffs
from fanfold.host.archive import Archive
from fanfold.host.reader import Reader
from fanfold.journal import StoredRun

_MOST_WORKTREES = 10


def diff(options: Namespace) -> int:
    stored = Archive(options.workspace).find(options.run)
    if options.worktree is not None:
        found = anyio.run(diffs.of_worktree, stored, options.worktree)
        nothing = f"The worktree {options.worktree} has no changes."
        notes = ["All of this has been merged."] * found.merged
    elif options.reused:
        found, nothing, notes = diffs.reused(stored), f"Run {stored.id} reused no work that changed files.", []
    else:
        found, notes = diffs.own(stored), [] if options.json else _elsewhere(stored)
        nothing = f"Run {stored.id} changed no files{' in the workspace itself' * bool(notes)}."
    patch = anyio.run(found.patch)
    if options.json:
        output.emit({"runId": stored.id, "changed": list(found.changes), "diff": patch})
    elif patch:
        data = patch.encode("utf-8", "surrogateescape")
        output.content(_spelled_out(data) if sys.stdout.isatty() else data)
    else:
        output.note(nothing)
    output.note("\n".join(notes))
    return 0


def _elsewhere(stored: StoredRun) -> list[str]:
    with Reader(stored) as reader:
        view, notes = reader.refresh(), []
    with suppress(FanfoldError):  # An earlier run's damage must not hide this one's diff.
        if view.header.amended_from and (count := len(diffs.reused(stored).changes)):
            notes.append(
                f"The work that it reused changed {plural(count, 'file')}: {command('diff', stored.id, '--reused')}"
            )
    names = list(view.worktrees)
    notes += [
        f"It has a worktree: {command('diff', stored.id, f'--worktree={name}')}" for name in names[:_MOST_WORKTREES]
    ]
    if rest := names[_MOST_WORKTREES:]:
        notes.append(f"It has {len(rest):,} more: {command('show', stored.id)}")
    return notes


def _spelled_out(patch: bytes) -> bytes:
    """So that two lines never look the same for a line end, a stray byte or a character that has no shape."""
    unseen = ("Cc", "Cf", "Zs")
    text = patch.decode("utf-8", "backslashreplace")
    return "".join(
        ascii(c)[1:-1] if c not in " \t\n" and unicodedata.category(c) in unseen else c for c in text
    ).encode()
