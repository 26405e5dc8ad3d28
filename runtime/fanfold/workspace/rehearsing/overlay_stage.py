"""A copy that costs next to nothing: layers over the place's own path, in the command's own mount namespace."""

from __future__ import annotations

import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fanfold.contract.changes import is_link
from fanfold.workspace import confinement, leftovers, walking
from fanfold.workspace.rehearsing.scenes import Scene, Setting
from fanfold.workspace.snapshots.objects import EXECUTABLE, Objects

_OPAQUE = "user.overlay.opaque"


class OverlayStage:
    def __init__(self, objects: Objects, folder: Path) -> None:
        self._objects = objects
        self._versions = folder
        """Holds a file for each version that a layer has needed. Layers are never written to, so they link to it."""
        self._caches = confinement.package_caches()

    def set(self, scene: Scene, folder: Path, argv: Sequence[str], env: Mapping[str, str]) -> Setting:
        (layer := folder / "layer").mkdir()
        self._lay(scene, layer)
        needed = {scene.root: [scene.left, layer]}
        if scene.users and not scene.root.is_relative_to(scene.users.common_dir):
            needed[scene.users.common_dir] = [scene.checkout]
        caches = [path for path in self._caches if path.is_dir() and not scene.root.is_relative_to(path)]
        setting = Setting(scene.root, list(needed))
        if scene.users and scene.users.prefix:  # Looking for its repository, git would stop at the overlay's edge.
            setting.env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        for number, path in enumerate([*needed, *caches]):
            for part in ("files", "work"):
                (folder / str(number) / part).mkdir(parents=True)
            layers = [str(layer) for layer in needed.get(path, ()) if layer]
            setting.overlays.append((str(path), layers, str(folder / str(number)), path in needed))
        os.chmod(folder / "0/files", stat.S_IMODE(scene.root.stat().st_mode) | stat.S_IRWXU)
        return setting

    def _lay(self, scene: Scene, layer: Path) -> None:
        links = {path for path, version in scene.differences.items() if is_link(version)}
        for path, version in scene.differences.items():
            if version:
                if links and not links.isdisjoint(map(str, Path(path).parents)):  # Only a forged record has this.
                    raise NotADirectoryError(f"{path} lies beyond a symlink")
                (layer / path).parent.mkdir(parents=True, exist_ok=True)
                self._place(version, layer / path, scene.root / path)
        gone = {path for path, version in scene.differences.items() if not version}
        emptied: dict[str, bool] = {}
        for path in sorted(one for one in gone if links.isdisjoint(map(str, Path(one).parents))):
            for above in map(str, reversed(Path(path).parents[:-1])):
                if f"{above}/" not in scene.folders and emptied.get(above, True):
                    if above not in emptied:
                        inside = walking.beneath(str(scene.root), above, lambda inner: not leftovers.is_cache(inner))
                        emptied[above] = all(inner in gone or leftovers.is_cache(inner) for inner, _ in inside)
                    if emptied[above]:
                        path = above
                        break
            with suppress(FileExistsError, NotADirectoryError):  # A file has taken the place of a folder.
                (layer / path).parent.mkdir(parents=True, exist_ok=True)
                os.mknod(layer / path, stat.S_IFCHR)  # A whiteout.

    def _place(self, version: str, target: Path, real: Path) -> None:
        if not (kept := self._versions / version).exists():
            if (content := self._objects.contents(version)) is None:
                return
            if is_link(version):
                os.symlink(content, target)
                return
            descriptor, draft = tempfile.mkstemp(dir=self._versions)
            with open(descriptor, "wb") as file:
                file.write(content)
                os.fchmod(descriptor, 0o755 if version.startswith(EXECUTABLE) else 0o644)
            with suppress(FileExistsError):
                os.link(draft, kept)
            os.unlink(draft)
        os.link(kept, target)
        with suppress(FileNotFoundError, NotADirectoryError):
            # Python would take the real file's bytecode for that of one with the same size, from the same second.
            if int(theirs := real.lstat().st_mtime) == int(target.stat().st_mtime):
                os.utime(target, (time.time(), int(theirs) + 1))

    def touched(self, scene: Scene, folder: Path) -> Iterator[tuple[str, Path | None]]:
        upper, pending = folder / "0/files", [""]
        while pending:
            with os.scandir(upper / (inner := pending.pop())) as listed:
                entries = [entry for entry in listed if entry.name != ".git"]
            for entry in entries:
                path, is_folder = inner + entry.name, entry.is_dir(follow_symlinks=False)
                if leftovers.is_cache(path) and path not in scene.files and f"{path}/" not in scene.folders:
                    continue
                if f"{path}/" in scene.folders and (not is_folder or _OPAQUE in os.listxattr(entry.path)):
                    under = (file for file in scene.files if file.startswith(f"{path}/"))
                    yield from ((file, None) for file in under if not os.path.lexists(upper / file))
                if is_folder:
                    pending.append(f"{path}/")
                    is_new = not (scene.root / path).is_dir() or _OPAQUE in os.listxattr(entry.path)
                    if is_new and f"{path}/" not in scene.folders:
                        yield f"{path}/", Path(entry.path)
                else:
                    yield path, Path(entry.path) if entry.is_file() or entry.is_symlink() else None
