"""One run's handlers, and the processes and folders that they share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fanfold.calls import command_calls, file_calls, function_calls, search_calls, waiting_calls
from fanfold.calls.ask_calls import Asks, ExternalAgents
from fanfold.calls.port import Awaited, Handler, Instant
from fanfold.contract.kinds.of_work import ASK, WORKFLOW
from fanfold.contract.settings import Settings
from fanfold.embedding.outfit import Outfit
from fanfold.models.gateway import Gateway
from fanfold.workspace.commands import Commands


class Table:
    def __init__(
        self,
        run_id: str,
        settings: Settings,
        gateway: Gateway,
        guarded: Sequence[Path],
        external: ExternalAgents,
        outfit: Outfit,
        turn_elsewhere: command_calls.TurnElsewhere,
    ) -> None:
        """`guarded` are folders that a shell must not be let into by way of a cache that holds them."""
        self._processes = Commands()
        self._asks = Asks(run_id, settings, gateway, self._processes, guarded, external, outfit)
        commands = command_calls.handler(self._processes, settings.limits.commands_at_once, turn_elsewhere)
        self.handlers: list[Handler] = [
            *file_calls.HANDLERS,
            *search_calls.handlers(settings.limits.commands_at_once),
            *function_calls.handlers(outfit.functions, settings.concurrency),
            *waiting_calls.HANDLERS,
            Instant(WORKFLOW, lambda call, _: call.nth),
            self._asks.idle.around(commands),
            Awaited(ASK, self._asks.answer, turn=self._asks.turn, expect=self._asks.expect),
        ]

    async def aclose(self) -> None:
        await self._processes.aclose()
        self._asks.close()
