"""YAML as plain JSON values that remember where they are written.

PyYAML parses, but its YAML 1.1 types are not used: `no`, `2024-01-01` and `1:30` stay text, as in YAML 1.2.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_MAX_DEPTH = 32
_MAX_EXPANDED = 256 * 1024
_TEXT_TAG = "tag:yaml.org,2002:str"


class Malformed(Exception):
    def __init__(self, where: tuple[int, int], message: str) -> None:
        super().__init__(message)
        self.where = where


@dataclass(frozen=True)
class Entry:
    where: tuple[int, int]
    """The line and the character, from 0, of its key, or of itself if it has none."""
    value: Any
    text: str | None = None
    """A scalar as it is written."""
    fields: dict[str, Entry] | None = None
    """A mapping's entries."""


def read(text: str) -> Entry:
    """Raises `Malformed`."""
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        advice = "Check the indentation, and put quotes around text that holds `: ` or begins with punctuation."
        raise Malformed((mark.line, mark.column) if mark else (0, 0), f"{error.problem}. {advice}") from None
    except yaml.reader.ReaderError as error:
        before = text[: error.position]
        where = before.count("\n"), len(before.rpartition("\n")[2])
        raise Malformed(where, "it holds a control character. Remove it.") from None
    except (RecursionError, ValueError, OverflowError):
        raise Malformed((0, 0), "it is nested too deeply, or has a bad escape. Simplify it.") from None
    return Entry((0, 0), None) if root is None else _Converter().entry(root, root, 0)


class _Converter:
    def __init__(self) -> None:
        self.size = 0

    def entry(self, node: yaml.Node, key: yaml.Node, depth: int) -> Entry:
        where = _where(key)
        self.size += 1 + len(node.value) + len(key.value)
        if depth > _MAX_DEPTH or self.size > _MAX_EXPANDED:
            raise Malformed(where, "it is nested too deeply, or its aliases expand too far. Write the values out.")
        if isinstance(node, yaml.ScalarNode):
            if node.tag != _TEXT_TAG:
                raise Malformed(where, "YAML tags are not supported. Put quotes around text that begins with `!`.")
            # JSON writes a character outside the basic plane as two escapes, which PyYAML leaves apart.
            text = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            return Entry(where, text if node.style else _scalar(text), text)
        if isinstance(node, yaml.SequenceNode):
            return Entry(where, [self.entry(item, item, depth + 1).value for item in node.value])
        fields: dict[str, Entry] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise Malformed(_where(name), "a key is not text. Put quotes around it.")
            if name.value in fields:
                raise Malformed(_where(name), f"the key `{name.value}` is given twice. Remove one.")
            fields[name.value] = self.entry(value, name, depth + 1)
        return Entry(where, {name: field.value for name, field in fields.items()}, fields=fields)


def _where(node: yaml.Node) -> tuple[int, int]:
    return node.start_mark.line, node.start_mark.column


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[-+]?[0-9]{1,300}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text) and math.isfinite(float(text)):
        return float(text)
    return text
