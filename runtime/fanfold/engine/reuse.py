"""Serves calls from the chain's history: keeps track of what has changed, and delivers reused outcomes in order."""

from __future__ import annotations

import heapq
from bisect import insort
from operator import itemgetter
from typing import Any, NamedTuple

from fanfold.contract.calls import WORKSPACE, Call, Outcome, Ref, failed
from fanfold.contract.changes import GIT_STATE
from fanfold.contract.errors import CallFailed
from fanfold.contract.values import plural
from fanfold.engine import reads, rereads
from fanfold.engine.deaths import last_writes
from fanfold.engine.job import Job
from fanfold.engine.places import Places, compare, differences
from fanfold.engine.worktrees import Worktrees
from fanfold.replay.decide import decide, selects
from fanfold.replay.freshness import Drift, Verdict
from fanfold.replay.history import Offer
from fanfold.replay.leftovers import outdated
from fanfold.replay.record import Recorded
from fanfold.replay.sight import searched
from fanfold.workspace.place import TrackedPlace


class _Waiting(NamedTuple):
    rank: int
    order: int
    n: int
    call: Call
    offer: Offer
    plan: dict[str, Any]
    """Empty for a live call that only keeps its turn."""


class _Writer(NamedTuple):
    origin: Ref
    place: str
    name: str
    paths: set[str]


def _plan(offer: Offer, verdict: Verdict) -> dict[str, Any]:
    plan = {"run": offer.source.record.id, "n": offer.recorded.call.n, "unchecked": verdict.unchecked}
    return {**plan, "search": sorted(verdict.paths)} if verdict.paths else plan


