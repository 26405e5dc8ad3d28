"""Sees that a command in a copy does not come to the workspace's own files, by whatever way it knows of them."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.workspace import confinement, enclosure, leftovers
from fanfold.workspace.actors import AGENTS, Part, Process
from fanfold.workspace.copying import environments, mirrors
from fanfold.workspace.copying.layers import Layers
from fanfold.workspace.copying.original import Original
from fanfold.workspace.copying.remapping import Remapping, mention
from fanfold.workspace.enclosure import Enclosure, Mount, Unreadable
from fanfold.workspace.environment import inherited
from fanfold.workspace.warden import BIND, READ_ONLY

_GIT_LOCAL = re.compile(
    r"GIT_(?:DIR|(?:IMPLICIT_)?WORK_TREE|(?:INDEX|GRAFT|SHALLOW)_FILE|(?:ALTERNATE_)?OBJECT_DIRECTOR(?:Y|IES)|COMMON_DIR"
    r"|(?:INTERNAL_SUPER_)?PREFIX|NAMESPACE|CONFIG(?:_PARAMETERS)?|QUARANTINE_PATH|REPLACE_REF_BASE)"
)
_CEILINGS = "GIT_CEILING_DIRECTORIES"
_OF_THE_SHELL = ("PWD", "OLDPWD", "_")
_PROGRAM = re.compile(r"(?:^|[;&|(`\n]|\b(?:then|do|exec|env)\s)\s*(?:\w+=\S*\s+)*([\w./-]+)")
_WRAPPERS = ("sh", "bash", "zsh", "dash", "env", "timeout", "nice", "nohup", "xargs")


class Routes:
    def __init__(self, original: Original, home: Path, layers: Layers, *, namespaces: bool) -> None:
        """`home` is the state folder."""
        self._original = original
        self._workspace = original.root
        self._top, self._root, self._home = layers.top, layers.root, home
        self._layers = layers
        self._namespaces = namespaces and not home.is_relative_to(self._workspace)
        self._lent: set[str] = set()
        self._mention = re.compile(rf"""{mention(self._workspace)}/(?=([^:"';|&<>()\n\0]{{1,1000}}))""")

    async def enclose(
        self, argv: Sequence[str], given: Mapping[str, str], process: Process, is_copied: Callable[[str], bool]
    ) -> Enclosure:
        """`is_copied` tells the copy's own files, and with a trailing slash its folders. Raises OSError."""
        part = process.part
        unset = {name for name in os.environ if _GIT_LOCAL.fullmatch(name)} - given.keys()
        kept = {name: text for name, text in inherited().items() if name not in (*unset, *_OF_THE_SHELL)}
        env, is_agents = kept | dict(given), part in AGENTS
        if not any(environments.is_venv(self._root / link) for link in self._layers.links):
            env |= environments.poetrys(argv, env, self._workspace)
        keeps_rights = is_agents or os.geteuid() == 0 or not _is_setuid(argv, env)
        covered = self._namespaces and keeps_rights and await run_sync(enclosure.has_namespaces)
        outside = self._outside(argv, env)
        code = environments.EVERY_INSTALL if process.is_open_ended else environments.with_scripts(argv, self._root)
        own = await self._prepare_layers(code, outside, is_copied, covered=covered, relink=not is_agents)

        # What a build makes is the copy's own business, unless the script itself points at the workspace's.
        named = await self._ignored_in(argv, is_copied)
        named = [
            p for p in named if part is Part.SCRIPT or not (leftovers.is_output(p) or leftovers.is_output(f"{p}/"))
        ]
        borrowed = sorted({*named, *await self._ignored_in(list(env.values()), is_copied)})
        staying = {path: path for path in (self._home, *(self._workspace / path for path in borrowed))}
        remap = Remapping(own if covered else {self._workspace: self._root} | staying | own)
        env = {name: remap(text) for name, text in env.items()}
        env["PATH"] = os.pathsep.join(self._own_first(env.get("PATH", os.defpath).split(os.pathsep), borrowed))
        env[_CEILINGS] = os.pathsep.join(filter(None, [str(self._top.parent), env.get(_CEILINGS)]))
        argv = argv if is_agents else list(map(remap, argv))
        history, others = await self._original.history(), [prefix for prefix in outside if prefix not in own]
        if covered:
            back = self._mount_points(borrowed)
            shared = dict.fromkeys((*history, *self._lent), False) | dict.fromkeys(self._layers.shared, True)
            shared |= dict.fromkeys(named if part is Part.SCRIPT else (), True)
            mounts = self._original.mounts(self._root, shared) + back
            mounts += [Mount(READ_ONLY, venv, venv) for venv in others if self._is_strangers(venv)]
            return Enclosure(argv, dict.fromkeys(unset) | env, mounts + [Mount(BIND, own[venv], venv) for venv in own])
        if roots := environments.editable_roots(others, self._workspace):
            paths = [env.get("PYTHONPATH"), *(str(self._root / root) for root in roots)]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        unreadable = None
        if keeps_rights and confinement.can_confine(moves=True):
            if "TMPDIR" not in given and self._workspace.is_relative_to(Path(tempfile.gettempdir()).resolve()):
                env["TMPDIR"] = str(self._temporary())  # A file made beside the way to the workspace cannot be read.
            readable = [self._workspace / path for path in (*history, *self._layers.shared, *borrowed)]
            unreadable = Unreadable(self._workspace, [self._home, *readable])
        return Enclosure(argv, dict.fromkeys(unset) | env, unreadable=unreadable)

    async def _prepare_layers(
        self, code: str, outside: list[Path], is_copied: Callable[[str], bool], *, covered: bool, relink: bool
    ) -> dict[Path, Path]:
        """Returns the installations of which the copy now has its own, each with that."""
        layers, workspace = self._layers, self._workspace
        await (layers.lay() if relink else layers.lay_those_leading_back())  # An agent may have run `git clean -x`.
        for venv in () if covered else filter(environments.is_venv, outside):
            if environments.editable_roots([venv], workspace):
                await layers.make_own(venv)
        await layers.before_install(code, outside)
        linked = [workspace / link for link in layers.links]
        await layers.add_generated(environments.editable_roots([*outside, *linked], workspace), is_copied)
        return {venv: own for venv in outside if (own := layers.own_of(venv)).exists()}

    def _is_strangers(self, prefix: Path) -> bool:
        """Whether it is a venv that lies outside the workspace, and holds nothing that a command must write to."""
        holds = any(path.is_relative_to(prefix) for path in (self._home, self._workspace))
        return environments.is_venv(prefix) and not holds and not prefix.is_relative_to(self._workspace)

    def _own_first(self, entries: list[str], borrowed: list[str]) -> Iterator[str]:
        """A program that is built in the copy goes before the workspace's build of it."""
        for entry in entries:
            if any(Path(entry).is_relative_to(self._workspace / path) for path in borrowed):
                yield str(self._root / Path(entry).relative_to(self._workspace))
            yield entry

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

    async def _ignored_in(self, texts: Sequence[str], is_copied: Callable[[str], bool]) -> list[str]:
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
