"""Shells that overlap share the blame for all that changes meanwhile. This settles it as far as names can."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum

from fanfold.contract import naming
from fanfold.contract.calls import Ref
from fanfold.replay.past import PastCall, PastRun


class Claim(IntEnum):
    OTHERS = 0
    """Another call names the path, and this one does not."""
    UNNAMED = 1
    """None of them names it."""
    NAMED = 2
    SOLE = 3


class Authorship:
    def __init__(self) -> None:
        self._named: dict[tuple[Ref, bool], set[str]] = {}

    def claim(self, run: PastRun, n: int, blamed: Sequence[int], path: str) -> Claim:
        """Of the call `n`, which is one of those `blamed` for a write. Commands count before prompts."""
        if len(blamed) == 1:
            return Claim.SOLE
        for in_prompt in (False, True):
            if naming_it := [other for other in blamed if self._names(run, run.calls[other], path, in_prompt)]:
                return Claim.NAMED if n in naming_it else Claim.OTHERS
        return Claim.UNNAMED

    def _names(self, run: PastRun, past: PastCall, path: str, in_prompt: bool) -> bool:
        root, call = run.header.workspace, past.call
        texts: Iterable[str] = call.sight.texts
        if not in_prompt:
            texts = [call.kind.effect.names(call.args), *(past.trace.texts if past.trace else ())]
        if (key := (Ref(run.id, call.n), in_prompt)) not in self._named:
            self._named[key] = {found for text in texts for found in naming.command_paths(text, root, call.sight.cwd)}
        is_odd = not naming.is_one_word(path)
        return path in self._named[key] or (is_odd and any(naming.spelled_out(text, root, [path]) for text in texts))
