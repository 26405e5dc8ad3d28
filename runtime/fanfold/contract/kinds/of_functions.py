"""The calls of the embedder's functions."""

import json
from typing import Any, NotRequired, TypedDict

from fanfold.contract.kinds.of_work import ATTEMPT
from fanfold.contract.kinds.traits import (
    NO_EFFECT,
    Attempt,
    Effect,
    Kind,
    Need,
    Pretence,
    Reach,
    Role,
    Rule,
    Ties,
    all_arguments,
    blind,
    nothing,
)
from fanfold.contract.shapes import NUMBER, OBJECT, PLACE, WORDS, optional
from fanfold.contract.values import digest, shorten


class FunctionArgs(TypedDict):
    name: str
    given: dict[str, Any]
    turn: NotRequired[float]
    """Counts the calls with these arguments, less those that failed."""
    custom: NotRequired[Attempt]


_SHAPES = {"name": WORDS, "given": OBJECT, "custom": optional(ATTEMPT), "worktree": PLACE}


def _label(args: FunctionArgs) -> str:
    return f"{args['name']}({json.dumps(args['given'], ensure_ascii=False) if args['given'] else ''})"


def _need(args: FunctionArgs) -> Need:
    what, advice = f"The function {shorten(args['name'], 200)!r}", "Call it through `host`, with no cast."
    return Need(what, advice, lambda may: args["name"] in may.functions)


def _ties(args: FunctionArgs) -> Ties:
    if "custom" in args:  # What a check calls must speak for things as they are now.
        return Ties(custom=args["custom"])
    return Ties(once=digest(args), is_its_own_once=True)


ACT: Kind[FunctionArgs] = Kind(
    name="function",
    shapes=_SHAPES | {"turn": optional(NUMBER)},
    label=_label,
    matches_on=all_arguments,
    needs=_need,
    effect=Effect(Reach.PROCESS, lambda args: json.dumps(args["given"], ensure_ascii=False)),
    pretend=Pretence(sample=True, counted=True),
    reuse=Rule.FUNCTION,
    sees=blind,
    ties=_ties,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

READ: Kind[FunctionArgs] = Kind(
    name="function.read",
    shapes=_SHAPES,
    label=_label,
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.FUNCTION,
    sees=blind,
    ties=lambda args: Ties(custom=args.get("custom"), read_only=True),
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=False,
)

ALL = (ACT, READ)
