"""All that follows a kill or a stop: blame for unrecorded writes, stranded protected files, and the time lost.

A journal cannot say when its process died. The owner's heartbeat, which is the modification time of its lock, does.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from typing import Any, NamedTuple

from fanfold.agents.conversation import Conversation
from fanfold.agents.tools import TOOLS
from fanfold.contract import naming
from fanfold.contract.calls import WORKSPACE, Ref
from fanfold.contract.changes import Changes, is_file
from fanfold.contract.entries import Notice, Seen, Wrote
from fanfold.contract.kinds.traits import NO_EFFECT, Effect, Reach, Rule
from fanfold.contract.values import listing
from fanfold.engine.comparison import compare, differences
from fanfold.engine.lineage import Lineage
from fanfold.engine.protection import Protection, offences, unsettled_guards, unsettled_offences
from fanfold.replay.drift import States
from fanfold.replay.history import History
from fanfold.replay.past import PastCall, PastRun
from fanfold.workspace.place import Place
from fanfold.workspace.tracked_place import TrackedPlace

_HEARTBEAT_SLACK = 0.5


class _Suspect(NamedTuple):
    n: int
    text: str
    unbounded: bool
    """Whether it could have written paths that it does not name."""
    announced: frozenset[str]
    """Paths that it had said it was about to change."""


class Recovery:
    def __init__(
        self,
        past: PastRun,
        history: History,
        lineage: Lineage,
        protection: Protection | None,
        last_beat: float,
        last_active: Callable[[str], float],
    ) -> None:
        """`protection` is None where no file may change. `last_beat` is of this run's previous owner."""
        self._past = past
        self._history = history
        self._lineage = lineage
        self._protection = protection
        self._last_beat = last_beat
        self._last_active = last_active
        self._pauses = [*past.pauses, (max(past.latest, last_beat), time.time())]
        self._rescued: set[str] = set()
        # A sleep may be the timeout of a call that a resume starts again, so then time spent stopped does not count.
        self._restarts_work = any(not p.outcome and p.call.kind.reuse is not Rule.TIMER for p in past.calls.values())

    def running_since(self, moment: float) -> float:
        """The seconds since `moment`, less those in which the run was stopped."""
        stopped = sum(max(0, end - start) for start, end in self._pauses if start >= moment)
        return max(0, time.time() - moment - stopped)

    def waited(self, n: int) -> float:
        """How much of a sleep went by before a resume."""
        if earlier := self._past.calls.get(n):
            return self.running_since(earlier.time) if self._restarts_work else time.time() - earlier.time
        return 0

    async def catch_up(self, name: str, place: TrackedPlace) -> None:
        """On a resume: accounts for what changed in a place since this run's last event."""
        files = self._past.files[name]
        changes, theirs = differences(await compare(place, files)), set[str]()
        if name == WORKSPACE and (rewinding := self._past.unfinished_rewind):
            changes = {path: change for path, change in changes.items() if rewinding.changes.get(path) != change}
        for wrote in await self._last_writes(self._past, name, place, place, changes, self._last_beat):
            place.note(wrote)
            theirs.update(wrote.changes)
            for path, change in wrote.changes.items():
                files.own.setdefault(path, change)
        if others := {path: now for path, (_, now) in changes.items() if path not in theirs}:
            script = self._past.header.script_file if name == WORKSPACE else None
            was = {path: changes[path][0] for path in sorted(others) if is_file(path) and path != script}
            place.note(Seen(others, was=was, during="stop"))
            if was:
                where = f' in the worktree "{name}"' if name else ""
                message = (
                    f"{listing(list(was))} changed{where} while the run was stopped. A resume keeps the results from "
                    f"before that, passes included. To have them judged again, amend: fanfold amend {self._past.id}"
                )
                place.note(Notice(message))

    async def unrecorded(self, name: str, place: TrackedPlace) -> list[Wrote]:
        """Before a run is packed: the writes that a resume would blame on the calls that a kill cut short."""
        changes = differences(await compare(place, self._past.files[name]))
        changes = {path: one for path, one in changes.items() if place.changed_at(path) >= self._past.started - 1}
        return await self._last_writes(self._past, name, place, place, changes, self._last_beat)

    async def compare_with(self, run: PastRun, name: str, place: TrackedPlace, as_it_used: Place) -> States:
        """How a place differs from what another run of the chain knew, once that run has its last writes."""
        states = await compare(place, run.files[name])
        changes, last_beat = differences(states), self._last_active(run.id)
        if writes := await self._last_writes(run, name, place, as_it_used, changes, last_beat):
            self._history.add_writes(run.id, writes)
            states = await compare(place, run.files[name])
        return states

    async def rescue(self, name: str, place: Place) -> None:
        """Before any live call: puts back the protected files that a killed run's worker changed."""
        if self._protection and name not in self._rescued and isinstance(place, TrackedPlace):
            await self._protection.put_back(None, place, self._stranded(name))
            self._rescued.add(name)

    def _stranded(self, name: str) -> Changes:
        """The offences of workers and checks that a kill cut short, where no later run found that file changed."""
        found: Changes = {}
        for run in self._history.runs.values():
            files = run.files[name]
            found = {
                path: change
                for path, change in found.items()
                if path not in files.own and all(version == change[1] for version in files.seen.get(path, ()))
            }
            found |= unsettled_offences(run, name)
        return found

    async def _last_writes(
        self, run: PastRun, name: str, present: TrackedPlace, place: Place, changes: Changes, last_beat: float
    ) -> list[Wrote]:
        """The events for those of `changes` that the calls in flight at the run's death are to blame for."""
        if run.ended or not changes or not (suspects := list(self._suspects(run, name))):
            return []
        if run.left and not (run.left.unsettled and name == WORKSPACE):  # It was given them as it was packed.
            return []
        if run.left or place.has_lost_its_times(last_beat + _HEARTBEAT_SLACK, changes):
            return await _on_suspicion(run, name, present, suspects, changes)
        named: dict[int, Set[str]] = {
            s.n: naming.candidates(s.text, place.address)
            | naming.spelled_out(s.text, place.address, changes)
            | s.announced
            for s in suspects
        }
        # A change just after the last heartbeat may be a hand edit. An amend that took it for the run's own work would
        # reuse over it unmarked, so there it must also be named.
        unnamed_until = last_beat + (_HEARTBEAT_SLACK if run is self._past else 0)
        blamed: defaultdict[tuple[_Suspect, ...], Changes] = defaultdict(dict)
        for path, change in changes.items():
            if (at := place.changed_at(path)) <= last_beat + _HEARTBEAT_SLACK:
                guilty = [s for s in suspects if path in named[s.n] or (s.unbounded and at < unnamed_until)]
            else:  # A path that is gone has only its folder's time, which any later file there moves.
                guilty = [s for s in suspects if path in s.announced and change[1] is None]
            if guilty and path != run.header.script_file:
                blamed[tuple(guilty)][path] = change
        return [
            Wrote([s.n for s in them], theirs, tool=not any(s.unbounded for s in them), place=name)
            for them, theirs in blamed.items()
        ]

    def _suspects(self, run: PastRun, name: str) -> Iterator[_Suspect]:
        for n, past in run.calls.items():
            if past.outcome or past.call.place != name or past.call.ties.read_only:
                continue
            if past.planned:
                if past.trace and past.trace.paths:  # A rewind was putting its work back.
                    yield _Suspect(n, "", False, frozenset(past.trace.paths))
                continue
            effect, args = past.call.kind.effect, past.call.args
            announced = frozenset(past.trace.paths if past.trace else ())
            if effect.reach is Reach.TOOLS:  # An ask's paths are those that it read.
                (effect, args), announced = self._tool_in_use(run, past), frozenset()
            if effect.reach in (Reach.NAMED_PATHS, Reach.ANY_PATH) or (effect.reach is Reach.PROCESS and past.began):
                yield _Suspect(n, effect.names(args), effect.reach is not Reach.NAMED_PATHS, announced)

    def _tool_in_use(self, run: PastRun, ask: PastCall) -> tuple[Effect[Any], dict[str, Any]]:
        talk = Conversation()
        for _, fact in self._lineage.whole(Ref(run.id, ask.call.n)) if ask.began else ():
            talk.apply(fact)
        waits = any(use["name"] == "escalate" for use in talk.unanswered)
        if talk.session and not waits:  # An external agent may not have told of its latest command yet.
            lines = (str(use["input"].get("command", "")) for use in talk.unanswered)
            return TOOLS["bash"].effect, {"command": "\n".join(lines)}
        if talk.unanswered and isinstance((use := talk.unanswered[0])["input"], dict):
            if use["name"] in TOOLS:
                return TOOLS[use["name"]].effect, use["input"]
            if ask.trace and (reached := ask.trace.reached.get(use["id"])) and reached.acts:
                return TOOLS["bash"].effect, {"command": str(use["input"])}
        return NO_EFFECT, {}


