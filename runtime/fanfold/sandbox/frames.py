"""Turns the bytes that the sandbox sends into messages. Nothing in them is trusted."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple

from fanfold.contract.errors import ScriptFault
from fanfold.contract.limits import size
from fanfold.contract.values import MAX_DEPTH, too_deep

_LARGE_CALL = 512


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

    def __init__(self, cap: int, backlog_cap: float = math.inf) -> None:
        """`cap` bounds one message, and `backlog_cap` all the large calls that have no outcome yet."""
        self._cap = cap
        self._backlog_cap = backlog_cap
        self._calls = self._backlog_bytes = 0
        self._backlog: dict[int, int] = {}
        """The size of each such call, by its number."""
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
                self._calls += 1
                if len(line) > _LARGE_CALL:
                    self._hold(len(line))
                return Message(*fields)
            case [str(type), dict(), int() | None] if type != "call":
                return Message(*fields)
        raise malformed()

    def _hold(self, length: int) -> None:
        """A script can pass one string to any number of calls at no cost to itself, but the host keeps each copy."""
        self._backlog[self._calls] = length
        self._backlog_bytes += length
        if self._backlog_bytes > self._backlog_cap:
            over = f"over {size(int(self._backlog_cap))} of arguments (twice sandbox_memory_bytes)"
            advice = "Await some before making more, or pass the path of a file in place of its contents."
            raise ScriptFault("MemoryLimit", f"The script's unfinished calls hold {over}. {advice}")

    def release(self, call: int) -> None:
        self._backlog_bytes -= self._backlog.pop(call, 0)


def malformed() -> ScriptFault:
    message = "The script sent a malformed message. Check its casts, and do not alter built-in prototypes."
    return ScriptFault("ScriptError", message)
