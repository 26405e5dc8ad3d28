"""Every kind of call, each defined once: data and pure functions, so that any layer may ask a kind about itself."""

from functools import cache
from typing import Any

from fanfold.contract.kinds import of_artifacts, of_files, of_functions, of_git, of_verify, of_work, of_worktrees
from fanfold.contract.kinds.traits import NO_EFFECT, Kind, Role, Rule, all_arguments, blind, nothing, untied

KINDS: dict[str, Kind[Any]] = {
    kind.name: kind
    for family in (of_files, of_functions, of_git, of_work, of_worktrees, of_verify, of_artifacts)
    for kind in family.ALL
}


@cache
def inert(name: str) -> Kind[Any]:
    """For a call that can only fail: its arguments do not fit, or a later fanfold stored it. It is never served."""
    return Kind(
        name=name,
        shapes={},
        label=lambda _: "",
        matches_on=all_arguments,
        needs=nothing,
        effect=NO_EFFECT,
        pretend=None,
        reuse=Rule.NEVER,
        sees=blind,
        ties=untied,
        role=Role.NONE,
        typed=False,
        in_snippet=True,
        uses_files=False,
    )