async def _on_suspicion(
    run: PastRun, name: str, place: TrackedPlace, suspects: list[_Suspect], changes: Changes
) -> list[Wrote]:
    """With no times to go by, a protected file that has changed is put down to a worker or check that could have."""
    guarded, found = unsettled_guards(run, name), []
    for suspect in (one for one in suspects if one.n in guarded):
        theirs = offences(guarded[suspect.n], changes)
        if not suspect.unbounded:
            theirs = {path: theirs[path] for path in theirs.keys() & naming.candidates(suspect.text, place.address)}
        pulled = set() if "commit" in suspect.text else await place.brought_by_git(set(theirs), 0)
        if theirs := {path: change for path, change in theirs.items() if path not in pulled}:
            found.append(Wrote([suspect.n], theirs, tool=not suspect.unbounded, place=name))
            changes = {path: change for path, change in changes.items() if path not in theirs}
    return found


def last_removals(run: PastRun, workspace: Place) -> Iterator[Wrote]:
    """For `diff` and `undo` of a run that was killed and not resumed: what it announced, and is gone, it removed."""
    files = run.files[WORKSPACE]
    for n, past in () if run.ended or run.left else run.calls.items():
        if past.trace and not past.outcome and past.call.kind.effect.reach is Reach.NAMED_PATHS:
            for path in past.trace.paths:
                known = files.seen.get(path) or files.own.get(path) or [None]
                if known[-1] and not workspace.has(path):
                    yield Wrote([n], {path: (known[-1], None)}, tool=True)
