"""The ledger of `once` commands, and of functions with effects: which are done, and which are in doubt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import anyio

from fanfold.contract.calls import Call, Ref
from fanfold.contract.changes import Version
from fanfold.contract.entries import Doubt, Notice, Unchecked
from fanfold.contract.errors import CallFailed, Halt, NodeLost, Refused
from fanfold.contract.kinds.of_work import SILENT_SUCCESS, exit_code, was_signalled
from fanfold.contract.kinds.traits import CUT_SHORT
from fanfold.contract.values import listing, shorten
from fanfold.engine.moves import Moves, in_texts
from fanfold.journal import Journal
from fanfold.replay import outdated_passes
from fanfold.replay.history import History
from fanfold.replay.overrides import Overrides, selects
from fanfold.replay.past import UNNEEDED, PastCall, PastRun


class OnceLedger:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        history: History,
        rulings: Overrides,
        now: Callable[[str, str], Version],
    ) -> None:
        """`now` gives the version of a path in a place."""
        self._journal = journal
        self._run_id = past.id
        self._resumed = bool(past.calls)
        self._rulings = rulings
        self._now = now
        self._moves = Moves(past.header.homes)
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._done: dict[str, Any] = {}
        self._doubtful: set[str] = set()
        made = (ran for run in (*history.runs.values(), past) for ran in run.calls.values() if ran.began)
        self._ran = {name: ran.call for ran in sorted(made, key=lambda ran: ran.time) if (name := ran.call.ties.once)}
        """By name: the latest command that really began."""
        standing = {name: one for name, one in _standing(history).items() if not _is_redone(one[1], past.header.redo)}
        self.inherited = {name: ref for name, (ref, ran) in standing.items() if ran.succeeded or _in_doubt(ran)}
        """By name: the commands of the chain's other runs that exited 0 or are in doubt."""
        for ran in (*(ran for _, ran in standing.values()), *past.calls.values()):
            self._recall(ran)
        # The user's word covers what was in doubt when it was given, not a later timeout.
        self._excusable = set(self._doubtful)

    def _recall(self, ran: PastCall) -> None:
        if name := ran.call.ties.once:
            if ran.outcome and ran.succeeded:
                self._done[name] = ran.outcome.value
            elif _in_doubt(ran):
                self._doubtful.add(name)
            elif ran.outcome:
                self._doubtful.discard(name)

    async def serve(self, call: Call[Any], execute: Callable[[], Awaitable[Any]]) -> Any:
        """Executes the call, unless it has a `once` name that is done or in doubt."""
        if not (name := call.ties.once):
            return await execute()
        async with self._locks[name]:
            if name not in self._done and name in self._doubtful and self._is_assumed_done(call, name):
                self._done[name] = None if call.ties.is_its_own_once else SILENT_SUCCESS
            if name in self._done:
                if doubt := self.skips_another(call):
                    self._journal.append(Unchecked(True, doubt), call.n)
                return self._done[name]
            self._require_fresh_passes(call, name)
            self._ran[name] = call
            try:
                result = await execute()
            except NodeLost as lost:
                self._doubtful.add(name)
                raise Halt("needs-answer", f"{lost.message} {_question(call, name)}") from None
            except CallFailed as error:
                if error.code in CUT_SHORT:
                    self._doubt(call, name)
                raise
            if call.ties.is_its_own_once or exit_code(result) == 0:
                self._done[name] = result
            elif was_signalled(result):
                self._doubt(call, name)
            return result

    def skips_another(self, call: Call[Any]) -> Doubt | None:
        """Of a command that is not to run: if what ran under its name was different, says what that was."""
        if (ran := self._ran.get(name := call.ties.once)) is None:
            return None
        mine, theirs = (in_texts(dict(one.ties.particulars), self._moves.to_here) for one in (call, ran))
        differing = [part for part in mine if mine[part] != theirs[part]] + ["worktree"] * (call.place != ran.place)
        if differing:
            other = f", with another {' and '.join(differing)}" if call.name == ran.name else ""
            message = (
                f'`{shorten(call.name, 200)}` did not run, because the once command "{name}" is done. What really ran '
                f"was `{shorten(ran.name, 200)}`{other}. To run this one too, give it a `once` name of its own."
            )
            self._journal.append(Notice(message))
            return Doubt(f"what really ran was `{shorten(ran.name, 200)}`{other}. Give this a `once` name of its own.")
        return None

    def _doubt(self, call: Call[Any], name: str) -> None:
        self._doubtful.add(name)
        advice = "It will not run again until you say so, with --redo or --assume-done."
        self._journal.append(Notice(f"{_cut_short(call, name)} {advice}"))

    def _require_fresh_passes(self, call: Call[Any], name: str) -> None:
        if not self._resumed:
            return
        self._journal.commit()
        if found := outdated_passes.first(PastRun(self._journal.read(skip=UNNEEDED)), self._now):
            passed, paths = found
            message = (
                f'{_called(call, name)} was not started: "'
                f'{shorten(passed.verification, 200)}" passed before {listing(paths)} changed while the run was '
                f"stopped. To check again, and reuse finished work: fanfold amend {self._run_id}"
                + f" --redo {passed.redo}"
                * bool(passed.redo)
            )
            raise Halt("needs-answer", message)

    def _is_assumed_done(self, call: Call[Any], name: str) -> bool:
        rulings = self._rulings
        if name in self._excusable and (selects(rulings.assume_done, call) or selects(rulings.redo, call)):
            self._excusable.discard(name)
            self._doubtful.discard(name)
            return selects(rulings.assume_done, call)
        raise Halt("needs-answer", _question(call, name))


