"""Lists the files on disk, whatever git thinks of them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator

from fanfold.workspace import files, leftovers


def beneath(root: str, top: str, enters: Callable[[str], bool] | None = None) -> Iterator[tuple[str, bool]]:
    """Each file and symlink at or under `top`, nearest first, with whether it is a symlink.

    A folder that is not entered is given with a trailing slash. By default those are caches and what is installed.
    """
    enters = enters or (lambda folder: holds_work(root, folder))
    if top and (os.path.islink(full := f"{root}/{top}") or not os.path.isdir(full)):
        yield from [(top, os.path.islink(full))] if os.path.lexists(full) else []
        return
    pending = deque([f"{top}/" if top else ""])
    while pending:
        if (folder := pending.popleft()) and not enters(folder):
            yield folder, False
            continue
        try:
            with os.scandir(f"{root}/{folder}") as found:
                entries = [entry for entry in found if entry.name != ".git" and files.TEMP_PREFIX not in entry.name]
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{folder}{entry.name}/")
            else:
                yield folder + entry.name, entry.is_symlink()


def holds_work(root: str, folder: str) -> bool:
    return not leftovers.is_remade(folder) and not os.path.exists(f"{root}/{folder}pyvenv.cfg")
