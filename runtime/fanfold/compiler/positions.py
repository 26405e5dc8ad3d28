"""From a position in a program's JavaScript back to the place in the script that its author wrote."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from fanfold.compiler.source import utf16_length
from fanfold.contract.diagnostics import Position
from fanfold.contract.program import Program

_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def locate(program: Program, js_line: int, js_column: int) -> Position | None:
    """The author's line and UTF-16 column for a position in a QuickJS stack trace, whose columns count UTF-8 bytes."""
    lines = program.code.split("\n")
    part = next((part for part in reversed(parts_of(program)) if part["from"] < js_line), None)
    if part is None or js_line > len(lines):
        return None
    lead = lines[js_line - 1].encode("utf-8", "surrogatepass")[: max(js_column - 1, 0)].decode("utf-8", "ignore")
    before = re.split("[\n\u2028\u2029]", "\n".join([*lines[part["from"] : js_line - 1], lead]))
    found = _look_up(part["mappings"], len(before) - 1, utf16_length(before[-1]))
    if found is None:
        return None
    line, column = found[0] + 1, found[1] + 1
    for separator_line, separator_column in part["separators"]:
        if line <= separator_line:
            break
        line -= 1
        if line == separator_line:
            column = found[1] + separator_column
    inserted = (min(length, column - at) for on, at, length in part["inserted"] if on == line)
    return Position(line, column - sum(length for length in inserted if length > 0), part["file"])


def parts_of(program: Program) -> list[dict[str, Any]]:
    """The map of each `file`, whose code begins after the line `from`. A lone script's has one line of wrapping."""
    return list(program.source_map.get("parts") or [{**program.source_map, "file": "", "from": 1}])


def _look_up(mappings: str, line: int, column: int) -> tuple[int, int] | None:
    """The source of the last segment of this line that starts at or before the column, or else of its first."""
    source_line = source_column = 0
    found = None
    for index, group in enumerate(mappings.split(";")[: line + 1]):
        start = 0
        for segment in filter(None, group.split(",")):
            fields = list(_numbers(segment))
            start += fields[0]
            if len(fields) >= 4:
                source_line += fields[2]
                source_column += fields[3]
                if index == line and (found is None or start <= column):
                    found = source_line, source_column
    return found


def _numbers(segment: str) -> Iterator[int]:
    value = shift = 0
    for digit in map(_DIGITS.index, segment):
        value |= (digit & 31) << shift
        shift += 5
        if digit < 32:
            yield -(value >> 1) if value & 1 else value >> 1
            value = shift = 0
