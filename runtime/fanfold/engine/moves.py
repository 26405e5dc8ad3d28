"""The paths that a chain's files had before it travelled, which its prompts, commands and results may still name."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fanfold.contract.calls import Call
from fanfold.contract.entries import Home, Notice
from fanfold.contract.kinds.traits import Role, Rule
from fanfold.workspace.copying.remapping import Remapping


class Moves:
    """False for a chain that has always been where it is."""

    def __init__(self, homes: list[Home]) -> None:
        self._homes = homes
        self.to_here = Remapping({Path(was): Path(now) for home in homes for was, now in self._pairs(home)})
        self.to_first = Remapping({Path(home.workspace): Path(homes[0].workspace) for home in homes})

    def __bool__(self) -> bool:
        return len(set(self._homes)) > 1

    def _pairs(self, home: Home) -> list[tuple[str, str]]:
        return list(zip(home, self._homes[-1], strict=True))

    def formerly(self, address: str) -> list[str]:
        """The other paths that the workspace, or a worktree, has had."""
        pairs = (pair for home in self._homes for pair in self._pairs(home))
        return sorted({was + address.removeprefix(now) for was, now in pairs if f"{address}/".startswith(f"{now}/")})


class Redirection:
    """Leads a live call to the present files, where the script took their path from an earlier result or an argument.

    A path that the script spells out is its author's word, and may mean something else, as `/app` does in a container.
    """

    def __init__(self, homes: list[Home], code: str, tell: Callable[[Notice], None]) -> None:
        self._tell = tell
        self._here = homes[-1].workspace if homes else ""
        spelled = [home for home in homes[:-1] if Moves([home, homes[-1]]).to_here(code) != code]
        self._all = Moves(homes)
        self._led = Moves([home for home in homes[:-1] if home not in spelled] + homes[-1:])
        self._told: set[str] = set()

    def apply(self, call: Call[Any]) -> None:
        """An ask is left as it is: its agent is told."""
        if not self._all or call.kind.role is not Role.NONE:
            return
        is_opaque = call.kind.reuse in (Rule.COMMAND, Rule.FUNCTION)

        def lead(text: str) -> str:
            if text == call.ties.once or not (is_opaque or text == call.name):
                return text
            if self._all.to_here(led := self._led.to_here(text)) != led:
                advice = f"If it means the workspace, write {self._here} there and amend: no ask is paid for again."
                self._say(f"The script spells out a path that its workspace had before it was unpacked. {advice}")
            elif led != text:
                self._say(f"Calls that name the workspace's earlier path are given its present one, {self._here}.")
            return led

        call.args = in_texts(call.args, lead)

    def _say(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._tell(Notice(message))


def in_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value, with each string in it changed."""
    if isinstance(value, dict):
        return {key: in_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [in_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
