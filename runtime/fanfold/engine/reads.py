"""The calls that only look at files or at git."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fanfold.contract.calls import Call
from fanfold.contract.limits import Limits
from fanfold.journal import Journal
from fanfold.workspace import files, git, search


def at_once(call: Call, root: Path, limits: Limits, seen: list[str]) -> Any:
    """`read` and `exists`, which take less time than handing them to a task would. Adds the real path to `seen`."""
    path = call.args["path"]
    if call.kind == "exists":
        found = files.exists(root, path)
        seen.append(files.resolve(root, path)[1] if found or not _is_plain(path) else path)
        return found
    seen.append(files.resolve(root, path)[1])
    return files.read_text(root, path, limits.file_bytes)


def _is_plain(path: str) -> bool:
    return not path.startswith("/") and "./" not in path and "//" not in path


async def look(call: Call, root: Path, limits: Limits, only: set[str] | None = None) -> Any:
    args = call.args
    match call.kind:
        case "glob":
            return await search.glob(root, args["pattern"], limits, only=only)
        case "grep":
            return await search.grep(root, args["pattern"], args.get("glob"), limits, only=only)
        case "git.changedFiles":
            return await git.changed_files(root, args.get("base"))
        case "git.diff":
            return await git.diff(root, args.get("base"), args.get("path"), limits)
        case "git.status":
            return await git.status(root)
    return await git.log(root, args.get("count", 20), limits)


async def note_bases(calls: Sequence[Call], root: Path, journal: Journal) -> None:
    """A fetch moves a branch without touching any path, so an amend must know where each call's base stood."""
    bases = {call.args.get("base") for call in calls}
    stands = {base: await git.revision(root, base) for base in bases if base}
    for call in calls:
        if commits := stands.get(call.args.get("base")):
            journal.append("saw", {"base": commits}, call.n)
