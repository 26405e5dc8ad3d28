"""How the state of a workspace's files is written down."""

from typing import TypeAlias

Version: TypeAlias = str | None
"""One state of one path, opaque and equal exactly when contents and mode are. None: the path is absent."""

Changes: TypeAlias = dict[str, tuple[Version, Version]]
"""Workspace-relative paths, each with its version before and after."""

HEAD = ".git/HEAD"
INDEX = ".git/index"
GIT_STATE = (HEAD, INDEX)
"""The user's commit and staged files count as two paths, which are never restored."""
