"""A real copy, for a worktree and for a machine that has no overlays. It is brought from one scene to the next."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fanfold.contract.limits import MIB
from fanfold.workspace import leftovers, walking
from fanfold.workspace.copying import environments
from fanfold.workspace.copying.filling import Filling, Inventory, folders_of
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.rehearsing.scenes import Scene, Setting
from fanfold.workspace.snapshots.objects import Objects

_MOST_COPIED, _MOST_COPIED_BYTES = 1000, 64 * MIB
_OF_GIT = ("config", "packed-refs", "shallow", "refs", "reftable", "info", "hooks")
_OF_A_CHECKOUT = ("HEAD", "index", "logs/HEAD", "sharedindex.*")
_CACHES = ("npm_config_cache", "UV_CACHE_DIR", "GOCACHE", "PIP_CACHE_DIR")


class FolderStage:
    def __init__(self, objects: Objects, top: Path) -> None:
        self._objects = objects
        self._top = top
        self.originals: Mapping[Path, Sequence[Path]] = {}
        """The folders whose files must not be read in place of the copy's, each with the exceptions."""
        self._root = top
        self._inventory = Inventory()
        self._furnished: dict[str, tuple[int, int]] = {}
        self._empty: tuple[object, list[str]] = None, []

    def set(self, scene: Scene, folder: Path, argv: Sequence[str], env: Mapping[str, str]) -> Setting:
        prefix = scene.users.prefix if scene.users else ""
        old, self._inventory, self._root = self._inventory, Inventory(), self._top / prefix
        self._inventory = Filling(self._objects, scene.root, self._top, prefix, scene.files).fill(old)
        if self._empty[0] is not scene.real:
            self._empty = scene.real, _empty_folders(scene)
        for empty in self._empty[1]:
            with suppress(OSError):
                (self._root / empty).mkdir(parents=True)
        for entry in scene.ignored:
            self._furnish(scene, entry.rstrip("/"))
        if scene.left:
            for path, _ in walking.beneath(str(scene.left), "", lambda _: True):
                self._copy(scene.left / path, path, replacing=True)
            for inner, _, _ in os.walk(scene.left):
                with suppress(OSError):
                    (self._root / Path(inner).relative_to(scene.left)).mkdir(exist_ok=True)
        borrowed = self._add_repositories(scene)
        self._furnished = {path: _stamp(status) for path, status in self._walk()}
        staying = {path: path for but in self.originals.values() for path in but if path.name != ".git"}
        setting = Setting(self._root, [self._top, folder / "caches"])
        (folder / "caches").mkdir()
        setting.inward = Remapping(dict.fromkeys(self.originals, self._root) | staying)
        readable = {**self.originals, scene.root: [*self.originals[scene.root], *borrowed]}
        setting.hidden = [(str(root), list(map(str, but))) for root, but in readable.items()]
        setting.env = {name: str(folder / "caches" / name) for name in _CACHES}
        setting.env["GIT_CEILING_DIRECTORIES"] = str(self._top.parent)
        venvs = [*environments.prefixes(argv, env), *(scene.root / entry for entry in scene.ignored)]
        if roots := [root for original in self.originals for root in environments.editable_roots(venvs, original)]:
            paths = [setting.inward(env.get("PYTHONPATH", "")), *(str(self._root / root) for root in roots)]
            setting.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return setting

    def _furnish(self, scene: Scene, entry: str) -> None:
        """What is small is copied, so that it can be written to. The rest is linked, and can only be read."""
        source, target = scene.root / entry, self._root / entry
        if not target.parent.is_dir() or entry in scene.differences:
            return
        if leftovers.is_cache(entry):
            if source.is_dir():
                target.mkdir(exist_ok=True)
        elif source.is_dir() and (source.name == "node_modules" or source.name.endswith(".egg-info")):
            _link_each(source, target)
        elif (paths := _if_small(scene.root, entry)) is None:
            _link_each(source, target) if target.is_dir() else target.symlink_to(source)
        else:
            if source.is_dir() and not source.is_symlink():
                target.mkdir(exist_ok=True)
            for path in paths:
                if path not in scene.differences:
                    self._copy(scene.root / path, path)

    def _copy(self, source: Path, path: str, *, replacing: bool = False) -> None:
        target = self._root / path
        with suppress(OSError):
            if not target.parent.resolve().is_relative_to(self._root):  # That folder is only linked.
                return
            target.parent.mkdir(parents=True, exist_ok=True)
            if replacing:
                target.unlink(missing_ok=True)
            if source.is_symlink() and not os.path.lexists(target):
                target.symlink_to(source.readlink())
            elif source.is_file() and not os.path.lexists(target):
                shutil.copy2(source, target)

    def _add_repositories(self, scene: Scene) -> list[Path]:
        """The place's own, and its submodules'. Returns the real ones, whose objects they borrow."""
        if scene.users:
            _copy_repository(scene.users.git_dir, scene.users.common_dir, scene.checkout, self._top)
        nested = {path: scene.root / path / ".git" for path in scene.folders if path}
        nested = {path: real for path, real in nested.items() if os.path.lexists(real)}
        for path, real in nested.items():
            if real.is_file():
                real = real.parent / os.fsdecode(real.read_bytes()).removeprefix("gitdir:").strip()
            _copy_repository(real.resolve(), real.resolve(), None, self._root / path)
        return list(nested.values())

    def touched(self, scene: Scene, folder: Path) -> Iterator[tuple[str, Path | None]]:
        there = set()
        for path, status in self._walk():
            there.add(path)
            is_new = path not in self._furnished or (path[-1] != "/" and self._furnished[path] != _stamp(status))
            if is_new and (path in scene.files or not leftovers.is_cache(path)):
                yield path, self._root / path
        yield from ((path, None) for path in scene.files.keys() - there)

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        pending = [""]
        while pending:
            with suppress(FileNotFoundError), os.scandir(self._root / (inner := pending.pop())) as listed:
                for entry in (entry for entry in listed if entry.name != ".git"):
                    path = inner + entry.name + "/" * entry.is_dir(follow_symlinks=False)
                    pending += [path] * path.endswith("/")
                    yield path, entry.stat(follow_symlinks=False)


