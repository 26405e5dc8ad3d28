"""JSON values, and the text in them."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Sequence
from typing import Any

MAX_DEPTH = 100


encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
"""Compact JSON in ASCII, which carries lone surrogates and NUL whole."""

_canonical = json.JSONEncoder(separators=(",", ":"), check_circular=False, sort_keys=True).encode


def digest(value: Any) -> str:
    """SHA-256 over canonical JSON, cut to 128 bits. Stored runs match on it, so it can never change."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:32]


def parse_json(text: str) -> Any:
    """Strict JSON: no NaN, no infinity, no great depth. Raises ValueError."""

    def finite(number: str) -> float:
        if not math.isfinite(value := float(number)):
            raise ValueError(f"{number} is not a JSON number")
        return value

    try:
        value = json.loads(text, parse_constant=finite, parse_float=finite)
        if not too_deep(value):
            return value
    except RecursionError:
        pass
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def too_deep(value: Any, depth: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(depth + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if not containers:
            return False
        level = [item for container in containers for item in container]
    return True


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JavaScript allows and UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def utf8(text: str) -> bytes:
    return well_formed(text).encode()


def json_size(value: Any) -> int:
    """Bytes of compact JSON in UTF-8, which is how limits measure a value."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "surrogatepass"))


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listing(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str, *, one_line: bool = False) -> str:
    """Text that a terminal shows and does not obey: control and direction characters are spelled out."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], well_formed(text).replace("\r\n", "\n"))
    return text.replace("\n", " ⏎ ").replace("\t", " ") if one_line else text
