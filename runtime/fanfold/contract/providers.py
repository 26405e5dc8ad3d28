"""Who works under a model's name: Claude, another API, or an external agent."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

Api = Literal["anthropic", "openai-chat", "openai-responses", "acp"]
APIS: tuple[Api, ...] = get_args(Api)


@dataclass(frozen=True, kw_only=True)
class Provider:
    api: Api
    base_url: str | None = None
    api_key_env: str | None = None
    command: tuple[str, ...] = ()
    writable: tuple[Path, ...] = ()
    """Where an external agent keeps its own state."""
    concurrency: int | None = None
    """The most requests, or external agents, at once."""


CLAUDE = Provider(api="anthropic")
BUILT_IN = {
    "openai": Provider(api="openai-responses", api_key_env="OPENAI_API_KEY"),
    "claude-code": Provider(api="acp", command=("claude-agent-acp",)),
    "codex": Provider(api="acp", command=("codex-acp",)),
}
ALIASES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}


class Choice(NamedTuple):
    """A model's name, resolved."""

    via: str
    """The provider's name. Claude's is empty."""
    provider: Provider
    model: str
    """As the provider knows it. Empty for an external agent's own default."""

    @property
    def name(self) -> str:
        return f"{self.via}:{self.model}" if self.via else self.model

    @property
    def label(self) -> str:
        """For a sentence."""
        return self.name if self.model else self.via

    @property
    def is_external(self) -> bool:
        return self.provider.api == "acp"

    @property
    def speaker(self) -> str:
        """Equal for two models that can share a conversation. One address may lead to several makers' models."""
        return self.name if self.provider.api.startswith("openai") else self.via
