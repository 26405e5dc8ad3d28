"""Sorts out what a rehearsed command wrote: its work, and what it only left for the commands that follow it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync

from fanfold.contract.changes import Changes
from fanfold.workspace import repository
from fanfold.workspace.rehearsing.scenes import Scene
from fanfold.workspace.snapshots.objects import Objects

FILES, TEMPORARY = "files", "tmp"
_OF_TOOLS = re.compile(r"pytest-of-.*|node-compile-cache|v8-compile-cache.*|(?:jest|tsx|go-build|hsperfdata)[-_\d].*")


class Aftermath(NamedTuple):
    wrote: Changes
    built: list[str]
    """The ignored files that it wrote, and with a trailing slash the empty folders that it made."""
    has_temporary: bool
    left: Path | None
    """All that it and the earlier commands left: ignored files and empty folders in FILES, and TEMPORARY.

    None if it added nothing to that.
    """


async def gather(
    objects: Objects, scene: Scene, touched: Mapping[str, Path | None], temporary: Path, left: Path
) -> Aftermath:
    new = [path for path, where in touched.items() if where and path[-1] != "/" and path not in scene.files]
    built = await repository.ignored_among(scene.root, new)

    def sort_out() -> Aftermath:
        wrote: Changes = {}
        for path, where in touched.items():
            if path[-1] != "/" and path not in built:
                after = objects.version(str(where), where.lstat(), keep=True) if where else None
                wrote |= {path: (scene.files.get(path), after)} if after != scene.files.get(path) else {}
        empty = [path for path, where in touched.items() if path[-1] == "/" and where and not any(where.iterdir())]
        scraps = [path for path in temporary.iterdir() if not _OF_TOOLS.fullmatch(path.name)]
        has_temporary = _differs(scraps, scene.left and scene.left.with_name(TEMPORARY))
        if not (built or empty or has_temporary):
            return Aftermath(wrote, [], False, None)
        if scene.left:
            shutil.copytree(scene.left, left / FILES, symlinks=True, copy_function=os.link)
        for folder in (FILES, TEMPORARY, *(f"{FILES}/{path}" for path in empty)):
            (left / folder).mkdir(parents=True, exist_ok=True)
        for path in built:
            (left / FILES / path).parent.mkdir(parents=True, exist_ok=True)
            os.replace(str(touched[path]), left / FILES / path)
        for scrap in scraps:
            if not (scrap.is_socket() or scrap.is_fifo()):
                scrap.rename(left / TEMPORARY / scrap.name)
        return Aftermath(wrote, sorted([*built, *empty]), has_temporary, left)

    return await run_sync(sort_out)


def _differs(scraps: list[Path], before: Path | None) -> bool:
    """Whether a temporary folder has been written to. It began as a copy of `before`, times and all."""

    def stamps(tops: Iterable[Path]) -> set[tuple[str, int, int]]:
        found = ((path.relative_to(top.parent), path.lstat()) for top in tops for path in (top, *top.rglob("*")))
        return {(str(path), status.st_size, status.st_mtime_ns) for path, status in found}

    return stamps(scraps) != stamps(before.iterdir() if before else ())
