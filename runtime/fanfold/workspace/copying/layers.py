"""The ignored files that a copy takes from the workspace: shared by a link, or as a private layer."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.values import digest
from fanfold.workspace import copies, files, leftovers, walking
from fanfold.workspace.copying import environments, own_repository
from fanfold.workspace.copying.mirrors import mirror
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.provided import Provided
from fanfold.workspace.copying.remapping import Remapping

_ENVIRONMENTS = ".fanfold-env"
_GENERATED = (".py", ".pyi", ".so", ".pyd", ".dylib")


class Layers:
    """Its methods raise OSError."""

    def __init__(self, original: Original, top: Path, prefix: str, links: Sequence[str]) -> None:
        self._original = original
        self.top, self.prefix, self.root = top, prefix, top / prefix
        self.links = list(links)
        self.supplied: set[str] = set()
        """Beside the links: what is in the copy because it is in the workspace."""
        self.provided = Provided(self.root)
        self._installed_in: dict[Path, Path] = {}
        """The private layers that a command may have installed something in, each with its source."""
        self._made: dict[Path, tuple[Path, float]] = {}
        """Each private layer, with its source and its time."""
        self._generated_for: set[str] = set()

    def has(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{link}/") for link in (*self.links, *self.provided.entries, _ENVIRONMENTS))

    def provide(self, entries: Iterable[str]) -> None:
        """Has git ignore these, so that they are never taken for work."""
        self.provided.entries.update(entries)
        with suppress(FileNotFoundError):
            own_repository.exclude(self.top, [self.prefix + entry for entry in sorted(self.provided.entries)])

    @property
    def shared(self) -> list[str]:
        return [link for link in self.links if (self.root / link).is_symlink()]

    async def lay(self) -> None:
        """Makes the links that are missing, and a layer for each that leads back."""
        for link in self.links:
            place, real = self.root / link, self._original.root / link
            if place.is_symlink() and place.readlink() == real:  # As an earlier version made it.
                place.unlink()
            if not os.path.lexists(place) and real.exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(self._original.route_to(real))
        await self.lay_those_leading_back()

    async def lay_those_leading_back(self) -> None:
        """An install in the workspace can make a link lead back at any time."""
        if self.shared:
            await self._make_private(await self._original.leading_back(self.links))

    async def before_install(self, code: str, outside: Iterable[Path]) -> None:
        """Gives the copy its own of each environment that this shell code looks as if it would install in."""
        links = [link for link in self.links if environments.may_install_in(self._original.root / link, code)]
        others = [env for env in outside if environments.may_install_in(env, code)]
        await self._make_private(links)
        for env in others:
            await self.make_own(env)
        self._installed_in |= {self.root / link: self._original.root / link for link in links}
        self._installed_in |= {self.own_of(env): env for env in others}

    def added_packages(self) -> list[str]:
        """Those that a private layer has, and its source lacks."""
        pairs = self._installed_in.items()
        added = {name for own, source in pairs for name in environments.packages(own) - environments.packages(source)}
        return sorted(added | self.provided.added_packages())

    def edited(self) -> list[str]:
        """The files of packages that have been changed in a private layer, other than by an install."""
        found: list[str] = []
        for layer, (source, made) in self._made.items():
            for path, is_link in () if layer in self._installed_in else walking.beneath(str(layer), "", _is_package):
                with suppress(OSError):
                    if not is_link and path[-1] != "/" and os.lstat(f"{layer}/{path}").st_mtime > made:
                        found += [f"{layer.relative_to(self.root)}/{path}"] * (source / path).exists()
        return sorted(path for path in found if not leftovers.is_cache(path))

    def drop_unused(self) -> None:
        """Removes its own of each environment outside the workspace in which nothing has been installed after all."""
        for own, source in self._installed_in.items():
            if own == self.own_of(source) and own in self._made:
                records = own.glob("lib/*/*-packages/*-info")
                is_new = (record.lstat().st_mtime > self._made[own][1] for record in records)
                if not any(is_new) and environments.packages(own) == environments.packages(source):
                    copies.delete(own)
        with suppress(OSError):
            (self.root / _ENVIRONMENTS).rmdir()

    async def make_own(self, env: Path) -> None:
        if not (own := self.own_of(env)).exists():
            with suppress(FileNotFoundError):
                own_repository.exclude(self.top, [self.prefix + _ENVIRONMENTS])
            await run_sync(self._mirror, env, own)

    def own_of(self, env: Path) -> Path:
        """Where the copy has its own of an environment that is not linked, if it has."""
        return self.root / _ENVIRONMENTS / digest(str(env))[:8]

    async def add_generated(self, roots: Iterable[str], is_recorded: Callable[[str], bool]) -> None:
        """An editable install leaves ignored files among the sources, such as a version module, and imports them."""
        if not all(os.path.lexists(self.root / path) for path in self.supplied):  # As after `git clean -x`.
            self.supplied, self._generated_for = {p for p in self.supplied if os.path.lexists(self.root / p)}, set()
        if new := set(roots) - self._generated_for:
            self._generated_for |= new
            for path in await run_sync(lambda: [p for root in new for p in self._generated(root, is_recorded)]):
                if not os.path.lexists(self.root / path) and await self._original.ignores(path):
                    await run_sync(self._mirror, self._original.root / path, self.root / path)
                    self.supplied.add(path)

    def _generated(self, root: str, is_recorded: Callable[[str], bool]) -> list[str]:
        top = str(self._original.root)
        if root and not (self.root / root).exists():  # A build made that whole folder.
            return [root] if os.path.isdir(f"{top}/{root}") else []

        def enters(folder: str) -> bool:
            return (self.root / folder).is_dir() and not self.has(folder[:-1]) and walking.holds_work(top, folder)

        found = (path for path, _ in walking.beneath(top, root, enters) if not is_recorded(path))
        wanted = (path.rstrip("/") for path in found if path.endswith((*_GENERATED, ".egg-info/")))
        return [path for path in wanted if not leftovers.is_cache(path) and ("/" in path or not path.endswith(".py"))]

    async def _make_private(self, links: Iterable[str]) -> None:
        for link in links:
            if link in self.shared:
                await run_sync(self._mirror, self._original.root / link, self.root / link)

    def _mirror(self, source: Path, target: Path) -> None:
        moves = {self._original.root: self.root, self.root: self.root, source: target, source.resolve(): target}
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(files.temporary_beside(target))
        try:
            if source.is_dir():
                mirror(source.resolve(), draft, Remapping(moves), installed=True)
            else:
                shutil.copy2(source, draft)
            target.unlink(missing_ok=True)
            draft.rename(target)
            if not target.name.endswith(".egg-info"):  # Any build writes that again.
                self._made[target] = source, time.time()
        finally:
            copies.delete(draft)


def _is_package(folder: str) -> bool:
    return not leftovers.is_cache(folder) and (not folder.startswith(".") or folder.startswith(".pnpm/"))
