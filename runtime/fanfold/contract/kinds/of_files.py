"""`files.*`."""

from dataclasses import replace
from typing import NotRequired, TypedDict

from fanfold.contract.kinds.traits import (
    NO_EFFECT,
    Effect,
    Kind,
    Need,
    Pretence,
    Reach,
    Role,
    Rule,
    Sight,
    all_arguments,
    blind,
    nothing,
    untied,
)
from fanfold.contract.shapes import PLACE, TEXT, optional


class PathArgs(TypedDict):
    path: str


class WriteArgs(TypedDict):
    path: str
    content: str


class GlobArgs(TypedDict):
    pattern: str


class GrepArgs(TypedDict):
    pattern: str
    glob: NotRequired[str]


READ: Kind[PathArgs] = Kind(
    name="read",
    shapes={"path": TEXT, "worktree": PLACE},
    label=lambda args: args["path"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.GLANCE,
    sees=lambda args: Sight(path=args["path"]),
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

EXISTS = replace(READ, name="exists", sees=lambda args: Sight(path=args["path"], presence=True))

GLOB: Kind[GlobArgs] = Kind(
    name="glob",
    shapes={"pattern": TEXT},
    label=lambda args: args["pattern"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=lambda args: Sight(searches=[(args["pattern"], False)]),
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

GREP: Kind[GrepArgs] = Kind(
    name="grep",
    shapes={"pattern": TEXT, "glob": optional(TEXT)},
    label=lambda args: args["pattern"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=lambda args: Sight(searches=[(args.get("glob"), True)]),
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

WRITE: Kind[WriteArgs] = Kind(
    name="write",
    shapes={"path": TEXT, "content": TEXT},
    label=lambda args: args["path"],
    matches_on=all_arguments,
    needs=lambda _: Need("Writing files", "Call `files.write` directly, with no cast.", lambda may: may.writes),
    effect=Effect(Reach.NAMED_PATHS, lambda args: args["path"]),
    pretend=Pretence(),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

REMOVE: Kind[PathArgs] = Kind(
    name="remove",
    shapes={"path": TEXT},
    label=lambda args: args["path"],
    matches_on=all_arguments,
    needs=lambda _: Need("Removing files", "Call `files.remove` directly, with no cast.", lambda may: may.writes),
    effect=Effect(Reach.NAMED_PATHS, lambda args: args["path"]),
    pretend=Pretence(),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

ALL = (READ, EXISTS, GLOB, GREP, WRITE, REMOVE)
