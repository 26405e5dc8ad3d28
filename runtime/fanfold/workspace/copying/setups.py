"""A worktree's `setup`: run in a copy of its own, and what it made handed on to each worktree that needs that."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import anyio
from anyio.to_thread import run_sync

from fanfold.contract import naming
from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import KIB, MIB, Limits
from fanfold.contract.values import digest, listing, shorten
from fanfold.workspace import copies, files, leftovers, walking
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.commands import Commands
from fanfold.workspace.copying import environments
from fanfold.workspace.copying.filling import Filling, Inventory, folders_of
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.mirrors import mirror
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.remapping import Remapping
from fanfold.workspace.copying.routes import Routes
from fanfold.workspace.launching import Invoked
from fanfold.workspace.snapshots import sightings
from fanfold.workspace.snapshots.objects import Objects

_LOCK_FILE = re.compile(
    r"(?:^|/)(?:[^/]*[.-]lock(?:b|file|\.json|\.ya?ml)?|(?:requirements|constraints)(?:[^/]*|/[^/]+)\.(?:txt|in)"
    r"|package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|\.(?:npm|yarn)rc(?:\.yml)?|py(?:project|lock[^/]*)\.toml"
    r"|setup\.(?:py|cfg)|Pipfile|environment\.ya?ml|Cargo\.toml|go\.(?:mod|sum)|Gemfile|composer\.json|pom\.xml"
    r"|[^/]*\.(?:gradle(?:\.kts)?|csproj|gemspec)|mix\.exs|pubspec\.yaml)\Z"
)


Base: TypeAlias = tuple[str, Mapping[str, str]]
"""The tree that a worktree began as, with its files."""


class Source(NamedTuple):
    key: str
    """Stands for the command, and the versions of its lock files."""
    contents: Mapping[str, str]

    def without(self, paths: list[str]) -> Source:
        """What is made from that is not shared with worktrees that have those files."""
        contents = {path: version for path, version in self.contents.items() if path not in paths}
        return Source(digest([self.key, paths]), contents) if paths else self


@dataclass(frozen=True)
class Recipe:
    """What the command makes is shared, so of a worktree's own work it sees only the changes to lock files."""

    invoked: Invoked
    base: str
    sources: list[Source]
    """To be tried in turn: with those changes, if there are any, and without."""
    present: Mapping[str, str]
    """The worktree's files."""

    @classmethod
    def of(cls, argv: Sequence[str], root: Path, base: Base, now: Mapping[str, str], limits: Limits) -> Recipe:
        named = naming.candidates(environments.with_scripts(argv, root), str(root))

        def source(locked: Mapping[str, str]) -> Source:
            locks = {path: locked[path] for path in sorted(locked) if path in named or _LOCK_FILE.search(path)}
            return Source(digest([argv, locks]), {**base[1], **locks})

        invoked = Invoked(
            process=Process(0, Part.SCRIPT, "\n".join(argv)),
            argv=argv,
            env={},
            timeout=limits.setup_seconds,
            output=2 * KIB,
            cap=limits.stream_bytes,
            merge=True,
        )
        return cls(invoked, base[0], list({one.key: one for one in map(source, (now, base[1]))}.values()), now)


@dataclass(frozen=True)
class _Made:
    root: Path
    """Where the command ran. That is removed, so a path to it that is overlooked leads to no other version's code."""
    kept: Path
    entries: list[str]
    with_paths: list[str]
    """The text files in them that name `root`."""
    contents: Mapping[str, str]


