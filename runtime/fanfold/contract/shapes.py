"""What a script may pass. The checker cannot settle that, since a cast lets a script pass anything."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fanfold.contract.values import encode, shorten


class Shape(NamedTuple):
    wanted: str
    fits: Callable[[Any], bool]
    required: bool = True


def optional(shape: Shape) -> Shape:
    return shape._replace(required=False)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


TEXT = Shape("a string", lambda value: isinstance(value, str))
WORDS = Shape("a string that is not blank", lambda value: isinstance(value, str) and bool(value.strip()))
TEXTS = Shape("an array of strings", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value))
NUMBER = Shape("a finite number", is_number)
POSITIVE = Shape("a number above 0", lambda value: is_number(value) and value > 0)
BOOLEAN = Shape("a boolean", lambda value: isinstance(value, bool))
OBJECT = Shape("an object", lambda value: isinstance(value, dict))
PLACE = optional(Shape("what `await worktree(name)` gave", WORDS.fits))


def sift(given: Mapping[str, Any], shapes: Mapping[str, Shape]) -> dict[str, Any]:
    """The known arguments that were given. Raises ValueError, naming the first that does not fit."""
    known = {}
    for name, shape in shapes.items():
        if (value := given.get(name)) is None and not shape.required:
            continue
        if not shape.fits(value):
            found = shorten(encode(value), 80) if name in given else "undefined"
            raise ValueError(f"`{name}` must be {shape.wanted}, not {found}.")
        known[name] = value
    return known
