"""What the compiler makes of a script. A program is stored with its run, so its fields are plain JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from fanfold.contract.diagnostics import NOWHERE, Diagnostic, Position
from fanfold.contract.errors import Refused

Tools = Literal["none", "readonly", "full"]
TOOL_LEVELS: tuple[Tools, ...] = ("none", "readonly", "full")
COMPUTED = "${…}"
CODE_ONLY: dict[str, Any] = {"not": {}}
"""The schema of a hole whose type JSON cannot carry."""
WHOLE = "(args)"
"""The name under which arguments are kept that are no object, as Claude Code's dialect allows."""


@dataclass(frozen=True)
class Argument:
    """One entry of a header's `args`. A `default` of None means that there is none."""

    type: Literal["string", "number", "boolean", "json"] = "string"
    description: str = ""
    required: bool = False
    default: Any = None


@dataclass(frozen=True)
class Header:
    description: str = ""
    when_to_use: str = ""
    args: dict[str, Argument] | None = None


@dataclass(frozen=True)
class Needs:
    """What a script must be allowed to do. The host holds the run to this, since a cast defeats the checker."""

    commands: list[str] = field(default_factory=list)
    writes: bool = False
    worktrees: bool = False
    tools: Tools = "none"
    functions: list[str] = field(default_factory=list)
    """The embedder's that have effects, and that the script calls."""
    uses: list[str] = field(default_factory=list)
    """The functions and MCP servers that its agents are given."""

    def joined(self, other: Needs) -> Needs:
        return Needs(
            sorted({*self.commands, *other.commands}),
            self.writes or other.writes,
            self.worktrees or other.worktrees,
            max(self.tools, other.tools, key=TOOL_LEVELS.index),
            sorted({*self.functions, *other.functions}),
            sorted({*self.uses, *other.uses}),
        )


@dataclass(frozen=True)
class Program:
    """A compiled script.

    `code` is a JavaScript expression for `async function (__ff) {...}`. Each call of the script API in it ends with
    the extra argument `...__ff.at(site, phase)`, which spreads to nothing and tells the prelude where the call is:
    `sites[site]` is `[line, column, index into schemas or None]`, and then the file, unless that is the script.
    `phase` is what the `phase(...)` statement that governs the call returned, if there is one.
    """

    code: str
    source_map: Any
    sites: list[list[Any]]
    schemas: list[dict[str, Any]]
    header: Header
    needs: Needs
    phases: list[str]
    agents: list[str]
    models: list[str] = field(default_factory=list)
    """Those that its personas and critics name, and `COMPUTED` if any is chosen as it runs."""
    searches: bool | None = None
    """Whether any persona allows web search. None if that was not looked for."""
    uses_default: bool = True
    """Whether some persona or critic plainly names no model, and so gets the run's."""
    files: dict[str, str] = field(default_factory=dict)
    """The texts of the files that it imports and the workflows that it runs, by their paths from the workspace."""
    folder: str = "."
    """Where its imports start from, likewise."""
    functions: dict[str, bool] = field(default_factory=dict)
    """The embedder's that it may call, each with whether it has effects."""
    asks: list[int] = field(default_factory=list)
    """The sites at which it asks an agent."""
    holes: list[list[int]] = field(default_factory=list)
    """For each that is open: its site, and the line and column at which its body would go."""
    links: bool | None = False
    """Whether it gives a worktree a `link`. None if only the run will tell."""
    dialect: Literal["fanfold", "claude-code"] = "fanfold"

    def position(self, site: int | None) -> Position:
        if site is None or not 0 <= site < len(self.sites):
            return NOWHERE
        return Position(*self.sites[site][:2], *self.sites[site][3:])

    def schema(self, site: int | None) -> dict[str, Any] | None:
        index = self.sites[site][2] if site is not None and 0 <= site < len(self.sites) else None
        return None if index is None else self.schemas[index]

    @property
    def web_search(self) -> bool | None:
        """None if it has no agent that could be allowed to search."""
        return self.searches if self.agents else None

    @property
    def has_agents(self) -> bool:
        """A critic is one too."""
        return bool(self.agents) or self.needs.tools != "none"


@dataclass(frozen=True)
class Checked:
    """The verdict on a script. `source` is its decoded text, line for line; `program` is None if it has an error."""

    source: str
    diagnostics: list[Diagnostic]
    program: Program | None
    files: dict[str, str] = field(default_factory=dict)
    """As a program's."""

    def refusal(self) -> Refused:
        errors = [problem for problem in self.diagnostics if problem.severity == "error"]
        first = next((f"Line {e.line}{f' of {e.file}' * bool(e.file)}: {e.message}" for e in errors), "")
        count = "an error" if len(errors) == 1 else f"{len(errors)} errors"
        message = f"The script has {count}, so nothing was run. {first}"
        return Refused("CheckFailed", message, self.diagnostics, self.source, self.files)
