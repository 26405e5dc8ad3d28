"""Finds out whether the state folder is on a network file system, where locks and SQLite cannot be relied on."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

_NETWORKED = re.compile(
    r"(?:fuse\.)?(?:nfs\d?|cifs|smb(?:fs|3)?|afpfs|afs|9p|drvfs|ceph(?:fs|-fuse)?|glusterfs|lustre|gpfs|beegfs|sshfs"
    r"|davfs2?|webdav|rclone|s3fs|gcsfuse|juicefs|vboxsf)"
)


@cache
def warning(home: Path) -> str | None:
    import psutil

    try:
        mounts = [mount for mount in psutil.disk_partitions(all=True) if home.is_relative_to(mount.mountpoint)]
    except OSError:
        return None
    # Of two at one path, the later covers the earlier.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    if mount is None or not _NETWORKED.fullmatch(mount.fstype):
        return None
    return (
        f"The state folder {home} is on a network file system ({mount.fstype}). Locks may not hold there, so a journal "
        "can be damaged and a `once` command can run twice. Set FANFOLD_HOME to a folder on a local disk."
    )
