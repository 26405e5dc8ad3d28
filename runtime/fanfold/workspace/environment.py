"""What child processes inherit from the runner's environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

_PROVIDER_PREFIXES = ("ANTHROPIC_", "CLAUDE_CODE_OAUTH_")
_KEYS = {"AWS_BEARER_TOKEN_BEDROCK", "CLAUDE_API_KEY", "CODEX_API_KEY", "OPENAI_ADMIN_KEY"}
"""It only grows. The environment is the whole process's, so a key of one Runtime's is kept from every child."""
_LAUNCHER = "/opentelemetry/instrumentation/auto_instrumentation"
_SECRET = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:API)?KEYS?(?:_|$)|(?:^|_)AUTH(?:_|$)|_PAT$", re.IGNORECASE
)
_LOGIN = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


def withhold(names: Iterable[str]) -> None:
    _KEYS.update(names)


def withheld() -> list[str]:
    return sorted(_KEYS)


def is_withheld(name: str) -> bool:
    return name in _KEYS or name.startswith(_PROVIDER_PREFIXES)


def inherited() -> dict[str, str]:
    """The environment without model providers' credentials, or what a tracing launcher added for this process."""
    kept = {name: value for name, value in os.environ.items() if not is_withheld(name)}
    first, *rest = kept.get("PYTHONPATH", "").split(os.pathsep)
    if first.endswith(_LAUNCHER):
        # It adds the current folder too, from which a worktree's tests would import the workspace's code.
        del kept["PYTHONPATH"]
        if own := rest[1:] if rest[:1] == [os.getcwd()] else rest:
            kept["PYTHONPATH"] = os.pathsep.join(own)
    return kept


def without_credentials() -> dict[str, str]:
    """The environment without anything that is named like a secret, or is an address with a password in it."""
    return {
        name: value
        for name, value in inherited().items()
        if name.startswith("GIT_CONFIG_KEY_") or not (_SECRET.search(name) or _LOGIN.search(value))
    }
