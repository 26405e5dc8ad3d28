"""Finds the ways in which installed packages lead back to the workspace's own files."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fanfold.contract import naming
from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import KIB
from fanfold.workspace import files, walking
from fanfold.workspace.copying.remapping import mention

_STEP = r"[^;&|\n]*?\s"
_ANY_INSTALL = (
    rf"\b(?:make|just|task)\b{_STEP}(?:install|setup|bootstrap|deps|dev)\b|(?:install|setup|bootstrap)\S*\.sh\b"
)
_PYTHON_INSTALL = re.compile(
    rf"\b(?:pip[\d.]*|uv|poetry|pdm|pipenv|flit|maturin|setup\.py)\b{_STEP}"
    rf"(?:(?:un)?install|add|remove|sync|update|develop)\b|\buv\b{_STEP}(?:run|venv)\b|-m\s+venv\b|\bvirtualenv\s"
    rf"|\bpip-sync\b|{_ANY_INSTALL}"
)
_NODE_INSTALL = re.compile(
    rf"\b(?:p?npm|yarn|bun)\b{_STEP}(?:(?:un|clean-)?install|c?i|add|remove|rm|up|update|upgrade|link|prune|dedupe"
    rf"|rebuild)(?![\w:-])|\byarn\s*(?:--|[;&|\n]|\Z)|{_ANY_INSTALL}"
)
EVERY_INSTALL = "pip install; npm install"
"""Stands for shell code that is not known."""
_RECIPES = {"make": "Makefile", "just": "justfile", "task": "Taskfile.yml"}
_LONGEST_SCRIPT = 256 * KIB
_EDITABLE = re.compile(r".*\.(?:pth|egg-link)|_+editable.*\.py")


def is_venv(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg")


def may_install_in(folder: Path, text: str) -> bool:
    """Whether shell code looks as if it would install packages in a folder of this kind."""
    pattern = _NODE_INSTALL if folder.name == "node_modules" else _PYTHON_INSTALL if is_venv(folder) else None
    return bool(pattern and any(pattern.search(line[:2000]) for line in text.split("\n")))


def with_scripts(argv: Sequence[str], root: Path) -> str:
    """A command line, followed by the shell scripts and makefiles of the copy `root` that it runs."""
    text = " ".join(argv)
    names = [word for word in naming.candidates(text[:20_000], str(root)) if ".." not in word]
    for name in [*names, *(file for tool, file in _RECIPES.items() if tool in names)]:
        with suppress(OSError, ValueError, CallFailed):
            if (root / name).is_file() and (code := os.fsdecode(files.read_bytes(root, name, _LONGEST_SCRIPT))):
                is_script = name.endswith((".sh", *_RECIPES.values())) or re.match(r"#!.*sh\b", code)
                text += f"\n{code}" if is_script else ""
    return text


def poetrys(argv: Sequence[str], env: Mapping[str, str], workspace: Path) -> dict[str, str]:
    """Poetry finds its venv by the project's path, so in a copy it must be told of the workspace's."""
    if "VIRTUAL_ENV" not in env and any(re.search(r"\bpoetry\s", f"{word} ") for word in argv):
        import platformdirs

        cache = Path(env.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry"))
        for venv in sorted(Path(env.get("POETRY_VIRTUALENVS_PATH") or cache / "virtualenvs").glob("*")):
            if editable_roots([venv], workspace):
                return {"VIRTUAL_ENV": str(venv)}
    return {}


def prefixes(argv: Sequence[str], env: Mapping[str, str]) -> list[Path]:
    """The installations that a command may start Python from."""
    found = [env.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")]
    for entry in env.get("PATH", "").split(os.pathsep):
        above, name = os.path.split(entry.rstrip("/"))
        found += glob.glob(f"{glob.escape(above)}/versions/*") if name == "shims" else [above] * (name == "bin")
    found += [os.path.dirname(argv[0].rpartition("/")[0])] * argv[0].rpartition("/")[0].endswith("/bin")
    found += re.findall(r"""(?<![^\s"'=])(/[^\s"';|&\0]{1,300}?)/bin/""", "\n".join(argv)[:20_000])
    found.append(f"{env.get('HOME', '')}/.local")
    return [Path(prefix) for prefix in dict.fromkeys(found) if os.path.isabs(prefix) and os.path.isdir(prefix)]


def pointers(prefix: Path) -> list[str]:
    """The files by which an installation finds its editable packages."""
    sites = glob.glob(f"{glob.escape(str(prefix))}/lib/py*/[sd]i[ts][et]-packages")
    return [f"{site}/{name}" for site in sites for name in _names_in(site) if _EDITABLE.fullmatch(name)]


def packages(folder: Path) -> set[str]:
    """The names of those in a venv, with versions, or in a node_modules. Editable ones are left out."""
    if folder.name == "node_modules":
        found = (*folder.glob("[!.@]*"), *folder.glob("@*/*"))
        return {str(path.relative_to(folder)) for path in found}
    return {
        path.stem
        for path in folder.glob("lib/py*/site-packages/*.dist-info")
        if not (path / "direct_url.json").exists()
    }


def editable_roots(installations: Iterable[Path], workspace: Path) -> list[str]:
    """The folders of the workspace that these installations import from. Its top is the empty string."""
    roots = []
    for prefix in installations:
        for pointer in pointers(prefix):
            with suppress(OSError):
                text = os.fsdecode(Path(pointer).read_bytes())
                for quote, path in re.findall(rf"""(['"]?)({mention(workspace)}[^'"\r\n]*)""", text):
                    # In code, a path is that of a package, and on a line of its own that of the folder above one.
                    root = Path(path).parent if quote and Path(path) != workspace else Path(path)
                    if root.is_relative_to(workspace) and not root.is_relative_to(prefix):
                        roots.append("/".join(root.relative_to(workspace).parts))
    return list(dict.fromkeys(roots))


def is_of_yarn(source: Path) -> bool:
    """Whether it is part of a Plug'n'Play install, which finds packages from where its own files really lie."""
    return source.name.startswith(".pnp.") or (source.name == ".yarn" and any(source.parent.glob(".pnp.*")))


def links_back(source: Path, workspace: Path) -> bool:
    """Whether a folder has a symlink to other files of the workspace, as one to a workspace package."""
    for path, is_link in walking.beneath(str(source), "", lambda _: True) if source.is_dir() else ():
        if is_link:
            end = Path(os.path.normpath(os.path.join(source, os.path.dirname(path), os.readlink(source / path))))
            if end.is_relative_to(workspace) and not (end.is_relative_to(source) or "/node_modules/" in f"{end}/"):
                return True
    return False


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