def _copy_repository(git_dir: Path, common_dir: Path, checkout: Path | None, top: Path) -> None:
    ((own := top / ".git") / "objects/info").mkdir(parents=True)
    (own / "objects/info/alternates").write_bytes(os.fsencode(f"{common_dir}/objects\n"))
    inner = git_dir.relative_to(common_dir)
    if checkout:
        shutil.copytree(checkout / "objects", own / "objects", dirs_exist_ok=True)
    for base in filter(None, (common_dir, checkout)):
        for folder, names in ((base, _OF_GIT), (base / inner, _OF_A_CHECKOUT)):
            for source in (path for name in names for path in folder.glob(name)):
                (target := own / source.relative_to(folder)).parent.mkdir(exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, target, ignore_dangling_symlinks=True, dirs_exist_ok=True)
                else:
                    shutil.copy2(source, target)
    with (own / "config").open("a") as config:  # A submodule's names its real folder.
        config.write("\n[core]\n\tworktree = ..\n")


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


def _empty_folders(scene: Scene) -> list[str]:
    """Those of the place that have no file that git would count."""
    filled, passed = folders_of(scene.real), set(scene.ignored)
    found, pending = list[str](), [""]
    while pending:
        with suppress(OSError), os.scandir(scene.root / (folder := pending.pop())) as listed:
            names = (f"{entry.name}/" for entry in listed if entry.is_dir(follow_symlinks=False))
            inner = [folder + name for name in names if name != ".git/" and folder + name not in passed]
            pending += inner
            found += (path for path in inner if path not in filled)
    return found


def _if_small(root: Path, entry: str) -> list[str] | None:
    """The files of an ignored entry, unless it is large or installed."""
    if (root / entry).is_dir() and not walking.holds_work(str(root), f"{entry}/"):
        return None
    found = walking.beneath(str(root), entry, lambda folder: not leftovers.is_cache(folder))
    paths = [path for path, _ in islice(found, _MOST_COPIED + 1)]
    with suppress(OSError):
        if len(paths) <= _MOST_COPIED and sum((root / path).lstat().st_size for path in paths) <= _MOST_COPIED_BYTES:
            return [path for path in paths if not path.endswith("/")]
    return None


def _link_each(source: Path, target: Path) -> None:
    """A real folder of links. Tools can keep caches in it, and a link to a workspace package leads to the copy."""
    target.mkdir(exist_ok=True)
    for inner in source.iterdir():
        if os.path.lexists(link := target / inner.name) or leftovers.is_cache(inner.name):
            continue
        if inner.is_symlink():
            link.symlink_to(inner.readlink())
        elif inner.is_dir() and (inner.name.startswith("@") or inner.name == ".bin"):
            _link_each(inner, link)
        else:
            link.symlink_to(inner)
