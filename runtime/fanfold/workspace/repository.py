"""Finds the git repository that governs a folder, and makes stand-ins for folders that have none."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fanfold.workspace import children


@dataclass(frozen=True)
class Repository:
    git_dir: Path
    common_dir: Path
    """Differs from `git_dir` in a linked worktree."""
    top: Path
    prefix: str
    """The folder's path from `top`, with a trailing slash; empty at the top."""


def may_be_in_repository(folder: Path) -> bool:
    return any(os.path.lexists(f"{parent}/.git") for parent in (folder, *folder.parents))


async def locate(folder: Path) -> Repository | None:
    """The repository whose work tree holds `folder`. Raises OSError without git."""
    if not may_be_in_repository(folder):
        return None
    questions = ("--absolute-git-dir", "--git-common-dir", "--show-toplevel")
    found = await children.git(folder, "rev-parse", *questions)
    if found.code:
        return None
    answers = found.line.split("\n")
    if len(answers) != len(questions):  # a newline in a folder's name
        answers = [(await children.git(folder, "rev-parse", question)).line for question in questions]
    git_dir, common_dir, top = ((folder / answer).resolve() for answer in answers)
    if not folder.is_relative_to(top):
        return None
    return Repository(git_dir, common_dir, top, "" if top == folder else f"{folder.relative_to(top)}/")


async def objection(folder: Path) -> str | None:
    """What git says against a repository that it will not work in, such as another user's."""
    if not may_be_in_repository(folder) or not shutil.which("git"):
        return None
    found = await children.git(folder, "rev-parse", "--git-dir")
    if not found.code or "not a git repository (or any" in found.complaint:
        return None
    return " ".join(found.complaint.removeprefix("fatal: ").replace("\nTo ", ". To ").split())


async def disowns(repository: Repository) -> bool:
    """Whether the repository ignores the whole folder, as one in a home folder often does.

    Its ignore rules would then hide every file, so the folder is better treated as a plain one.
    """
    if not repository.prefix:
        return False
    return (await children.git(repository.top, "check-ignore", "-q", f"./{repository.prefix[:-1]}")).code == 0


async def governing(folder: Path) -> Repository | None:
    """The repository whose ignore rules and history are the folder's."""
    found = await locate(folder)
    return None if found is None or await disowns(found) else found


async def rules_environment(folder: Path, cleanup: ExitStack) -> dict[str, str]:
    """Lets git apply its ignore rules in a folder that has no repository."""
    if await governing(folder):
        return {}
    stand_in = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fanfold-"))
    make_stand_in(Path(stand_in))
    return {"GIT_DIR": stand_in, "GIT_WORK_TREE": str(folder)}


async def ignored_among(root: Path, paths: list[str]) -> set[str]:
    """Those that an ignore rule covers, whether they exist or not."""
    if not paths:
        return set()
    with ExitStack() as cleanup:
        env = await rules_environment(root, cleanup)
        # Git refuses to judge a path beyond a symlink, as a worktree's shared folders are.
        linked = {path for path in paths if any((root / above).is_symlink() for above in Path(path).parents)}
        asked = os.fsencode("".join(f"./{path}\0" for path in paths if path not in linked))
        done = await children.git(root, "check-ignore", "--no-index", "-z", "--stdin", env=env, stdin=asked)
    return linked | {path.removeprefix("./") for path in done.paths}


def rule_for(path: str) -> str:
    """The ignore rule that matches just this path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path)


def make_stand_in(git_dir: Path) -> None:
    """Fill an empty folder with the least that git takes for a repository."""
    for name in ("objects", "refs", "info"):
        (git_dir / name).mkdir()
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
