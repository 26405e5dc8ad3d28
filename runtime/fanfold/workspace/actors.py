"""For whom a process runs."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple


class Part(Enum):
    WORKER = auto()
    """A loop's agent. What it leaves running ends with its ask, and until then counts as its own."""
    AGENT = auto()
    SCRIPT = auto()
    CHECK = auto()


AGENTS = (Part.WORKER, Part.AGENT)


class Process(NamedTuple):
    call: int
    part: Part
    text: str
    """Its command line."""
    cwd: str = ""
    is_open_ended: bool = False
    """Whether it starts commands of which nothing is known until they run, as an external agent does."""
    was_idle: Callable[[float], bool] | None = None
    """Whether it is known to have been running nothing at some time."""
