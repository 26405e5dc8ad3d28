"""`fanfold init`: the TypeScript projects through which an editor understands a folder's scripts.

`args` is a global whose type each header gives, so each script has a project of its own. No setting lets TypeScript
accept a top-level `return`, so a script that has one is left to `fanfold check`, and gets only completion.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanfold.compiler import type_of_args
from fanfold.compiler.header import parse_header
from fanfold.compiler.source import lay_out
from fanfold.contract.errors import Refused
from fanfold.contract.values import listing, plural
from fanfold.frontends import guide
from fanfold.frontends.cli import inputs, output
from fanfold.host.scripts import Desk

_OWN = ".fanfold-editor"
_ANY_ARGS = "Readonly<Record<string, unknown>>"
_MOST_SCRIPTS = 200
_OWN_FOLDER = "Keep scripts in a folder of their own, and name that: `fanfold init .fanfold/workflows`."
_OPTIONS = {
    "strict": True,
    "noEmit": True,
    "target": "es2024",
    "lib": ["es2024"],
    "types": [],
    "module": "esnext",
    "moduleResolution": "bundler",
    "moduleDetection": "force",
    "allowImportingTsExtensions": True,
    "skipLibCheck": True,
}


def init(options: Namespace) -> int:
    with inputs.desk(options) as desk:
        folder = Path(os.path.normpath(desk.workspace / os.path.expanduser(options.folder)))
        if not folder.is_dir() and (folder.exists() or folder not in desk.surroundings.saved):
            raise Refused(
                "NotFound", f"{folder} is not a folder. Name the one that holds your scripts, or make it first."
            )
        if (config := folder / "tsconfig.json").exists() and _OWN.encode() not in config.read_bytes():
            raise Refused("InvalidArgument", f"{config} is not fanfold's, so it is left as it is. {_OWN_FOLDER}")
        files, unchecked = _projects(desk, folder)
    shutil.rmtree(folder / _OWN, ignore_errors=True)
    (folder / _OWN).mkdir(parents=True)
    for name, text in files.items():
        (folder / _OWN / name).write_text(text, "utf-8")
    references = [{"path": f"./{_OWN}/{name}"} for name in files if name.endswith(".json")]
    config.write_text(json.dumps({"files": [], "references": references}, indent=2) + "\n", "utf-8")
    if options.json:
        output.emit({"path": str(config), "completionOnly": unchecked})
        return 0
    lines = [f"Wrote {config}, for {plural(len(references) - 1, 'file')}."]
    if unchecked:
        lines.append(
            f"TypeScript takes a top-level `return` for an error, so an editor gives completion but no type errors in: "
            f"{listing(unchecked)}. To get those too, put the code inside `export default async function () {{ ... }}`."
        )
    output.say("\n".join([*lines, "Run this again after you add a script, or change a header or a function."]))
    return 0


def _projects(desk: Desk, folder: Path) -> tuple[dict[str, str], list[str]]:
    """The files to write, with the project for any other script last; and the scripts that get only completion."""
    api = guide.declarations(desk).replace(f"declare const args: {_ANY_ARGS};", "")
    files, unchecked = {".gitignore": "*\n", "workflow.d.ts": api}, []

    def add(name: str, args: str | None, *, is_checked: bool, **paths: Any) -> None:
        files[f"{name}.d.ts"] = f"declare const args: {args or _ANY_ARGS};\n"
        paths["files"] = ["workflow.d.ts", f"{name}.d.ts", *paths.get("files", ())]
        options = _OPTIONS | {"noCheck": not is_checked}
        files[f"{name}.json"] = json.dumps({"compilerOptions": options, **paths}, indent=2) + "\n"

    if len(scripts := sorted(_scripts(folder))) > _MOST_SCRIPTS:
        raise Refused("InvalidArgument", f"{folder} has {len(scripts):,} TypeScript files. {_OWN_FOLDER}")
    for number, path in enumerate(scripts, 1):
        with suppress(Refused):
            layout, name = lay_out(source := desk.surroundings.read(path)), path.relative_to(folder).as_posix()
            args = type_of_args(parse_header(layout)[0]) if layout.dialect == "workflow" else None
            returns = desk.compiler.outline(source).returns
            unchecked += [name] * returns
            add(
                f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', path.stem)}",
                args,
                is_checked=not returns,
                files=[f"../{name}"],
            )
    add("others", None, is_checked=False, include=["../**/*.ts", "../.fanfold/workflows/*.ts"])
    return files, unchecked


def _scripts(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        if "tsconfig.json" in names and Path(parent) != folder:
            folders.clear()
            continue
        skipped = ("node_modules", "site-packages")
        folders[:] = [name for name in folders if name == ".fanfold" or not (name.startswith(".") or name in skipped)]
        yield from (Path(parent, name) for name in names if name.endswith(".ts") and not name.endswith(".d.ts"))
