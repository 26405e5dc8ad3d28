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
from typing import Any, Self

from fanfold.contract.entries import FORMAT, Entry, EntryType
from fanfold.contract.errors import FanfoldError
from fanfold.contract.values import encode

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
_COLUMNS = "SELECT seq, time, type, call, data FROM events"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
_VALUES_AT_ONCE = 4 * 32


def _insertion(values: int) -> str:
    return "INSERT INTO events (time, type, call, data) VALUES " + ",".join(["(?,?,?,?)"] * (values // 4))


class Journal:
    """Appended events are buffered until `commit`, which stores all of them or none."""

    def __init__(self, path: Path | None, *, create: bool = False, sync: bool = False) -> None:
        """A `path` of None is a journal in memory, for work that is not stored."""
        self._path = path
        self._sync = sync
        self._values: list[object] = []
        """The columns of the buffered events, end to end."""
        self._blobs: list[tuple[str, bytes]] = []
        self._version = -1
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
        if create:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.executescript(_SCHEMA)
        if self._db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self.damaged("it is not a fanfold journal")
        if (found := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            message = f"{self._path} is in format {found}, and this fanfold reads formats up to {FORMAT}."
            raise FanfoldError("NewerFormat", f"{message} Upgrade fanfold to open this run.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def append(self, type: EntryType, data: dict[str, Any], call: int | None = None) -> str:
        """Returns the data as JSON, which saves encoding an outcome a second time to deliver it."""
        text = encode(data)
        self._values += time.time(), type, call, text
        return text

    def record(self, type: EntryType, data: dict[str, Any], call: int | None = None) -> None:
        self.append(type, data, call)
        self.commit()

    def put(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()
        self._blobs.append((name, content))
        return name

    def commit(self, *, sync: bool = False) -> None:
        """`sync` waits for the disk, whatever the setting."""
        if self._broken:  # Storing later events without the lost ones would leave a gap.
            raise self._broken
        if not self._values:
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
        self._values.clear()
        self._blobs.clear()

    def _insert(self) -> None:
        values = self._values
        if not self._blobs and len(values) <= _VALUES_AT_ONCE:  # One statement is a transaction of its own.
            self._db.execute(_insertion(len(values)), values)
            return
        self._db.execute("BEGIN IMMEDIATE")
        self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", self._blobs)
        for start in range(0, len(values), _VALUES_AT_ONCE):
            self._db.execute(_insertion(len(some := values[start : start + _VALUES_AT_ONCE])), some)
        self._db.execute("COMMIT")

    def read(
        self, after: int = 0, *, only: Collection[EntryType] = (), skip: Collection[EntryType] = (), limit: int = -1
    ) -> Generator[Entry, None, None]:
        """Committed events past the cursor `after`, in order."""
        types = tuple(only or skip)
        wanted = f"type {'IN' if only else 'NOT IN'} ({','.join('?' * len(types))})"
        return self._select(f"{_COLUMNS} WHERE seq > ? AND {wanted} ORDER BY seq LIMIT ?", after, *types, limit)

    def conversation(self, call: int) -> Iterator[Entry]:
        """What one ask added to its agent's conversation."""
        return self._select(f"{_COLUMNS} WHERE {_OF_ASKS} AND call = ? AND type != 'call' ORDER BY seq", call)

    def entry(self, seq: int) -> Entry:
        [found] = self.read(seq - 1, limit=1)
        return found

    def call(self, n: int) -> Entry:
        """The event that made a call."""
        for found in self._select(f"{_COLUMNS} WHERE {_OF_ASKS} AND call = ? AND type = 'call'", n):
            return found
        raise self.damaged(f"call {n} is missing")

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
        decode = json.JSONDecoder().raw_decode
        with self._explained():
            for seq, at, type, call, text in self._db.execute(query, values):
                try:
                    data, end = decode(text)
                except (ValueError, TypeError):
                    data = None
                if not isinstance(data, dict) or end != len(text):
                    raise self.damaged(f"event {seq} cannot be read")
                yield Entry(seq, at, type, call, data)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> FanfoldError:
        if not isinstance(error, OSError) and getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE):
            return self.damaged(error)
        advice = "Free some disk space, or check the folder's permissions. Everything committed before is kept."
        return FanfoldError("JournalFailed", f"The journal {self._path} cannot be used: {error}. {advice}")
