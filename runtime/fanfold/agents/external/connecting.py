"""Starts an agent, and opens and sets up its sessions."""

from __future__ import annotations

import re
import shutil
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anyio.abc import TaskGroup

from fanfold.agents.external import agent_faults
from fanfold.agents.external.adapters import Adapter
from fanfold.agents.external.fields import at, list_at, text_at
from fanfold.agents.external.link import Broken, Declined, Link, beside
from fanfold.agents.external.task_server import serving
from fanfold.agents.tools import Tool
from fanfold.contract.entries import Json
from fanfold.contract.errors import FanfoldError, Halt
from fanfold.contract.lineup import Effort, at_most
from fanfold.contract.values import listing
from fanfold.workspace.commands import Commands
from fanfold.workspace.enclosure import Enclosure

_VERSION = 1
_NO_SECRET = re.compile(r"^ANTHROPIC_(?!.*(?:KEY|TOKEN|HEADERS))")
_GREETING = {
    "protocolVersion": _VERSION,
    "clientInfo": {"name": "fanfold", "version": "1"},
    "clientCapabilities": {"_meta": {"terminal_output": True, **agent_faults.TELLS_FAILURES}},
}


@dataclass
class Connection:
    """Its methods raise Halt or Broken."""

    link: Link
    adapter: Adapter
    greeting: Any
    cwd: Path
    server: Json
    session: str = ""
    _options: list[Any] = field(default_factory=list)

    def can(self, what: str) -> bool:
        return at(self.greeting, "agentCapabilities", "sessionCapabilities", what) not in (None, False)

    @property
    def can_reopen(self) -> bool:
        return self.can("resume") or at(self.greeting, "agentCapabilities", "loadSession") is True

    @property
    def model(self) -> str:
        """As far as the agent tells."""
        return text_at(self._option("model"), "currentValue") or self.adapter.choice.model

    async def start_session(self, system: str) -> None:
        try:
            opened = await self.link.call("session/new", self._about(system))
        except Declined as declined:
            raise agent_faults.of_error(declined, self.adapter) from None
        if not (session := text_at(opened, "sessionId")):
            raise Broken("it gave no id for a new session")
        self.session, self._options = session, list_at(opened, "configOptions")

    async def reopen(self, session: str, system: str, *, as_copy: bool) -> bool:
        """Whether it could."""
        if not (self.can_reopen and (self.can("fork") or not as_copy)):
            return False
        about = self._about(system)
        try:
            if as_copy:
                session = text_at(await self.link.call("session/fork", about | {"sessionId": session}), "sessionId")
            method = "session/resume" if self.can("resume") else "session/load"
            opened = await self.link.call(method, about | {"sessionId": session})
        except Declined as declined:
            if isinstance(fault := agent_faults.of_error(declined, self.adapter), Halt):
                raise fault from None
            return False
        self.session, self._options = session, list_at(opened, "configOptions")
        return True

    def _about(self, system: str) -> Json:
        about = {"cwd": str(self.cwd), "mcpServers": [self.server], "_meta": self.adapter.session_meta()}
        prompt = {"systemPrompt": {"mode": "append", "content": [{"type": "text", "text": system}]}}
        return about | prompt if system and self.can("systemPrompt") else about

    async def set_up(self, effort: Effort | None) -> None:
        """Codex goes back to its defaults whenever it opens a session."""
        if (mode := self.adapter.mode) and self._option("mode"):
            await self._set("mode", mode)
        if self.adapter.choice.model:
            await self._set("model", self.adapter.choice.model)
        if effort and (level := at_most(effort, _values(self._option("thought_level")))):
            await self._set("thought_level", level)

    def _option(self, category: str) -> Any:
        return next((one for one in self._options if category in (at(one, "category"), at(one, "id"))), None)

    async def _set(self, category: str, value: str) -> None:
        option, via = self._option(category), self.adapter.choice.via
        if option is None:
            raise Halt("provider", f"{via} offers no choice of model. For its own, name it as `{via}:`.")
        if at(option, "currentValue") == value:
            return
        try:
            params = {"sessionId": self.session, "configId": at(option, "id"), "value": value}
            changed = await self.link.call("session/set_config_option", params)
        except Declined as declined:
            if isinstance(fault := agent_faults.of_error(declined, self.adapter), Halt):
                raise fault from None
            offers = f"It offers: {listing(_values(option), 20)}."
            raise Halt("provider", f"{via} does not take the {category} {value} ({declined}). {offers}") from None
        self._options = list_at(changed, "configOptions") or self._options


def _values(option: Any) -> list[str]:
    entries = (one for entry in list_at(option, "options") for one in list_at(entry, "options") or [entry])
    return [value for one in entries if (value := text_at(one, "value"))]


def check_installed(adapter: Adapter) -> None:
    if not shutil.which(program := adapter.choice.provider.command[0]):
        needs = f"The provider {adapter.choice.via} needs the program {program}, which was not found."
        raise Halt("provider", f"{needs} {adapter.how_to_install}")


@asynccontextmanager
async def connected(
    tasks: TaskGroup,
    adapter: Adapter,
    enclosure: Enclosure,
    cwd: Path,
    writable: Sequence[Path] | None,
    borrowed: Iterable[Tool] = (),
) -> AsyncIterator[Connection]:
    """`writable` is what it works on. On the way out all that it started ends."""
    check_installed(adapter)
    via = adapter.choice.via
    async with AsyncExitStack() as held:
        held.push_async_callback((commands := Commands()).aclose)
        try:
            granted = (
                [*(writable or ()), adapter.scratch, *adapter.writable()] if adapter.latitude.is_confined else None
            )
            attached = commands.attached(enclosure, cwd=cwd, writable=granted, may_signal=writable != [])
            keys = [value for name, value in adapter.keys().items() if not _NO_SECRET.search(name)]
            link = Link(await held.enter_async_context(attached), keys)
        except (FanfoldError, OSError) as error:
            raise Halt("provider", f"{via} cannot be started. {error}") from error
        await held.enter_async_context(beside(tasks, link.pump))
        try:
            greeting = await link.call("initialize", _GREETING)
        except Declined as declined:
            raise agent_faults.of_error(declined, adapter) from None
        if (version := at(greeting, "protocolVersion")) != _VERSION:
            advice = "Install a release of it that speaks that."
            raise Halt("provider", f"{via} speaks version {version} of ACP, and fanfold version {_VERSION}. {advice}")
        over_http = at(greeting, "agentCapabilities", "mcpCapabilities", "http") is True
        server = await held.enter_async_context(serving(tasks, link.put, borrowed, over_http=over_http))
        yield Connection(link, adapter, greeting, cwd, server)
