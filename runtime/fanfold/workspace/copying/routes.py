"""Sees that a command in a copy does not come to the workspace's own files, by whatever way it knows of them."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.workspace import confinement, enclosure
from fanfold.workspace.copying import environments, mirrors
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.remapping import Remapping, mention
from fanfold.workspace.enclosure import Enclosure, Mount, Unreadable
from fanfold.workspace.environment import inherited
from fanfold.workspace.warden import BIND

_GIT_LOCAL = re.compile(
    r"GIT_(?:DIR|(?:IMPLICIT_)?WORK_TREE|(?:INDEX|GRAFT|SHALLOW)_FILE|(?:ALTERNATE_)?OBJECT_DIRECTOR(?:Y|IES)|COMMON_DIR"
    r"|(?:INTERNAL_SUPER_)?PREFIX|NAMESPACE|CONFIG(?:_PARAMETERS)?|QUARANTINE_PATH|REPLACE_REF_BASE)"
)
_CEILINGS = "GIT_CEILING_DIRECTORIES"
_OF_THE_SHELL = ("PWD", "OLDPWD", "_")
_PROGRAM = re.compile(r"(?:^|[;&|(`\n]|\b(?:then|do|exec|env)\s)\s*(?:\w+=\S*\s+)*([\w./-]+)")
_WRAPPERS = ("sh", "bash", "zsh", "dash", "env", "timeout", "nice", "nohup", "xargs")


class Routes:
    def __init__(
        self, original: Original, top: Path, root: Path, layers: Layers, home: Path, *, namespaces: bool
    ) -> None:
        """`home` is the state folder."""
        self._original = original
        self._workspace = original.root
        self._top, self._root, self._home = top, root, home
        self._layers = layers
        self._namespaces = namespaces and not home.is_relative_to(self._workspace)
        self._lent: set[str] = set()
        self._mention = re.compile(rf"""{mention(self._workspace)}/(?=([^:"';|&<>()\n\0]{{1,1000}}))""")

    async def enclose(
        self, argv: Sequence[str], given: Mapping[str, str], is_copied: Callable[[str], bool], *, is_agents: bool
    ) -> Enclosure:
        """`is_copied` tells the copy's own files, and with a trailing slash its folders. Raises OSError."""
        unset = {name for name in os.environ if _GIT_LOCAL.fullmatch(name)} - given.keys()
        env = {name: text for name, text in inherited().items() if name not in (*unset, *_OF_THE_SHELL)} | dict(given)
        borrowed = await self._borrowed([*argv, *env.values()], is_copied)
        outside = self._outside(argv, env)
        await self._layers.lay_those_leading_back()
        await self._layers.before_install(argv, outside)
        own = {env: copy for env in outside if (copy := self._layers.own_of(env)).exists()}
        linked = [self._workspace / link for link in self._layers.links]
        await self._layers.add_generated(environments.editable_roots([*outside, *linked], self._workspace), is_copied)

        keeps_rights = is_agents or os.geteuid() == 0 or not _is_setuid(argv, env)
        covered = self._namespaces and keeps_rights and await run_sync(enclosure.has_namespaces)
        staying = {path: path for path in (self._home, *(self._workspace / path for path in borrowed))}
        remap = Remapping(own if covered else {self._workspace: self._root} | staying | own)
        changed: dict[str, str | None] = {name: new for name, text in env.items() if (new := remap(text)) != text}
        changed = dict.fromkeys(unset) | dict(given) | changed
        changed[_CEILINGS] = os.pathsep.join(filter(None, [str(self._top.parent), env.get(_CEILINGS)]))
        argv = argv if is_agents else list(map(remap, argv))
        shared = [*await self._original.history(), *self._layers.shared]
        if covered:
            back = self._mount_points(borrowed)
            mounts = self._original.mounts(self._root, [*shared, *self._lent]) + back
            return Enclosure(argv, changed, mounts + [Mount(BIND, copy, env) for env, copy in own.items()])
        if roots := environments.editable_roots([env for env in outside if env not in own], self._workspace):
            ahead = [str(self._root / root) for root in roots]
            changed["PYTHONPATH"] = os.pathsep.join(filter(None, [remap(env.get("PYTHONPATH", "")), *ahead]))
        if not (keeps_rights and confinement.can_confine(moves=True)):
            return Enclosure(argv, changed)
        if "TMPDIR" not in given and self._workspace.is_relative_to(Path(tempfile.gettempdir()).resolve()):
            changed["TMPDIR"] = str(self._temporary())  # A file made beside the way to the workspace cannot be read.
        readable = [self._workspace / path for path in (*shared, *borrowed)]
        return Enclosure(argv, changed, unreadable=Unreadable(self._workspace, [self._home, *readable]))

    def repair(self, argv: Sequence[str], given: Mapping[str, str]) -> None:
        """After a command: if it has installed the copy in the user's environment, points that at the workspace."""
        shared = [self._workspace / link for link in self._layers.shared]
        back = Remapping({self._root: self._workspace})
        for prefix in (*self._outside(argv, inherited() | dict(given)), *shared):
            for pointer in environments.pointers(prefix):
                with suppress(OSError):
                    if os.fsencode(self._root) in Path(pointer).read_bytes():
                        for path in (pointer, *map(str, prefix.glob("lib/py*/*-packages/*/direct_url.json"))):
                            mirrors.repoint(path, back)
                        for script in prefix.glob("bin/*"):
                            if not script.is_symlink():
                                mirrors.repoint(str(script), back)

    def _outside(self, argv: Sequence[str], env: Mapping[str, str]) -> list[Path]:
        """The installations that a command may use, and that the copy has no link to."""
        inside = [self._top, *(self._workspace / link for link in self._layers.links)]
        found = environments.prefixes(argv, env)
        return [path for path in found if path != self._workspace and not any(map(path.is_relative_to, inside))]

    async def _borrowed(self, texts: Sequence[str], is_copied: Callable[[str], bool]) -> list[str]:
        """The ignored files and folders of the workspace that a command is told of, as a venv on its PATH is."""
        found = set()
        for rest in {rest for text in texts for rest in self._mention.findall(text)}:
            for names in {tuple(os.path.normpath(form).split("/")) for form in (rest, *rest.split()[:1])}:
                steps = ("/".join(names[: depth + 1]) for depth in range(len(names)))
                path = next((step for step in steps if not is_copied(f"{step}/")), "")
                if path and names[0] not in (".", "..", ".git") and not is_copied(path) and not self._layers.has(path):
                    found.add(path)
        return [p for p in sorted(found) if os.path.exists(self._workspace / p) and await self._original.ignores(p)]

    def _mount_points(self, borrowed: list[str]) -> list[Mount]:
        """Gives borrowed folders their old paths back, and borrowed files a link in the copy."""
        mounts = []
        self._lent.update(borrowed)
        for path in borrowed:
            real, place = self._workspace / path, self._root / path
            if not os.path.lexists(place):
                self._layers.supplied.add(path)
                place.parent.mkdir(parents=True, exist_ok=True)
                if real.is_dir():
                    place.mkdir()
                else:
                    place.symlink_to(self._original.route_to(real))
            if real.is_dir() and place.is_dir() and not place.is_symlink():
                mounts.append(Mount(BIND, self._original.route_to(real), real))
        return mounts

    def _temporary(self) -> Path:
        (folder := self._top.with_name(".tmp")).mkdir(exist_ok=True)
        return folder


def _is_setuid(argv: Sequence[str], env: Mapping[str, str]) -> bool:
    """Whether it starts a program such as sudo, which loses its rights in a user namespace and under Landlock."""
    programs = {argv[0]}
    if os.path.basename(argv[0]) in _WRAPPERS:
        programs.update(name for word in argv[1:50] for name in _PROGRAM.findall(word[:20_000]))
    for program in programs:
        with suppress(OSError, ValueError):
            found = shutil.which(program, path=env.get("PATH"))
            if found and os.stat(found).st_mode & (stat.S_ISUID | stat.S_ISGID):
                return True
    return False