class Reuse:
    def __init__(self, job: Job, places: Places, worktrees: Worktrees) -> None:
        self._worktrees = worktrees
        self._job = job
        self._places = places
        self._waiting: list[_Waiting] = []
        self._reused: dict[int, Offer] = {}
        self._last_ask: dict[int, Ref] = {}
        self._drifts: dict[tuple[str, str], Drift] = {}
        self._writers: list[_Writer] = []
        self._writers_counted: dict[tuple[str, str], int] = {}
        self._live_writes: set[tuple[str, str]] = set()
        self._live_processes: dict[str, str] = {}
        """By place: the name of the latest live command or ask, which may have written files that git ignores."""
        self._made: set[str] = set()
        self.active = bool(job.history.records)

    async def survey(self, name: str, lost_ignored: bool = False) -> None:
        """Finds how a place differs from the way that each source left it."""
        job, place = self._job, self._places[name]
        scripts = {record.header.get("scriptFile") for record in (job.record, *job.history.records.values())}
        # A worktree made again is a new repository, whose HEAD and index mean nothing.
        uncounted = scripts if name == WORKSPACE else set(GIT_STATE)
        for run in list(job.history.sources):
            # Only a source's own folder for a worktree has the paths that it used, and the times of its writes.
            root = place.root if name == WORKSPACE else place.root.parents[1] / run / place.root.name
            source, drift = job.history.sources[run], Drift(str(root), lost_ignored)
            self._drifts[run, name] = drift
            if not isinstance(place, TrackedPlace) or not source.record.files[name].snapshot:
                continue
            own = job.record.files[name].own
            states = await compare(place, source.record.files[name])
            if writes := last_writes(job, source.record, name, root, differences(states), job.last_active(run)):
                job.history.add_writes(run, writes)
                states = await compare(place, source.record.files[name])
            for path, (known, now) in states.items():
                at_start = own[path][0] if path in own else now  # What this run wrote before a resume is new work.
                if path not in uncounted and any(version != at_start for version in known):
                    drift.edited[path] = at_start
            drift.changed.add(drift.edited.keys())
            if drift.edited:
                drift.by_runs = job.written_since(run) if name == WORKSPACE else job.history.written_since(run, name)

    def decide(self, call: Call) -> dict[str, Any]:
        """Decides on a new call, and returns the decision for its event. With a `reuse`, the call is taken care of."""
        decision: dict[str, Any] = {}
        offer = None
        if call.kind == "ask" and "agent" in call.args:
            call.after = self._last_ask.get(call.args["agent"]["index"])
        elif "of" in call.args:
            call.after = self._last_ask.get(call.args["of"])
        if "invalid" in call.args and self.active:
            decision["reason"] = "its arguments are invalid"
        elif self.active:
            verdict, offer = decide(call, self._job.history, self._job.overrides, self._drift)
            if verdict.reason:
                decision["reason"] = verdict.reason
            if offer and verdict.action == "run":
                call.continues, offer = offer.origin, None
                decision |= {"unchecked": True} if verdict.unchecked else {}
            elif offer:
                decision["reuse"] = _plan(offer, verdict)
                self._queue(call, offer, decision["reuse"])
        if offer is None:
            self._keep_turn(call)
        self._note_origin(call, offer)
        return decision

    def restore(self, recorded: Recorded) -> bool:
        """Takes up a decision made before a resume. True if the call is taken care of."""
        call, plan, offer = recorded.call, recorded.planned, None
        history = self._job.history
        if recorded.origin and not plan:
            plan = {"run": recorded.origin.run, "n": recorded.origin.n}
        elif "agent" in call.args and not plan and not recorded.outcome:
            plan = self._finished_since(recorded)
        is_live = recorded.began and call.kind == "sleep"
        if plan and not is_live and (past := history.find(Ref(plan["run"], plan["n"]))) and past.outcome:
            offer = history.offer(history.sources[plan["run"]], past)
            if recorded.outcome is None:
                self._queue(call, offer, plan)
            elif recorded.origin:
                self._reused[call.n] = offer
        elif recorded.outcome is None:
            self._keep_turn(call)
        self._note_origin(call, offer)
        return offer is not None or recorded.outcome is not None

    def _finished_since(self, ask: Recorded) -> dict[str, Any] | None:
        """A plan to reuse an unfinished ask, if an amend did it while this run was stopped."""
        ask.call.after = self._last_ask.get(ask.call.args["agent"]["index"])
        verdict, offer = decide(ask.call, self._job.history, self._job.overrides, self._drift)
        if offer and verdict.action == "reuse" and offer.recorded.time > ask.time:
            return _plan(offer, verdict)
        return None

    def _queue(self, call: Call, offer: Offer, plan: dict[str, Any]) -> None:
        self._reused[call.n] = offer
        heapq.heappush(self._waiting, _Waiting(offer.source.rank, offer.recorded.order, call.n, call, offer, plan))

    def _keep_turn(self, call: Call) -> None:
        """Were an artifact or a missing file to wait for all reused outcomes, a pool would deal its work anew."""
        if self._job.mode == "plan" and not call.kind.startswith("artifact."):
            return
        if offer := self._job.history.turns.get((call.key, call.nth)):
            heapq.heappush(self._waiting, _Waiting(offer.source.rank, offer.recorded.order, call.n, call, offer, {}))

    def _note_origin(self, call: Call, offer: Offer | None) -> None:
        self._made.add(call.id)
        if "agent" in call.args:
            self._last_ask[call.args["agent"]["index"]] = offer.origin if offer else Ref(self._job.id, call.n)

    def received(self, call: Call) -> None:
        """The script now has this call's outcome, so what it wrote may be new work."""
        if call.kind in ("run", "ask") and call.n not in self._reused and not self._only_confirms(call):
            self._live_processes[call.place] = call.name
        if offer := self._reused.get(call.n):
            if offer.trace.wrote:
                self._writers.append(_Writer(offer.origin, call.place, call.name, set(offer.trace.wrote)))
        elif (trace := self._places.wrote.get(call.n)) and (paths := trace.wrote):
            self._writers.append(_Writer(Ref(self._job.id, call.n), call.place, call.name, set(paths)))
            self._live_writes.update((call.place, path) for path in paths)

    def _only_confirms(self, call: Call) -> bool:
        """Whether this is a check that runs again although nobody has edited a file."""
        offer = self._job.history.match(call) if call.kind == "run" and "check" in call.args else None
        return offer is not None and not self._drift(offer, call.place).edited

    def _drift(self, offer: Offer, place: str) -> Drift:
        key = offer.source.record.id, place
        # A `once` command may have run in a worktree that this run does not have.
        drift = self._drifts.get(key) or Drift("")
        for writer in self._writers[self._writers_counted.get(key, 0) :]:
            if writer.place != key[1]:
                continue
            if recorded := offer.source.origins.get(writer.origin):
                insort(drift.received, (recorded.made, writer.name, writer.paths), key=itemgetter(0))
            else:
                drift.new_work |= dict.fromkeys(writer.paths, writer.name)
                drift.changed.add(writer.paths)
        self._writers_counted[key] = len(self._writers)
        return drift

    @property
    def pending(self) -> bool:
        return bool(self._waiting)

    def release_instant(self) -> tuple[Call, int] | None:
        """If a live call's turn has come, gives it up, with the time that its outcome had before."""
        if self._waiting[0].plan:
            return None
        waiting = heapq.heappop(self._waiting)
        return waiting.call, waiting.offer.recorded.at

    def release_sleep(self) -> Call | None:
        """If a sleep's turn has come, gives it up to run live: beside a live call it may be that call's timeout."""
        if self._waiting[0].call.kind != "sleep":
            return None
        call = heapq.heappop(self._waiting).call
        del self._reused[call.n]
        self._job.journal.append("began", {"reason": "a live call is in flight"}, call.n)
        return call

    async def next_outcomes(self, most: int) -> list[tuple[Call, Outcome]]:
        """The earliest outcome, and those recorded directly after it, between which no later call could fall."""
        taken = [heapq.heappop(self._waiting)]
        while self._waiting and len(taken) < most:
            ahead, last = self._waiting[0], taken[-1]
            if (ahead.rank, ahead.order) != (last.rank, last.order + 1) or ahead.call.kind == "sleep" or not ahead.plan:
                break
            taken.append(heapq.heappop(self._waiting))
        return [(waiting.call, await self._outcome(waiting)) for waiting in taken]

    async def _outcome(self, waiting: _Waiting) -> Outcome:
        call, offer, plan = waiting.call, waiting.offer, waiting.plan
        unchecked = plan["unchecked"]
        if call.kind in ("worktree", "worktree.merge", "worktree.discard"):
            try:
                await self._worktrees.reused(call, offer.source.record)
            except CallFailed as error:
                return failed(error)
        elif "search" in plan or "base" in call.args or (searched(call) and call.place in self._live_processes):
            try:
                value, unchecked = await self._read_again(waiting)
            except CallFailed as error:
                return failed(error)
            if value != offer.value:
                return {"value": value, "at": offer.recorded.at}
        reused = {"origin": offer.origin, "unchecked": unchecked, "saved": offer.spend.dollars}
        return {**(offer.recorded.outcome or {}), "at": offer.recorded.at, "reused": reused}

    async def _read_again(self, waiting: _Waiting) -> tuple[Any, bool]:
        """A matched read's value as of now, and whether that is unchecked."""
        job, call, offer, plan = self._job, waiting.call, waiting.offer, waiting.plan
        root, limits, value = self._places[call.place].root, job.settings.limits, offer.value
        doubt = await rereads.doubt(call, offer, root, self._live_processes.get(call.place))
        if doubt and doubt.settle and not selects(job.overrides.keep, call):
            if (value := await reads.look(call, root, limits)) != offer.value:
                job.journal.append("began", {"reason": doubt.reason}, call.n)
                await reads.note_bases([call], root, job.journal)
            return value, False
        if "search" in plan:
            value = await rereads.search_again(call, root, limits, value, set(plan["search"]))
        return value, plan["unchecked"] or doubt is not None

    def mark_leftovers(self) -> None:
        if found := outdated(self._job.history, self._reused, self._made, self._live_writes):
            for n in found:
                self._job.journal.append("unchecked", {}, n)
            message = (
                f"{min(found.values())} was written by a call that this script no longer makes, and files are "
                "never rolled back. "
                f"{plural(len(found), 'reused result')} from before that write may be out of date: amend with "
                "--redo to check."
            )
            self._job.journal.append("notice", {"message": message})
