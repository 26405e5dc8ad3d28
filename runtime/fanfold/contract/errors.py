"""The ways in which work can fail. Each carries a code, and a message that says what to do next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from fanfold.contract.diagnostics import Diagnostic

StopReason = Literal["user", "budget", "provider", "interrupted", "needs-answer", "superseded"]


class FanfoldError(Exception):
    """A request that fanfold could not carry out."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Refused(FanfoldError):
    """Nothing was started: the script, its arguments or its approval stand in the way."""

    def __init__(self, code: str, message: str, diagnostics: Sequence[Diagnostic] = (), script: str = "") -> None:
        super().__init__(code, message)
        self.diagnostics = list(diagnostics)
        self.script = script
        """The text that the diagnostics point into."""


class CallFailed(FanfoldError):
    """One call failed. The script sees a `WorkflowError`, and may catch it."""

    def __init__(self, code: str, message: str, draft: Any = None) -> None:
        super().__init__(code, message)
        self.draft = draft


class ScriptFault(FanfoldError):
    """The script is wrong. It cannot catch this, and the run ends as `errored`."""

    def __init__(self, code: str, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(code, message)
        self.line = line
        self.column = column


class Halt(Exception):
    """The run must wait. The script cannot catch this, and the run ends as `stopped`."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason: StopReason = reason
        self.message = message
