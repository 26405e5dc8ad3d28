"""What this machine has for running workflows, what each gap means, and a trial of each provider."""

from __future__ import annotations

import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

import anyio

from fanfold.contract.approval import allow_all
from fanfold.contract.errors import Refused
from fanfold.contract.providers import BUILT_IN, Choice
from fanfold.contract.settings import Settings
from fanfold.contract.usage import money
from fanfold.host import config
from fanfold.host.readiness import Readiness
from fanfold.host.runtime import Host
from fanfold.journal import StateFolder, mounts
from fanfold.models.gateway import Gateway
from fanfold.models.openai_models import OpenAIModels
from fanfold.workspace import confinement
from fanfold.workspace.enclosure import has_namespaces

T = TypeVar("T")

_CHEAP = {"": "haiku", "openai": "openai:gpt-6-luna", "claude-code": "claude-code:haiku"}
_FOR_A_RUN = re.compile(
    r", or try the script without[^.]*| See whether it works, with.*| Its last words are in `draft`\."
)
"""Advice that does not apply here."""
_TRIAL = """const given = args as { model: string };
const reader = agent("doctor", { tools: "readonly", model: given.model });
const task = "Read the file code.txt with a tool, and give the number that it holds.";
return (await reader.ask<{ code: number }>(task, { timeoutMs: 180_000 })).code;"""


@dataclass
class Finding:
    name: str
    status: Literal["ok", "limited", "missing", "failed"]
    detail: str
    gaps: list[str] = field(default_factory=list)


def machine(settings: Settings) -> list[Finding]:
    home = config.state_folder()
    git = Finding("git", "ok", found) if (found := shutil.which("git")) else None
    no_git = "It is not on PATH. Changes cannot be tracked, so amend, diff, undo and worktrees lose most of their use."
    return [
        _confinement(),
        _namespaces(settings),
        git or Finding("git", "missing", no_git),
        Finding("state", "limited", risk) if (risk := mounts.warning(home)) else Finding("state", "ok", str(home)),
    ]


def _confinement() -> Finding:
    if not confinement.can_confine(moves=True):
        read_only = "Read-only agents get no shell, and an amend repeats no command to see whether an answer holds."
        gaps = ["An agent with full tools can write wherever you can.", *[read_only] * (not confinement.can_confine())]
        return Finding("confinement", "missing", "It takes Linux 5.19 or later, with Landlock.", gaps)
    lacks = {
        "truncation": "A shell can still empty a file that it cannot write. Linux 6.2 prevents that.",
        "signals": "A read-only shell can still signal your other processes. Linux 6.12 prevents that.",
    }
    gaps = [meaning for name, meaning in lacks.items() if name not in confinement.holds()]
    return Finding("confinement", "limited" if gaps else "ok", "Landlock holds agents' writes to their folders.", gaps)


def _namespaces(settings: Settings) -> Finding:
    if settings.namespaces and has_namespaces():
        return Finding("namespaces", "ok", "A worktree or a recheck's copy is laid over the workspace's path.")
    why = "This system gives no mount namespaces." if settings.namespaces else "The setting `namespaces` is false."
    gap = "In a worktree or a recheck, a command that has the workspace's path built in fails or is marked unchecked."
    return Finding("namespaces", "missing", why, [gap])


async def providers(settings: Settings) -> dict[str, Finding]:
    """By provider, with Claude's name empty. No model is asked anything."""
    async with aclosing(Gateway(settings, None)) as gateway:
        readiness = Readiness(gateway, StateFolder(config.state_folder()))

        async def examine(via: str) -> Finding:
            choice = settings.choose(f"{via}:" if via else "haiku")
            try:
                gaps = await readiness.prepare(choice if choice.is_external else choice._replace(model="any"), settings)
            except Refused as refusal:
                return Finding(via or "claude", "missing", _plain(refusal.message))
            server = None if choice.is_external or not choice.provider.base_url else gateway.model(choice)
            if isinstance(server, OpenAIModels) and (why := await server.unreachable()):
                return Finding(via, "missing", f"{_described(choice)} Nothing answers there ({why}). Start its server.")
            if choice.is_external:
                version = (await readiness.probed(choice, settings)).version
                detail = f"{choice.provider.command[0]} {version}".strip() + " starts."
            else:
                detail = _described(choice)
            return Finding(via or "claude", "limited" if gaps else "ok", detail, gaps)

        return dict(zip(names := ["", *settings.providers], await _together(examine, names), strict=True))


