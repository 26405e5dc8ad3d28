"""Tells a function where it was called from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Whereabouts:
    root: Path
    asked: bool = False


_current: ContextVar[Whereabouts] = ContextVar("whereabouts")


def folder() -> Path:
    """In one of a Runtime's `functions`: the workspace, or the worktree of the check or the agent that called it."""
    if (here := _current.get(None)) is None:
        advice = "Call it in the function's own task or thread, and pass the path on."
        raise RuntimeError(f"fanfold.folder() works only in a function that a run has called. {advice}")
    here.asked = True
    return here.root


@contextmanager
def called_from(root: Path) -> Iterator[Whereabouts]:
    token = _current.set(here := Whereabouts(root))
    try:
        yield here
    finally:
        _current.reset(token)
