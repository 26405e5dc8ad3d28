"""Reads the `[providers]` and `[models]` tables of the settings. Its functions raise ValueError."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fanfold.contract.providers import APIS, Provider

_NAME = re.compile(r"[A-Za-z][\w-]*")
_VARIABLE = re.compile(r"(?!.*(?=[A-Z\d]*[a-z])(?=[A-Za-z]*\d)[A-Za-z\d]{20})[A-Za-z_]\w*", re.ASCII)
"""A long run of letters and digits is more likely a key."""
_OF_ALL = ("api", "api_key_env", "concurrency")


def provider(name: object, given: Any, earlier: Provider | None) -> Provider:
    """A table changes an `earlier` provider of its name, unless only one of the two is an external agent."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError("a provider's name is letters, digits, `-` and `_`, and starts with a letter.")
    if not isinstance(given, Mapping):
        raise ValueError("a table was expected.")
    if (api := given.get("api", earlier and earlier.api)) not in APIS:
        raise ValueError(f"`api` must be one of {', '.join(APIS)}.")
    keys = (*_OF_ALL, "command", "writable") if api == "acp" else (*_OF_ALL, "base_url")
    for key in given.keys() - keys:
        advice = " Put the key in a variable, and name that in `api_key_env`." * ("key" in str(key))
        raise ValueError(f"`{key}` is not a setting of an {api} provider, which has: {', '.join(keys)}.{advice}")
    base = earlier if earlier and (earlier.api == "acp") == (api == "acp") else Provider(api=api)
    made = replace(base, **{key: _value(key, value) for key, value in given.items() if value is not None})
    if api == "acp" and not made.command:
        raise ValueError('give the `command` that starts the agent, such as ["my-agent", "--acp"].')
    if api != "acp" and not (made.base_url or made.api_key_env):
        raise ValueError("give its `base_url`, its `api_key_env`, or both.")
    return made


def _value(key: str, value: Any) -> Any:
    """A wrong value is not quoted, since it may be a key."""
    is_list = isinstance(value, list | tuple) and all(isinstance(one, str | os.PathLike) and one for one in value)
    if key == "base_url" and not (isinstance(value, str) and is_address(value)):
        raise ValueError("`base_url` must be an address such as http://127.0.0.1:8080/v1.")
    if key == "api_key_env" and not is_variable(value):
        raise ValueError("`api_key_env` must be the name of an environment variable, and not the key itself.")
    if key == "concurrency" and not (type(value) is int and value > 0):
        raise ValueError("`concurrency` must be a whole number above 0.")
    if key == "command":
        if not (is_list and value):
            raise ValueError(
                '`command` must be a list of the program and its arguments, such as ["my-agent", "--acp"].'
            )
        return (program_of(value[0]), *map(os.fspath, value[1:]))
    if key == "writable":
        if not is_list:
            raise ValueError("`writable` must be a list of folders.")
        return folders(value)
    return value


def program_of(given: str | os.PathLike[str]) -> str:
    """A relative path would let the workspace choose the program."""
    if os.sep in (program := os.path.expanduser(given)) and not os.path.isabs(program):
        raise ValueError("`command` must start with a program on PATH, or a full path.")
    return program


def is_variable(name: object) -> bool:
    return isinstance(name, str) and _VARIABLE.fullmatch(name) is not None


def is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and text.split() == [text]
    except ValueError:
        return False


def aliases(given: Mapping[Any, Any], earlier: Mapping[str, str]) -> dict[str, str]:
    known = {**earlier, **given}
    for alias, name in given.items():
        if not (isinstance(alias, str) and isinstance(name, str) and name.strip()):
            advice = "Put an alias that has a dot in quotes." if isinstance(name, Mapping) else ""
            raise ValueError(f'`{alias}` must be a model\'s name, such as "lab:small". {advice}'.strip())
    return {alias: _followed(alias, known) for alias in known}


def _followed(alias: str, known: Mapping[str, str]) -> str:
    way = [alias]
    while (name := known.get(way[-1], way[-1])) != way[-1]:
        if name in way:
            raise ValueError(f"these aliases go round: {' → '.join([*way, name])}. End them at a model's name.")
        way.append(name)
    return name


def folders(given: Iterable[str | os.PathLike[str]]) -> tuple[Path, ...]:
    try:
        return tuple(Path(folder).expanduser().resolve() for folder in given)
    except RuntimeError:
        raise ValueError(
            "a folder in `writable` starts with ~ and a name that is no user's. Write ~/ for your own."
        ) from None
