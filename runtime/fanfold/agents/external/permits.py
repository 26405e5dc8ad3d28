"""Answers an agent's requests for permission, from its persona."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fanfold.agents.external.adapters import Latitude
from fanfold.agents.external.fields import at, list_at
from fanfold.agents.external.reports import Report
from fanfold.contract.entries import Json


class Consent:
    """`folders` are where its file tools may write: the one that it works in, and then any others."""

    def __init__(self, latitude: Latitude, folders: Sequence[Path]) -> None:
        self._may = latitude
        self._folders = folders
        self._searches = 0

    def allows(self, report: Report) -> bool:
        may = self._may
        if report.is_ours or report.kind == "think":
            return True
        if report.kind == "fetch":
            self._searches += 1
            return self._searches <= may.searches
        if may.access == "none" or report.kind == "switch_mode":
            return False
        if may.access == "readonly":
            return report.kind in ("read", "search") or (report.kind == "execute" and may.is_confined)
        return not report.changes_files or all(map(self._is_writable, report.paths))

    def _is_writable(self, path: str) -> bool:
        return "\0" not in path and any(map((self._folders[0] / path).resolve().is_relative_to, self._folders))


def verdict(request: Json, *, is_allowed: bool) -> Json:
    """Never for always, which an agent would write into the user's settings."""
    wanted = "allow_once" if is_allowed else "reject_once"
    option = next((one for one in list_at(request, "params", "options") if at(one, "kind") == wanted), None)
    chosen = {"outcome": "selected", "optionId": at(option, "optionId")}
    return {"outcome": chosen if option else {"outcome": "cancelled"}}
