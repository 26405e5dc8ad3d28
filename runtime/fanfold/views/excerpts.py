"""A problem in a script, shown on its own line with a caret."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.values import printable, shorten
from fanfold.views.dashboards import width

_WIDTH = 72  # With its gutter, a line fits 80 columns, so the caret stays under it.
_AFTER = 24
_SHOWN = 20


def excerpt(source: str, line: int | None, column: int | None) -> str:
    """Two lines: the source, and a caret under the column, which counts UTF-16 units.

    Empty if there is no such line.
    """
    lines = re.split("\r\n|\r|\n", source)
    if line is None or not 1 <= line <= len(lines) or not lines[line - 1].strip():
        return ""
    units = lines[line - 1].encode("utf-16-le", "surrogatepass")
    before, after = (
        part.decode("utf-16-le", "replace")
        for part in (units[: 2 * ((column or 1) - 1)], units[2 * ((column or 1) - 1) :])
    )
    room = _WIDTH - min(len(after), _AFTER)
    before = printable(before if len(before) <= room else "…" + before[1 - room :], one_line=True)
    after = printable(shorten(after, max(_AFTER, _WIDTH - len(before))), one_line=True)
    return f"{line:>5} | {before}{after}\n{'':>5} | {' ' * width(before)}^"


def illustrated(problems: Sequence[Diagnostic], source: str, files: Mapping[str, str]) -> list[dict[str, Any]]:
    """Diagnostics, errors first, with an `excerpt` for as many as anyone will read."""
    ordered = sorted(problems, key=lambda problem: problem.severity != "error")
    return [
        {**asdict(p), "excerpt": excerpt(files.get(p.file, source), p.line, p.column) if i < _SHOWN else ""}
        for i, p in enumerate(ordered)
    ]


def as_text(problems: Sequence[dict[str, Any]], name: str) -> str:
    blocks = [
        f"{p['file'] or name}:{p['line']}:{p['column']}: {p['severity']} {p['code']}: "
        + f"{shorten(p['message'], 1200)}\n{p['excerpt']}".rstrip()
        for p in problems[:_SHOWN]
    ]
    if problems[_SHOWN:]:
        blocks.append(f"…and {len(problems) - _SHOWN:,} more. Fix these, then check again.")
    return printable("\n".join(blocks))
