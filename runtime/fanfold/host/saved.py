"""Saved workflows: `NAME.dwf.ts` files in the workspace or in the user's config folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from fanfold.compiler import Compiler, decode, read_header, with_header
from fanfold.contract.errors import CallFailed, Refused
from fanfold.contract.limits import Limits
from fanfold.contract.program import Argument, Checked, Header
from fanfold.contract.values import shorten, utf8
from fanfold.host import config, scripts
from fanfold.workspace import files

Scope = Literal["project", "global"]
_SUFFIX = ".dwf.ts"
_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class SavedWorkflows:
    workspace: Path
    compiler: Compiler
    limits: Limits

    def catalogue(self) -> dict[str, list[dict[str, Any]]]:
        """`workflows` by name, the nearest of each; and the `invalid` files, with the reason."""
        workflows: dict[str, dict[str, Any]] = {}
        invalid = []
        for scope, path in self._files():
            about = {"name": path.name.removesuffix(_SUFFIX), "scope": scope, "path": str(path)}
            try:
                header = self._header(path)
            except Refused as refused:
                invalid.append(
                    {
                        **about,
                        "reason": shorten(refused.message.partition("nothing was run. ")[2] or refused.message, 500),
                    }
                )
                continue
            args = None if header.args is None else {name: asdict(spec) for name, spec in header.args.items()}
            workflows.setdefault(
                about["name"],
                {**about, "description": header.description, "whenToUse": header.when_to_use, "args": args},
            )
        return {"workflows": [workflows[name] for name in sorted(workflows)], "invalid": invalid}

    def find(self, name: str) -> tuple[Path, str] | None:
        """The nearest sound workflow with this name, and a warning if a broken one is nearer."""
        paths = [path for _, path in self._files() if path.name == name + _SUFFIX]
        for path in paths if len(paths) > 1 else ():
            with suppress(Refused):
                self._header(path)
                return path, "" if path == paths[0] else f"{paths[0]} is broken, so this is {path}."
        return (paths[0], "") if paths else None

    def save(
        self,
        name: str,
        script: scripts.Script,
        scope: Scope,
        description: str | None,
        when_to_use: str | None,
        args: dict[str, Argument] | None = None,
    ) -> tuple[Path, bool]:
        """What is None is kept from the script's own header. Returns the path, and whether a file was replaced."""
        if not _NAME.fullmatch(name):
            advice = "Use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit."
            raise Refused("InvalidArgument", f"{shorten(name, 100)!r} cannot name a workflow. {advice}")
        source = original = decode(scripts.load(script, self.workspace, self.limits.script_bytes).content)
        header, problems = read_header(source)
        given: dict[str, Any] = {"description": description, "when_to_use": when_to_use, "args": args}
        wanted = replace(header, **{key: value for key, value in given.items() if value is not None})
        if wanted != header and not any(problem.severity == "error" for problem in problems):
            source = with_header(source, wanted)
        if (checked := self.compiler.check(source)).program is None:
            added = source.count("\n") - original.count("\n")
            moved = [replace(problem, line=max(1, problem.line - added)) for problem in checked.diagnostics]
            raise Checked(original, moved, None).refusal()
        if scope == "project":
            root, relative = self.workspace, f".fanfold/workflows/{name}{_SUFFIX}"
        else:
            (root := config.config_folder() / "workflows").mkdir(parents=True, exist_ok=True)
            root, relative = root.resolve(), name + _SUFFIX
        replaced = (root / relative).exists()
        try:
            files.write_bytes(root, relative, utf8(source.removesuffix("\n") + "\n"), self.limits.file_bytes)
        except CallFailed as error:
            raise Refused(error.code, error.message) from error
        return root / relative, replaced

    def _header(self, path: Path) -> Header:
        if not path.is_file():
            raise Refused("NotFound", "It is not a file, or is a link that leads nowhere.")
        checked = self.compiler.check(scripts.load(path, self.workspace, self.limits.script_bytes).content)
        if checked.program is None:
            raise checked.refusal()
        return checked.program.header

    def _files(self) -> Iterator[tuple[Scope, Path]]:
        user = config.config_folder()
        folders: dict[Path, Scope] = {self.workspace / name / "workflows": "project" for name in (".fanfold", ".zcode")}
        for folder in (user, user / ".zcode", Path.home() / ".zcode"):
            folders.setdefault(folder / "workflows", "global")
        for folder, scope in folders.items():
            with suppress(OSError):
                for name in sorted(os.listdir(folder)):
                    if name.endswith(_SUFFIX) and not name.startswith("."):
                        yield scope, folder / name
