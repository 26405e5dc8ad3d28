"""What the checker says of a script."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Diagnostic:
    """A problem in a script. Lines and columns (UTF-16 units) count from 1, in the file as its author has it."""

    code: int
    severity: Literal["error", "warning"]
    line: int
    column: int
    message: str
    excerpt: str = ""
    """In a summary: the source line, with a caret under the column."""
    file: str = ""
    """Empty for the script itself. Otherwise a file that it imports, or a workflow that it runs."""


class Position(NamedTuple):
    """In a script, or in another `file` of its program."""

    line: int | None = None
    column: int | None = None
    file: str = ""

    def __str__(self) -> str:
        return f"line {self.line}" + f" of {self.file}" * bool(self.file) if self.line else ""


NOWHERE = Position()
