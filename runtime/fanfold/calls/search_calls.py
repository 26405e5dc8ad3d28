"""The calls that start a program to look something up: globs, greps, git and jq."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from fanfold.calls.port import Awaited, Handler, Laid, Serving
from fanfold.contract.calls import Call
from fanfold.contract.entries import Saw
from fanfold.contract.kinds import of_git
from fanfold.contract.kinds.of_files import GLOB, GREP, GlobArgs, GrepArgs
from fanfold.contract.kinds.of_git import GitArgs
from fanfold.contract.kinds.of_verify import JQ, JqArgs
from fanfold.contract.kinds.traits import A
from fanfold.workspace import git, search
from fanfold.workspace.predicates import jq_problem


def handlers(at_once: int) -> list[Handler]:
    slots = anyio.Semaphore(at_once, fast_acquire=True)

    def queued(look: Callable[[Call[A], Serving], Awaitable[Any]]) -> Callable[[Call[A], Serving], Awaitable[Any]]:
        async def serve(call: Call[A], run: Serving) -> Any:
            async with slots:
                # A fetch moves a branch without touching any path, so an amend must know where the base stood.
                if (base := call.sight.base) and (commits := await run.place.revision(base)):
                    run.note(Saw(base=commits))
                return await look(call, run)

        return serve

    return [
        Awaited(GLOB, queued(_glob), update=_glob_again),
        Awaited(GREP, queued(_grep), update=_grep_again),
        Awaited(of_git.CHANGED_FILES, queued(_changed_files)),
        Awaited(of_git.DIFF, queued(_diff)),
        Awaited(of_git.STATUS, queued(_status)),
        Awaited(of_git.LOG, queued(_log)),
        Awaited(JQ, queued(_jq)),
    ]


async def _glob(call: Call[GlobArgs], run: Serving, only: set[str] | None = None) -> list[str]:
    return await search.glob(run.place.root, call.args["pattern"], run.limits, only=only)


async def _glob_again(
    call: Call[GlobArgs], run: Serving, recorded: list[str], paths: set[str], laid: Laid
) -> list[str]:
    found = [*await _glob(call, run, paths - laid.keys()), *(path for path in laid if laid[path] is not None)]
    merged = sorted([*(path for path in recorded if path not in paths), *found])
    # A whole search rejects in the usual words.
    return await _glob(call, run) if len(merged) > run.limits.glob_paths else merged


async def _grep(call: Call[GrepArgs], run: Serving, only: set[str] | None = None) -> list[dict[str, Any]]:
    return await search.grep(run.place.root, call.args["pattern"], call.args.get("glob"), run.limits, only=only)


async def _grep_again(
    call: Call[GrepArgs], run: Serving, recorded: list[dict[str, Any]], paths: set[str], laid: Laid
) -> list[dict[str, Any]]:
    merged = [*(hit for hit in recorded if hit["path"] not in paths), *await _grep(call, run, paths - laid.keys())]
    if contents := {path: content for path, content in laid.items() if content}:
        merged += await search.grep_contents(call.args["pattern"], contents, run.limits)
    merged.sort(key=lambda hit: (hit["path"], hit["line"]))
    over = len(merged) > run.limits.grep_matches or sum(len(hit["text"]) for hit in merged) > run.limits.grep_bytes
    return await _grep(call, run) if over else merged


async def _changed_files(call: Call[GitArgs], run: Serving) -> list[str]:
    return await git.changed_files(run.place.root, call.args.get("base"))


async def _diff(call: Call[GitArgs], run: Serving) -> str:
    return await git.diff(run.place.root, call.args.get("base"), call.args.get("path"), run.limits)


async def _status(call: Call[GitArgs], run: Serving) -> dict[str, Any]:
    return await git.status(run.place.root)


async def _log(call: Call[GitArgs], run: Serving) -> list[dict[str, Any]]:
    return await git.log(run.place.root, call.args.get("count", 20), run.limits)


async def _jq(call: Call[JqArgs], run: Serving) -> str | None:
    return await jq_problem(call.args["filter"], call.args["text"])
