"""What the compiler makes of a script. A program is stored with its run, so its fields are plain JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import Refused

Tools = Literal["none", "readonly", "full"]
TOOL_LEVELS: tuple[Tools, ...] = ("none", "readonly", "full")
COMPUTED = "${…}"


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


@dataclass(frozen=True)
class Program:
    """A compiled script.

    `code` is a JavaScript expression for `async function (__ff) {...}`. Each call of the script API in it ends with
    the extra argument `...__ff.at(site, phase)`, which spreads to nothing and tells the prelude where the call is:
    `sites[site]` is `[line, column, index into schemas or None]`, and `phase` is what the `phase(...)` statement that
    governs the call returned, if there is one.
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

    def refusal(self) -> Refused:
        errors = [problem for problem in self.diagnostics if problem.severity == "error"]
        first = f"Line {errors[0].line}: {errors[0].message}" if errors else ""
        count = "an error" if len(errors) == 1 else f"{len(errors)} errors"
        return Refused(
            "CheckFailed", f"The script has {count}, so nothing was run. {first}", self.diagnostics, self.source
        )
