"""What the checker says of a script."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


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
