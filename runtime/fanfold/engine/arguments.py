"""Checks the arguments of calls, since a cast lets a script pass anything."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from fanfold.contract.values import encode, shorten


class Shape(NamedTuple):
    wanted: str
    fits: Callable[[Any], bool]


def optional(shape: Shape) -> Shape:
    return Shape(shape.wanted, lambda value: value is None or shape.fits(value))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_output(value: Any) -> bool:
    return value in ("full", "discard") or (
        isinstance(value, dict) and _is_number(value.get("tail")) and value["tail"] >= 0
    )


TEXT = Shape("a string", lambda value: isinstance(value, str))
WORDS = Shape("a string that is not blank", lambda value: isinstance(value, str) and bool(value.strip()))
TEXTS = Shape("an array of strings", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value))
NUMBER = Shape("a finite number", _is_number)
_TEXT = optional(TEXT)
_POSITIVE = optional(Shape("a number above 0", lambda value: _is_number(value) and value > 0))
_DOCUMENT = {
    "id": TEXT,
    "title": _TEXT,
    "description": _TEXT,
    "primary": optional(Shape("a boolean", lambda v: isinstance(v, bool))),
}
_ENVIRONMENT = Shape("an object of strings", lambda value: isinstance(value, dict) and TEXTS.fits(list(value.values())))

_WORKTREE = optional(Shape("what `await worktree(name)` gave", WORDS.fits))
_GLOBS = optional(TEXTS)
_OBJECT = Shape("an object", lambda value: isinstance(value, dict))
_CHECK = optional(
    Shape("a check", lambda v: isinstance(v, dict) and isinstance(v.get("name"), str) and type(v.get("attempt")) is int)
)

PERSONA = {
    "worktree": _WORKTREE,
    "name": _TEXT,
    "system": _TEXT,
    "tools": optional(Shape('"full", "readonly" or "none"', lambda value: value in ("full", "readonly", "none"))),
    "model": optional(WORDS),
    "webSearch": optional(Shape("a number from 0", lambda value: _is_number(value) and value >= 0)),
}

CALLS: dict[str, dict[str, Shape]] = {
    "ask": {
        "text": WORDS,
        "timeoutMs": _POSITIVE,
        "schema": optional(_OBJECT),
        "check": _CHECK,
        "watch": _GLOBS,
        "protect": _GLOBS,
        "judged": optional(TEXTS),
    },
    "askUser": {"question": WORDS},
    "run": {
        "cmd": TEXT,
        "args": TEXTS,
        "timeoutMs": _POSITIVE,
        "output": optional(Shape('"full", "discard" or { tail: bytes }', _is_output)),
        "cwd": _TEXT,
        "env": optional(_ENVIRONMENT),
        "stdin": _TEXT,
        "once": optional(WORDS),
        "worktree": _WORKTREE,
        "check": _CHECK,
        "custom": _CHECK,
    },
    "sleep": {"ms": NUMBER},
    "glob": {"pattern": TEXT},
    "grep": {"pattern": TEXT, "glob": _TEXT},
    "read": {"path": TEXT, "worktree": _WORKTREE},
    "exists": {"path": TEXT, "worktree": _WORKTREE},
    "write": {"path": TEXT, "content": TEXT},
    "git.changedFiles": {"base": _TEXT},
    "git.diff": {"base": _TEXT, "path": _TEXT},
    "git.status": {},
    "git.log": {"count": optional(Shape("a whole number from 0", lambda value: type(value) is int and value >= 0))},
    "worktree": {"name": WORDS, "link": TEXTS},
    "worktree.diff": {"worktree": WORDS},
    "worktree.merge": {"name": WORDS},
    "worktree.discard": {"name": WORDS},
    "verify.jq": {"filter": TEXT, "text": TEXT},
    "verify.account": {"watch": _GLOBS, "protect": _GLOBS},
    "verify.sequel": {"watch": _GLOBS, "protect": _GLOBS},
    "verify.clock": {},
    "verify.restore": {"versions": _OBJECT, "worktree": _WORKTREE},
    "artifact.markdown": {**_DOCUMENT, "content": TEXT},
    "artifact.file": {**_DOCUMENT, "path": TEXT, "contentType": _TEXT},
}


def sift(given: dict[str, Any], shapes: dict[str, Shape]) -> dict[str, Any]:
    """The known arguments that were given. Raises ValueError, naming the first that does not fit."""
    known = {}
    for name, shape in shapes.items():
        if not shape.fits(value := given.get(name)):
            found = shorten(encode(value), 80) if name in given else "undefined"
            raise ValueError(f"`{name}` must be {shape.wanted}, not {found}.")
        if value is not None:
            known[name] = value
    return known
