"""Lists the paths that a glob covers, leaving out what git ignores unless the glob names it.

Git itself applies the ignore rules. ripgrep's imitation of them hides tracked files, and is only the fallback.
"""

from __future__ import annotations

import os
import shutil
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold import assets
from fanfold.contract import globs
from fanfold.contract.errors import CallFailed
from fanfold.contract.values import shorten
from fanfold.workspace import children, files, repository

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Take = Callable[[list[str]], None]

_LONGEST_GLOB = 16_384


def ripgrep() -> list[str]:
    return [shutil.which("rg") or str(assets.path("rg")), "--no-config", "--no-messages"]


def check(root: Path, pattern: str) -> None:
    """Refuse a glob that could not mean files in the workspace."""
    try:
        if len(pattern) > _LONGEST_GLOB:
            raise ValueError(f"it has over {_LONGEST_GLOB:,} characters")
        if b"\0" in os.fsencode(pattern):
            raise ValueError("no file name holds a NUL")
        choices = globs.alternatives(pattern)
        if sum(map(len, choices)) > 4 * _LONGEST_GLOB:  # Compiling it would hold up the event loop.
            raise ValueError(f"its braces multiply out to over {4 * _LONGEST_GLOB:,} characters")
    except ValueError as error:
        message = f"Cannot use the glob {shorten(pattern, 200)!r}: {error}. Simplify it."
        raise CallFailed("InvalidArgument", message) from None
    for choice in choices:
        if choice.startswith(f"{root}/"):
            relative = choice.removeprefix(f"{root}/")
            raise CallFailed("InvalidArgument", f"A glob is relative to the workspace. Write {relative!r}.")
        if choice.startswith("/") or ".." in map(globs.literal, choice.split("/")):
            message = f"The glob {pattern!r} may lead outside the workspace. Write it with no leading `/` and no `..`."
            raise CallFailed("OutsideWorkspace", message)


async def covered(root: Path, pattern: str, take: Take, *, anywhere: bool) -> None:
    """Pass `take` the covered paths in batches. Some may come twice, be gone, or not be files."""
    matches = globs.matcher(pattern, anywhere).match

    def sift(paths: list[str]) -> None:
        take([path for path in paths if matches(path) and _is_searchable(path)])

    named, starts = set(), set()
    for choice in [""] if anywhere and pattern.startswith("!") else globs.alternatives(pattern):
        start = globs.spelled(choice)[0]
        named.add(start)
        starts.add("" if anywhere and "/" not in choice.rstrip("/") else start)
    real = files.RealFolders(root)
    sift(list(named - {""}))
    owners: dict[str, list[str]] = defaultdict(list)
    for folder in named | starts:
        if not folder or (real.lead_to(f"{folder}/") and _is_searchable(folder)):
            owners[_owner(root, folder)].append(folder)
    for owner, folders in owners.items():
        await _list(root, owner, [folder[len(owner) :] or "." for folder in folders], sift)


async def names_ignored(root: Path, pattern: str) -> bool:
    """Whether a glob reaches files that git ignores."""
    if not shutil.which("git"):
        return False
    for named in {globs.spelled(choice)[0] for choice in globs.alternatives(pattern)} - {""}:
        owner = _owner(root, named)
        with ExitStack() as cleanup:
            env = await repository.rules_environment(root / owner, cleanup)
            if await _ignored(root / owner, [named[len(owner) :]], env):
                return True
    return False


def _is_searchable(path: str) -> bool:
    return ".git" not in path.split("/") and files.TEMP_PREFIX not in path


def _owner(root: Path, folder: str) -> str:
    """The innermost nested repository above `folder`, with a trailing slash; empty if there is none."""
    while folder := folder.rpartition("/")[0]:
        if os.path.lexists(f"{root}/{folder}/.git"):
            return f"{folder}/"
    return ""


async def _list(root: Path, owner: str, folders: list[str], take: Take) -> None:
    """List `folders`, which are relative to `owner`, by that repository's rules."""
    cwd = root / owner
    nested: list[str] = []

    def take_plain(paths: list[str]) -> None:
        take([owner + path.removeprefix("./") for path in paths])

    def take_tagged(records: list[str]) -> None:
        paths = [record[2:] if record[0] == "?" else record.partition("\t")[2] for record in records]
        for record, path in zip(records, paths, strict=True):
            if path.endswith("/") or (record[0] != "?" and record.startswith("160000", 2)):
                nested.append(f"{owner}{path.rstrip('/')}/")
        take_plain(paths)

    if not shutil.which("git"):
        await _walk(cwd, folders, take_plain, "--no-ignore-dot", "--no-require-git")
        return
    with ExitStack() as cleanup:
        env = await repository.rules_environment(cwd, cleanup)
        ignored = await _ignored(cwd, [folder for folder in folders if folder != "."], env)
        if ignored:
            await _walk(cwd, ignored, take_plain, "--no-ignore")
        if rest := [folder for folder in folders if folder not in ignored]:
            options = ("-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
            sink = children.Records(b"\0", take_tagged)
            done = await children.git(cwd, "--literal-pathspecs", "ls-files", *options, "--", *rest, env=env, sink=sink)
            if done.code:
                raise CallFailed("GitFailed", f"git could not list the files in {cwd}: {done.complaint}")
    real = files.RealFolders(root)
    for inner in dict.fromkeys(nested):
        if inner != owner and real.lead_to(inner) and os.path.lexists(f"{root}/{inner}.git"):
            await _list(root, inner, ["."], take)


async def _ignored(cwd: Path, folders: list[str], env: dict[str, str]) -> list[str]:
    """The folders in which any new file would be ignored: `dist/` and `dist/*` both say that."""
    if not folders:
        return []
    probes = {f"./{folder}/any-file": folder for folder in folders}
    asked = os.fsencode("".join(f"{probe}\0" for probe in probes))
    done = await children.git(cwd, "check-ignore", "--no-index", "-z", "--stdin", env=env, stdin=asked)
    return [probes[probe] for probe in done.paths]


async def _walk(cwd: Path, folders: Iterable[str], take: Take, *options: str) -> None:
    paths = [folder if folder == "." else f"./{folder}" for folder in folders]
    argv = [*ripgrep(), "--files", "--null", "--hidden", "--glob=!.git", *options, *paths]
    await children.run(argv, cwd, sink=children.Records(b"\0", take))
