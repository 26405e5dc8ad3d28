"""Decides whether a run needs approval, and asks for it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from fanfold.contract.approval import ApprovalRequest, Approver, beyond_commands
from fanfold.contract.cast import Cast, cast_of
from fanfold.contract.entries import Started
from fanfold.contract.errors import Refused
from fanfold.contract.program import TOOL_LEVELS, Needs, Program, Tools
from fanfold.contract.settings import BUDGETS, Settings
from fanfold.host.reader import Reader
from fanfold.journal import StoredRun
from fanfold.models.prices import is_priced
from fanfold.workspace import repository
from fanfold.workspace.confinement import can_confine


async def request(
    name: str, source: str, program: Program, workspace: Path, settings: Settings, granted: Needs
) -> ApprovalRequest:
    needs = program.needs
    tools: Tools = needs.tools if TOOL_LEVELS.index(needs.tools) > TOOL_LEVELS.index(granted.tools) else "none"
    cast = cast_of(program, {}, settings)
    confined = can_confine(moves=needs.tools == "full")
    return ApprovalRequest(
        name=name,
        script=source,
        workspace=str(workspace),
        phases=tuple(program.phases),
        agents=tuple(program.agents) or ("a critic",) * program.has_agents,
        commands=tuple(command for command in needs.commands if command not in granted.commands),
        writes=needs.writes and not granted.writes,
        worktrees=needs.worktrees and not granted.worktrees,
        tools=tools,
        confined=confined,
        model=settings.model,
        max_asks=settings.max_asks,
        max_tokens=settings.max_tokens,
        max_cost_usd=settings.max_cost_usd,
        already_approved=granted != Needs(),
        outside_repository=await _outside(workspace, settings) if tools == "full" and confined else None,
        models=tuple(program.models),
        unpriced=await run_sync(unpriced, cast.routes, settings),
        web_search=program.web_search,
        external=cast.external(settings.choose),
        functions=tuple(name for name in needs.functions if name not in granted.functions),
        uses=tuple(name for name in needs.uses if name not in granted.uses),
        files=dict(program.files),
    )


def unpriced(models: Iterable[str], settings: Settings) -> tuple[str, ...]:
    """Only an external agent itself can tell whether it has a price."""
    choices = {name: settings.choose(name) for name in models}
    return tuple(name for name, one in choices.items() if not (one.is_external or is_priced(one, settings)))


async def _outside(workspace: Path, settings: Settings) -> str | None:
    with suppress(OSError):
        if found := await repository.governing(workspace):
            is_writable = any(map(found.common_dir.is_relative_to, (workspace, *settings.writable)))
            return None if is_writable else str(found.common_dir)
    return None


def asks_for_more(wanted: ApprovalRequest) -> bool:
    """Whether it asks for anything but a budget."""
    return bool(wanted.commands) or beyond_commands(wanted)


@dataclass(frozen=True)
class ForModel:
    """The approver of a tool call. There a model chooses the budget, so one above `settings` needs approval too."""

    approve: Approver
    settings: Settings

    def __call__(self, wanted: ApprovalRequest) -> bool | Awaitable[bool]:
        return self.approve(wanted)


async def obtain(wanted: ApprovalRequest, approve: Approver | None, earlier: Mapping[str, Any] | None = None) -> None:
    """`earlier` is the settings of the run that this one resumes or amends. Raises Refused."""
    raised = _raised(wanted, earlier) if earlier else set(BUDGETS)
    if isinstance(approve, ForModel) and wanted.agents:
        wanted = replace(wanted, over_budget=bool(raised & _raised(wanted, vars(approve.settings))))
    raises_approved = approve and wanted.already_approved and earlier and (raised or _lifted(wanted, earlier))
    if not (asks_for_more(wanted) or raises_approved or wanted.over_budget):
        return
    verdict = (approve or nobody)(wanted)
    if not (await verdict if inspect.isawaitable(verdict) else verdict):
        raise Refused("NotApproved", f"It was not approved, so nothing was run.\n{wanted}")


def nobody(wanted: ApprovalRequest) -> bool:
    """The approver of a Runtime that was given none."""
    advice = "Give the Runtime an `approve` callback, such as fanfold.allow_all, or try it with dry_run."
    raise Refused("NotApproved", f"This needs approval, and there is nobody to give it. {advice}\n{wanted}")


def approved_settings(stored: StoredRun, settings: Settings) -> Mapping[str, Any] | None:
    """Those of the nearest real run with agents, its script's `models`, its `cast`, and whether it is `unapproved`.

    Nobody is shown any other run's budget.
    """
    members = {member.id: member for member in stored.chain()}
    member: StoredRun | None = stored
    while member:
        with Reader(member) as reader:
            header, program = reader.header(), reader.script().program
        if program.has_agents and not header.dry_run:
            cast = stored_cast(header, program, settings)
            return {**header.settings, "models": program.models, "cast": cast, "unapproved": header.unapproved}
        member = members.get(header.amended_from or "")
    return None


def stored_cast(header: Started, program: Program, settings: Settings) -> Cast:
    return cast_of(program, header.args, replace(settings, model=header.settings["model"]), header.routes)


def _raised(wanted: ApprovalRequest, earlier: Mapping[str, Any]) -> set[str]:
    return {
        key
        for key in BUDGETS
        if earlier[key] is not None and (getattr(wanted, key) is None or getattr(wanted, key) > earlier[key])
    }


def _lifted(wanted: ApprovalRequest, earlier: Mapping[str, Any]) -> bool:
    """Whether it brings in a model that no dollar budget covers."""
    return bool(set(wanted.unpriced) - {earlier["model"], *earlier.get("models", wanted.models)})
