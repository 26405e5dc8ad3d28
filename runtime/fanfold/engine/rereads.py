"""Brings a reused read or search up to date as its turn comes."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from fanfold.calls.port import Laid
from fanfold.contract.calls import Call
from fanfold.contract.entries import Began, Doubt, Plan
from fanfold.contract.errors import FanfoldError
from fanfold.engine.places import Places
from fanfold.engine.routing import Router
from fanfold.journal import Journal
from fanfold.replay.arbiter import Arbiter
from fanfold.replay.history import Offer
from fanfold.workspace.snapshots.patching import Clash


class Rereads:
    def __init__(self, journal: Journal, arbiter: Arbiter, places: Places, router: Router) -> None:
        self._journal = journal
        self._arbiter = arbiter
        self._places = places
        self._router = router

    async def look_again(self, call: Call[Any], offer: Offer, plan: Plan) -> tuple[Any, Doubt | None]:
        """A matched read's value as of now, and why that is unchecked, if it is."""
        place, value = self._places[call.place], offer.value
        verdict = await self._arbiter.second_look(call, offer, plan, place)
        if verdict.action == "search":
            laid = await self._before_later_work(call, offer, set(verdict.paths))
            value = await self._router.update(place, call, value, set(verdict.paths), laid)
        elif verdict.action == "live" and (value := await self._router.serve_in(place, call)) != offer.value:
            self._journal.append(Began(verdict.reason), call.n)
        return value, verdict.doubt

    async def _before_later_work(self, call: Call[Any], offer: Offer, paths: set[str]) -> Laid:
        """The changed files that the source went on to write, less that work. It must not spoil the search for it."""
        drift, store = self._arbiter.drifts.of(offer, call.place), self._places.tracked(call.place).store
        later = [one for one in offer.source.writers if one.past.made > offer.past.settled and not drift.rewound]
        laid: dict[str, bytes | None] = {}
        for path in paths & drift.changes.keys():
            writes = [one.trace.wrote[path] for one in later if path in one.trace.wrote]
            with suppress(Clash, FanfoldError):
                if writes:
                    version = store.patching.apply(drift.changes[path], writes[0][0])
                    laid[path] = await store.read(version) if version else None
        return laid
