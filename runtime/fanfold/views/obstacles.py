"""What gets a stopped run past its stop, where a plain resume would only stop again. The stop's message says."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from fanfold.contract.errors import Mismatch
from fanfold.contract.settings import Settings
from fanfold.views.run_view import RunView

_FIRST_TOKENS, _FIRST_DOLLARS = 100_000, 1  # For a budget of nothing, which doubling would not raise.
_MARGIN = 1.25
_FLAGS = {"max_asks": "--max-asks", "max_tokens": "--max-tokens", "max_cost_usd": "--max-cost"}


def ways_on(summary: dict[str, Any], view: Callable[[], RunView]) -> list[list[str]]:
    """The commands for a stopped run, any one of which will do, as the words after `fanfold`.

    There are none if only a change to its script can help. Only a budget stop calls `view`.
    """
    run = summary["runId"]
    if (redo := only_by_amend(summary)) is not None:
        return [["amend", run, *(word for call in redo for word in ("--redo", call))]]
    if summary["stopReason"] == "budget":
        raised = higher_budgets(summary, view())
        flags = [word for name, amount in raised.items() for word in (_FLAGS[name], str(amount))]
        return [["resume", run, *flags]] if raised else []
    if doubt := in_doubt(summary):
        return [["resume", run, flag, doubt] for flag in ("--redo", "--assume-done")]
    return [["resume", run]]


def only_by_amend(summary: dict[str, Any]) -> list[str] | None:
    """The calls that an amend must redo, if nothing but an amend can go on."""
    if advised := re.search(rf"fanfold amend {summary['runId']}(?: --redo (\S+))?\Z", summary["message"] or ""):
        return [advised[1]] if advised[1] else []
    return [] if summary["error"] and summary["error"]["code"] == Mismatch.CODE else None


def in_doubt(summary: dict[str, Any]) -> str | None:
    """The `once` command that needs a ruling."""
    advised = re.search(r"--assume-done (\S+) if it did\.\Z", summary["message"] or "")
    return advised[1] if advised and summary["stopReason"] == "needs-answer" else None


def higher_budgets(summary: dict[str, Any], view: RunView) -> dict[str, float]:
    """Doubles each budget that is spent: the message names only the first, and the next would stop the run at once.

    It is empty at a dry run's limit on calls, which is no budget of the run's.
    """
    limits, spent, message = Settings(**view.header.settings), view.spend, summary["message"] or ""
    raised: dict[str, float] = {}
    if "--max-" not in message:
        return raised
    asks = sum(call.kind == "ask" and not call.reused for call in view.calls.values())
    if "--max-asks" in message or asks > limits.max_asks:
        raised["max_asks"] = 2 * max(asks, limits.max_asks, 1)
    if limits.max_tokens is not None and ("--max-tokens" in message or spent.tokens >= limits.max_tokens):
        raised["max_tokens"] = _rounded_up(2 * max(spent.tokens, limits.max_tokens) or _FIRST_TOKENS)
    if "--max-cost" in message or spent.cost >= limits.max_cost_usd:
        foreseen = spent.cost + _MARGIN * ((view.forecast and view.forecast.cost) or 0)
        raised["max_cost_usd"] = _rounded_up(max(2 * spent.cost, 2 * limits.max_cost_usd, foreseen) or _FIRST_DOLLARS)
    return raised


def _rounded_up(amount: float) -> float:
    """To two significant digits, and at least to cents."""
    unit = 10 ** max(math.floor(math.log10(amount)) - 1, -2)
    rounded = float(round(math.ceil(amount / unit) * unit, 2))
    return int(rounded) if rounded.is_integer() else rounded
