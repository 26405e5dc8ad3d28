"""`git.*`."""

from typing import TypedDict

from fanfold.contract.kinds.traits import NO_EFFECT, Kind, Role, Rule, Sight, all_arguments, nothing, untied
from fanfold.contract.shapes import TEXT, Shape, optional


class GitArgs(TypedDict, total=False):
    base: str
    path: str
    count: int


def _sight(args: GitArgs) -> Sight:
    return Sight(everything=True, base=args.get("base"))


_COUNT = Shape("a whole number from 0", lambda value: type(value) is int and value >= 0)

CHANGED_FILES: Kind[GitArgs] = Kind(
    name="git.changedFiles",
    shapes={"base": optional(TEXT)},
    label=lambda args: args.get("base"),
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=_sight,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

DIFF: Kind[GitArgs] = Kind(
    name="git.diff",
    shapes={"base": optional(TEXT), "path": optional(TEXT)},
    label=lambda args: args.get("path", args.get("base")),
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=_sight,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

STATUS: Kind[GitArgs] = Kind(
    name="git.status",
    shapes={},
    label=nothing,
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=_sight,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

LOG: Kind[GitArgs] = Kind(
    name="git.log",
    shapes={"count": optional(_COUNT)},
    label=nothing,
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=_sight,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

ALL = (CHANGED_FILES, DIFF, STATUS, LOG)
