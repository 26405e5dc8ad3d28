"""The verbs that start a server."""

from __future__ import annotations

from argparse import Namespace

import anyio

from fanfold.contract.approval import ApprovalRequest, allow_commands
from fanfold.frontends.cli.orders import settings
from fanfold.frontends.library import Runtime
from fanfold.frontends.mcp import serve
from fanfold.host.permission import asks_for_more


def mcp(options: Namespace) -> int:
    def allowed(request: ApprovalRequest) -> bool:
        # Here it is a model that asks for a higher budget, which `--allow` says nothing about.
        return bool(options.yes or (asks_for_more(request) and allow_commands(*options.allow)(request)))

    anyio.run(serve, Runtime(options.workspace, settings={**settings(options), "writable": options.writable}), allowed)
    return 0
