"""Stored runs: their events, their place on disk and their owners."""

from fanfold.journal.file import INTACT, Journal
from fanfold.journal.folder import Ownership, Shelf, StateFolder, StoredRun, create

__all__ = ["INTACT", "Journal", "Ownership", "Shelf", "StateFolder", "StoredRun", "create"]
