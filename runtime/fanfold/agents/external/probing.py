"""Finds out, with no request to a model, whether an agent can work and what it cannot do."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyio.to_thread import run_sync

from fanfold.agents.external import adapters, agent_faults
from fanfold.agents.external.adapters import Latitude
from fanfold.agents.external.connecting import Connection, check_installed, connected
from fanfold.agents.external.fields import at, list_at, text_at
from fanfold.agents.external.link import Declined, helpers
from fanfold.contract.errors import FanfoldError, Halt
from fanfold.contract.providers import Choice
from fanfold.contract.settings import Settings
from fanfold.models.prices import is_priced
from fanfold.models.protocol import PassingFault, Rejected
from fanfold.workspace.confinement import can_confine
from fanfold.workspace.enclosure import Enclosure


class Probed(NamedTuple):
    version: str
    gaps: list[str]


async def probe(choice: Choice, settings: Settings, kept: Callable[[str], Path]) -> Probed:
    """Raises Halt."""
    latitude = Latitude(access="none", is_confined=can_confine(), is_briefed=False)
    with tempfile.TemporaryDirectory(prefix="fanfold-", ignore_cleanup_errors=True) as scratch:
        check_installed(adapter := adapters.kind_of(choice)(choice, latitude, kept, Path(scratch).resolve()))
        try:
            enclosure, cwd = Enclosure(choice.provider.command, adapter.environment()), kept("empty")
            async with helpers() as tasks, connected(tasks, adapter, enclosure, cwd, []) as connection:
                await _check_usable(connection)
        except (FanfoldError, OSError) as error:
            raise Halt("provider", f"{choice.via} cannot be started. {error}") from None
        except (PassingFault, Rejected) as fault:
            advice = f"See whether it starts by itself: {' '.join(choice.provider.command)}"
            advice += "" if adapter.is_known else ". If it cannot write its own files, list their folder in `writable`."
            raise Halt("provider", f"{choice.via} does not work as an ACP agent: {fault}. {advice}") from None
    found = gaps(connection)
    actual = choice._replace(model=connection.model)
    if not (adapter.reports_dollars or settings.price_of(choice) or await run_sync(is_priced, actual, settings)):
        unless = "" if adapter.is_known else ", unless it reports its cost"
        advice = f'Give "{choice.name}" a price under [prices], or bound the run with --max-asks.'
        found.append(f"No dollar budget applies to {choice.label}{unless}. {advice}")
    return Probed(text_at(connection.greeting, "agentInfo", "version"), found)


async def _check_usable(connection: Connection) -> None:
    adapter, greeting = connection.adapter, connection.greeting
    if at(greeting, "agentCapabilities", "auth", "status") not in (None, False):
        with suppress(Declined):
            if at(await connection.link.call("auth/status", {}), "state") == "unauthenticated":
                raise agent_faults.not_logged_in(adapter)
    if adapter.is_known or adapter.choice.model or list_at(greeting, "authMethods"):
        await connection.start_session("")
        if not isinstance(adapter, adapters.ClaudeCode):  # That tries a model with a request, which is paid for.
            await connection.set_up(None)


def gaps(connection: Connection) -> list[str]:
    """What this agent lacks of what fanfold's own loop has."""
    adapter, found = connection.adapter, []
    recap = "it is given the conversation as text, which is paid for as input"
    if not connection.can_reopen:
        found.append(f"cannot reopen a session. For a further ask, an answer, a resume or an amend, {recap}.")
    elif not connection.can("fork"):
        found.append(f"cannot copy a session. To go on from an earlier ask after an amend, {recap}.")
    if not agent_faults.tells_failures(connection.greeting):
        found.append("may give an outage or a usage limit as a reply. A typed ask is safe from that, a plain one not.")
    if not adapter.is_known and (keys := adapter.keys()):
        found.append(f"is given {', '.join(keys)}, and fanfold cannot keep that from the commands that it runs.")
    if not (adapter.is_known or can_confine()):
        found.append("is held to a persona's `tools` only where it asks for permission: this system cannot confine it.")
    return [f"{adapter.choice.via} {gap}" for gap in found]
