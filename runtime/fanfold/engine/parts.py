"""Makes the parts of the engine for one run, each from those before it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fanfold.calls.ask_calls import ExternalAgents
from fanfold.calls.table import Table
from fanfold.cluster.nodes import Cluster
from fanfold.contract.calls import Call
from fanfold.contract.cast import cast_of
from fanfold.contract.entries import Notice, Rechecked
from fanfold.embedding.outfit import Outfit
from fanfold.engine.artifacts import Artifacts
from fanfold.engine.briefing import Briefing
from fanfold.engine.budget import Budget
from fanfold.engine.dispatch import Dispatch
from fanfold.engine.endings import Halting
from fanfold.engine.forecasting import Forecaster
from fanfold.engine.guards import Guards
from fanfold.engine.ignored_changes import IgnoredChanges
from fanfold.engine.intake import Intake
from fanfold.engine.job import Job
from fanfold.engine.lending import Lending
from fanfold.engine.lineage import Lineage
from fanfold.engine.moves import Redirection
from fanfold.engine.once import OnceLedger
from fanfold.engine.places import Places
from fanfold.engine.protection import Protection
from fanfold.engine.questions import Questions
from fanfold.engine.rechecks import Rechecks
from fanfold.engine.recovery import Recovery
from fanfold.engine.rereads import Rereads
from fanfold.engine.reuse import Reuse
from fanfold.engine.rewinding import Rewinder
from fanfold.engine.routing import Router
from fanfold.engine.serving import Services
from fanfold.engine.surveys import Surveys
from fanfold.engine.verifying import Verifying
from fanfold.engine.worktrees import Worktrees
from fanfold.journal import StateFolder
from fanfold.replay.arbiter import Arbiter
from fanfold.replay.overrides import Overrides
from fanfold.replay.pairing import Pairing
from fanfold.tracing import Tracing


class Parts:
    def __init__(self, job: Job, wake: Callable[[], None], abort: Callable[[Exception], None]) -> None:
        journal, past, history, limits = job.journal, job.past, job.history, job.settings.limits
        live = job.mode == "live"
        once = OnceLedger(journal, past, history, job.rulings, lambda place, path: self.worktrees.peek(place, path))
        overrides, rewound = Overrides(past.header.redo, past.header.keep), past.rewinding is not None
        arbiter = Arbiter(past.id, history, overrides, once.inherited, rewound=rewound)
        self.budget = budget = Budget(journal, past, job.settings)
        protection = Protection(journal, job.kept)
        self.tracing = Tracing(past.header, wanted=job.mode != "plan" and not (job.pretender and job.pretender.turns))
        self.halting = Halting()
        self._redirection = Redirection(past.header.homes, job.program.code, journal.append)
        self.briefing = Briefing(journal, past, history)
        self.forecaster = Forecaster(journal, budget)
        self.lineage = Lineage(journal, past, history, job.conversation)
        last_beat = job.ownership.last_beat if job.ownership else 0
        recovery = Recovery(past, history, self.lineage, protection if live else None, last_beat, job.last_active)
        self.places = Places(journal, past, recovery, job.workspace, job.home, job.snapshots, limits)
        self.lending = Lending(past, self.places, arbiter.temporary if live and not rewound else None)
        self.ignored = IgnoredChanges(journal, past, job.last_active, amends=bool(history.sources))
        self.surveys = Surveys(past, history, recovery, self.ignored, arbiter.drifts, job.written_since)
        self.cluster = _cluster(job)
        self.worktrees = Worktrees(
            journal,
            past,
            self.places,
            self.surveys,
            history,
            job.workspace,
            job.home,
            job.worktrees,
            job.kept,
            job.settings,
            self.cluster,
            is_live=live,
        )
        guards = Guards(journal, past, history, protection, job.rivals)
        self.verifying = Verifying(journal, past, history, self.places, budget, recovery, protection, guards, limits)
        self.artifacts = Artifacts(journal, past, limits)
        self.questions = Questions(journal, past, history, wake)
        home, cast = job.home.resolve(), cast_of(job.program, past.header.args, job.settings)
        external = ExternalAgents(cast.external(job.settings.choose), StateFolder(home).for_agents)
        self.outfit = Outfit(job.functions, job.settings.mcp_servers, job.workspace, limits)
        self.table = Table(
            past.id,
            job.settings,
            job.gateway,
            (job.workspace, home),
            external,
            self.outfit,
            self.worktrees.turn_elsewhere,
        )
        router = Router(
            [*self.table.handlers, *self.worktrees.handlers, *self.verifying.handlers, *self.artifacts.handlers],
            Services(
                journal,
                limits,
                self.halting,
                budget,
                self.questions,
                self.lineage,
                recovery,
                self.briefing,
                self.tracing,
                {key: act for run in history.runs.values() for key, act in run.acts.items()},
            ),
            self.places,
            self.worktrees,
            self.verifying,
            once,
            job.pretender,
        )
        self.intake = Intake(
            journal,
            past,
            Pairing(history.runs.values(), past),
            job.program,
            self.artifacts,
            limits,
            guards.hear_of,
            self.tracing,
            snippet=job.mode == "snippet",
        )
        self.dispatch = Dispatch(journal, router, self.questions, self.halting, self.forecaster, wake, abort)
        self.rewinder = Rewinder(journal, past, self.places, self.worktrees, job.kept, pretends=not live)
        self.rechecks = Rechecks(
            journal,
            past,
            history,
            self.places,
            self.worktrees,
            self.lineage,
            job.home,
            job.settings,
            self.outfit,
        )
        self.reuse = Reuse(
            journal,
            history,
            arbiter,
            self.places,
            self.surveys,
            self.ignored,
            self.worktrees,
            self.rechecks,
            Rereads(journal, arbiter, self.places, router),
            self.rewinder if rewound else None,
            once,
            self._go_live,
            wake,
            abort,
            planning=job.mode == "plan",
        )

    def _go_live(self, call: Call[Any], takeover: Rechecked | None) -> None:
        self._redirection.apply(call)
        self.lineage.expect(call, takeover)
        self.dispatch.add(call)


def _cluster(job: Job) -> Cluster | None:
    def tell(message: str) -> None:
        job.journal.store(Notice(message))

    if not (job.mode == "live" and job.settings.head and (needs := job.program.needs).worktrees):
        return None
    return Cluster(job.settings, job.workspace, job.worktrees, tell, has_shells=needs.tools != "none")
