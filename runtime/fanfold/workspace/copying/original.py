"""The workspace, as its copies need to know it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.errors import CallFailed
from fanfold.workspace import children, files, repository
from fanfold.workspace.copying import environments
from fanfold.workspace.copying.filling import folders_of
from fanfold.workspace.enclosure import Mount
from fanfold.workspace.repository import Repository
from fanfold.workspace.warden import BIND, EMPTY, LINK, READ_ONLY

_NAME = "workspace"


class Original:
    """In a namespace a copy covers the workspace's path, so a copy reaches what it shares by another way, `routes`.

    Outside a namespace that is a symlink. Inside, it is a folder with mounts of what is shared, and symlinks to the
    copy for all else, so that even `..` from a shared folder lands in the copy.
    """

    def __init__(self, root: Path, routes: Path) -> None:
        self.root = root
        self._routes = routes
        self._repository: Repository | None = None
        self._ignored: dict[str, bool] = {}
        self._linking_back: dict[tuple[str, int], bool] = {}

    async def repository(self) -> Repository | None:
        """Until there is one it is looked for each time, since a command may run `git init`."""
        if not (self._repository and self._repository.git_dir.is_dir()):
            self._repository = await repository.governing(self.root)
        return self._repository

    def open_routes(self) -> None:
        self._routes.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (self._routes / _NAME).symlink_to(self.root)

    def route_to(self, path: Path) -> Path:
        return self._routes / _NAME / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    async def history(self) -> list[str]:
        """Where its repository's objects are, if they are within it."""
        folder = (users := await self.repository()) and users.common_dir / "objects"
        return [str(folder.relative_to(self.root))] if folder and folder.is_relative_to(self.root) else []

    def mounts(self, copy: Path, shared: Mapping[str, bool]) -> list[Mount]:
        """Cover the workspace with `copy`. Routes stay only to `shared`: paths, each with whether it is writable."""
        route, real = self._routes / _NAME, sorted(path for path in shared if (self.root / path).exists())
        mounts, above = [Mount(EMPTY, self._routes, self._routes)], folders_of(real)
        for folder in ("", *above):
            with suppress(OSError):
                paths = (folder + name for name in os.listdir(copy / folder) if folder != ".git/")
                mounts += (Mount(LINK, copy / p, route / p) for p in paths if p not in real and f"{p}/" not in above)
        mounts += (Mount(BIND if shared[path] else READ_ONLY, self.root / path, route / path) for path in real)
        return [*mounts, Mount(BIND, copy, self.root)]

    async def links(self, wanted: list[str], contents: Mapping[str, object]) -> list[str]:
        """What to share for a script's `link`. Raises CallFailed."""
        links = set()
        for given in wanted:
            link = Path(given).as_posix()
            if Path(link).is_absolute() or {"..", ".git"} & set(Path(link).parts):
                advice = "Give a folder relative to the workspace."
                raise CallFailed("OutsideWorkspace", f"{given!r} cannot be linked. {advice}")
            files.resolve(self.root, str(Path(link).parent))
            if link in contents or not (self.root / link).exists():
                continue
            if link == "." or any(path.startswith(f"{link}/") for path in contents) or not await self.ignores(link):
                advice = (
                    "Sharing it would let work reach the workspace unmerged. Drop it from `link`, or add it to "
                    ".gitignore."
                )
                raise CallFailed("InvalidArgument", f"git does not ignore {given!r}. {advice}")
            links.add(link)
        if "node_modules" in links:
            links |= self._node_companions(contents)
        return sorted(link for link in links if not any(link.startswith(f"{other}/") for other in links))

    def _node_companions(self, contents: Mapping[str, object]) -> set[str]:
        """One install fills all of these, and none works without the others."""
        packages = [path.removesuffix("package.json") for path in contents if f"/{path}".endswith("/package.json")]
        found = {f"{package}node_modules" for package in packages}
        there = {path for path in found if path not in contents and (self.root / path).exists()}
        return {path for path in there if not any(held.startswith(f"{path}/") for held in contents)}

    async def ignores(self, path: str) -> bool:
        """Whether ignore rules cover a path that exists. A plain folder's count, and so do a folder's own."""
        if path not in self._ignored:
            is_folder = (self.root / path).is_dir() and not (self.root / path).is_symlink()
            asked = os.fsencode(f"./{path}\0" + f"./{path}/any-file\0" * is_folder)
            with ExitStack() as cleanup:
                env = await repository.rules_environment(self.root, cleanup)
                done = await children.git(
                    self.root, "check-ignore", "-z", "--stdin", "--no-index", env=env, stdin=asked
                )
            self._ignored[path] = done.code == 0
        return self._ignored[path]

    async def leading_back(self, links: list[str]) -> list[str]:
        """Those links that a copy must have its own of."""
        found = [link for link in links if await self._leads_back(link)]
        of_node = [link for link in links if f"/{link}".endswith("/node_modules")]
        return sorted({*found, *(of_node if set(of_node) & set(found) else ())})

    async def _leads_back(self, link: str) -> bool:
        """Whether a command that used the workspace's own `link` could come to other files of the workspace by it."""
        try:
            changed = (source := (self.root / link).resolve()).stat().st_mtime_ns
        except OSError:
            return False
        if environments.is_of_yarn(source) or environments.editable_roots([source], self.root):
            return True
        if (link, changed) not in self._linking_back:
            self._linking_back[link, changed] = await run_sync(environments.links_back, source, self.root)
        return self._linking_back[link, changed]
