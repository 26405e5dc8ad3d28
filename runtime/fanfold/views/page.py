"""A run as its page shows it, and what has changed in that since a browser last asked.

stdlib_ts/web/model.ts describes the same data from the other side.
"""

from __future__ import annotations

import hashlib
import shlex
from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from dataclasses import asdict
from typing import Any, TypeAlias

from fanfold.contract.entries import Started
from fanfold.contract.values import digest, encode, shorten, utf8
from fanfold.views import account, obstacles, plots, standing
from fanfold.views.call_view import CallView
from fanfold.views.dashboards import DASHBOARDS, ArtifactView
from fanfold.views.run_view import RunView
from fanfold.views.summarising import forecast, outline

Json: TypeAlias = dict[str, Any]

_NAME_LENGTH = 300


class _Ledger:
    """Values by key, each with the revision at which it last changed."""

    def __init__(self) -> None:
        self._held: dict[Hashable, tuple[int, Any]] = {}

    def __len__(self) -> int:
        return len(self._held)

    def put(self, values: Iterable[tuple[Hashable, Any]], revision: int) -> None:
        for key, value in values:
            if key not in self._held or self._held[key][1] != value:
                self._held[key] = revision, value

    def since(self, revision: int) -> list[tuple[Any, Any]]:
        return [(key, value) for key, (changed, value) in self._held.items() if changed > revision]


class Page:
    """Revisions are the caller's, and must rise: a new Page then also serves a browser that knew an earlier one."""

    def __init__(self, view: RunView) -> None:
        self._view = view
        self._revision = 0
        self._drawn: object = None
        self._fed: dict[str, tuple[int, Json]] = {}
        self._omissions: dict[str, list[str]] = {}
        self._parts, self._calls, self._logs = _Ledger(), _Ledger(), _Ledger()
        self._rows: dict[str, _Ledger] = {}

    def update(self, revision: int, amends: Sequence[Started] = ()) -> None:
        """Catches up with the view. `amends` are the headers of the runs that amend it."""
        view, later = self._view, [{"runId": header.run_id, "dryRun": header.dry_run} for header in amends]
        if self._drawn == (state := (view.cursor, view.alive, view.handed_on, later)):
            return
        self._drawn, self._revision = state, revision
        self._calls.put(enumerate(_call(view, call) for call in view.calls.values()), revision)
        self._logs.put(enumerate(view.logs[len(self._logs) :], len(self._logs)), revision)
        for name, artifact in view.artifacts.items():
            if artifact.kind in DASHBOARDS and self._fed.get(name) != (fed := (len(artifact.reported), artifact.spec)):
                if name in self._fed and self._fed[name][1] != artifact.spec:  # A new key may leave fewer rows.
                    del self._rows[name]
                self._fed[name] = fed
                rows = artifact.rows()
                # As JSON, since Python takes true for 1.
                self._rows.setdefault(name, _Ledger()).put(enumerate(map(encode, rows)), revision)
                self._omissions[name] = plots.of(artifact, rows).omissions if artifact.kind == "chart" else []
        self._parts.put((_parts(view, self._omissions) | {"amends": later}).items(), revision)

    def since(self, revision: int = 0) -> Json:
        def patch(ledger: _Ledger) -> Json:
            return {"length": len(ledger), "put": ledger.since(revision)}

        return {
            "revision": self._revision,
            "parts": dict(self._parts.since(revision)),
            "calls": patch(self._calls),
            "logs": patch(self._logs),
            "rows": [(name, patch(rows)) for name, rows in self._rows.items()],
        }


def listed(run: Json) -> Json:
    """A run's outline, with the words that go beside its status."""
    return run | {"cause": standing.stop_reason(run)}


def _parts(view: RunView, omissions: dict[str, list[str]]) -> Json:
    header, result, run = view.header, view.ending.result, outline(view)
    ways_on = obstacles.ways_on(run, lambda: view) if view.resumable else []
    return {
        "run": {
            **listed(run),
            "description": header.description,
            "settings": header.settings,
            "updatedAt": view.updated_at,
            "resumable": view.resumable,
            "waysOn": [shlex.join(["fanfold", *words]) for words in ways_on],
            "pauses": list(view.pauses),
            "phase": view.phase,
            "knownCostUsd": view.spend.cost,
            "savedUsd": view.saved,
            "reports": len(view.reports),
        },
        "result": {"value": result, "publishedAs": _published_as(view, result)},
        "args": header.args,
        "source": view.source,
        "files": list(view.files.items()),
        "diagnostics": list(map(asdict, header.diagnostics)),
        "notices": account.current(list(view.notices), view.status, has_forecast=bool(view.forecast)),
        "forecast": forecast(view),
        "phases": [{"name": phase.name, "rounds": phase.rounds} for phase in view.phases.values()],
        "artifacts": [_artifact(a) | {"omissions": omissions.get(a.id, [])} for a in view.artifacts.values()],
        "verifications": [deepcopy(v) | {"red": view.is_red(v)} for v in view.verifications.values()],
        "worktrees": [{"name": name, "path": path, "key": digest(name)} for name, path in view.worktrees.items()],
        "questions": [
            {"id": q.id, "question": q.question, "schema": encode(q.schema), "agent": view.asker(q)}
            for q in ([] if view.handed_on else view.questions)
        ],
        "waits": [{"model": model, "until": until, "why": why} for model, (until, why) in view.waits.items()],
    }


def _published_as(view: RunView, result: Any) -> str | None:
    """The document that holds exactly the result, which the page then need not show twice."""
    if not isinstance(result, str):
        return None
    blob = hashlib.sha256(utf8(result)).hexdigest()
    return next((a.id for a in view.artifacts.values() if a.versions and a.versions[-1][0].blob == blob), None)


def _artifact(artifact: ArtifactView) -> Json:
    return {
        "id": artifact.id,
        "kind": artifact.kind,
        "title": artifact.title,
        "description": artifact.description,
        "primary": artifact.primary,
        "spec": artifact.spec,
        "fields": artifact.fields() if artifact.kind in DASHBOARDS else [],
        "versions": [
            {
                "version": one.version,
                "contentType": one.content_type,
                "bytes": one.bytes,
                "path": one.path,
                "time": time,
            }
            for one, time in artifact.versions
        ],
    }


def _call(view: RunView, call: CallView) -> Json:
    """What does not apply is left out, since a run may have very many calls."""
    state: str = view.state(call)
    if state == "running" and call.since is None:
        state = "waiting"
    fields = {
        "n": call.n,
        "id": call.id,
        "kind": call.kind,
        "name": shorten(call.name, _NAME_LENGTH),
        "state": state,
        "paused": view.will_resume(call) or None,
        "asking": (call.questions > 0 and call.ended is None) or None,
        "phase": call.phase,
        "line": call.line,
        "file": call.file or None,
        "made": round(call.made, 3),
        "began": call.began and round(call.began, 3),
        "ended": call.ended and round(call.ended, 3),
        "earlier": [(round(start, 3), round(end, 3)) for start, end in call.earlier] or None,
        "error": call.error and call.error["code"],
        "exitCode": call.exit_code,
        "from": call.origin and call.origin[0],
        "unchecked": call.unchecked or None,
        "doubt": call.doubt,
        "rechecked": call.rechecked or None,
        "reason": call.reason,
        "activity": call.activity if call.activity and state == "running" else None,
    }
    spent = {"cost": call.spend.dollars} if call.spend.tokens else {}
    return {key: value for key, value in fields.items() if value is not None} | spent
