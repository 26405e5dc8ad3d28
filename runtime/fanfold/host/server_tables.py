"""Reads the `[mcp_servers]` table of the settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from fanfold.contract.settings import McpServer
from fanfold.contract.shapes import TEXTS, WORDS, Shape, optional
from fanfold.host.provider_tables import is_address, is_variable, program_of

_NAMES = Shape("a list of variables' names", lambda value: TEXTS.fits(value) and all(map(is_variable, value)))
_STARTED = {
    "command": Shape("a program's name, with its arguments in `args`", WORDS.fits),
    "args": optional(Shape("a list of strings", TEXTS.fits)),
    "env": optional(Shape("a table of strings", lambda v: isinstance(v, Mapping) and TEXTS.fits([*v, *v.values()]))),
    "env_vars": optional(_NAMES),
}
_REACHED = {
    "url": Shape("an address such as http://127.0.0.1:8080/mcp", lambda v: isinstance(v, str) and is_address(v)),
    "bearer_token_env_var": optional(Shape("the name of a variable, and not the token itself", is_variable)),
}


def server(name: object, given: Any) -> McpServer:
    """Raises ValueError. A wrong value is not quoted, since it may be a key."""
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name, re.ASCII)):
        raise ValueError("a server's name is letters, digits, `-` and `_`.")
    if not isinstance(given, Mapping) or ("command" in given) == ("url" in given):
        raise ValueError("give either the `command` that starts it, or its `url`.")
    shapes = _STARTED if "command" in given else _REACHED
    for key, value in given.items():
        if key not in shapes:
            raise ValueError(f"`{key}` is not a setting of such a server, which has: {', '.join(shapes)}.")
        if not shapes[key].fits(value):
            raise ValueError(f"`{key}` must be {shapes[key].wanted}.")
    if "url" in given:
        return McpServer(**given)
    command = program_of(given["command"]), *map(os.path.expanduser, given.get("args", ()))
    return McpServer(command=command, env=dict(given.get("env", {})), env_vars=tuple(given.get("env_vars", ())))
