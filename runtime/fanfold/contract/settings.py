"""What a user can set, with the defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fanfold.contract.limits import Limits
from fanfold.contract.lineup import Effort
from fanfold.contract.providers import ALIASES, BUILT_IN, CLAUDE, Choice, Provider

NO_CLUSTER = "none"


@dataclass(frozen=True, kw_only=True)
class Price:
    """Dollars per million tokens.

    A cache rate left out is the usual share of `input`: a tenth to read, 1.25 to write.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    context_tokens: int | None = None
    output_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """Either a `command` to start, or a `url`."""

    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    env_vars: tuple[str, ...] = ()
    """The variables of fanfold's own environment that it is given."""
    url: str = ""
    bearer_token_env_var: str = ""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The first seven are stored with a run, and inherited when it is resumed or amended."""

    model: str = "claude-sonnet-5-6"
    effort: Effort | None = None
    concurrency: int = 16
    max_asks: int = 1000
    max_tokens: int | None = None
    max_cost_usd: float = 50
    cluster: str | None = None
    """The address of a Ray cluster's head, or NO_CLUSTER."""
    limits: Limits = field(default_factory=Limits)
    prices: Mapping[str, Price] = field(default_factory=dict)
    providers: Mapping[str, Provider] = field(default_factory=BUILT_IN.copy)
    models: Mapping[str, str] = field(default_factory=ALIASES.copy)
    """Aliases."""
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    writable: tuple[Path, ...] = ()
    """Folders outside the workspace that agents' shells may write to."""
    sync_journal: bool = False
    """Sync every commit to disk. Without it a commit survives a killed process, but maybe not a power cut."""
    namespaces: bool = True
    """Use mount namespaces, where the kernel gives them, to lay a worktree over the workspace's path."""
    instructions: bool = True
    """Give agents the repository's AGENTS.md or CLAUDE.md."""

    @property
    def head(self) -> str | None:
        """The address of the cluster on which worktrees' commands run, if they do."""
        return None if self.cluster == NO_CLUSTER else self.cluster

    def choose(self, name: str) -> Choice:
        """`NAME:MODEL` goes to the provider `NAME`, if there is one, and any other name to Claude."""
        # A price for the name of a built-in alias shows that it is a model's own, at some gateway.
        if not (name in self.prices and self.models.get(name) == ALIASES.get(name)):
            name = self.models.get(name, name)
        via, colon, model = name.partition(":")
        return Choice(via, self.providers[via], model) if colon and via in self.providers else Choice("", CLAUDE, name)

    def price_of(self, choice: Choice) -> Price | None:
        """The user's own, for the model, for an alias of it, or for all of its provider's."""
        aliases = (alias for alias, name in self.models.items() if name == choice.name and alias not in ALIASES)
        keys = choice.name, *aliases, *[f"{choice.via}:", choice.via] * bool(choice.via)
        return next((self.prices[key] for key in keys if key in self.prices), None)


BUDGETS = ("max_asks", "max_tokens", "max_cost_usd")
PER_RUN = ("model", "effort", "concurrency", *BUDGETS, "cluster")
