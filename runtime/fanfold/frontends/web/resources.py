"""The data that a page asks for, read from stored runs. The server and the export both get it here."""

from __future__ import annotations

import base64
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from fanfold.contract.errors import Refused
from fanfold.contract.values import digest
from fanfold.host import diffs, replying
from fanfold.host.archive import Archive
from fanfold.host.reader import Reader, amends_of, folding, read_outline
from fanfold.journal import StoredRun
from fanfold.views.page import Json, Page, listed
from fanfold.views.run_view import BULK, UNSHOWN

_MOST_OPEN = 8


@dataclass
class _Open:
    reader: Reader
    page: Page
    live: bool


class Resources:
    """Keeps the latest few runs open, so that following one reads only its new events. Any thread may call it."""

    def __init__(self, archive: Archive, *, follow: bool = True) -> None:
        """Without `follow`, a run stays as it was first read."""
        self.archive = archive
        self._follow = follow
        self._lock = threading.Lock()
        self._open: dict[StoredRun, _Open] = {}
        self._outlines: dict[StoredRun, tuple[object, Json]] = {}
        self._born = time.monotonic_ns()

    def close(self) -> None:
        with self._lock:
            for stored in list(self._open):
                self._drop(stored)

    def runs(self) -> Json:
        known, found = self._outlines, {}
        runs = self.archive.state.runs(self.archive.workspace)
        chains = Counter(stored.path.parent for stored in runs)
        for stored in runs:
            mark = _mark(stored), chains[stored.path.parent]
            found[stored] = (
                known[stored] if stored in known and known[stored][0] == mark else (mark, listed(read_outline(stored)))
            )
        self._outlines = found
        return {"workspace": str(self.archive.workspace), "runs": [run for _, run in found.values()]}

    def page(self, stored: StoredRun, since: int = 0) -> Json:
        with self._opened(stored) as held:
            held.page.update((time.monotonic_ns() - self._born) // 1000 + 1, amends_of(stored))
            return held.page.since(since) | {"now": time.time()}

    def call(self, stored: StoredRun, n: int) -> Json:
        with self._opened(stored) as held:
            if n not in held.reader.view.calls:
                raise Refused("NotFound", f"Run {stored.id} has no call number {n}.")
            return held.reader.detail(held.reader.view.calls[n])

    def document(self, stored: StoredRun, name: str, version: int) -> Json:
        """Always as JSON: with no address of its own, an HTML or SVG document can never be opened as a page."""
        with self._opened(stored) as held:
            _, data = held.reader.document(held.reader.artifact(name), version)
        return {"base64": base64.b64encode(data).decode()}

    def worktree_diff(self, stored: StoredRun, key: str) -> Json:
        with self._opened(stored) as held:
            name = next((name for name in held.reader.view.worktrees if digest(name) == key), None)
        if name is None:
            raise Refused("NotFound", f"Run {stored.id} no longer has that worktree.")
        return _patch(anyio.run(diffs.of_worktree, stored, name))

    def reports(self, stored: StoredRun) -> Json:
        with self._opened(stored) as held:
            return {"reports": list(held.reader.view.reports)}

    def answer(self, stored: StoredRun, question: str, answer: str) -> Json:
        with self._opened(stored) as held:
            replying.answer(held.reader, question, answer)
        return {}

    @contextmanager
    def _opened(self, stored: StoredRun) -> Iterator[_Open]:
        with self._lock:
            stale = self._follow or stored not in self._open
            live = stale and stored.is_owned()
            if live and stored in self._open and not self._open[stored].live:
                self._drop(stored)
            if (held := self._open.pop(stored, None)) is None:
                # Turns say what an agent is doing now, but they are most of a journal.
                reader = Reader(stored, UNSHOWN if live else BULK)
                held = _Open(reader, Page(reader.view), live)
            self._open[stored] = held
            if len(self._open) > _MOST_OPEN:
                self._drop(next(iter(self._open)))
            try:
                with folding(held.reader.journal):
                    if stale:
                        held.reader.refresh()
                    yield held
            except Refused:
                raise
            except Exception:
                self._drop(stored)  # Its view may be half way through an event.
                raise

    def _drop(self, stored: StoredRun) -> None:
        self._open.pop(stored).reader.close()


def diff(stored: StoredRun) -> Json:
    return _patch(diffs.own(stored))


def reused_diff(stored: StoredRun) -> Json:
    return _patch(diffs.reused(stored))


def _patch(found: diffs.Diff) -> Json:
    return {
        "base64": base64.b64encode(anyio.run(found.patch).encode(errors="surrogateescape")).decode(),
        "authors": [(path, sorted(found.authors[path])) for path in found.changes],
        "merged": found.merged,
    }


def _mark(stored: StoredRun) -> object:
    """Differs whenever a run's line in the list may."""
    mark: list[object] = []
    with suppress(OSError):
        mark.append(stored.is_owned())
        for path in (stored.path, Path(f"{stored.path}-wal")):
            mark.append(((stat := path.stat()).st_size, stat.st_mtime_ns))
    return mark
