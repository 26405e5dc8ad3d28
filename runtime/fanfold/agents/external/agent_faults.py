"""Turns what an agent says has gone wrong into the faults of any provider, so that none is taken for an answer."""

from __future__ import annotations

import re
from typing import Any

from fanfold.agents.external.adapters import Adapter
from fanfold.agents.external.fields import at, list_at, object_at, text_at
from fanfold.agents.external.link import Broken, Declined
from fanfold.contract.entries import Json
from fanfold.contract.errors import Halt
from fanfold.contract.values import shorten
from fanfold.models.protocol import Overflow, PassingFault, Rejected

TELLS_FAILURES = {"jetbrains": {"air": {"version": 1, "capabilities": ["sessionFailure"]}}}
"""The extension without which Codex gives a usage limit as an ordinary reply."""
_NEEDS_LOGIN = -32000
_SPENT = re.compile(r"usage limit|insufficient[_ ]quota|credit balance", re.IGNORECASE)
_BUSY = re.compile(r"rate[_ ]?limit|overloaded|too many requests|\b(?:429|503|529)\b", re.IGNORECASE)


def tells_failures(greeting: Any) -> bool:
    return "sessionFailure" in list_at(greeting, "_meta", "jetbrains", "air", "capabilities")


def failure_in(message: Any) -> Json:
    return object_at(message, "_meta", "jetbrains", "air", "sessionFailure")


def is_retried(failure: Json) -> bool:
    """Whether the agent itself is waiting to try again."""
    return failure.get("severity") == "warning" and failure.get("category") in ("limit", "service", "connection")


def is_final(failure: Json) -> bool:
    return bool(failure) and failure.get("severity") != "warning"


def described(failure: Json) -> str:
    said = dict.fromkeys(filter(None, (text_at(failure, "title"), text_at(failure, "details"))))
    return shorten(" ".join(": ".join(said).split()), 500) or "it gave no reason"


def of_failure(failure: Json, adapter: Adapter) -> Exception:
    what, actions = described(failure), list_at(failure, "actions")
    match failure.get("category"):
        case "access":
            return not_logged_in(adapter, what)
        case "request":
            return Rejected(what)
        case "limit" if "retry" in actions:
            return PassingFault(what, crowded=True)
        case "limit" if "new_session" in actions:
            return Overflow(what)
        case "limit":
            return _at_limit(adapter, what)
    return PassingFault(what, unreachable=failure.get("category") == "connection")


def of_error(declined: Declined, adapter: Adapter) -> Exception:
    if at(declined.error, "code") == _NEEDS_LOGIN:
        return not_logged_in(adapter, str(declined))
    if failure := failure_in(at(declined.error, "data")):
        return of_failure(failure, adapter)
    if _SPENT.search(str(declined)):
        return _at_limit(adapter, str(declined))
    return PassingFault(str(declined), crowded=True) if _BUSY.search(str(declined)) else Broken(str(declined))


def _at_limit(adapter: Adapter, what: str) -> Halt:
    advice = "Resume the run once that has been lifted."
    return Halt("provider", f"{adapter.choice.via} has reached a usage limit ({what}). {advice}")


def not_logged_in(adapter: Adapter, what: str = "") -> Halt:
    said = f" ({what})" * bool(what)
    return Halt("provider", f"{adapter.choice.via} has no login that works{said}. {adapter.how_to_log_in}")
