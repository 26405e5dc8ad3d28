"""The ways in which a replay can leave its journal, in words."""

from __future__ import annotations

from typing import Any

from fanfold.contract.calls import Call
from fanfold.contract.errors import Mismatch
from fanfold.contract.values import encode, shorten

_ADVICE = "Nothing is lost. Amend the run to go on from its finished work."


def differs(recorded: Call[Any], made: Call[Any]) -> Mismatch:
    message = f"On replay, call {made.n} differs from the journal. {_ADVICE}\n- {_shown(recorded)}\n+ {_shown(made)}"
    return Mismatch(message, made.position)


def unmade(recorded: Call[Any], instead: str) -> Mismatch:
    message = f"On replay, the script did not make call {recorded.n}. {instead} {_ADVICE}\n- {_shown(recorded)}"
    return Mismatch(message, recorded.position)


def _shown(call: Call[Any]) -> str:
    return f"{call.kind.name} {shorten(encode(call.args), 500)}"
