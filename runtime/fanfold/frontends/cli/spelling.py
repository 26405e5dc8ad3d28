"""Spells out a `fanfold` command so that it works in the shell, and the folder, that this one was started from."""

from __future__ import annotations

import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from fanfold.contract.errors import Refused
from fanfold.contract.values import printable
from fanfold.frontends.cli.grammar import parse

_IN_A_RUNS_WORKSPACE = ("resume", "amend")
_IN_A_WORKSPACE = (*_IN_A_RUNS_WORKSPACE, "run", "runs", "save", "saved", "gc")  # The rest find a run by its id.
_WITH_FUNCTIONS = (*_IN_A_RUNS_WORKSPACE, "run", "check", "save", "saved", "init")
_MENTION = re.compile(r"(?:(?<=`)|(?<=: ))fanfold ([a-z]+)(?=[ `])")


def command(verb: str, *words: str, run: Mapping[str, Any] | None = None) -> str:
    """`run` is the summary of the run that it acts on."""
    return " ".join(map(_quoted, [*_program(), verb, *words, *_flags(verb, run, words)]))


def in_prose(text: str, run: Mapping[str, Any] | None = None) -> str:
    """Respells the commands in a message, whose author cannot know how fanfold was started."""
    return _MENTION.sub(lambda found: command(found[1], run=run), text)


def _flags(verb: str, run: Mapping[str, Any] | None, words: Sequence[str]) -> list[str]:
    """Those that a run does not pass on by itself. A project's settings come from `-C`, also for a stored run."""
    given, flags = _given(), []
    if verb in _IN_A_RUNS_WORKSPACE:
        flags += ["--dry-run"] * bool(verb == "amend" and run and run["dryRun"])
        flags += [f"--writable={folder}" for folder in getattr(given, "writable", ())]
    if verb in _WITH_FUNCTIONS and (functions := getattr(given, "functions", None)):
        flags.append(f"--functions={functions}")
    if verb in _IN_A_WORKSPACE or (words and given.workspace != "." and _has_copies(words[0])):
        workspace = os.path.expanduser(run["workspace"] if run and verb in _IN_A_RUNS_WORKSPACE else given.workspace)
        flags += [] if _is_same(workspace, ".") else ["-C", os.path.abspath(workspace)]
    return flags


def _has_copies(run: str) -> bool:
    from fanfold.host import config
    from fanfold.journal import StateFolder

    return sum(one.id == run for one in StateFolder(config.state_folder()).runs(None)) > 1


@cache
def _given() -> Namespace:
    with suppress(Refused):
        return Namespace(**{"workspace": ".", **vars(parse(sys.argv[1:]))})
    return Namespace(workspace=".")


@cache
def _program() -> list[str]:
    """Its bare name only if PATH leads to this very installation, which it does not for `.venv/bin/fanfold`."""
    import shutil

    started_by_name = os.path.basename(sys.argv[0]) == "fanfold"
    script = sys.argv[0] if started_by_name else os.path.join(os.path.dirname(sys.executable), "fanfold")
    if not os.path.isfile(script):
        return [sys.executable, "-m", "fanfold"]
    return ["fanfold" if _is_same(shutil.which("fanfold") or "", script) else script]


def _is_same(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _quoted(word: str) -> str:
    if printable(word, one_line=True) == word:
        return shlex.quote(word)
    # Printing would alter it, so the shell is given its bytes.
    return (
        "$'" + "".join(chr(b) if 32 <= b < 127 and b not in b"\\'" else f"\\{b:03o}" for b in os.fsencode(word)) + "'"
    )
