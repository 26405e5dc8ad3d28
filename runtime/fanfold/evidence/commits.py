"""Whether the commit or the branch that a step made is still there. No patch holds those."""

from __future__ import annotations

from fanfold.contract.calls import WORKSPACE
from fanfold.evidence import command_lines
from fanfold.evidence.steps import Step
from fanfold.evidence.vantage import Vantages, checkout_at


async def lost(step: Step, place: str, vantages: Vantages) -> str | None:
    """What is gone, in words. A worktree's commits are never merged, so they do not count."""
    files = vantages.files[step.ran.run]
    before, after = (checkout_at(files, at) for at in step.span)
    if place != WORKSPACE or not (before and after and after.commit and command_lines.moves_head(step.text)):
        return None
    is_switch, stayed = before.branch != after.branch, files.checkouts[-1][1].branch == after.branch
    if not is_switch and before.commit == after.commit:
        return None
    name, now = (after.branch or after.commit[:10]).removeprefix("refs/heads/"), await vantages.place.checkout()
    if is_switch and stayed and not (now and now.branch == after.branch):
        return f"{name} is no longer checked out"
    if not await vantages.place.has_commit(after.commit, "HEAD" if stayed else after.branch or after.commit):
        return f"its commit is no longer in {'the history' if stayed else name}"
    return None
