"""What the recheck of one step can find, and how that is told to a person and to an agent."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from fanfold.contract.values import shorten
from fanfold.evidence.steps import Step

_MOST_TOLD, _TOLD_CHARACTERS = 12, 4000


@dataclass
class Difference:
    step: Step
    paths: Sequence[str]
    """The changed files that are likely to have caused it, likeliest first. With none, an ignored file has."""
    what: str = "gives another result"
    then: str = ""
    now: str | None = None
    """What it would be shown, if that can be told."""
    cause: str = ""
    """If that is no file."""

    @property
    def believed(self) -> str:
        """What later rechecks take the step to have shown, once its agent has been told of this."""
        if self.now is None:
            return str(self.step.shown) if self.step.invocation else ""
        return self.now

    def told(self) -> str:
        lines = difflib.unified_diff(self.then.split("\n"), (self.now or "").split("\n"), lineterm="", n=2)
        diff = "" if self.now is None else shorten("\n".join(islice(lines, 2, 2000)), _TOLD_CHARACTERS)
        changed = f" Changed: {', '.join(self.paths[:20])}." if self.paths else ""
        return f"{self.step.tool} {shorten(self.step.text, 1000)}\nThis now {self.what}.{changed}\n{diff}".rstrip()


@dataclass
class Untold:
    """A step that could not be repeated faithfully."""

    step: Step
    why: str
    passing: bool = False
    """Whether another amend could do better."""

    def as_difference(self, paths: Sequence[str]) -> Difference:
        return Difference(self.step, paths, f"cannot be rechecked, as {self.why}")


def told(differences: Sequence[Difference]) -> str:
    more = len(differences) - _MOST_TOLD
    rest = [f"And {more:,} more: {', '.join(one.step.label for one in differences[_MOST_TOLD:][:50])}"] * (more > 0)
    return "\n\n".join([*(one.told() for one in differences[:_MOST_TOLD]), *rest])
