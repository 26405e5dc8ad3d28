"""Takes each live call to its handler, in its place and under the rules that its kind asks for."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

from fanfold.calls.port import Awaited, Handler, Instant, Laid
from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.errors import CallFailed
from fanfold.contract.kinds import KINDS
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.engine.once import OnceLedger
from fanfold.engine.places import Places
from fanfold.engine.pretending import Pretender
from fanfold.engine.serving import CallServing, Services
from fanfold.engine.verifying import Verifying
from fanfold.engine.worktrees import Worktrees
from fanfold.workspace.place import Place


class Router:
    def __init__(
        self,
        handlers: Iterable[Handler],
        services: Services,
        places: Places,
        worktrees: Worktrees,
        verifying: Verifying,
        once: OnceLedger,
        pretender: Pretender | None,
    ) -> None:
        """Only a dry run has a `pretender`."""
        self._handlers = {handler.kind: handler for handler in handlers}
        if unserved := set(KINDS.values()) - self._handlers.keys():
            raise LookupError(f"no handler serves {unserved}")
        self._services = services
        self._places = places
        self._worktrees = worktrees
        self._verifying = verifying
        self._once = once
        self._pretender = pretender

    def is_instant(self, call: Call[Any]) -> bool:
        """Whether the call is served without waiting, and changes nothing outside the journal."""
        if isinstance(self._handlers.get(call.kind), Instant):
            return self._pretender is not None or call.place == WORKSPACE
        return bool(call.problem or (self._pretender and call.kind.pretend))

    def expect(self, call: Call[Any]) -> None:
        if isinstance(handler := self._handlers[call.kind], Awaited) and handler.expect:
            handler.expect(call)

    def at_once(self, call: Call[Any]) -> Any:
        if call.problem:
            raise CallFailed("InvalidArgument", call.problem)
        # A dry run has no worktrees, so the workspace stands in for each.
        handler, serving = self._handlers[call.kind], CallServing(self._services, call, self._places[WORKSPACE])
        if self._pretender and (pretence := call.kind.pretend):
            if isinstance(handler, Awaited) and handler.vet:
                handler.vet(call, serving)
            if pretence.counted:
                self._services.budget.pretend()
            schema = handler.gives(call) if isinstance(handler, Awaited) and handler.gives else call.args.get("schema")
            return self._pretender.value(call, pretence, schema)
        assert isinstance(handler, Instant)
        return handler.serve(call, serving)

    def after_batch(self) -> None:
        self._places[WORKSPACE].observe_glances()

    async def serve(self, call: Call[Any]) -> Any:
        if self._pretender and call.kind.reuse is Rule.FUNCTION:
            if call.id not in (known := self._pretender.looked_up):
                known[call.id] = await self.serve_in(self._places[WORKSPACE], call)
            return known[call.id]
        if not (call.kind.uses_files or (call.kind.reuse is Rule.FUNCTION and call.place != WORKSPACE)):
            return await self.serve_in(self._places[WORKSPACE], call)
        handler = self._handlers[call.kind]
        turn = handler.turn(call) if isinstance(handler, Awaited) and handler.turn else nullcontext()
        async with turn, self._worktrees.using(call) as place:
            await self._services.recovery.rescue(call.place, place)
            if call.kind.role is not Role.FOLLOWS:
                await place.provide()
            serve = partial(self._once.serve, call, partial(self.serve_in, place, call))
            return await self._verifying.serve(call, place, serve)

    async def serve_in(self, place: Place, call: Call[Any]) -> Any:
        """Just the handler's part."""
        handler, serving = self._handlers[call.kind], CallServing(self._services, call, place)
        if isinstance(handler, Awaited):
            return await handler.serve(call, serving)
        try:
            if handler.in_worktree and call.place != WORKSPACE:
                return await handler.in_worktree(call, serving)
            return handler.serve(call, serving)
        finally:
            place.observe_glances()

    async def update(self, place: Place, call: Call[Any], recorded: Any, paths: set[str], laid: Laid) -> Any:
        """A recorded search, brought up to date for these paths."""
        if isinstance(handler := self._handlers[call.kind], Awaited) and handler.update:
            return await handler.update(call, CallServing(self._services, call, place), recorded, paths, laid)
        return await self.serve_in(place, call)
