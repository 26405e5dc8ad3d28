"""Reads one stored run, from any process, while it goes on or after it."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Self

from msgspec import UNSET

from fanfold.contract.calls import Ref
from fanfold.contract.entries import (
    Arrived,
    Compiled,
    Document,
    Entry,
    Fact,
    Incoherent,
    Made,
    Outcome,
    Prelude,
    Rechecked,
    Resumed,
    Rewinding,
    Started,
)
from fanfold.contract.errors import FanfoldError, Refused, bug
from fanfold.contract.kinds.traits import Role
from fanfold.contract.values import shorten
from fanfold.journal import INTACT, Journal, StoredRun
from fanfold.replay.past import UNNEEDED, PastRun
from fanfold.views import transcripts
from fanfold.views.call_view import CallView
from fanfold.views.dashboards import ArtifactView
from fanfold.views.excerpts import illustrated
from fanfold.views.run_view import BULK, OUTLINE, RunView
from fanfold.views.summarising import describe_call, outline, refusal

_READING_SECONDS = 0.05  # Outcomes can be megabytes each, so a count alone would not bound a batch.


class Reader:
    """`view` holds the run as of the latest `refresh`."""

    def __init__(self, stored: StoredRun, skip: Collection[type[Fact]] = BULK) -> None:
        self.stored = stored
        self.journal = stored.open()
        self._journals = {stored.id: self.journal}
        self.view = RunView()
        self.behind = False
        """Whether the latest `news` may have left some out."""
        self._skip = skip

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for journal in self._journals.values():
            journal.close()

    def news(self, limit: int = -1) -> list[Entry]:
        """The next events that `view` lacks, for a caller that applies them itself."""
        entries, enough = [], time.monotonic() + _READING_SECONDS
        with self._unread(limit) as found:
            for entry in found:
                entries.append(entry)
                if time.monotonic() > enough:
                    break
        self.behind = len(entries) == limit or time.monotonic() > enough
        return entries

    def refresh(self) -> RunView:
        with folding(self.journal), self._unread() as found:
            for entry in found:
                self.view.apply(entry)
            self.view.require_start()
        self.behind = False
        return self.view

    @contextmanager
    def _unread(self, limit: int = -1) -> Iterator[Iterator[Entry]]:
        # A run is claimed before its first event and released after its last, so ask on both sides of reading.
        before = self.stored.is_owned()
        with closing(self.journal.read(self.view.cursor, skip=self._skip, limit=limit)) as found:
            yield found
        _note_owner(self.view, self.stored, before)

    def header(self) -> Started:
        """What the run was started with, and its latest settings."""
        with folding(self.journal):
            return RunView(self.journal.read(only=[Started, Resumed, Arrived])).header

    def rehearsed(self) -> dict[str, Any]:
        """What a dry amend was told to redo, keep or rewind. It has changed nothing, so that is still to be done."""
        if not (header := self.header()).dry_run:
            return {}
        return {"redo": header.redo, "keep": header.keep, "rewind": any(self.journal.read(only=[Rewinding]))}

    def script(self) -> Compiled:
        return self.journal.first(Compiled)

    def warnings(self) -> list[dict[str, Any]]:
        """The checker's, as a summary has them."""
        if not (diagnostics := self.header().diagnostics):
            return []
        compiled = self.script()
        return illustrated(diagnostics, compiled.source, compiled.program.files)

    def prelude(self) -> str:
        return self.journal.first(Prelude).code

    def find_call(self, reference: str) -> CallView:
        """By id, or by name: of several calls with one name, the last."""
        calls = self.view.calls.values()
        found = [call for call in calls if call.id == reference] or [call for call in calls if call.name == reference]
        if not found and len(partial := [call for call in calls if call.id.startswith(reference)]) == 1:
            found = partial
        if not found:
            advice = f"`fanfold show {self.stored.id}` lists its calls."
            raise Refused("NotFound", f"Run {self.stored.id} has no call {shorten(reference, 100)!r}. {advice}")
        return found[-1]

    def detail(self, call: CallView) -> dict[str, Any]:
        """A call's summary, with its `args`, its `value` or rejected `draft`, and the `steps` of an ask."""
        outcome = self.journal.at(call.outcome_seq, Outcome) if call.outcome_seq else None
        value, draft = (outcome.value, outcome.error and outcome.error.draft) if outcome else (None, None)
        made = self.journal.at(call.seq, Made)
        talks = made.call(call.n).kind.role is Role.ASKS
        return describe_call(self.view, call) | {
            "args": made.args,
            "value": None if value is UNSET else value,
            "draft": None if draft is UNSET else draft,
            "steps": transcripts.steps(self._turns(call.origin or Ref(self.stored.id, call.n))) if talks else [],
        }

    def _turns(self, ref: Ref) -> list[Entry]:
        """An ask's events, from whichever runs of the chain it ran in."""
        if (journal := self._journal_of(ref.run)) is None:
            return []
        takeover = Rechecked(continues=journal.made(ref.n).continues)
        for entry in journal.read(only=[Rechecked]):
            takeover = entry.fact if entry.call == ref.n and isinstance(entry.fact, Rechecked) else takeover
        if takeover.continues is None:
            return list(journal.conversation(ref.n))
        kept = self._turns(takeover.continues)[: takeover.keeps]
        return [*kept, Entry(0, 0, ref.n, takeover), *journal.conversation(ref.n)]

    def _journal_of(self, run: str) -> Journal | None:
        if run not in self._journals and (stored := next((r for r in self.stored.chain() if r.id == run), None)):
            self._journals[run] = stored.open()
        return self._journals.get(run)

    def artifact(self, name: str) -> ArtifactView:
        if name not in self.view.artifacts:
            have = f"It has: {', '.join(self.view.artifacts)}." if self.view.artifacts else "It has none."
            raise Refused("NotFound", f"Run {self.stored.id} has no artifact {shorten(name, 100)!r}. {have}")
        return self.view.artifacts[name]

    def document(self, artifact: ArtifactView, version: int | None = None) -> tuple[Document, bytes]:
        """A version's event and bytes. The default is the latest."""
        if version is not None and not 1 <= version <= len(artifact.versions):
            raise Refused(
                "NotFound", f'"{artifact.id}" has no version {version}. Give one from 1 to {len(artifact.versions)}.'
            )
        document, _ = artifact.versions[(version or 0) - 1]
        return document, self.journal.blob(document.blob)


