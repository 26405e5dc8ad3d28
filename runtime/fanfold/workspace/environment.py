"""What child processes inherit from the runner's environment."""

from __future__ import annotations

import os

_PROVIDER_PREFIXES = ("ANTHROPIC_", "CLAUDE_CODE_OAUTH_")
_PROVIDER_NAMES = ("AWS_BEARER_TOKEN_BEDROCK", "CLAUDE_API_KEY")


def inherited() -> dict[str, str]:
    """The environment without the model provider's credentials."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_PROVIDER_PREFIXES) and name not in _PROVIDER_NAMES
    }
