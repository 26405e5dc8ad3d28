"""Answers "which files differ between these two moments", with git trees in a store of fanfold's own.

fanfold hashes and writes the objects itself, so that no attribute or filter can alter a byte. Git does what it is
fastest at: applying ignore rules, and finding the files whose stat data differs from a private index.
"""

from fanfold.workspace.snapshots.scanner import Scanner
from fanfold.workspace.snapshots.store import Store

__all__ = ["Scanner", "Store"]
