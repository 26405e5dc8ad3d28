"""Finds how a place differs from the way that each earlier run left it."""

from __future__ import annotations

from collections.abc import Callable

from fanfold.contract.calls import WORKSPACE
from fanfold.contract.changes import GIT_STATE
from fanfold.engine.recovery import Recovery
from fanfold.replay.drift import Drift, Drifts
from fanfold.replay.history import History
from fanfold.replay.past import PastRun
from fanfold.workspace.place import Place
from fanfold.workspace.tracked_place import TrackedPlace


class Surveys:
    def __init__(
        self,
        past: PastRun,
        history: History,
        recovery: Recovery,
        drifts: Drifts,
        written_since: Callable[[str], set[str]],
    ) -> None:
        self._past = past
        self._history = history
        self._recovery = recovery
        self._drifts = drifts
        self._written_since = written_since

    async def survey(
        self, name: str, place: Place, as_used_by: Callable[[str], Place], lost_ignored: bool = False
    ) -> None:
        """`as_used_by` gives a run's own folder for the place, which has the paths that it used and their times."""
        history = self._history
        scripts = {run.header.script_file or "" for run in (self._past, *history.runs.values())}
        # A worktree made again is a new repository, whose HEAD and index mean nothing.
        uncounted = scripts if name == WORKSPACE else GIT_STATE
        for run in [source.run for source in history.sources.values()]:
            theirs = as_used_by(run.id)
            drift = self._drifts.found[run.id, name] = Drift(theirs.address, lost_ignored)
            if isinstance(place, TrackedPlace) and run.files[name].snapshot:
                states = await self._recovery.compare_with(run, name, place, theirs)
                drift.add_edits(states, self._past.files[name].own, uncounted)
            if drift.edited:
                drift.by_runs = (
                    self._written_since(run.id) if name == WORKSPACE else history.written_since(run.id, name)
                )
