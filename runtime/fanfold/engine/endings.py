"""How a run ends, as the data of its `ended` event."""

from __future__ import annotations

import logging
import traceback
from pathlib import Path
from typing import Any

from fanfold.contract.errors import FanfoldError, Halt, ScriptFault


class Ended(Exception):
    """The script has returned, or a plan has gone as far as it can."""

    def __init__(self, status: str, result: Any = None) -> None:
        super().__init__(status)
        self.status = status
        self.result = result


def describe(cause: Exception) -> dict[str, Any]:
    while isinstance(cause, ExceptionGroup):
        cause = cause.exceptions[0]
    match cause:
        case Ended():
            return {"status": cause.status, "result": cause.result}
        case ScriptFault():
            error = {"code": cause.code, "message": cause.message, "line": cause.line, "column": cause.column}
            return {"status": "errored", "error": error}
        case Halt():
            return {"status": "stopped", "stopReason": cause.reason, "message": cause.message}
        case FanfoldError():
            code, message = cause.code, cause.message
        case OSError():
            code, message = "SystemError", f"{cause}. Put that right, then resume the run."
        case _:
            logging.getLogger("fanfold").debug("A run failed unexpectedly", exc_info=cause)
            where = "".join(
                f" at {Path(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(cause.__traceback__)[-1:]
            )
            code, message = "InternalError", f"fanfold has a bug: {cause!r}{where}. Finished work is kept."
    # The script is not at fault, so the run stays resumable.
    return {
        "status": "stopped",
        "stopReason": "interrupted",
        "message": message,
        "error": {"code": code, "message": message},
    }
