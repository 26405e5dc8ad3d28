"""Stored runs: their events, their place on disk and their owners. It does not know what the events mean."""

from fanfold.journal.file import Journal
from fanfold.journal.folder import Ownership, StateFolder, StoredRun, create

__all__ = ["Journal", "Ownership", "StateFolder", "StoredRun", "create"]
