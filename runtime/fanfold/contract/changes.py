"""How the state of a workspace's files is written down."""

from typing import TypeAlias

Version: TypeAlias = str | None
"""One state of one path, opaque and equal exactly when contents and mode are. None: the path is absent."""

Changes: TypeAlias = dict[str, tuple[Version, Version]]
"""Workspace-relative paths, each with its version before and after."""

LINK = "120000"
"""The mode with which a symlink's version begins."""

HEAD = ".git/HEAD"
INDEX = ".git/index"
GIT_STATE = (HEAD, INDEX)
"""The user's commit and staged files count as two paths, which are never restored."""

ANY_FILE = ".git/(any file)"
"""Stands for whatever may have changed in a workspace that could not be snapshotted."""


def is_file(path: str) -> bool:
    return path != ANY_FILE and path not in GIT_STATE


def is_link(version: Version) -> bool:
    return version is not None and version.startswith(LINK)


def spoken(path: str) -> str:
    """A path as a message names it."""
    return {HEAD: "git's HEAD", INDEX: "git's index", ANY_FILE: "any file (there is no snapshot)"}.get(path, path)
