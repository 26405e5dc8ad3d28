"""Puts recorded versions back into a folder."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from fanfold.contract.changes import GIT_STATE, LINK
from fanfold.contract.errors import FanfoldError
from fanfold.workspace import files
from fanfold.workspace.snapshots.objects import EXECUTABLE, Objects, not_kept

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from fanfold.contract.changes import Version


def restore(objects: Objects, root: Path, versions: Mapping[str, Version], permissions: Mapping[str, int]) -> None:
    """Whatever can be foreseen to fail does so before any file changes."""
    versions = {path: version for path, version in versions.items() if path not in GIT_STATE}
    wanted = {path: version for path, version in versions.items() if version is not None}
    removed = versions.keys() - wanted.keys()
    for path in versions:
        if {"", ".", "..", ".git"} & set(path.casefold().split("/")):
            raise FanfoldError("OutsideWorkspace", f"Cannot restore {path!r}: it is not one of the workspace's files.")
    for path, version in wanted.items():
        if objects.contents(version) is None:
            raise not_kept(repr(path))
        if blocker := obstacle(root, path, removed):
            message = f"Cannot restore {path!r}: {blocker!r} is in its way. Move that aside, and try again."
            raise FanfoldError("RestoreFailed", message)
    try:
        real = files.RealFolders(root)
        for path in removed:
            if real.lead_to(path):
                _remove(root, path)
        for path, version in wanted.items():
            _write(root, path, version.partition(":")[0], objects.contents(version) or b"", permissions.get(path))
    except OSError as error:
        message = f"Cannot restore {path!r}: {error.strerror}. Other files may be back already. Fix that and try again."
        raise FanfoldError("RestoreFailed", message) from None


def obstacle(root: Path, path: str, removed: set[str]) -> str | None:
    """A file that is to stay, where `path` needs a folder or inside a folder that is where `path` must be."""
    names = path.split("/")
    for depth in range(1, len(names) + 1):
        step = "/".join(names[:depth])
        if not _is_folder(root / step):
            return step if step != path and step not in removed and os.path.lexists(root / step) else None
    for folder, folders, leaves in os.walk(root / path):
        for name in (*folders, *leaves):
            inner = os.path.relpath(f"{folder}/{name}", root)
            if inner not in removed and not _is_folder(root / inner):
                return inner
    return None


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _remove(root: Path, path: str) -> None:
    if _is_folder(root / path) or not os.path.lexists(root / path):
        return
    os.unlink(root / path)
    with suppress(OSError):
        while path := path.rpartition("/")[0]:
            os.rmdir(root / path)


def _write(root: Path, path: str, mode: str, data: bytes, permissions: int | None) -> None:
    target = root / path
    # A link that this same restore made may stand where a folder is needed.
    if blocker := obstacle(root, path, set()):
        raise OSError(0, f"{blocker!r} is in its way")
    target.parent.mkdir(parents=True, exist_ok=True)
    if _is_folder(target):
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    if mode == LINK:
        temporary = files.temporary_beside(target)
        os.symlink(data, temporary)
        os.replace(temporary, target)
        return
    # A version records only whether a file is executable, so the file keeps the rest of its permissions.
    with suppress(FileNotFoundError):
        if stat.S_ISREG(present := os.lstat(target).st_mode):
            permissions = stat.S_IMODE(present)
    if permissions is not None and (mode == EXECUTABLE) != bool(permissions & stat.S_IXUSR):
        permissions = permissions | (permissions & 0o444) >> 2 if mode == EXECUTABLE else permissions & ~0o111
    files.replace(target, data, permissions, new_mode=0o777 if mode == EXECUTABLE else 0o666)
