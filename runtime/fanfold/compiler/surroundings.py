"""What a script may draw on: other files, saved workflows, kinds of agent, and what the embedder offers."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

from fanfold.compiler import meta
from fanfold.compiler.source import read_script
from fanfold.contract.errors import Refused
from fanfold.contract.limits import Limits

Scope = Literal["project", "global"]
SAVED = ".dwf.ts"
_PIECE_BYTES = 1 << 16


@dataclass(frozen=True)
class Surroundings:
    workspace: Path
    limits: Limits
    saved: Mapping[Path, Scope] = field(default_factory=dict)
    """The folders of saved workflows, nearest first."""
    agent_folders: Sequence[Path] = ()
    functions: Mapping[str, bool] = field(default_factory=dict)
    """Each with whether it has effects."""
    declarations: str = ""
    servers: Sequence[str] = ()
    """As `uses` names them."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """By name: texts that count, whatever their files now hold."""

    def name(self, path: Path) -> str:
        return str(path.relative_to(self.workspace) if path.is_relative_to(self.workspace) else path)

    def has(self, path: Path) -> bool:
        return self.name(path) in self.kept or os.path.isfile(path)

    def read(self, path: Path) -> str:
        """Raises Refused."""
        if (name := self.name(path)) in self.kept:
            return self.kept[name]
        # Diagnostics quote a file's lines, so a link must not lead to any of the user's files.
        if not os.path.realpath(path).endswith((".ts", ".mts", ".js", ".mjs", ".md")):
            raise Refused("NotText", f"{name} is a link to another kind of file. Put the code itself there.")
        try:
            with path.open("rb") as file:
                return read_script(read_bytes(file, self.limits.script_bytes), self.limits.script_bytes, name)
        except OSError as error:
            raise Refused("NotFound", f"{name} cannot be read: {error.strerror}. Check the path.") from error

    def workflows(self) -> Iterator[tuple[Scope, Path, list[str]]]:
        """Nearest first, each with the names that it goes by: its file's, and any other in its `meta`."""
        for folder, scope in self.saved.items():
            yield from ((scope, path, names) for path, names in self.workflows_in(folder))

    def workflows_in(self, folder: Path) -> Iterator[tuple[Path, list[str]]]:
        names: list[str] = []
        with suppress(OSError):
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        for path in (folder / name for name in names):
            if path.name.endswith(SAVED):
                yield path, [path.name.removesuffix(SAVED)]
            elif path.suffix in (".js", ".mjs") and self.has(path):
                with suppress(Refused):
                    if meta.line_of(source := self.read(path)):
                        yield path, list(dict.fromkeys([path.stem, meta.name_in(source) or path.stem]))

    def named(self, name: str) -> list[Path]:
        """The saved workflows that go by this name, those whose file has it first."""
        found = [(names[0] != name, path) for _, path, names in self.workflows() if name in names]
        return [path for _, path in sorted(found, key=lambda one: one[0])]


def read_bytes(file: BinaryIO, cap: int) -> bytes:
    """All of a script, or as much as it takes to refuse it as too long."""
    content = bytearray()
    while len(content) <= 8 * cap and (piece := file.read(_PIECE_BYTES)):
        content += piece
    return bytes(content)
