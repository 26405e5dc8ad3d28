"""Which of some paths a recorded call saw."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field

from fanfold.contract import naming
from fanfold.contract.calls import Call
from fanfold.contract.changes import ANY_FILE, is_file
from fanfold.contract.globs import covers
from fanfold.replay.record import Trace


@dataclass
class Paths:
    """A set of paths, arranged so that many calls can each be tested against it quickly."""

    all: set[str] = field(default_factory=set)
    odd: set[str] = field(default_factory=set)
    under: dict[str, str] = field(default_factory=dict)
    """Each folder that holds one of the paths, with such a path."""

    def add(self, paths: Set[str]) -> None:
        for path in paths - self.all:
            self.all.add(path)
            if not naming.is_one_word(path):
                self.odd.add(path)
            folder = path
            while "/" in folder and (folder := folder.rpartition("/")[0]) not in self.under:
                self.under[folder] = path


def searched(call: Call) -> list[tuple[str | None, bool]]:
    """The globs that a call's own arguments search, each with whether a bare name matches at any depth."""
    if call.kind == "glob":
        return [(call.args["pattern"], False)]
    if call.kind == "grep":
        return [(call.args.get("glob"), True)]
    return []


def saw(call: Call, trace: Trace, paths: Paths, root: str) -> set[str]:
    if not paths.all:
        return set()
    if call.kind.startswith("git.") or call.kind == "worktree.diff":
        return set(paths.all)
    found = paths.all & trace.paths | paths.all & trace.wrote.keys() - {ANY_FILE}
    if call.kind in ("read", "exists"):
        named = naming.candidates(call.args["path"], root)
        found |= paths.all & named | naming.spelled_out(call.args["path"], root, paths.odd)
        found |= {paths.under[folder] for folder in named & paths.under.keys()}
    elif "judged" in call.args:  # A critic answers for all that is in its folders, whatever it chose to open.
        found |= {paths.under[folder] for folder in trace.paths & paths.under.keys()}
        found |= set(filter(is_file, paths.all)) if "." in trace.paths else set()
    for pattern, anywhere in (*trace.globs, *searched(call)):
        found |= {path for path in paths.all if is_file(path) and covers(pattern, path, anywhere=anywhere)}
    cwd = call.args.get("cwd") or ""
    for text in (*trace.texts, *_texts(call)):
        found |= paths.all & naming.candidates(text, root, cwd) | naming.spelled_out(text, root, paths.odd)
    return found


def _texts(call: Call) -> list[str]:
    match call.kind:
        case "ask":
            return [call.args["text"], call.args["agent"]["system"]]
        case "askUser":
            return [call.args["question"]]
        case "run":
            return [call.args["cmd"], *call.args["args"]]
    return []
