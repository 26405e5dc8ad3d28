"""The ways in which work can fail. Each carries a code, and a message that says what to do next."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from fanfold.contract.diagnostics import NOWHERE, Diagnostic, Position
from fanfold.contract.values import plural

StopReason = Literal["user", "budget", "provider", "interrupted", "needs-answer", "superseded"]


class FanfoldError(Exception):
    """A request that fanfold could not carry out."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Refused(FanfoldError):
    """Nothing was started: the script, its arguments or its approval stand in the way."""

    def __init__(
        self,
        code: str,
        message: str,
        diagnostics: Sequence[Diagnostic] = (),
        script: str = "",
        files: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.diagnostics = list(diagnostics)
        self.script = script
        """The text that the diagnostics point into."""
        self.files = dict(files or {})
        """By name: the texts for those that have a `file`."""


class CallFailed(FanfoldError):
    """One call failed. The script sees a `WorkflowError`, and may catch it."""

    def __init__(self, code: str, message: str, draft: Any = None) -> None:
        super().__init__(code, message)
        self.draft = draft


class NodeLost(CallFailed):
    """The machine that was running a command is gone, and with it all that the command did to its files."""

    def __init__(self, message: str) -> None:
        super().__init__("Cancelled", message)


class ScriptFault(FanfoldError):
    """The script is wrong. It cannot catch this, and the run ends as `errored`."""

    def __init__(self, code: str, message: str, position: Position = NOWHERE) -> None:
        super().__init__(code, message)
        self.position = position


class Mismatch(FanfoldError):
    """A replay has left its journal. That is no fault of the script's, so the run ends as `stopped`."""

    CODE = "ReplayMismatch"

    def __init__(self, message: str, position: Position) -> None:
        super().__init__(self.CODE, message)
        self.position = position


class Halt(Exception):
    """The run must wait. The script cannot catch this, and the run ends as `stopped`."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason: StopReason = reason
        self.message = message


def bug(cause: Exception, reassurance: str) -> FanfoldError:
    """For an exception that fanfold did not foresee, and must not put down to the user or to their data."""
    logging.getLogger("fanfold").debug("An unexpected failure", exc_info=cause)
    where = "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(cause.__traceback__)[-1:])
    return FanfoldError("InternalError", f"fanfold has a bug: {cause!r}{where}. {reassurance}")


MADE_UP = "The script may have tripped on a made-up value"
ANSWER_FIRST = "Answer, then resume it."


def unanswered(count: int) -> str:
    """Why a run stands stopped, while so many of the questions that stopped it still wait."""
    if not count:
        return "Its questions have been answered. Resume it to go on."
    return f"The run has {plural(count, 'question')} for you. {ANSWER_FIRST}"
