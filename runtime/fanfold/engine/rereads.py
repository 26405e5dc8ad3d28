"""Looks again at a matched read whose answer may have changed in a way that needs git or a search to tell."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from fanfold.contract.calls import Call
from fanfold.contract.limits import Limits
from fanfold.engine import reads
from fanfold.replay.history import Offer
from fanfold.replay.sight import searched
from fanfold.workspace import git, listing


class Doubt(NamedTuple):
    reason: str
    settle: bool
    """Whether to make the call again. If not, it is reused as unchecked."""


async def doubt(call: Call, offer: Offer, root: Path, live_process: str | None) -> Doubt | None:
    """What snapshots cannot show. `live_process` names a command or an ask that has run live in this folder."""
    stood = (offer.recorded.trace or offer.trace).base
    if stood and await git.revision(root, call.args["base"]) != stood:
        # A killed run may have moved it itself, by a commit or a push, and an amend must not pay again for that.
        return Doubt(f"{call.args['base']} has moved", settle=offer.source.record.ended is not None)
    for pattern, _ in searched(call):
        if live_process and pattern and await listing.names_ignored(root, pattern):
            return Doubt(f"it searches files that git ignores, which {live_process} may have written", settle=True)
    return None


async def search_again(call: Call, root: Path, limits: Limits, recorded: list[Any], paths: set[str]) -> list[Any]:
    """A recorded glob or grep, with its results for `paths` brought up to date."""
    fresh = await reads.look(call, root, limits, paths)
    if call.kind == "glob":
        merged: list[Any] = sorted([*(path for path in recorded if path not in paths), *fresh])
        over = len(merged) > limits.glob_paths
    else:
        merged = [*(hit for hit in recorded if hit["path"] not in paths), *fresh]
        merged.sort(key=lambda hit: (hit["path"], hit["line"]))
        over = len(merged) > limits.grep_matches or sum(len(hit["text"]) for hit in merged) > limits.grep_bytes
    # A whole search rejects in the usual words.
    return list(await reads.look(call, root, limits)) if over else merged
