"""Before a run is approved: whether its cluster can be reached, and what of the script cannot run there."""

from __future__ import annotations

import os
from importlib.util import find_spec

import anyio

from fanfold.contract.cast import Cast
from fanfold.contract.errors import Refused
from fanfold.contract.program import Program
from fanfold.contract.settings import NO_CLUSTER, Settings

STAY_HERE = f"To run it on this machine, give --cluster {NO_CLUSTER}."
NO_LINKS = (
    "A worktree's `link` cannot reach a cluster. Give it a `setup` that installs those files instead, and if you amend "
    "a run that way, add --rewind to keep its worktrees' work."
)
_CONNECT_SECONDS = 10


async def check(settings: Settings, program: Program) -> None:
    """Raises Refused."""
    if not ((head := settings.head) and program.needs.worktrees):
        return
    if find_spec("ray") is None:
        raise Refused("ClusterUnavailable", f"A cluster needs Ray: install fanfold with its `ray` extra. {STAY_HERE}")
    if program.links:
        raise Refused("ClusterUnavailable", f"{NO_LINKS} {STAY_HERE}")
    if why := await _objection(head):
        raise Refused("ClusterUnavailable", unreachable(head, why))


def terms(settings: Settings, program: Program) -> list[str]:
    """For whoever approves the run."""
    if not (settings.head and program.needs.worktrees):
        return []
    where = f"Commands in worktrees run on the cluster at {settings.head}, which is sent their files and git's history."
    links = "The run stops if a worktree is given a `link`, which cannot reach the cluster."
    return [where, *[links] * (program.links is None)]


def gaps(settings: Settings, program: Program, cast: Cast) -> list[str]:
    """What will not run there."""
    if not settings.head:
        return []
    if not program.needs.worktrees:
        return ["The script makes no worktree, so nothing runs on the cluster."]
    external = cast.external(settings.choose)
    return [f"Agents on {' and '.join(external)} need their keys, so they and their shells run here."] * bool(external)


def unreachable(head: str, why: str) -> str:
    advice = "Start it, or give its address with --cluster."
    return f"The cluster at {head} cannot be reached: {why.rstrip('.')}. {advice} {STAY_HERE}"


async def _objection(head: str) -> str | None:
    """Ray itself tries for minutes."""
    host, _, port = head.rpartition(":")
    try:
        with anyio.fail_after(_CONNECT_SECONDS):
            if host:
                await (await anyio.connect_tcp(host.strip("[]"), int(port))).aclose()
    except TimeoutError:
        return f"nothing answered in {_CONNECT_SECONDS} s"
    except (OSError, ValueError, OverflowError) as error:
        number = getattr(error.__cause__, "errno", None)
        return os.strerror(number) if number else str(error)
    return None
