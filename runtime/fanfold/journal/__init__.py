"""Stored runs: their events, their place on disk and their owners."""

from fanfold.journal.file import Journal
from fanfold.journal.folder import Ownership, StateFolder, StoredRun, create

__all__ = ["Journal", "Ownership", "StateFolder", "StoredRun", "create"]
