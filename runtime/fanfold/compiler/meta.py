"""The `export const meta` with which a workflow in Claude Code's dialect begins."""

from __future__ import annotations

import re

from fanfold.compiler.source import lay_out

_OPENING = re.compile(r"""(?:\s|//.*|/\*(?>[\s\S]*?\*/)|["']use strict["'];?)*+(export)\s+const\s+meta\b""")
_ANYWHERE = re.compile(r"(?m)(?:^|(?<=\*/))[ \t]*export\s+const\s+meta\b")
_NAME = re.compile(r"""\bname["']?\s*:\s*["'`]([^"'`\n]+)""")


def is_claude_code(source: str) -> bool:
    return _OPENING.match(lay_out(source).body) is not None


def unexported(body: str) -> str | None:
    """The body of a function, if it is in that dialect. Nothing in it has moved."""
    found = _OPENING.match(body)
    return found and f"{body[: found.start(1)]}      {body[found.end(1) :]}"


def line_of(body: str) -> int | None:
    """Even if other code stands above it."""
    found = _ANYWHERE.search(body)
    return found and body.count("\n", 0, found.start()) + 1


def name_in(source: str) -> str | None:
    """Read with no checker, so that a folder can be searched quickly."""
    opening = _OPENING.match(body := lay_out(source).body)
    found = opening and _NAME.search(body, opening.end())
    return found[1] if found else None
