"""Copies an installed environment, or a whole worktree, and points the paths that are written in it elsewhere."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from fanfold.contract.limits import KIB, MIB
from fanfold.workspace import files, leftovers
from fanfold.workspace.copying.clones import Cloner
from fanfold.workspace.copying.remapping import Remapping

_POINTER = re.compile(
    r"(?:/(?:\.?bin|Scripts)/[^/]+|\.pth|\.egg-link|/direct_url\.json|/_+editable[^/]*\.py"
    r"|/node_modules/\.(?:modules\.yaml|pnpm-workspace-state[^/]*))\Z"
)
# A binary this large is replaced, and not edited in place, so a hard link to it is as good as a copy.
_LINKED_BYTES = MIB
_LONGEST_SHEBANG = 127


def mirror(source: Path, target: Path, remap: Remapping, *, installed: bool) -> None:
    """Makes `target`, which must not exist. Unless all of it is `installed`, only such folders in it are changed.

    A relative symlink that leads out of `source` goes on leading to the same place, as `remap` maps it.
    """
    cloner, top, cut = Cloner(), str(source), len(str(source))
    pending = [(top, str(target), installed)]
    while pending:
        old, new, is_installed = pending.pop()
        status = os.lstat(old)
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new)
            names = os.listdir(old)
            is_installed = is_installed or "pyvenv.cfg" in names or leftovers.is_remade(old[cut:])
            pending += [(f"{old}/{name}", f"{new}/{name}", is_installed) for name in names]
        elif stat.S_ISLNK(status.st_mode):
            text = os.readlink(old)
            end = os.path.normpath(os.path.join(os.path.dirname(old), text))
            if is_installed and (os.path.isabs(text) or not f"{end}/".startswith(f"{top}/")):
                text = remap(end)
            os.symlink(text, new)
        elif stat.S_ISREG(status.st_mode):
            _copy(old, new, cloner, may_link=is_installed and status.st_size > _LINKED_BYTES)
            if is_installed and status.st_size < 16 * MIB:
                repoint(new, remap)


def repoint(path: str, remap: Remapping) -> None:
    """Rewrites a file of a kind in which installers record paths."""
    if _POINTER.search(path) and b"\0" not in (data := Path(path).read_bytes()):
        before = os.fsdecode(data)
        if (text := remap(before)) != before:
            files.replace(path, os.fsencode(_startable(text, before)), stat.S_IMODE(os.stat(path).st_mode))


def _startable(script: str, before: str) -> str:
    """The kernel cuts a #! line at a space, or if it is long. These lines mean the same to sh and Python."""
    first, _, rest = script.partition("\n")
    is_too_much = " " in first or len(first) > _LONGEST_SHEBANG
    if is_too_much and re.match(r"#!\S+/(?:python|pypy)[\d.]*\n", before):
        return f'#!/bin/sh\n""":"\nexec {shlex.quote(first[2:])} "$0" "$@"\n"""\n{rest}'
    return script


def _copy(old: str, new: str, cloner: Cloner, *, may_link: bool) -> None:
    if cloner.clone(old, new):
        shutil.copystat(old, new)
        return
    if may_link:
        with suppress(OSError), open(old, "rb") as file:
            if b"\0" in file.read(8 * KIB) and not old.endswith((".db", ".sqlite", ".sqlite3")):
                os.link(old, new)
                return
    shutil.copy2(old, new)