def _described(choice: Choice) -> str:
    provider = choice.provider
    if not choice.via:
        return "Credentials were found."
    where = f" at {provider.base_url.rpartition('@')[2]}" if provider.base_url else ""
    key = f"the key in {provider.api_key_env}" if provider.api_key_env else "no key"
    return f"{provider.api}{where}, with {key}."


async def trials(settings: Settings, found: dict[str, Finding], named: Sequence[str]) -> list[Finding]:
    """Of the models `named`, or else of a cheap one of each provider that is ready or that the user has defined."""
    own = [via for via, provider in settings.providers.items() if provider != BUILT_IN.get(via)]
    wanted = [via for via, one in found.items() if one.status != "missing" or via in own]

    async def of_provider(via: str) -> Finding:
        if found[via].status == "missing":
            return Finding(f"{via}:", "failed", found[via].detail)
        if model := await _cheap(via, settings):
            return await _trial(model)
        advice = f"Name a model: fanfold doctor --live {via}:MODEL"
        return Finding(f"{via}:", "failed", f"It lists no single model, and no alias leads to it. {advice}")

    return await (_together(_trial, named) if named else _together(of_provider, wanted))


async def _cheap(via: str, settings: Settings) -> str | None:
    anything = settings.choose(f"{via}:")
    if via in _CHEAP and not anything.provider.base_url:
        return _CHEAP[via]
    if named := [one.name for one in map(settings.choose, (*settings.models, settings.model)) if one.via == via]:
        return named[0]
    if anything.is_external:
        return anything.name
    if anything.provider.api == "anthropic":
        return f"{via}:{settings.choose('haiku').model}"
    async with aclosing(OpenAIModels(via, anything.provider, settings.limits.stall_seconds)) as server:
        await server.prepare()
        listed = list(await server.listed())
    return f"{via}:{listed[0]}" if len(listed) == 1 else None  # Of several, any might be dear.


async def _trial(model: str) -> Finding:
    code, began = 1000 + secrets.randbelow(9000), time.monotonic()
    given = {
        "effort": "low",
        "max_cost_usd": 1,
        "limits": {"provider_retry_seconds": 15, "ask_turns": 12},
    }
    with tempfile.TemporaryDirectory(prefix="fanfold-", ignore_cleanup_errors=True) as folder:
        (workspace := Path(folder, "workspace")).mkdir()
        (workspace / "code.txt").write_text(f"{code}\n")
        try:
            async with Host(
                workspace, approve=allow_all, settings=given, home=Path(folder, "state"), wait_for_answers=False
            ) as host:
                summary = await (await host.create(_TRIAL, args={"model": model}, model=model)).wait()
        except Refused as refusal:
            return Finding(model, "failed", _plain(refusal.message))
    used = f"{time.monotonic() - began:.1f} s, {money(summary.usage.cost_usd)}"
    if summary.status != "completed":
        return Finding(model, "failed", _plain(summary.error.message if summary.error else summary.message or ""))
    if summary.result != code:
        meaning = "It gave a typed answer, but not what the file holds, so it may be unable to call tools"
        return Finding(model, "failed", f"{meaning} ({used}).")
    return Finding(model, "ok", f"It read a file with a tool, and gave a typed answer ({used}).")


def _plain(message: str) -> str:
    return _FOR_A_RUN.sub("", message)


async def _together(work: Callable[[str], Awaitable[T]], names: Iterable[str]) -> list[T]:
    results: dict[str, T] = {}

    async def one(name: str) -> None:
        results[name] = await work(name)

    async with anyio.create_task_group() as tasks:
        for name in (names := list(dict.fromkeys(names))):
            tasks.start_soon(one, name)
    return [results[name] for name in names]
