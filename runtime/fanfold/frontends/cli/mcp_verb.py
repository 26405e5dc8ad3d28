"""`fanfold mcp`. Clients wait only briefly for a server, so the engine is not imported until the tools are listed."""

from __future__ import annotations

import gc
import os
from argparse import Namespace
from typing import TYPE_CHECKING

import anyio

from fanfold.contract.approval import ApprovalRequest, allow_commands
from fanfold.frontends.cli.orders import functions, settings
from fanfold.host import config
from fanfold.workspace.environment import is_withheld

if TYPE_CHECKING:
    from fanfold.frontends.library import Runtime


def mcp(options: Namespace) -> int:
    workspace, given = config.workspace_folder(options.workspace), {**settings(options), "writable": options.writable}
    # A bad setting or file ends the server now, where its user will look for the reason.
    servers, offered = list(config.load(workspace, given).mcp_servers), functions(options)
    # A client passes on its configuration's `${NAME}` unchanged where NAME is unset, and that would hide a profile.
    for name in [name for name, value in os.environ.items() if is_withheld(name) and value.startswith("$")]:
        del os.environ[name]

    def runtime() -> Runtime:
        from fanfold.frontends.library import Runtime

        return Runtime(workspace, settings=given, functions=offered.values())

    def allowed(request: ApprovalRequest) -> bool:
        from fanfold.host.permission import asks_for_more

        # Here it is a model that asks for a higher budget, which `--allow` says nothing about.
        return bool(options.yes or (asks_for_more(request) and allow_commands(*options.allow)(request)))

    gc.disable()  # The SDK's import makes many objects and no garbage.
    from fanfold.frontends.mcp import serve
    from fanfold.frontends.tools import described

    gc.freeze()
    gc.enable()
    anyio.run(serve, runtime, described(offered, servers), allowed, options.structured_content)
    return 0
