"""`worktree`, and the methods of what it gives."""

from collections.abc import Mapping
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
    Ties,
    all_arguments,
    blind,
    nothing,
    untied,
)
from fanfold.contract.shapes import (
    BOOLEAN,
    POSITIVE,
    TEXTS,
    WORDS,
    Shape,
    optional,
)
from fanfold.contract.values import shorten


class NameArgs(TypedDict):
    name: str


class CreateArgs(TypedDict):
    name: str
    link: list[str]
    setup: NotRequired[list[str]]
    cpus: NotRequired[float]
    memory: NotRequired[float]
    forOneAsk: NotRequired[bool]


_COMMAND = Shape("a command line, or a program with its arguments", lambda v: TEXTS.fits(v) and bool(v and v[0]))


def _need(args: object) -> Need:
    return Need("Making worktrees", "Call `worktree` directly, with no cast.", lambda may: may.worktrees)


def _need_to_create(args: CreateArgs) -> Need:
    if not (setup := args.get("setup")):
        return _need(args)
    what, advice = f"A worktree with the setup {shorten(setup[0], 200)!r}", "Write it in the call, with no cast."
    return Need(what, advice, lambda may: may.worktrees and setup[0] in may.commands)


def _ties(args: NameArgs) -> Ties:
    return Ties(worktree=args["name"])


CREATE: Kind[CreateArgs] = Kind(
    name="worktree",
    shapes={
        "name": WORDS,
        "link": TEXTS,
        "setup": optional(_COMMAND),
        "cpus": optional(POSITIVE),
        "memory": optional(POSITIVE),
        "forOneAsk": optional(BOOLEAN),
    },
    label=lambda args: args["name"],
    matches_on=lambda args: {key: value for key, value in args.items() if key not in ("setup", "cpus", "memory")},
    needs=_need_to_create,
    effect=Effect(Reach.WORKTREE_FOLDER),
    pretend=Pretence(),
    reuse=Rule.FORK,
    sees=blind,
    ties=lambda args: Ties(worktree=args["name"], for_one_ask=args.get("forOneAsk", False)),
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

DIFF: Kind[Mapping[str, object]] = Kind(
    name="worktree.diff",
    shapes={"worktree": WORDS},
    label=nothing,
    matches_on=all_arguments,
    needs=_need,
    effect=NO_EFFECT,
    pretend=Pretence(""),
    reuse=Rule.SIGHT,
    sees=lambda _: Sight(everything=True),
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

MERGE: Kind[NameArgs] = Kind(
    name="worktree.merge",
    shapes={"name": WORDS},
    label=lambda args: args["name"],
    matches_on=all_arguments,
    needs=_need,
    effect=Effect(Reach.ANY_PATH),
    pretend=Pretence(
        {"merged": True, "changed": [], "conflicts": []},
        otherwise={"merged": False, "changed": [], "conflicts": ["made-up"]},
    ),
    reuse=Rule.MERGE,
    sees=blind,
    ties=_ties,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

DISCARD: Kind[NameArgs] = Kind(
    name="worktree.discard",
    shapes={"name": WORDS},
    label=lambda args: args["name"],
    matches_on=all_arguments,
    needs=_need,
    effect=Effect(Reach.WORKTREE_FOLDER),
    pretend=Pretence(),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=_ties,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

ALL = (CREATE, DIFF, MERGE, DISCARD)
