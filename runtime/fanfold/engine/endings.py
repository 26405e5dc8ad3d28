"""How a run comes to its end, and the event that says so."""

from __future__ import annotations

from fanfold.contract.entries import Ended, Fault
from fanfold.contract.errors import FanfoldError, Halt, Mismatch, ScriptFault, bug


class Finished(Exception):
    """The script has returned, or a plan has gone as far as it can."""

    def __init__(self, ending: Ended) -> None:
        super().__init__(ending.status)
        self.ending = ending


class Halting:
    """Once a call has met a Halt, no other may begin. Those that have begun are let finish."""

    def __init__(self) -> None:
        self.cause: Halt | None = None

    def check(self) -> None:
        if self.cause:
            raise Halt(self.cause.reason, self.cause.message)


def describe(cause: Exception) -> Ended:
    while isinstance(cause, ExceptionGroup):
        cause = cause.exceptions[0]
    match cause:
        case Finished():
            return cause.ending
        case ScriptFault():
            return Ended("errored", error=Fault(cause.code, cause.message, *cause.position))
        case Halt():
            return Ended("stopped", stop_reason=cause.reason, message=cause.message)
        case Mismatch():
            fault = Fault(cause.code, cause.message, *cause.position)
        case FanfoldError():
            fault = Fault(cause.code, cause.message)
        case OSError():
            fault = Fault("SystemError", f"{cause}. Put that right, then resume the run.")
        case _:
            return describe(bug(cause, "Finished work is kept."))
    # The script is not at fault, so the run stays resumable.
    return Ended("stopped", error=fault, stop_reason="interrupted", message=fault.message)
