"""Before a run starts: whether the functions and MCP servers that its script was checked against are at hand."""

from __future__ import annotations

import os
import shutil

from fanfold.contract.errors import Refused
from fanfold.contract.program import Program
from fanfold.contract.settings import McpServer, Settings
from fanfold.contract.values import listing
from fanfold.embedding.gadgets import MCP
from fanfold.embedding.python_functions import Functions


def require(program: Program, functions: Functions, settings: Settings, *, is_real: bool) -> None:
    """Raises Refused."""
    used = [name for name in program.needs.uses if not name.startswith(MCP)]
    if missing := sorted({*program.functions, *used} - functions.keys()):
        advice = "Give them as before: with --functions FILE, or as the Runtime's `functions`."
        raise Refused("NotFound", f"The script needs functions that are not here: {listing(missing)}. {advice}")
    if changed := [name for name, acts in program.functions.items() if functions[name].acts != acts]:
        advice = "Amend the run with its script, to have that checked and approved again."
        raise Refused("InvalidArgument", f"The `effect` of {listing(changed)} has changed. {advice}")
    for name in (one.removeprefix(MCP) for one in program.needs.uses if is_real and one.startswith(MCP)):
        if lack := _lack(settings.mcp_servers.get(name)):
            advice = f"Put [mcp_servers.{name}] right in your config.toml."
            raise Refused("InvalidSetting", f"The script's agents use the MCP server {name}, but {lack}. {advice}")


def _lack(server: McpServer | None) -> str:
    if server is None:
        return "it is not defined"
    if server.command and not shutil.which(server.command[0], path=server.env.get("PATH")):
        return f"its program {server.command[0]} was not found"
    variable = server.bearer_token_env_var
    return f"the variable {variable} is not set" if variable and not os.environ.get(variable) else ""
