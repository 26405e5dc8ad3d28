"""Answers a script's questions about the user's repository, without ever writing to it.

In a subfolder of a repository, the answers cover that subfolder, and paths are relative to it.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio.to_thread

from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import Limits, size
from fanfold.workspace import children, files

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path

PATCH_OPTIONS = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", "--unified=3"),
    *("--inter-hunk-context=0", "--diff-algorithm=myers", "--indent-heuristic", "--submodule=short"),
)
_DIFF_SETTINGS = ("diff.autoRefreshIndex=true", "diff.suppressBlankEmpty=false", "core.splitIndex=false")


async def changed_files(root: Path, base: str | None) -> list[str]:
    """Against HEAD, untracked files included; or against `base`, tracked files only. A rename gives both paths."""
    paths = (await _diff(root, base, ["--name-only", "-z", "--no-renames"], ".")).paths
    if not base:
        untracked = await _git(root, "ls-files", "-z", "--others", "--exclude-standard")
        paths += [path.rstrip("/") for path in untracked.paths if not _is_temporary(path)]
    return sorted(set(paths))


async def diff(root: Path, base: str | None, path: str | None, limits: Limits) -> str:
    """Tracked files as they are now, staged or not, against `base` or HEAD."""
    patch = bytearray()

    def keep(chunk: bytes) -> None:
        patch.extend(chunk)
        if len(patch) > limits.git_diff_bytes:
            raise CallFailed(
                "WorldReadCapExceeded",
                f"The diff is over the limit of {size(limits.git_diff_bytes)} (git_diff_bytes). "
                "List the paths with git.changedFiles, and ask for one at a time with git.diff(base, path).",
            )

    await _diff(root, base, [*PATCH_OPTIONS, "--find-renames"], _pathspec(root, path), keep)
    return patch.decode(errors="replace")


async def revision(root: Path, base: str) -> str | None:
    """The commits that `base` stands for now."""
    try:
        return (await _git(root, "rev-parse", "--revs-only", base, "--")).line if not base.startswith("-") else None
    except CallFailed:
        return None


async def status(root: Path) -> dict[str, Any]:
    prefix = (await _git(root, "rev-parse", "--show-prefix")).line
    options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames")
    result: dict[str, Any] = {}
    staged, unstaged, untracked = [], [], []
    for record in (await _git(root, "status", *options, "--", ".")).paths:
        if record.startswith("# branch.head ") and not record.endswith(" (detached)"):
            result["branch"] = record.split(" ", 2)[2]
        elif record[0] == "?" and not _is_temporary(record[2:]):
            untracked.append(record[2:].removeprefix(prefix).rstrip("/"))
        elif record[0] == "u":  # a conflict still needs work in the file
            unstaged.append(record.split(" ", 10)[10].removeprefix(prefix))
        elif record[0] == "1":
            path = record.split(" ", 8)[8].removeprefix(prefix)
            if record[2] != ".":
                staged.append(path)
            if record[3] != ".":
                unstaged.append(path)
    clean = not (staged or unstaged or untracked)
    return result | {
        "clean": clean,
        "staged": sorted(staged),
        "unstaged": sorted(unstaged),
        "untracked": sorted(untracked),
    }


async def log(root: Path, count: float | None, limits: Limits) -> list[dict[str, str]]:
    """The latest commits, newest first; by default 20."""
    if count is None:
        count = min(20, limits.git_log_commits)
    if count < 0 or count % 1 != 0:
        raise CallFailed("InvalidArgument", f"git.log takes a whole number of commits, not {count}.")
    if count > limits.git_log_commits:
        raise CallFailed(
            "WorldReadCapExceeded",
            f"{count:.0f} commits is over the limit of {limits.git_log_commits} (git_log_commits). "
            'Ask for fewer, or use world.run("git", ["log", ...]).',
        )
    options = ("-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%x00%s%x00%an%x00%aI", "--ignore-missing")
    found = await _git(root, "log", *options, f"--max-count={int(count)}", "HEAD", "--")
    fields = found.output.decode(errors="replace").split("\0")[:-1]
    keys = ("hash", "subject", "author", "date")
    return [dict(zip(keys, fields[at : at + 4], strict=True)) for at in range(0, len(fields), 4)]


async def _diff(
    root: Path, base: str | None, options: Sequence[str], path: str, sink: Callable[[bytes], None] | None = None
) -> children.Exit:
    if base and base.startswith("-"):
        raise CallFailed("InvalidArgument", f"{base!r} is not a revision. Give a branch, a tag or a commit.")
    index = root / (await _git(root, "rev-parse", "--git-path", "index")).line
    if not base:
        born = (await children.git(root, "rev-parse", "--quiet", "--verify", "HEAD")).code == 0
        base = "HEAD" if born else (await _git(root, "hash-object", "-t", "tree", os.devnull)).line
    # `git diff` rewrites the index to refresh it, even with optional locks off, so it gets a copy.
    with tempfile.TemporaryDirectory(prefix="fanfold-") as folder:
        with suppress(FileNotFoundError):
            await anyio.to_thread.run_sync(shutil.copy2, index, f"{folder}/index")
        command = [*children.settings(*_DIFF_SETTINGS), "diff", "--relative", f"-O{os.devnull}", *options]
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_LITERAL_PATHSPECS": "1"}
        return await _git(root, *command, base, "--", path, env=env, sink=sink)


async def _git(
    root: Path, *args: str, env: Mapping[str, str] | None = None, sink: Callable[[bytes], None] | None = None
) -> children.Exit:
    try:
        done = await children.git(root, *args, env=env, sink=sink)
    except OSError as error:
        raise CallFailed("GitFailed", f"Cannot run git: {error.strerror}. Install git and put it on PATH.") from None
    except ValueError:
        raise CallFailed("InvalidArgument", "The revision holds a character that git cannot take.") from None
    if "not a git repository" in done.complaint and done.code:
        raise CallFailed("GitFailed", f"{root} is not in a git repository. Run `git init` there, or use files.glob.")
    if done.code:
        hint = "\nCheck its spelling, and that it has been fetched." if "bad revision" in done.complaint else ""
        raise CallFailed("GitFailed", f"git failed: {done.complaint or f'exit status {done.code}'}{hint}")
    return done


def _pathspec(root: Path, path: str | None) -> str:
    """Git tracks a symlink itself, so only the folders on the way to it are resolved."""
    if not path:
        return "."
    folder, name = os.path.split(path)
    if "\0" not in path and os.path.islink(root / path):
        return f"{files.resolve(root, folder or '.')[1]}/{name}"
    return files.resolve(root, path)[1]


def _is_temporary(path: str) -> bool:
    return os.path.basename(path).startswith(files.TEMP_PREFIX)