def _question(call: Call[Any], name: str) -> str:
    return (
        f"{_cut_short(call, name)} Find out, then resume with --redo {call.id} to run it again, or with "
        f"--assume-done {call.id} if it did."
    )


def _cut_short(call: Call[Any], name: str) -> str:
    return f"{_called(call, name)} was cut short, so nobody knows whether it took effect."


def _called(call: Call[Any], name: str) -> str:
    what = shorten(call.name, 200)
    return f"The call of {what}" if call.ties.is_its_own_once else f'The once command "{name}" ({what})'


def _is_redone(ran: PastCall, patterns: Sequence[str]) -> bool:
    """A function's call has no name to change, so the user's word is the only way to repeat it."""
    return ran.succeeded and ran.call.ties.is_its_own_once and selects(patterns, ran.call)


def check_rulings(past: PastRun, rulings: Overrides) -> None:
    """Before a resume. Raises Refused."""
    waiting = [ran.call for ran in past.calls.values() if ran.outcome is None and ran.call.ties.once]
    for pattern in (*rulings.redo, *rulings.assume_done):
        if not any(selects([pattern], call) for call in waiting):
            advice = "A resume keeps all finished work; amend with redo to run a finished call again."
            raise Refused(
                "InvalidArgument", f"{pattern!r} matches no unfinished `once` command of run {past.id}. {advice}"
            )


def began_any(past: PastRun) -> bool:
    """If so, without its journal an amend of any other run in the chain would repeat that command."""
    return bool(past.acts) or any(ran.began and ran.call.ties.once for ran in past.calls.values())


def _standing(history: History) -> dict[str, tuple[Ref, PastCall]]:
    """By name: the latest command that exited 0, or else the latest that began."""
    found: dict[str, tuple[Ref, PastCall]] = {}
    for run_id, source in history.sources.items():
        for n, ran in source.run.calls.items():
            tried = (name := ran.call.ties.once) and (ran.began or ran.outcome)
            if tried and (ran.succeeded or not (name in found and found[name][1].succeeded)):
                found[name] = Ref(run_id, n), ran
    return found


def _in_doubt(ran: PastCall) -> bool:
    """Whether it began and was cut short, so that nobody knows what it did."""
    if ran.outcome is None:
        return ran.began
    if ran.outcome.error:
        return ran.outcome.error.code in CUT_SHORT
    return not ran.call.ties.is_its_own_once and was_signalled(ran.outcome.value)
