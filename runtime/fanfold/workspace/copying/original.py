"""The workspace, as its copies need to know it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.errors import CallFailed
from fanfold.workspace import children, files, repository
from fanfold.workspace.copying import environments
from fanfold.workspace.repository import Repository

_NAME = "workspace"


class Original:
    """In a namespace a copy covers the workspace's path, so a copy reaches what it shares by another way, `routes`.

    Outside a namespace that is a symlink. Inside, it is a mount of the workspace that was made before it was covered.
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
            found = await repository.locate(self.root)
            self._repository = None if found is None or await repository.disowns(found) else found
        return self._repository

    def open_routes(self) -> None:
        (self._routes / "mounted" / _NAME).mkdir(0o700, parents=True, exist_ok=True)
        (self._routes / "open").mkdir(0o700, exist_ok=True)
        with suppress(FileExistsError):
            (self._routes / "open" / _NAME).symlink_to(self.root)

    def route_to(self, path: Path) -> Path:
        return self._routes / "open" / _NAME / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    def binds(self, copy: Path) -> list[tuple[Path, Path]]:
        mounted = self._routes / "mounted"
        return [(self.root, mounted / _NAME), (mounted, self._routes / "open"), (copy, self.root)]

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
        if any(link == "node_modules" or link.startswith((".yarn", ".pnp.")) for link in links):
            links |= self._node_companions(contents)
        return sorted(link for link in links if not any(link.startswith(f"{other}/") for other in links))

    def _node_companions(self, contents: Mapping[str, object]) -> set[str]:
        """One install fills all of these, and none works without the others."""
        packages = [path.removesuffix("package.json") for path in contents if f"/{path}".endswith("/package.json")]
        found = {f"{package}node_modules" for package in packages} | {path.name for path in self.root.glob(".pnp.*")}
        there = {path for path in found if path not in contents and (self.root / path).exists()}
        return {path for path in there if not any(held.startswith(f"{path}/") for held in contents)}

    async def ignores(self, path: str) -> bool:
        """Whether ignore rules cover a path that exists. A plain folder's count, and so do a folder's own."""
        if path not in self._ignored:
            is_folder = (self.root / path).is_dir() and not (self.root / path).is_symlink()
            asked = os.fsencode(f"./{path}\0" + f"./{path}/any-file\0" * is_folder)
            with tempfile.TemporaryDirectory(prefix="fanfold-") as stand_in:
                repository.make_stand_in(Path(stand_in))
                env = {} if await self.repository() else {"GIT_DIR": stand_in, "GIT_WORK_TREE": str(self.root)}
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
