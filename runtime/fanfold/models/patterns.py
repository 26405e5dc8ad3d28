"""A string that matches a regular expression, for the samples of a dry run."""

from __future__ import annotations

import importlib
import math
import re
import string
from collections.abc import Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")
_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation + " "
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}


def matching(pattern: str, serial: int, least: int, most: int | None) -> str | None:
    """Spells `serial` in the pattern's free characters, as far as the lengths allow. None if it is beyond us.

    Lookarounds are passed over, so a string may break one.
    """
    try:
        # The standard library has a parser for patterns, but not a public one.
        parsed = importlib.import_module("re._parser").parse(_as_python(pattern))
        while len(text := _Speller(serial, 0).spell(parsed)) > (math.inf if most is None else most) and serial:
            serial %= 1 << (serial.bit_length() - 1)
        return _Speller(serial, least - len(text)).spell(parsed)
    except (re.error, ImportError, LookupError, ArithmeticError, RecursionError):
        return None


def _as_python(pattern: str) -> str:
    """Respells what only JavaScript has, and adds room for the serial at an end that is not anchored."""
    pattern = re.sub(r"\(\?<(?![=!])", "(?P<", pattern)
    pattern = re.sub(r"\\p\{(Lu|N|L)?\w*\}", lambda found: {"Lu": "A", "N": r"\d"}.get(found[1], "a"), pattern)
    if "$" not in pattern:
        return f"(?:{pattern})(?:-.+)?" if pattern.endswith(r"\b") else f"(?:{pattern}).*"
    return pattern if "^" in pattern.replace("[^", "") else f".*(?:{pattern})"


class _Speller:
    def __init__(self, serial: int, missing: int) -> None:
        self._serial = serial
        self._missing = max(missing, 0)
        self._steps = 100_000
        self._groups: dict[int, str] = {}
        self._classes: dict[int, str] = {}

    def spell(self, parts: Any) -> str:
        self._spend(1)
        return "".join(self._part(str(operator), operand) for operator, operand in parts)

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise OverflowError

    def _part(self, operator: str, operand: Any) -> str:
        self._spend(1)
        match operator:
            case "LITERAL":
                return chr(operand)
            case "ANY":
                return self._pick(_ALPHABET[:36])
            case "NOT_LITERAL":
                return self._pick(_ALPHABET[:36].replace(chr(operand), ""))
            case "IN":
                if id(operand) not in self._classes:
                    self._classes[id(operand)] = _members(operand)
                return self._pick(self._classes[id(operand)])
            case "BRANCH":
                return self.spell(self._pick(operand[1]))
            case "SUBPATTERN":
                self._groups[operand[0]] = self.spell(operand[-1])
                return self._groups[operand[0]]
            case "GROUPREF":
                self._spend(len(self._groups[operand]))
                return self._groups[operand]
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = operand
                count, made = 0, ""
                while count < least or (count < most and count < 64 and self._serial):
                    count, before = count + 1, self._serial
                    made += self.spell(body)
                    if count >= least and before == self._serial:
                        break
                while count < most and self._missing > 0 and (more := self.spell(body)):
                    count, made, self._missing = count + 1, made + more, self._missing - len(more)
                return made
            case "AT" | "ASSERT" | "ASSERT_NOT":
                return ""
        raise LookupError(operator)

    def _pick(self, options: Sequence[_T]) -> _T:
        self._serial, index = divmod(self._serial, len(options))
        return options[index]


def _members(items: Any) -> str:
    negated, members = False, ""
    for operator, operand in items:
        match str(operator):
            case "NEGATE":
                negated = True
            case "LITERAL":
                members += chr(operand)
            case "RANGE":
                members += "".join(map(chr, range(operand[0], min(operand[1], operand[0] + 127) + 1)))
            case _:
                members += "".join(re.findall(_CATEGORIES[str(operand).removeprefix("CATEGORY_")], _ALPHABET))
    members = "".join(c for c in _ALPHABET if c not in members) if negated else "".join(dict.fromkeys(members))
    # Samples end up in paths and names, where letters and digits do least harm.
    plain = "".join(c for c in members if c.isalnum())
    return plain if len(plain) >= 10 else members
