"""Turns the bytes that the sandbox sends into messages. Nothing in them is trusted."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple

from fanfold.contract.errors import ScriptFault
from fanfold.contract.limits import size
from fanfold.contract.values import MAX_DEPTH, too_deep


class Message(NamedTuple):
    """Something that the script said. `kind` and `phase` belong to calls."""

    type: str
    body: dict[str, Any]
    site: int | None
    kind: str = ""
    phase: str | None = None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


class Frames:
    """Splits a stream into messages. None stands for the script coming to rest."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._partial = bytearray()
        self._decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)

    def split(self, chunk: bytes) -> list[bytes]:
        self._partial += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(self._partial).split(b"\n")
            self._partial = bytearray(rest)
            return lines
        if len(self._partial) > self._cap:
            advice = "Pass less at once, such as the path of a file in place of its contents."
            raise ScriptFault("MemoryLimit", f"The script sent a value of over {size(self._cap)}. {advice}")
        return []

    def parse(self, line: bytes) -> Message | None:
        if not line:
            return None
        try:
            fields, end = self._decoder.raw_decode(text := line.decode())
            if end != len(text):
                raise ValueError(text[end:])
            if len(line) > 2 * MAX_DEPTH and too_deep(fields, MAX_DEPTH + 2):
                raise RecursionError
        except RecursionError:
            message = f"The script sent a value nested more than {MAX_DEPTH} deep. Flatten it."
            raise ScriptFault("ScriptError", message) from None
        except ValueError:
            fields = None
        match fields:
            case ["call", dict(), int() | None, str(), str() | None]:
                return Message(*fields)
            case [str(type), dict(), int() | None] if type != "call":
                return Message(*fields)
        raise malformed()


def malformed() -> ScriptFault:
    message = "The script sent a malformed message. Check its casts, and do not alter built-in prototypes."
    return ScriptFault("ScriptError", message)
