"""`git.*`."""

from collections.abc import Callable, Mapping
from typing import TypedDict

from fanfold.contract.kinds.traits import NO_EFFECT, Kind, Role, Rule, Sight, all_arguments, nothing, untied
from fanfold.contract.shapes import TEXT, Shape, optional


class GitArgs(TypedDict, total=False):
    base: str
    path: str
    count: int


def _query(name: str, shapes: Mapping[str, Shape], label: Callable[[GitArgs], str | None]) -> Kind[GitArgs]:
    """A call that only asks git, and whose answer any file may bear on."""
    return Kind(
        name=name,
        shapes=shapes,
        label=label,
        matches_on=all_arguments,
        needs=nothing,
        effect=NO_EFFECT,
        pretend=None,
        reuse=Rule.SIGHT,
        sees=lambda args: Sight(everything=True, base=args.get("base")),
        ties=untied,
        role=Role.NONE,
        typed=False,
        in_snippet=True,
        uses_files=True,
    )


_TEXT = optional(TEXT)
_COUNT = optional(Shape("a whole number from 0", lambda value: type(value) is int and value >= 0))

CHANGED_FILES = _query("git.changedFiles", {"base": _TEXT}, lambda args: args.get("base"))
DIFF = _query("git.diff", {"base": _TEXT, "path": _TEXT}, lambda args: args.get("path", args.get("base")))
STATUS = _query("git.status", {}, nothing)
LOG = _query("git.log", {"count": _COUNT}, nothing)

ALL = (CHANGED_FILES, DIFF, STATUS, LOG)
