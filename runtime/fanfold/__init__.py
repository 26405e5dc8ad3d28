"""Durable TypeScript workflows for coding agents.

The names here, and those in `fanfold.events` and `fanfold.testing`, are the whole public API. Each is imported when
first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fanfold import events
    from fanfold.contract.approval import ApprovalRequest, allow_all, allow_commands
    from fanfold.contract.diagnostics import Diagnostic
    from fanfold.contract.errors import FanfoldError, Refused
    from fanfold.contract.summary import PackInfo, RunInfo, Summary
    from fanfold.embedding.python_functions import function
    from fanfold.embedding.whereabouts import folder
    from fanfold.frontends.library import Runtime
    from fanfold.host.handle import Run

__all__ = [
    "ApprovalRequest",
    "Diagnostic",
    "FanfoldError",
    "PackInfo",
    "Refused",
    "Run",
    "RunInfo",
    "Runtime",
    "Summary",
    "allow_all",
    "allow_commands",
    "events",
    "folder",
    "function",
]

_HOMES = {
    "contract.approval": ("ApprovalRequest", "allow_all", "allow_commands"),
    "contract.errors": ("FanfoldError", "Refused"),
    "contract.diagnostics": ("Diagnostic",),
    "contract.summary": ("PackInfo", "RunInfo", "Summary"),
    "embedding.python_functions": ("function",),
    "embedding.whereabouts": ("folder",),
    "frontends.library": ("Runtime",),
    "host.handle": ("Run",),
}

if not TYPE_CHECKING:  # A checker that saw this would accept any name.

    def __getattr__(name: str) -> object:
        if name == "events":
            return import_module("fanfold.events")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"fanfold.{module}"), name)
        raise AttributeError(f"module 'fanfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
