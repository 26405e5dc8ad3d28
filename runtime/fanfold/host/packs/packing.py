"""Writes a chain as a pack."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync
from msgspec.structs import replace

from fanfold.contract.entries import Arrived, Compiled, Document, Entry, Home, Left, Prelude, Resumed, Started
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.limits import Limits
from fanfold.contract.program import Needs
from fanfold.contract.values import plural
from fanfold.host import chains, sweeping
from fanfold.host.archive import Archive
from fanfold.host.packs import container, departure, kept_folders
from fanfold.host.packs.manifest import FORMAT, Manifest, PackedRun
from fanfold.host.reader import read_past
from fanfold.journal import Journal, StoredRun, migrations
from fanfold.replay.past import PastRun
from fanfold.workspace.snapshots import Store, trees
from fanfold.workspace.snapshots.garbage import Needed


async def pack(archive: Archive, run: str, file: str | os.PathLike[str], limits: Limits) -> dict[str, Any]:
    """Gives the fields of a PackInfo. Raises Refused."""
    named, path = archive.find(run), _target(file, archive)
    async with chains.locked(named):
        if going := next((member for member in named.chain() if member.is_owned()), None):
            advice = f"Wait for it, or stop it first, which loses nothing: fanfold stop {going.id}"
            raise Refused("RunBusy", f"Nothing was packed, because run {going.id} is still running. {advice}")
        with named.shelf.held():
            chain, store = await run_sync(chains.load, named), Store(named.snapshots)
            members = [chain.runs[name] for name in chain.history.runs]
            pasts = [await run_sync(read_past, member) for member in members]
            root = departure.workspace_now(pasts, store, archive.workspace)
            left = await departure.take_stock(chain, pasts, root, limits)
            needed = await run_sync(sweeping.named_by, named.shelf, members)
            runs = [await _packed(chain.runs[p.id], p, left[p.id], root, needed, limits) for p in pasts]
            header = pasts[-1].header
            homes = header.homes or [Home(header.workspace, str(named.worktrees.parent))]
            manifest = Manifest(FORMAT, migrations.FORMAT, header.chain_id, named.id, homes, runs)
            await run_sync(_write, path, manifest, members, store, needed, limits.pack_bytes)
    notices = [*chain.notices, *_gaps(pasts, runs, store), *in_workspace(path, root)]
    return described(manifest, path, path.stat().st_size, header.workspace) | {"notices": notices}


def described(manifest: Manifest, path: Path, length: int, workspace: str) -> dict[str, Any]:
    runs = [run.id for run in manifest.runs if not run.removed]
    return {"runId": manifest.run, "runs": runs, "path": str(path), "bytes": length, "workspace": workspace}


def in_workspace(path: Path, root: Path | None) -> list[str]:
    message = (
        f"{path.name} is in the workspace, where it counts as a change and may go into the next pack. Move it out."
    )
    return [message] * bool(root and path.is_relative_to(root))


def _target(file: str | os.PathLike[str], archive: Archive) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(file)))
    if os.fspath(file) == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise Refused("InvalidArgument", f"A pack is a file, and {os.fspath(file)!r} is not one. Give a file's path.")
    if path.is_file() and path.stat().st_size and not container.is_one(path):
        raise Refused("InvalidArgument", f"{path} is there, and is not a pack. Give another file, or remove that one.")
    if any(path.is_relative_to(archive.state.home / kind) for kind in ("runs", "snapshots", "worktrees")):
        raise Refused("InvalidArgument", f"{path} is among fanfold's own state. Give a file outside it.")
    return path


async def _packed(
    member: StoredRun, past: PastRun, left: Left, root: Path | None, needed: Needed, limits: Limits
) -> PackedRun:
    folders, stripped = {}, list[str]()
    for name, state in past.worktrees.items():
        if state.path and (kept_folders.top_of(member, name) / state.prefix).is_dir():
            found = await kept_folders.read(member, state, past.files[name], root, limits)
            folders[name], stripped = found.kept, stripped + [name] * found.is_stripped
            await run_sync(needed.add_tree, found.kept.tree)
            needed.add_versions([*found.kept.ignored.values(), *(f":{one}" for one in found.objects)])
    started, left = int(member.path.stem.partition("-")[0]), replace(left, stripped=stripped)
    return PackedRun(member.id, started, member.last_active(), member.removed, left, folders)


def _write(path: Path, manifest: Manifest, members: list[StoredRun], store: Store, needed: Needed, cap: int) -> None:
    with container.writing(path, cap) as pack:
        pack.manifest(manifest)
        written = set()
        for member in members:
            with member.open() as journal:
                pack.events(member.id, _travelling(journal))
                for fact in [entry.fact for entry in journal.read(only=[Document])]:
                    if isinstance(fact, Document) and fact.blob not in written:
                        pack.artifact(fact.blob, journal.blob(fact.blob))
                        written.add(fact.blob)
        for name in sorted(filter(store.objects.has, needed.names)):  # Some versions were only ever compared.
            pack.object(name, store.objects.whole(name))


def _travelling(journal: Journal) -> Iterator[Entry]:
    """In the current format, and with no approval."""
    prelude = journal.first(Prelude)
    for entry in journal.read(skip=[Arrived, Prelude]):
        match fact := entry.fact:
            case Started():
                yield entry._replace(fact=replace(fact, approved=Needs(), homes=[]))
            case Resumed():
                yield entry._replace(fact=replace(fact, approved=None))
            case Compiled():
                yield from (entry, entry._replace(fact=prelude))
            case _:
                yield entry


def left_behind(stripped: Collection[str]) -> str:
    return (
        f"The pack lacks what commands installed or built in {plural(len(stripped), 'worktree')}. An amend runs those "
        "commands again, and a resume does not."
    )


def _gaps(pasts: list[PastRun], runs: list[PackedRun], store: Store) -> Iterator[str]:
    if stripped := {name for run in runs for name in run.left.stripped}:
        yield left_behind(stripped)
    for past in pasts:
        try:
            for snapshot in filter(None, (files.snapshot for files in past.files.values())):
                trees.entries(store.objects, snapshot.tree or trees.EMPTY)
        except FanfoldError:
            yield f"The snapshots of run {past.id} are lost, so its work cannot be rechecked or put back."
