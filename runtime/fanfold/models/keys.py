"""A configured provider's key."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from fanfold.contract.errors import Halt
from fanfold.contract.providers import Provider

_SHORTEST_KEY = 12


def key_of(via: str, provider: Provider) -> str | None:
    """None if it needs none. Raises Halt."""
    if (variable := provider.api_key_env) is None:
        return None
    if not (key := os.environ.get(variable, "").strip()):
        advice = f"Set {variable}, or try the script without a model: add --dry-run."
        raise Halt("provider", f"No key was found for the provider {via}. {advice}")
    if not (key.isascii() and key.isprintable()):  # The HTTP client's own complaint would quote it.
        raise Halt("provider", f"{variable} holds a character that no key has. Set it again.")
    return key


def own_headers(variable: str, omit: object, name: str, value: str) -> dict[str, Any]:
    """Those for another maker's address: its own credential, and none that the SDK takes from `variable`."""
    ambient = (line.partition(":")[0].strip() for line in os.environ.get(variable, "").split("\n") if ":" in line)
    return {one: value if one.lower() == name.lower() else omit for one in (*ambient, name)}


def without_keys(text: str, keys: Iterable[str | None]) -> str:
    """A short one is a placeholder, such as a local server takes, and may be a common word."""
    for key in keys:
        text = text.replace(key, "[key]") if key and len(key) >= _SHORTEST_KEY else text
    return text


def unquoted(text: str, provider: Provider) -> str:
    """A server's complaint, which may quote the key that it was sent."""
    return without_keys(text, [os.environ.get(provider.api_key_env or "", "").strip()])


def bad_address(via: str, error: Exception) -> Halt:
    return Halt("provider", f"The address of the provider {via} cannot be used ({error}). Correct its `base_url`.")
