"""A script file as people save it: its encoding, its line ends, and the lines around the code that are not code."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fanfold.contract import text as texts
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import Refused
from fanfold.contract.limits import size

MALFORMED = 9020

_OPENING = r"/\*\s*((?:zcode-)?workflow)"
_PREAMBLE = re.compile(
    rf"""(?:[ \t]*+(?://.*|["']use strict["'];?|(?!{_OPENING}[^\S\n]*\n)/\*(?>[\s\S]*?\*/))?[ \t]*+\n)*+"""
)
"""Whole lines that may stand above a header: comments, such as a licence, and `"use strict"`."""


def decode(script: str | bytes, subject: str = "The script") -> str:
    """The script's text, with no byte order mark and with `\\n` for line ends. Raises `Refused` if it is not text."""
    if isinstance(script, bytes):
        try:
            script = texts.decode(script)[0]
        except UnicodeDecodeError as error:
            before = _normalise(error.object[: error.start].decode(error.encoding))
            raise _not_text(before, f"{subject} is not valid {error.encoding[:6].upper()}") from None
    text = _normalise(script)
    if odd := re.search("[\0\ud800-\udfff]", text):
        fault = "has a NUL character, as binary files do" if odd[0] == "\0" else "is not valid Unicode"
        raise _not_text(text[: odd.start()], f"{subject} {fault}")
    return text


def read_script(script: str | bytes, cap: int, subject: str = "The script") -> str:
    """As `decode`. The cap is on the decoded text, so that it does not depend on how the file was saved."""
    source = decode(script, subject) if len(script) <= 8 * cap + 4 else None
    if source is None or len(source.encode()) > cap:
        advice = "Keep data in files and read it with files.read, or split the script."
        message = f"{subject} is over {size(cap)} (the limit script_bytes). {advice}"
        raise Refused("InvalidArgument", message, [Diagnostic(MALFORMED, "error", 1, 1, message)])
    return source


def _normalise(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _not_text(before: str, fault: str) -> Refused:
    message = f"{fault}. Save it as UTF-8 text (or as UTF-16 with a byte order mark)."
    column = utf16_length(before.rpartition("\n")[2]) + 1
    return Refused("NotText", message, [Diagnostic(MALFORMED, "error", before.count("\n") + 1, column, message)])


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def cut(line: str, column: int) -> tuple[str, str]:
    """What comes before that column, and the rest."""
    before = line.encode("utf-16-le")[: 2 * (column - 1)].decode("utf-16-le")
    return before, line[len(before) :]


@dataclass(frozen=True)
class Layout:
    """Where the parts of a decoded file are, as indexes into `lines`."""

    lines: list[str]
    start: int
    """The first line after any shebang and opening fence."""
    end: int
    """The closing fence, or the number of lines."""
    dialect: str | None = None
    """`workflow` or `zcode-workflow`, if there is a header."""
    opens: int = 0
    closes: int | None = None
    """The header's last line. None if it has none, or if there is no header."""

    @property
    def body(self) -> str:
        """The code alone, on its own lines. TypeScript must not see the header, whose YAML may hold `*/` in a glob."""
        first = self.start if self.closes is None else self.closes + 1
        return "\n" * first + "\n".join(self.lines[first : self.end])


def lay_out(source: str) -> Layout:
    lines = source.split("\n")

    def filled(start: int) -> int:
        return next((index for index in range(start, len(lines)) if lines[index].strip()), len(lines) - 1)

    start, end = int(source.startswith("#!")), len(lines)
    first = filled(start)
    if fence := re.fullmatch(r"(`{3,}|~{3,})[^`]*", lines[first].strip()):
        last = next(index for index in reversed(range(end)) if lines[index].strip())
        closing = lines[last].strip()
        if last > first and closing.startswith(fence[1]) and not closing.strip(fence[1][0]):
            start, end = first + 1, last
    first = filled(start)
    if lines[first].startswith("#!"):
        start = first + 1
        first = filled(start)
    if above := _PREAMBLE.match("\n".join([*lines[first:end], ""])):
        first += above[0].count("\n")
    if first >= end or not (opening := re.fullmatch(_OPENING, lines[first].strip())):
        return Layout(lines, start, end)
    closes = next((index for index in range(first + 1, end) if lines[index].strip() == "*/"), None)
    return Layout(lines, start, end, opening[1], first, closes)
