"""Works out how to take a chain's work out of the workspace, keeping what anyone else has done there."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import ANY_FILE, Changes, Version
from fanfold.contract.entries import Rewinding, Wrote
from fanfold.contract.errors import Refused
from fanfold.contract.patches import Presence
from fanfold.contract.values import listing
from fanfold.host import blame
from fanfold.host.chains import Chain
from fanfold.host.starts import Start
from fanfold.workspace import checkouts, leftovers, repository
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.patching import Clash


class _Patch(NamedTuple):
    before: Version
    after: Version
    is_out: bool
    """Whether a rewind has taken it out already. Only an undo can have brought it back."""


async def prepare(start: Start, chain: Chain, snapshots: Path, *, asked: bool) -> None:
    """Has an amend rewind if it was asked to, or if it must to finish a rewind. Raises Refused."""
    if asked and chain.history.sources:
        start.rewinding = await plan(chain, start.workspace, snapshots)
    elif _is_unfinished(chain):
        with suppress(Refused):
            start.rewinding = await plan(chain, start.workspace, snapshots)
            start.notices.append("The last rewind ended with work still out of the files, so this amend rewinds too.")


def _is_unfinished(chain: Chain) -> bool:
    """Whether the latest run was a rewind that ended with work still out of the files."""
    latest = next((source.run for source in reversed(chain.history.sources.values())), None)
    if not (latest and latest.rewinding) or (latest.ended and latest.ended.status == "completed"):
        return False
    if not (latest.ended and latest.ended.status == "errored"):
        return True
    writes = (fact for _, fact in latest.files[WORKSPACE].log if isinstance(fact, Wrote) and fact.calls)
    return bool(latest.rewinding.changes.keys() - {path for wrote in writes for path in wrote.changes})


async def plan(chain: Chain, root: Path, snapshots: Path) -> Rewinding:
    """Changes nothing. Raises Refused."""
    runs = [source.run for source in chain.history.sources.values()]
    if blind := [run.id for run in runs if ANY_FILE in run.files[WORKSPACE].own]:
        advice = "Revert by hand, and start a new run."
        raise Refused("Conflict", f"Nothing was rewound, because run {blind[0]} could take no snapshot. {advice}")
    store, (patches, permissions) = Store(snapshots), await run_sync(_patches, chain)
    by_git = await checkouts.brought_by_git(root, set(patches), runs[0].started) if runs else set()
    changes, conflicts = await run_sync(_take_out, store, root, patches, by_git)
    ignored = await repository.ignored_among(root, conflicts)
    if conflicts := [path for path in conflicts if path not in ignored and not leftovers.is_product(path)]:
        message = (
            f"Nothing was rewound, because the lines that the chain changed have been edited since in "
            f"{listing(conflicts)}. Amend without --rewind to keep those edits, or put these files back as the chain "
            "left them or found them."
        )
        raise Refused("Conflict", message)
    return Rewinding(changes, {path: mode for path, mode in permissions.items() if path in changes})


def _patches(chain: Chain) -> tuple[dict[str, list[_Patch]], dict[str, int]]:
    """By path, oldest first. Writes that follow on from each other are one patch."""
    sources = chain.history.sources.values()
    rewinds = (time for one in sources for time, fact in one.run.files[WORKSPACE].log if getattr(fact, "rewind", False))
    last_rewind, permissions = max(rewinds, default=0), dict[str, int]()
    writes: list[tuple[float, str, Version, Version]] = []
    for source in sources:
        if source.run.files[WORKSPACE].own:
            own = blame.of(chain.runs[source.run.id])
            writes, permissions = writes + own.writes, own.permissions | permissions
    patches: defaultdict[str, list[_Patch]] = defaultdict(list)
    for time, path, before, after in sorted(writes, key=lambda write: write[0]):
        known, patch = patches[path], _Patch(before, after, time < last_rewind)
        if known and (known[-1].after, known[-1].is_out) == (before, patch.is_out):
            patch = patch._replace(before=known.pop().before)
        known.append(patch)
    return patches, permissions


def _take_out(
    store: Store, root: Path, patches: dict[str, list[_Patch]], by_git: set[str]
) -> tuple[Changes, list[str]]:
    changes: Changes = {}
    conflicts = []
    for path, known in sorted(patches.items()):
        now = clean = store.version(root, path)
        try:
            for at, (before, after, is_out) in reversed(list(enumerate(known))):
                found = store.patching.presence(before, after, clean) if before != after else Presence.ABSENT
                is_undone = any(
                    store.patching.presence(p.before, after, clean) is Presence.ABSENT for p in known[: at + 1]
                )
                if found is Presence.THERE or not (
                    is_out or is_undone or (found is Presence.REPLACED and path in by_git)
                ):
                    clean = store.patching.apply((after, before), clean)
        except Clash:
            conflicts.append(path)
        else:
            is_kept = all(store.objects.contents(version) is not None for version in (now, clean) if version)
            changes |= {path: (now, clean)} if now != clean and is_kept else {}
    return changes, conflicts
