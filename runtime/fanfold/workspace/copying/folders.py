"""The folders of one run's copies. One that is no longer needed is kept as a spare, and becomes the next."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.entries import WorktreeState
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.workspace import copies, files
from fanfold.workspace.copying import own_repository
from fanfold.workspace.copying.filling import Filling, Inventory
from fanfold.workspace.copying.mirrors import mirror
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.copying.setups import Setups
from fanfold.workspace.snapshots import Store, baseline
from fanfold.workspace.snapshots.listings import Listings

_AT_ONCE = 4


class Folders:
    """A folder appears whole or not at all. Methods raise CallFailed."""

    def __init__(self, original: Original, store: Store, setups: Setups | None = None) -> None:
        """`setups` is None where no command may run."""
        self.setups = setups
        self.original = original
        self.store = store
        self._spares: list[tuple[Path, str, Inventory]] = []
        self.listing = Listings(store).of
        self._copying = anyio.Semaphore(_AT_ONCE)

    async def build(self, top: Path, state: WorktreeState, tree: str) -> Inventory:
        """Makes a worktree's folder, with the files of `tree`."""
        async with self._copying:
            with explained():
                draft = await self._clear_for(top)
                inventory = await self._fill(draft, state.prefix, await self.listing(tree))
                rows = inventory.rows
                if differences := await self.store.diff(tree, state.base):
                    rows = {path: row for path, row in rows.items() if path not in differences}
                    rows |= {p: baseline.entry(state.prefix + p, v, None) for p, (_, v) in differences.items() if v}
                users = await self.original.repository()
                if users and users.prefix != state.prefix:  # It was made in another layout.
                    users = None
                in_order = sorted(rows.values(), key=baseline.order) if differences else list(rows.values())
                await own_repository.make(draft, state, in_order, users, self.store.objects, self.original.route_to)
                draft.rename(top)
        return inventory

    async def duplicate(self, source: Path, top: Path, without: Iterable[str]) -> None:
        """Copies a worktree's folder with all that git ignores in it, such as what a reused command installed."""
        async with self._copying:
            with explained():
                draft = await self._clear_for(top)
                await run_sync(lambda: mirror(source, draft, Remapping({source: top}), installed=False))
                for path in filter(files.RealFolders(draft).lead_to, without):
                    await run_sync(copies.clear, draft / path)
                draft.rename(top)

    async def retire(self, top: Path, prefix: str, inventory: Inventory | None) -> None:
        """Without the `inventory` that `build` gave, the folder is deleted."""
        if inventory and len(self._spares) < _AT_ONCE and top.is_dir():
            self._spares.append((top.rename(top.with_name(f".spare-{secrets.token_hex(4)}")), prefix, inventory))
        else:
            await copies.remove(top)

    async def _fill(self, draft: Path, prefix: str, wanted: Mapping[str, str]) -> Inventory:
        def filling() -> Filling:
            return Filling(self.store.objects, self.original.root, draft, prefix, wanted)

        if self._spares:
            spare, its_prefix, inventory = self._spares.pop()
            try:
                spare.rename(draft)
                return await run_sync(filling().fill, inventory if its_prefix == prefix else Inventory())
            except OSError:  # What ran in it has left something that cannot be removed, such as another user's file.
                if draft.exists():
                    draft.rename(spare)
        draft.mkdir()
        return await run_sync(filling().fill, Inventory())

    async def _clear_for(self, top: Path) -> Path:
        await copies.remove(top)
        for parent in (top.parent.parent, top.parent):
            parent.mkdir(0o700, parents=True, exist_ok=True)
        self.original.open_routes()
        return copies.draft_of(top)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Make room in the state folder, or make that file readable or ignored."
        raise CallFailed("GitFailed", f"The worktree could not be copied: {str(error)[:500]}. {advice}") from None
    except CallFailed:
        raise
    except FanfoldError as error:
        raise CallFailed("GitFailed", f"The worktree could not be copied. {error.message}") from None
