"""Finds the files that a script imports, and the order in which they must run."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from fanfold.compiler.checker_replies import Import
from fanfold.compiler.source import lay_out
from fanfold.compiler.surroundings import Surroundings
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import Refused
from fanfold.contract.values import shorten

UNIMPORTABLE = 9026
FORWARDS = "// A symbolic link.\n"
_MOST_FILES = 200
_DEFAULT = re.compile(r"(?:^|;)\s*export\s+(default\b|\{[^}]*\bdefault\s*[,}])", re.MULTILINE)


@dataclass
class _File:
    path: Path
    body: str
    links: dict[str, str] = field(default_factory=dict)
    needs: dict[str, Import] = field(default_factory=dict)
    """By name: the files that must run before it."""


class Imports:
    """Of one script, whose own name is empty. `own` is its file, if it has one."""

    def __init__(self, around: Surroundings, folder: Path, own: Path | None, body: str) -> None:
        self._around = around
        self._own = own
        self._files = {"": _File(folder / "__ffScript.ts", body)}
        self._order = [""]
        self.sources: dict[str, str] = {}

    def for_checker(self) -> list[dict[str, Any]]:
        files = ((name, self._files[name]) for name in self._order)
        return [{"name": name, "path": str(f.path), "body": f.body, "links": dict(f.links)} for name, f in files]

    def add(self, wanted: Sequence[Import]) -> list[Diagnostic]:
        """Gives what is wrong with them."""
        problems = []
        for one in wanted:
            try:
                self._link(one)
            except Refused as refused:
                problems.append(_problem(one, refused.message))
        try:
            order = TopologicalSorter({name: file.needs for name, file in self._files.items()}).static_order()
            self._order = [*filter(None, order), ""]
        except CycleError as error:
            circle = error.args[1][::-1]
            advice = "Move what they share into a file of its own."
            message = f"These files import each other: {' → '.join(circle)}. {advice}"
            problems.append(_problem(self._files[circle[0]].needs[circle[1]], message))
        return problems

    def _link(self, one: Import) -> None:
        importer = self._files[one.file]
        path = self._find(importer.path.parent, one.specifier)
        if (name := self._around.name(path)) not in self._files:
            if len(self._files) > _MOST_FILES:
                raise Refused("InvalidArgument", f"A script can import at most {_MOST_FILES} files. Import fewer.")
            source = self._around.read(path)
            layout = lay_out(source)
            if path == self._own:
                advice = "Move what both need into a file of its own."
                raise Refused("InvalidArgument", f"{name} is the script itself, so this is a cycle. {advice}")
            if layout.dialect:
                advice = "Save it, and run it with `workflow(name, args)`."
                raise Refused("InvalidArgument", f"{name} is a workflow, which cannot be imported. {advice}")
            if name not in self._around.kept and (real := path.resolve()) != path and real.suffix == ".ts":
                layout = lay_out(source := _forwarding(path, real, layout.body))
            self.sources[name], self._files[name] = source, _File(path, layout.body)
        importer.links[one.specifier] = str(path)
        if not one.type_only:
            importer.needs.setdefault(name, one)

    def _find(self, folder: Path, specifier: str) -> Path:
        shown = f'"{shorten(specifier, 200)}"'
        if not specifier.startswith(("./", "../")):
            if specifier.endswith(".ts") and not specifier.startswith(("/", "~")):
                raise Refused("NotFound", f'{shown} is not a relative path. Start it with "./".')
            what = "not a relative path" if specifier.startswith(("/", "~")) else "a package, and scripts have none"
            advice = 'Import a file, as in "./helpers.ts", or use `world.run` to run a program that needs libraries.'
            raise Refused("NotFound", f"{shown} is {what}. {advice}")
        base = os.path.normpath(folder / specifier)
        forms = [base] if base.endswith(".ts") else [f"{base.removesuffix('.js')}.ts", f"{base}/index.ts"]
        for path in map(Path, forms):
            if self._around.has(path) and not path.name.endswith(".d.ts"):
                return path
        if os.path.isfile(base) and base.endswith((".js", ".mjs", ".cjs", ".d.ts")):
            raise Refused("NotText", f"{shown} cannot be imported. Put what it holds in a plain .ts file.")
        if os.path.isfile(base):
            raise Refused("NotText", f"{shown} cannot be imported: only a .ts file can. Read data with `files.read`.")
        name = self._around.name(Path(forms[0]))
        raise Refused("NotFound", f"{shown} is not there: there is no file {shorten(name, 300)}. Check the path.")


def _forwarding(link: Path, real: Path, body: str) -> str:
    """What stands for a link, so that the real file runs once and its imports start from where it is."""
    way = json.dumps(f"./{os.path.relpath(real, link.parent)}", ensure_ascii=False)
    return f"{FORWARDS}export * from {way};\n" + f"export {{ default }} from {way};\n" * bool(_DEFAULT.search(body))


def _problem(at: Import, message: str) -> Diagnostic:
    return Diagnostic(UNIMPORTABLE, "error", at.line, at.column, message, file=at.file)
