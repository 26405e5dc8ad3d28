"""The calls that `verify` makes for itself. The script API has none of them."""

from typing import NotRequired, TypedDict

from fanfold.contract.changes import Version
from fanfold.contract.kinds.traits import (
    NO_EFFECT,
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
    untied,
)
from fanfold.contract.shapes import PLACE, TEXT, TEXTS, Shape, optional


class JqArgs(TypedDict):
    filter: str
    text: str


class FollowArgs(TypedDict):
    of: int
    """The agent's index."""
    watch: NotRequired[list[str]]
    protect: NotRequired[list[str]]
    only: NotRequired[list[str]]


class RestoreArgs(TypedDict):
    versions: dict[str, Version]


_GLOBS = {"watch": optional(TEXTS), "protect": optional(TEXTS), "only": optional(TEXTS)}
_VERSIONS = Shape(
    "an object of versions", lambda v: isinstance(v, dict) and all(isinstance(one, str | None) for one in v.values())
)


def _guard(args: FollowArgs) -> object:
    return {name: value for name, value in args.items() if name != "of"}


def _ties(args: FollowArgs) -> Ties:
    return Ties(agent=args["of"], watch=args.get("watch", ()), protect=args.get("protect", ()), only=args.get("only"))


def _restore_need(args: RestoreArgs) -> Need | None:
    """Only a worker or a check that could change files leaves any to restore."""
    need = Need(
        "Restoring files", "Use `restoreBest`, with no cast.", lambda may: may.tools == "full" or bool(may.commands)
    )
    return need if args["versions"] else None


JQ: Kind[JqArgs] = Kind(
    name="verify.jq",
    shapes={"filter": TEXT, "text": TEXT},
    label=lambda args: args["filter"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.SIGHT,
    sees=blind,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=False,
)

ACCOUNT: Kind[FollowArgs] = Kind(
    name="verify.account",
    shapes=_GLOBS,
    label=nothing,
    matches_on=_guard,
    needs=nothing,  # It only takes back what its agent wrote, and the agent needed approval.
    effect=Effect(Reach.ANY_PATH),
    pretend=Pretence({"costUsd": 0, "putBack": [], "changes": {}}),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=_ties,
    role=Role.FOLLOWS,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

SEQUEL: Kind[FollowArgs] = Kind(
    name="verify.sequel",
    shapes=_GLOBS,
    label=nothing,
    matches_on=_guard,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=Pretence({"overtaken": False, "changes": {}}),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=_ties,
    role=Role.FOLLOWS,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

CLOCK: Kind[FollowArgs] = Kind(
    name="verify.clock",
    shapes={},
    label=nothing,
    matches_on=_guard,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=Pretence(0),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=_ties,
    role=Role.FOLLOWS,
    typed=False,
    in_snippet=False,
    uses_files=False,
)

RESTORE: Kind[RestoreArgs] = Kind(
    name="verify.restore",
    shapes={"versions": _VERSIONS, "worktree": PLACE},
    label=nothing,
    matches_on=all_arguments,
    needs=_restore_need,
    effect=Effect(Reach.ANY_PATH),
    pretend=Pretence(),
    reuse=Rule.SIGHT,
    sees=blind,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

ALL = (JQ, ACCOUNT, SEQUEL, CLOCK, RESTORE)
