"""One run's journal: a SQLite file holding an append-only list of events. All SQL is here."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from fanfold.contract.entries import FACTS, Entry, Fact, Made
from fanfold.contract.errors import FanfoldError, bug
from fanfold.contract.limits import KIB, MIB
from fanfold.contract.values import encode
from fanfold.journal import migrations
from fanfold.journal.migrations import FORMAT

APPLICATION_ID = 0x66616E66  # "fanf"

_OF_ASKS = "type IN ('call', 'opened', 'said', 'turn', 'tool')"
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (seq INTEGER PRIMARY KEY, time REAL NOT NULL, type TEXT NOT NULL, call INTEGER, data TEXT NOT NULL);
CREATE INDEX by_call ON events (call) WHERE {_OF_ASKS};
CREATE TABLE blobs (hash TEXT PRIMARY KEY, bytes BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_COLUMNS = "SELECT seq, time, type, call, CAST(data AS TEXT) FROM events"
_REUSED = (
    "SELECT call FROM events WHERE type = 'outcome' "
    "AND CASE WHEN json_valid(data) THEN json_type(data, '$.reused') = 'object' END"
)
_NOTABLE = (
    "SELECT call FROM events WHERE type IN ('question', 'unchecked') OR (type IN ('call', 'rechecked', 'outcome') "
    """AND (instr(data, '"error":{') OR instr(data, '"unchecked":true') OR instr(data, '"doubt":{')))"""
)
_FATES = "type IN ('call', 'rechecked', 'outcome', 'unchecked', 'question')"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")

_PAGE_BYTES = KIB
"""A commit writes whole pages, and most commits are a few small events."""
_decode = json.JSONDecoder().raw_decode

INTACT = "The run's journal is as it was: keep it, and report this."

F = TypeVar("F", bound=Fact)


class Journal:
    """Appended events are buffered until `commit`, which stores all of them or none."""

    def __init__(self, path: Path | None, *, create: bool = False, sync: bool = False) -> None:
        """A `path` of None is a journal in memory, for work that is not stored."""
        self._path = path
        self._sync = sync
        self._rows: list[tuple[float, str, int | None, str]] = []
        self._blobs: list[tuple[str, bytes]] = []
        self._version = -1
        self._format = FORMAT
        self._upgrading = False
        self._broken: FanfoldError | None = None
        with self._explained():
            if path and create:
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            address = f"{path.as_uri()}?mode=rw" if path else ":memory:"
            self._db = sqlite3.connect(address, uri=True, timeout=30, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(create or path is None)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, create: bool) -> None:
        self._db.execute(f"PRAGMA synchronous = {'FULL' if self._sync else 'NORMAL'}")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {4 * MIB // _PAGE_BYTES}")
        if create:
            self._db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.executescript(_SCHEMA)
        if self._db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self.damaged("it is not a fanfold journal")
        if (found := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            message = f"{self._path} is in format {found}, and this fanfold reads formats up to {FORMAT}."
            raise FanfoldError("NewerFormat", f"{message} Upgrade fanfold to open this run.")
        self._format = found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def append(self, fact: Fact, call: int | None = None, *, at: float | None = None) -> None:
        """`at` is for an event that happened before now."""
        self._rows.append((at or time.time(), fact.tag, call, encode(msgspec.to_builtins(fact))))

    def store(self, fact: Fact, call: int | None = None) -> None:
        """Appends and commits."""
        self.append(fact, call)
        self.commit()

    def upgrade(self) -> None:
        """With the next commit, brings the journal to the current format. Only the run's owner may do this."""
        self._upgrading = self._format < FORMAT
        for fact in migrations.lacking(self._format):
            self.append(fact)

    def put(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()
        self._blobs.append((name, content))
        return name

    def commit(self, *, sync: bool = False) -> None:
        """`sync` waits for the disk, whatever the setting."""
        if self._broken:  # Storing later events without the lost ones would leave a gap.
            raise self._broken
        if not self._rows:
            return
        try:
            if sync and not self._sync:
                self._db.execute("PRAGMA synchronous = FULL")
            self._insert()
            if sync and not self._sync:
                self._db.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error as error:
            self._broken = self._explain(error)
            raise self._broken from error
        self._rows.clear()
        self._blobs.clear()

    def _insert(self) -> None:
        self._db.execute("BEGIN IMMEDIATE")
        if self._blobs:
            self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", self._blobs)
        self._db.executemany("INSERT INTO events (time, type, call, data) VALUES (?, ?, ?, ?)", self._rows)
        if self._upgrading:
            self._db.execute(f"PRAGMA user_version = {FORMAT}")
            self._format, self._upgrading = FORMAT, False
        self._db.execute("COMMIT")

    def read(
        self, after: int = 0, *, only: Collection[type[Fact]] = (), skip: Collection[type[Fact]] = (), limit: int = -1
    ) -> Generator[Entry, None, None]:
        """Committed events past the cursor `after`, in order. Those of a type that is not known are passed over."""
        tags = [fact.tag for fact in only or FACTS.values() if fact not in skip]
        wanted = f"type IN ({','.join('?' * len(tags))})"
        return self._select(f"{_COLUMNS} WHERE seq > ? AND {wanted} ORDER BY seq LIMIT ?", after, *tags, limit)

    def read_unreused(self, *, skip: Collection[type[Fact]]) -> Iterator[Entry]:
        """As `read`, without the events of the calls that were reused."""
        tags = [fact.tag for fact in FACTS.values() if fact not in skip]
        wanted = f"type IN ({','.join('?' * len(tags))}) AND (call IS NULL OR call NOT IN ({_REUSED}))"
        return self._select(f"{_COLUMNS} WHERE {wanted} ORDER BY seq", *tags)

    def read_notable(self, *, also: Collection[type[Fact]]) -> Iterator[Entry]:
        """Those events, and what became of each call that may have failed, asked a question or been doubted."""
        wanted = f"type IN ({','.join('?' * len(also))}) OR ({_FATES} AND call IN ({_NOTABLE}))"
        return self._select(f"{_COLUMNS} WHERE {wanted} ORDER BY seq", *(fact.tag for fact in also))

    def first(self, wanted: type[F]) -> F:
        """An event that every run has."""
        stored = [entry.fact for entry in self.read(only=[wanted], limit=1)]
        return self._one(wanted, stored or migrations.lacking(self._format), f"its `{wanted.tag}` event")

    def at(self, seq: int, wanted: type[F]) -> F:
        return self._one(wanted, [entry.fact for entry in self.read(seq - 1, limit=1)], f"event {seq}")

    def made(self, n: int) -> Made:
        found = self._select(f"{_COLUMNS} WHERE {_OF_ASKS} AND call = ? AND type = 'call'", n)
        return self._one(Made, [entry.fact for entry in found], f"call {n}")

    def conversation(self, call: int) -> Iterator[Entry]:
        """What one ask added to its agent's conversation."""
        return self._select(f"{_COLUMNS} WHERE {_OF_ASKS} AND call = ? AND type != 'call' ORDER BY seq", call)

    def _one(self, wanted: type[F], facts: list[Fact], what: str) -> F:
        for fact in facts:
            if isinstance(fact, wanted):
                return fact
        raise self.damaged(f"{what} is missing")

    def blob(self, name: str) -> bytes:
        with self._explained():
            row = self._db.execute("SELECT bytes FROM blobs WHERE hash = ?", (name,)).fetchone()
        if row is None or hashlib.sha256(row[0]).hexdigest() != name:
            raise self.damaged("an artifact's contents are missing")
        return bytes(row[0])

    def written_by_others(self) -> bool:
        """Whether another connection has committed since this was last asked."""
        with self._explained():
            earlier, self._version = self._version, self._db.execute("PRAGMA data_version").fetchone()[0]
        return bool(earlier != self._version)

    def damaged(self, why: object) -> FanfoldError:
        advice = "Other runs are not affected. Restore the file from a backup, or remove the run with `fanfold rm`."
        return FanfoldError("JournalDamaged", f"The journal {self._path} is damaged: {why}. {advice}")

    def _select(self, query: str, *values: object) -> Generator[Entry, None, None]:
        with self._explained():
            for seq, at, tag, call, text in self._db.execute(query, values):
                try:
                    fields, end = _decode(text)
                    if end != len(text):
                        raise ValueError("there is more after its end")
                    fact = msgspec.convert(fields, FACTS[tag], strict=False)
                except ValueError as error:
                    raise self.damaged(f"event {seq} cannot be read ({error})") from error
                yield Entry(
                    seq, at, call, fact if self._format == FORMAT else migrations.as_current(fact, self._format)
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> FanfoldError:
        code = getattr(error, "sqlite_errorname", None)
        misused = isinstance(error, sqlite3.ProgrammingError | sqlite3.InterfaceError)
        if misused or (code == "SQLITE_ERROR" and self._has_its_tables()):
            return bug(error, INTACT)
        # Text that is not UTF-8 raises an error with no code.
        if not isinstance(error, OSError) and (code is None or code.startswith(_DAMAGE)):
            return self.damaged(error)
        advice = "Free some disk space, or check the folder's permissions. Everything committed before is kept."
        return FanfoldError("JournalFailed", f"The journal {self._path} cannot be used: {error}. {advice}")

    def _has_its_tables(self) -> bool:
        """SQLite gives one code for a table that is missing and for a query that is wrong."""
        try:
            self._db.execute("SELECT seq, time, type, call, data, hash, bytes FROM events, blobs LIMIT 0")
        except sqlite3.Error:
            return False
        return True
