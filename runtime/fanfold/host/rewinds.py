"""Works out how to take a chain's work out of the workspace, keeping what anyone else has done there."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import ANY_FILE, INDEX, Changes, Version, is_file
from fanfold.contract.entries import Rewinding, WorktreeState, Wrote
from fanfold.contract.errors import Refused
from fanfold.contract.limits import Limits
from fanfold.contract.patches import Presence
from fanfold.contract.values import listing
from fanfold.host import blame, diffs
from fanfold.host.blame import OwnWrite
from fanfold.host.chains import Chain
from fanfold.host.starts import Start
from fanfold.replay.past import PastRun
from fanfold.workspace import checkouts, files, leftovers, repository
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.patching import Clash, Patching


class _Patch(NamedTuple):
    before: Version
    after: Version
    is_out: bool
    """Whether a rewind has taken it out already. Only an undo can have brought it back."""


async def prepare(start: Start, chain: Chain, snapshots: Path, *, asked: bool) -> None:
    """Has an amend rewind if it was asked to, or if it must to finish a rewind. Raises Refused."""
    if asked and chain.history.sources:
        rewinding = await plan(start, chain, snapshots)
        if landed := sorted(await _landed(chain, start.workspace)):
            start.notices.append(f"The rewind leaves {listing(landed)}, where the chain's work has been committed.")
            latest = [*chain.history.sources.values()][-1].run
            if not (rewinding.changes or await lacking(chain, latest, start.workspace) or _is_unfinished(chain)):
                return  # All of it is there, and to start afresh on top of it would be to do it again.
        start.rewinding = rewinding
        if await _has_staged(chain, start.workspace):
            advice = "If an agent that runs again needs a clean index, `git reset` first."
            start.notices.append(f"A rewind leaves git's index, where the chain has staged changes. {advice}")
    elif _is_unfinished(chain):
        with suppress(Refused):
            start.rewinding = await plan(start, chain, snapshots)
            start.notices.append("The last rewind ended with work still out of the files, so this amend rewinds too.")


async def lacking(chain: Chain, run: PastRun, root: Path) -> list[str]:
    """The paths in which a run left work of its chain that is not there now. What a build makes again is left out."""
    store, files = Store(chain.runs[run.id].snapshots), run.files[WORKSPACE]
    if run.header.dry_run or run.unfinished_rewind or not files.snapshot:
        return []
    writes = sorted((await run_sync(_writes, chain))[0], key=lambda write: write.time, reverse=True)
    found = {write.path: write.before for write in writes if write.time <= run.latest}
    left = await store.lookup(files.snapshot.tree, found) if files.snapshot.tree else {}
    left |= {path: marks[-1].after for path, marks in files.timeline.marks.items() if path in found}
    now = await run_sync(lambda: {path: store.version(root, path) for path in left if left[path] != found[path]})
    by_git = await checkouts.brought_by_git(root, set(now), 0)

    def is_lacking(path: str) -> bool:
        if (presence := store.patching.presence(found[path], left[path], now[path])) is Presence.REPLACED:
            return path in by_git or now[path] is None
        return presence is Presence.ABSENT

    paths = await run_sync(lambda: sorted(filter(is_lacking, now)))
    built = [path for path in paths if leftovers.is_output(path) or leftovers.is_remade(path)]
    return sorted({*paths} - await repository.ignored_among(root, built))


async def _landed(chain: Chain, root: Path) -> set[str]:
    """For a chain that has travelled: the paths in which this checkout's HEAD has its work, as after a merge."""
    runs = [source.run for source in chain.history.sources.values()]
    if not any(run.header.homes for run in runs):
        return set()
    store, patches = Store(chain.runs[runs[-1].id].snapshots), _patches((await run_sync(_writes, chain))[0], 0)

    def has_work(path: str) -> bool:
        now, changes = store.version(root, path), (one for one in patches[path] if one.before != one.after)
        return any(store.patching.presence(one.before, one.after, now) is Presence.THERE for one in changes)

    committed = await checkouts.brought_by_git(root, set(patches), 0)
    committed -= await repository.ignored_among(root, sorted(committed))
    return await run_sync(lambda: set(filter(has_work, filter(is_file, committed))))


def _is_unfinished(chain: Chain) -> bool:
    """Whether the latest run was a rewind that ended with work still out of the files."""
    latest = next((source.run for source in reversed(chain.history.sources.values())), None)
    if not (latest and latest.rewinding) or (latest.ended and latest.ended.status == "completed"):
        return False
    if not (latest.ended and latest.ended.status == "errored"):
        return True
    writes = (fact for _, fact in latest.files[WORKSPACE].log if isinstance(fact, Wrote) and fact.calls)
    return bool(latest.rewinding.changes.keys() - {path for wrote in writes for path in wrote.changes})


async def _has_staged(chain: Chain, root: Path) -> bool:
    if not any(INDEX in source.run.files[WORKSPACE].own for source in chain.history.sources.values()):
        return False
    return bool((users := await repository.locate(root)) and (await checkouts.current(users)).staged)