class Setups:
    """Those of one run on one machine."""

    def __init__(
        self,
        folder: Path,
        objects: Objects,
        original: Original,
        routes: Callable[[Layers], Routes],
        tell: Callable[[str], None],
        *,
        has_workspace: bool = True,
    ) -> None:
        """`folder` is as deep as that of the worktrees, since a lock file can have a relative path that leads out.

        A file whose bytes no snapshot has comes from the workspace, or on a machine without that from the worktree.
        """
        self._has_workspace = has_workspace
        self._folder = folder
        self._objects = objects
        self._original = original
        self._routes = routes
        self._tell = tell
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._made: dict[str, _Made] = {}
        self._failures: dict[tuple[str, str], str] = {}
        """By key and base, since another version of the other files may fare better."""

    async def supply(self, recipe: Recipe, layers: Layers) -> None:
        """Gives a copy what it lacks of what the command makes. Raises CallFailed or OSError."""
        made, is_first = await self._outcome(recipe, layers), not layers.provided.entries
        own = {*recipe.present, *(folder[:-1] for folder in folders_of(recipe.present))}
        layers.provide(entries := [entry for entry in made.entries if entry not in own])
        due = [e for e in entries if (is_first and e in layers.links) or not os.path.lexists(layers.root / e)]
        await run_sync(self._hand_on, made, due, layers)
        has_built = any(walking.holds_work(str(layers.root), f"{entry}/") for entry in due)
        for path, _ in recipe.present.items() - made.contents.items() if has_built and is_first else ():
            with suppress(FileNotFoundError):  # What the command built from another version of it is out of date.
                os.utime(layers.root / path, follow_symlinks=False)

    async def _outcome(self, recipe: Recipe, layers: Layers) -> _Made:
        for source in recipe.sources:
            async with self._locks[source.key]:
                if source.key not in self._made and (source.key, recipe.base) not in self._failures:
                    try:
                        self._made[source.key] = await self._make(recipe.invoked, source, layers)
                    except CallFailed as error:
                        self._failures[source.key, recipe.base] = error.message
            if source.key in self._made:
                if source is not recipe.sources[0]:
                    self._tell("A worktree's setup failed on its own lock files, so it has what the workspace's give.")
                return self._made[source.key]
        what = f"The worktree's setup, `{shorten(shlex.join(recipe.invoked.argv), 200)}`, failed."
        why = self._failures[source.key, recipe.base].replace("(timeoutMs)", "(setup_seconds)")
        raise CallFailed("SpawnFailed", f"{what} Correct it and amend, with --rewind if you changed a file. {why}")

    async def _make(self, invoked: Invoked, source: Source, like: Layers) -> _Made:
        layers = Layers(self._original, self._folder / f".setup-{source.key[:16]}", like.prefix, like.links)
        routes, commands = self._routes(layers), Commands()
        try:
            inventory = await run_sync(self._fill, source, layers, like)
            await layers.lay()

            def is_copied(path: str) -> bool:
                return path in inventory.files or path in inventory.folders

            enclosure = await routes.enclose(invoked.argv, {}, invoked.process, is_copied)
            if (finished := await invoked.run(commands, enclosure, layers.root)).exit_code:
                raise CallFailed("SpawnFailed", f"It exited with {finished.exit_code}:\n{finished.stdout.rstrip()}")
            await commands.aclose()
            return await self._keep(source, layers, inventory)
        finally:
            with anyio.CancelScope(shield=True):
                await commands.aclose()
                routes.repair(invoked.argv, {})
                await copies.remove(layers.top)

    def _fill(self, source: Source, layers: Layers, like: Layers) -> Inventory:
        for left_by_a_kill in (layers.top, _kept_beside(layers.top)):
            copies.delete(left_by_a_kill)
        layers.top.mkdir(parents=True)
        lender = self._original.root if self._has_workspace else like.root
        inventory = Filling(self._objects, lender, layers.top, layers.prefix, source.contents).fill(Inventory())
        no_locks = shutil.ignore_patterns("*.lock")
        with suppress(FileNotFoundError):
            shutil.copytree(like.top / ".git", layers.top / ".git", symlinks=True, ignore=no_locks)
        return inventory

    async def _keep(self, source: Source, layers: Layers, inventory: Inventory) -> _Made:
        root, kept = layers.root, _kept_beside(layers.top)

        def keep() -> tuple[_Made, list[str]]:
            layers.drop_unused()
            now = sightings.look(self._objects, root, source.contents, inventory.files)
            found = (path for path, _ in walking.beneath(str(root), "", inventory.folders.__contains__))
            new = {path.rstrip("/") for path in found if path not in source.contents and not leftovers.is_cache(path)}
            lent = [*layers.shared, *layers.supplied]
            entries = sorted(path for path in new if not any(f"{one}/".startswith(f"{path}/") for one in lent))
            with_paths = [path for entry in entries for path in _mentioning(root, entry)]
            for entry in entries:
                (kept / entry).parent.mkdir(parents=True, exist_ok=True)
                (root / entry).rename(kept / entry)
            changed = sorted(path for path, version in source.contents.items() if now[path].version != version)
            return _Made(root, kept, entries, with_paths, source.contents), changed

        made, changed = await run_sync(keep)
        if changed:
            self._tell(f"A worktree's setup changed {listing(changed)}. Worktrees get only the files that it adds.")
        installs = (kept / path for path in made.with_paths if path.endswith("/direct_url.json"))
        if any(b'"dir_info":{}' in path.read_bytes().replace(b" ", b"") for path in installs):
            self._tell(
                "A worktree's setup installed a copy of the project, so a check that imports that does not see the "
                "worktree's changes. Install it as editable, with `pip install -e`."
            )
        return made

    def _hand_on(self, made: _Made, entries: list[str], layers: Layers) -> None:
        remap = Remapping({made.root: (root := layers.root), made.kept: root})
        for entry in entries:
            mirror(made.kept / entry, draft := Path(files.temporary_beside(made.kept)), remap, installed=True)
            for path in (Path(path) for path in made.with_paths if f"{path}/".startswith(f"{entry}/")):
                file = draft / path.relative_to(entry)
                data = file.read_bytes().replace(os.fsencode(made.root), os.fsencode(root))
                files.replace(file, data, stat.S_IMODE(file.stat().st_mode))
            (root / entry).parent.mkdir(parents=True, exist_ok=True)
            copies.clear(root / entry)
            draft.rename(root / entry)
        layers.provided.were_given(entries, made.kept)


def _kept_beside(top: Path) -> Path:
    return top.with_name(f"{top.name}-made")


def _mentioning(root: Path, entry: str) -> Iterator[str]:
    for path, _ in walking.beneath(str(root), entry, lambda folder: not leftovers.is_cache(folder)):
        if stat.S_ISREG((status := os.lstat(root / path)).st_mode) and status.st_size < 16 * MIB:
            data = (root / path).read_bytes()
            yield from [path] * (os.fsencode(root) in data and b"\0" not in data)
