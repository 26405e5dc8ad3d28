"""What a user is asked to approve before a run starts."""

from __future__ import annotations

import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from fanfold.contract.program import COMPUTED, Tools
from fanfold.contract.usage import money
from fanfold.contract.values import plural, printable, shorten


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """`str(request)` is a description for a person. `script` is exactly the text that will run.

    `commands`, `writes`, `worktrees`, `tools`, `functions` and `uses` hold only what an earlier run of the chain was
    not approved for.
    """

    name: str
    script: str
    workspace: str
    phases: tuple[str, ...]
    agents: tuple[str, ...]
    commands: tuple[str, ...]
    writes: bool
    worktrees: bool
    tools: Tools
    confined: bool
    """Whether the kernel can confine agents' shells."""
    model: str
    max_asks: int
    max_tokens: int | None
    max_cost_usd: float
    already_approved: bool
    """Whether this adds to an earlier approval. If it adds nothing above, it is for a higher budget."""
    over_budget: bool = False
    """Whether a tool call asks for a budget above both the Runtime's settings and any earlier approval."""
    outside_repository: str | None = None
    """The repository's git folder, if agents cannot commit because it lies outside where their shells may write."""
    models: tuple[str, ...] = ()
    """Those that the script itself names. `${…}` is one that it chooses as it runs."""
    unpriced: tuple[str, ...] = ()
    """Those of `model` and `models` that `max_cost_usd` does not cover."""
    web_search: bool | None = None
    """Whether any of its agents may search the web. None if it has none, or if that is not known."""
    external: tuple[str, ...] = ()
    """The providers that are external agents, such as `codex`, and that the chain was not approved for."""
    caveats: tuple[str, ...] = ()
    """What the providers that are new to the chain cannot do."""
    functions: tuple[str, ...] = ()
    """The embedder's functions with effects that the script calls."""
    uses: tuple[str, ...] = ()
    """The functions, and the MCP servers as `mcp:NAME`, that its agents are given."""
    files: Mapping[str, str] = field(default_factory=dict, hash=False)
    """By path: the text of each file that it imports, and of each workflow that it runs."""
    unpacked: bool = False
    """Whether its chain came in a pack, and has not been approved here."""

    def __str__(self) -> str:
        budget = [
            money(self.max_cost_usd),
            plural(self.max_asks, "ask"),
            *([f"{self.max_tokens:,} tokens"] if self.max_tokens is not None else []),
        ]
        over = " (more than the settings allow)" * self.over_budget
        rows = {
            "From": _UNPACKED * self.unpacked,
            "Includes": _listed(tuple(self.files)),
            "Phases": _listed(self.phases, " → "),
            "Agents": _listed(self.agents),
            "Agents can": _REACH[self.tools, self.confined],
            "Agents use": ", ".join(self.uses),
            "Note": self.outside_repository
            and (
                "agents cannot commit, since the repository lies outside the workspace. To let them, add "
                f"--writable {shlex.quote(self.outside_repository)}"
            ),
            "Commands": self.commands and f"{', '.join(self.commands)} (with any arguments, not confined)",
            "Functions": self.functions and f"{', '.join(self.functions)} (with any arguments)",
            "Also": ", ".join(
                ["writes files (or removes them)"] * self.writes + ["makes and merges worktrees"] * self.worktrees
            ),
            "Budget": self.agents and f"{', '.join(budget)}, on {self.model}{over}",
            "Models": self.models and f"the script also names {pinned(self.models)}",
            "External": self.external and f"may start {', '.join(self.external)}. {_UNASKED}",
            "No limit": self.unpriced and f"no dollar budget applies to {pinned(self.unpriced)}: the price is unknown",
            "Web search": {True: "where a persona allows it", False: NO_SEARCH, None: ""}[self.web_search],
        }
        more = ", needs more than was approved before" if self.already_approved else ""
        lines = [
            f"{self.name}, in {self.workspace}{more}",
            *(f"  {label:<11}{text}" for label, text in rows.items() if text),
            *(f"  {'Mind':<11}{caveat}" for caveat in self.caveats),
        ]
        return "\n".join(printable(line, one_line=True) for line in lines)


_UNPACKED = "a pack. Its agents may go on from what it recorded, and its commands may be repeated in a sealed copy"
_UNASKED = "Such an agent runs the hooks and MCP servers of your settings and the repository's, unasked"
NO_SEARCH = "none, since no persona has `budget: { webSearch: N }`"


def pinned(models: Sequence[str]) -> str:
    return ", ".join("a model that it chooses as it runs" if one == COMPUTED else shorten(one, 80) for one in models)


_REACH = {
    ("none", True): "",
    ("none", False): "",
    ("readonly", True): "read files, and run shell commands that cannot write to them",
    ("readonly", False): "read files (no shell: this system cannot confine one)",
    ("full", True): (
        "read and edit the workspace, and run shell commands, which can also write to caches and `writable` folders"
    ),
    ("full", False): "read and edit the workspace, and run ANY shell command: this system cannot confine them",
}


def _listed(names: tuple[str, ...], joint: str = ", ") -> str:
    return joint.join(
        [*(shorten(name, 80) for name in names[:20]), *([f"and {len(names) - 20} more"] if names[20:] else [])]
    )


Approver: TypeAlias = Callable[[ApprovalRequest], bool | Awaitable[bool]]


def beyond_commands(request: ApprovalRequest) -> bool:
    """Whether it asks for anything but commands and a budget."""
    reaches = request.external or request.functions or request.uses
    return bool(request.writes or request.worktrees or request.tools != "none" or reaches)


def allow_all(request: ApprovalRequest) -> bool:
    """Approves everything."""
    return True


def allow_commands(*names: str) -> Callable[[ApprovalRequest], bool]:
    """Approves a script that needs nothing but these commands."""

    def approve(request: ApprovalRequest) -> bool:
        return set(request.commands) <= set(names) and not (beyond_commands(request) or request.over_budget)

    return approve