async def plan(start: Start, chain: Chain, snapshots: Path) -> Rewinding:
    """Changes nothing. Raises Refused."""
    root, runs = start.workspace, [source.run for source in chain.history.sources.values()]
    if blind := [run.id for run in runs if ANY_FILE in run.files[WORKSPACE].own]:
        advice = "Revert by hand, and start a new run."
        raise Refused("Conflict", f"Nothing was rewound, because run {blind[0]} could take no snapshot. {advice}")
    store, (writes, permissions) = Store(snapshots), await run_sync(_writes, chain)
    rewinds = (
        time for run in runs for time, fact in run.files[WORKSPACE].log if isinstance(fact, Wrote) and fact.rewind
    )
    landed = await _landed(chain, root)
    patches = _patches([write for write in writes if write.path not in landed], max(rewinds, default=0))
    now = await run_sync(lambda: {path: store.version(root, path) for path in patches})
    began = 0 if any(run.header.homes for run in runs) else min((run.started for run in runs), default=0)
    by_git = await checkouts.brought_by_git(root, set(patches), began)
    changes, conflicts = await run_sync(_take_out, store, now, patches, by_git)
    ignored = await repository.ignored_among(root, conflicts)
    conflicts = [path for path in conflicts if path not in ignored and not leftovers.is_product(path)]
    edits = {}
    for name, state in {name: state for run in runs for name, state in run.worktrees.items()}.items():
        edits[name], clashing = await _edits_by_hand(store, state, chain, start.settings.limits)
        conflicts += (f'{path} in the worktree "{name}"' for path in clashing)
    if conflicts:
        message = (
            f"Nothing was rewound, because the chain's work cannot be taken out from under later edits to "
            f"{listing(conflicts)}. Amend without --rewind to keep those edits, or put these files back as the chain "
            "left them or found them."
        )
        raise Refused("Conflict", message)
    permissions |= {path: mode for path in changes if (mode := files.permissions(root, path)) is not None}
    permissions = {path: mode for path, mode in permissions.items() if path in changes}
    return Rewinding(changes, permissions, {name: made for name, made in edits.items() if made})


def _writes(chain: Chain) -> tuple[list[OwnWrite], dict[str, int]]:
    """The chain's own, in the workspace, with the permissions of the files that it removed."""
    writes: list[OwnWrite] = []
    permissions: dict[str, int] = {}
    for source in chain.history.sources.values():
        if source.run.files[WORKSPACE].own:
            own = blame.of(chain.runs[source.run.id])
            writes, permissions = writes + own.writes, own.permissions | permissions
    return writes, permissions


async def _edits_by_hand(store: Store, state: WorktreeState, chain: Chain, limits: Limits) -> tuple[Changes, list[str]]:
    """What is in a worktree that no call put there, and the paths in which that cannot be told from their work."""
    if state.discarded or not (moved := await store.diff(state.base, await diffs.tree_of(store, state, limits))):
        return {}, []
    runs = [run for run in chain.history.runs.values() if state.name in run.worktrees]
    runs = runs[max((at for at, run in enumerate(runs) if run.rewinding), default=0) :]
    log = (entry for run in runs if run.worktrees[state.name].base == state.base for entry in run.files[state.name].log)
    wrote = ((time, fact) for time, fact in log if isinstance(fact, Wrote))
    patches = _patches(
        [OwnWrite(time, path, *change, fact.calls) for time, fact in wrote for path, change in fact.changes.items()], 0
    )
    now = {path: after for path, (_, after) in moved.items()}
    changes, conflicts = await run_sync(_take_out, store, now, patches, set[str]())
    clean = now | {path: after for path, (_, after) in changes.items()}
    return {path: (moved[path][0], clean[path]) for path in clean if clean[path] != moved[path][0]}, conflicts


def _patches(writes: list[OwnWrite], last_rewind: float) -> dict[str, list[_Patch]]:
    """By path, oldest first. Writes that follow on from each other are one patch."""
    patches: defaultdict[str, list[_Patch]] = defaultdict(list)
    for time, path, before, after, _ in sorted(writes, key=lambda write: write.time):
        known, patch = patches[path], _Patch(before, after, time < last_rewind)
        if known and (known[-1].after, known[-1].is_out) == (before, patch.is_out):
            patch = patch._replace(before=known.pop().before)
        known.append(patch)
    return patches


def _take_out(
    store: Store, now: dict[str, Version], patches: dict[str, list[_Patch]], by_git: set[str]
) -> tuple[Changes, list[str]]:
    """The changes that do it, and the paths in conflict. A file too large to keep is left as it is."""
    changes: Changes = {}
    conflicts = []
    for path in sorted(now.keys() & patches.keys()):
        try:
            clean = _without(store.patching, patches[path], now[path], by_git=path in by_git)
        except Clash:
            conflicts.append(path)
            continue
        if clean != now[path] and all(store.objects.contents(one) is not None for one in (now[path], clean) if one):
            changes[path] = now[path], clean
    return changes, conflicts


def _without(patching: Patching, patches: list[_Patch], version: Version, *, by_git: bool) -> Version:
    """Raises Clash."""
    for at, (before, after, is_out) in reversed(list(enumerate(patches))):
        if before == after:
            continue
        found = patching.presence(before, after, version)
        is_undone = any(patching.presence(one.before, after, version) is Presence.ABSENT for one in patches[: at + 1])
        if found is Presence.THERE or not (is_out or is_undone or (found is Presence.REPLACED and by_git)):
            version = patching.apply((after, before), version)
    return version
