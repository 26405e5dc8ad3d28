"""Saved workflows: `NAME.dwf.ts` files, and Claude Code's `NAME.js`, of the workspace or of the user."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fanfold.compiler import decode, is_claude_code, read_header, with_header
from fanfold.compiler.source import cut
from fanfold.compiler.surroundings import SAVED, Scope
from fanfold.contract.errors import CallFailed, Refused
from fanfold.contract.program import Argument, Checked, Header
from fanfold.contract.values import shorten, utf8
from fanfold.host import config
from fanfold.host.scripts import Desk, Loaded, Script
from fanfold.workspace import files

_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class SavedWorkflows:
    desk: Desk

    def catalogue(self) -> dict[str, list[dict[str, Any]]]:
        """`workflows` by name, the nearest of each; and the `invalid` files, with the reason."""
        workflows: dict[str, dict[str, Any]] = {}
        invalid = []
        for scope, path, names in self.desk.surroundings.workflows():
            about = {"name": names[0], "scope": scope, "path": str(path)}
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
        """The nearest sound workflow with this name, and a warning if a broken one is nearer. Raises Refused."""
        around = self.desk.surroundings
        paths = around.named(name)
        for path in () if paths or "/" in name else (folder / f"{name}.js" for folder in around.saved):
            if around.has(path):
                around.read(path)  # One that is not text goes by no name, and this says why.
        for path in paths if len(paths) > 1 else ():
            with suppress(Refused):
                self._header(path)
                return path, "" if path == paths[0] else f"{paths[0]} is broken, so this is {path}."
        return (paths[0], "") if paths else None

    def save(
        self,
        name: str,
        script: Script,
        scope: Scope,
        description: str | None,
        when_to_use: str | None,
        args: dict[str, Argument] | None = None,
    ) -> tuple[Path, bool]:
        """What is None is kept from the script's own header. Returns the path, and whether a file was replaced."""
        if not _NAME.fullmatch(name):
            advice = "Use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit."
            raise Refused("InvalidArgument", f"{shorten(name, 100)!r} cannot name a workflow. {advice}")
        loaded, workspace = self.desk.load(script), self.desk.workspace
        source = original = decode(loaded.content)
        header, problems = read_header(source)
        given: dict[str, Any] = {"description": description, "when_to_use": when_to_use, "args": args}
        wanted = replace(header, **{key: value for key, value in given.items() if value is not None})
        suffix = ".js" if is_claude_code(source) else SAVED  # That one is described by its own `meta`.
        if wanted != header and suffix == SAVED and not any(problem.severity == "error" for problem in problems):
            source = with_header(source, wanted)
        if (checked := self.desk.check(replace(loaded, content=source))).program is None:
            added = source.count("\n") - original.count("\n")
            moved = [one if one.file else replace(one, line=max(1, one.line - added)) for one in checked.diagnostics]
            raise Checked(original, moved, None, checked.files).refusal()
        if scope == "project":
            root, relative = workspace, f".fanfold/workflows/{name}{suffix}"
        else:
            (root := config.config_folder() / "workflows").mkdir(parents=True, exist_ok=True)
            root, relative = root.resolve(), name + suffix
        replaced = (root / relative).exists()
        if checked.files and suffix == SAVED:
            source = self._moved(source, loaded.path.parent if loaded.path else workspace, (root / relative).parent)
        self._require_sound(source, root / relative, name)
        try:
            files.write_bytes(
                root, relative, utf8(source.removesuffix("\n") + "\n"), self.desk.settings.limits.file_bytes
            )
        except CallFailed as error:
            raise Refused(error.code, error.message) from error
        return root / relative, replaced

    def _require_sound(self, source: str, path: Path, name: str) -> None:
        """In its saved place, where what lay beside it is out of reach. It may run itself, which is not there yet."""
        checked = self.desk.check(Loaded(source, folder=path.parent))
        itself = re.compile(f"[\"'`]{re.escape(name)}[\"'`]")
        for one in checked.diagnostics:
            if one.severity == "error" and not itself.search(one.message):
                advice = "If it runs a workflow that lies beside it, save that one first."
                raise Refused("NotFound", f"Nothing was saved, since it would fail as {path}: {one.message} {advice}")

    def _moved(self, source: str, was: Path, folder: Path) -> str:
        """With its imports leading from `folder` to the same files."""
        lines = source.split("\n")
        for one in reversed(self.desk.compiler.outline(source).imports):
            way = os.path.relpath(was / one.specifier, folder)
            written = json.dumps(way if way.startswith("../") else f"./{way}", ensure_ascii=False)
            before, rest = cut(lines[one.line - 1], one.column)
            lines[one.line - 1] = before + written + rest[rest.index(rest[0], 1) + 1 :]
        return "\n".join(lines)

    def _header(self, path: Path) -> Header:
        if not path.is_file():
            raise Refused("NotFound", "It is not a file, or is a link that leads nowhere.")
        checked = self.desk.check(self.desk.load(path))
        if checked.program is None:
            raise checked.refusal()
        return checked.program.header
