"""Which paths a piece of text names."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Set

_WORD = re.compile(r"[A-Za-z0-9_./@+~-]+")
_ANY_WORD = re.compile(r"""[^\s"'`<>|;,:=()\[\]{}]+""")
_QUOTED = re.compile(r"""(?=("[^"\n]{1,300}"|'[^'\n]{1,300}'))""")
_CHANGE_OF_FOLDER = re.compile(r"""\b(?:cd|pushd)\s+("[^"\n]+"|'[^'\n]+'|[^\s;&|)]+)""")
_ESCAPED = re.compile(r"""(?:\\ |[^\s"'<>|;&])+""")
_IMPLYING = {"tags": ("describe", "--tags"), "remotes": ("@{u}", "@{upstream}", "--remotes", "FETCH_HEAD")}
_ACTING = {"checkout", "switch", "commit", "merge", "rebase", "cherry-pick", "pull", "push"}


def candidates(text: str, root: str, cwd: str = "") -> set[str]:
    """The words of `text` that could be paths, made relative to the folder `root`."""
    found = candidates(text, root) if cwd and f"{root}/" in text else set()
    for word in {*_WORD.findall(text := text.replace(f"{root}/", "./")), *_ANY_WORD.findall(text), text[:300]}:
        for form in {word, word.rstrip(".").lstrip("@")}:
            if form and not form.startswith("/"):
                found.add(posixpath.normpath(posixpath.join(cwd, form)))
    return found


def command_paths(text: str, root: str, cwd: str = "") -> set[str]:
    """The paths that a command line may mean, from `cwd` or from a folder that it changes to."""
    folders = [cwd]
    for found in _CHANGE_OF_FOLDER.findall(text.replace(f"{root}/", "./"))[:4]:
        folders += {posixpath.join(start, found.strip("\"'")) for start in (cwd, folders[-1]) if found[0] != "/"}
    return {path for folder in folders for find in (candidates, _shell_words) for path in find(text, root, folder)}


def _shell_words(text: str, root: str, cwd: str = "") -> set[str]:
    """The paths in `text` that `candidates` would cut up: quoted, with escaped spaces, or a line to themselves."""
    text = text.replace(f"{root}/", "./")
    words = [*(found[1:-1] for found in _QUOTED.findall(text)), *text.split("\n")[:1000]]
    words += [found.replace("\\ ", " ") for found in _ESCAPED.findall(text)] if "\\ " in text else []
    return {posixpath.normpath(posixpath.join(cwd, word)) for word in words if 0 < len(word) < 1000 and word[0] != "/"}


def is_one_word(path: str) -> bool:
    """Whether `candidates` finds this path wherever it is named."""
    return _WORD.fullmatch(path) is not None


def spelled_out(text: str, root: str, paths: Iterable[str]) -> set[str]:
    """Those of `paths` that stand whole in `text`, for names with spaces or other odd characters."""
    text = text.replace(f"{root}/", "./").replace("\\ ", " ")
    return {
        path
        for path in paths
        if path in text and re.search(rf"(?<![\w./-])(\./)?{re.escape(path)}(?![\w/-]|\.\w)", text, re.ASCII)
    }


def is_scrap(path: str) -> bool:
    """Whether it is named as scratch files and logs are."""
    return path.endswith((".tmp", ".temp", ".log", ".bak", ".orig", ".rej", ".swp", ".pid", "~"))


def named_ref(command: str, refs: Set[str]) -> str | None:
    """The first of these, each named as it is under `refs/`, that a command has git look at, in its short form."""
    words = set(re.split(r"\.\.\.?|[\s~^:;|&()='\"]", command)) if refs else set()
    for kind, _, name in (ref.partition("/") for ref in sorted(refs if "git" in words and not words & _ACTING else ())):
        if words & {name, f"{kind}/{name}", f"refs/{kind}/{name}", "--all", *_IMPLYING.get(kind, ())}:
            return name or kind
    return None
