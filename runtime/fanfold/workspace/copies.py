"""Removes the folders that fanfold makes for its own use."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync


async def remove(folder: Path) -> None:
    """A crash part of the way through must not leave what looks like a worktree with files deleted."""
    draft = draft_of(folder)
    await run_sync(delete, draft)
    with suppress(FileNotFoundError):
        folder.rename(draft)
    await run_sync(delete, draft)


def draft_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.draft")


def clear(path: Path) -> None:
    """Removes a file, symlink or folder, if there is one."""
    if path.is_dir() and not path.is_symlink():
        delete(path)
    else:
        path.unlink(missing_ok=True)


def delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # Some tools leave folders read-only.
        with suppress(OSError):
            folder.chmod(0o700)
        for parent, inner, _ in os.walk(folder):
            for name in inner:
                if not os.path.islink(path := f"{parent}/{name}"):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