def _note_owner(view: RunView, stored: StoredRun, was_owned: bool) -> None:
    view.alive = was_owned or stored.is_owned()
    if not view.alive:
        view.last_beat = stored.last_active()
    view.handed_on = bool(view.resumable and view.questions) and any(not later.dry_run for later in amends_of(stored))


def amends_of(stored: StoredRun) -> list[Started]:
    """The headers of the runs that amend it."""
    found = []
    for later in stored.chain():
        if later.started > stored.started and not later.removed:
            with suppress(FanfoldError), later.open() as journal:
                found.append(journal.first(Started))
    return [header for header in found if header.amended_from == stored.id]


def read_past(stored: StoredRun) -> PastRun:
    with stored.open() as journal, folding(journal):
        return PastRun(journal.read(skip=UNNEEDED))


def read_live_work(stored: StoredRun) -> PastRun:
    """Less the calls that it reused, if the rest makes sense without them. In a long chain those are nearly all."""
    with stored.open() as journal, folding(journal), suppress(Incoherent):
        past = PastRun(journal.read_unreused(skip=UNNEEDED), whole=False)
        if past.ended and past.header.amended_from and not past.rewinding:
            return past
    return read_past(stored)


def read_outline(stored: StoredRun) -> dict[str, Any]:
    """A run's line in a list. One that cannot be read is listed with the reason."""
    try:
        alive = stored.is_owned()
        with stored.open() as journal, folding(journal):
            view = RunView(journal.read_notable(also=OUTLINE))
            view.require_start()
            _note_owner(view, stored, alive)
            return outline(view)
    except FanfoldError as error:
        unreadable = {
            "runId": stored.id,
            "status": "errored",
            "startedAt": stored.started,
            "error": refusal(error)["error"],
        }
        return outline(RunView()) | {"stopReason": None, "message": None} | unreadable


@contextmanager
def folding(journal: Journal) -> Iterator[None]:
    """Surrounds work on a journal's events. Only what is found wrong with them is damage: the rest is our own fault."""
    try:
        yield
    except Incoherent as error:
        raise journal.damaged(error) from error
    except (FanfoldError, OSError):
        raise
    except Exception as error:
        raise bug(error, INTACT) from error
