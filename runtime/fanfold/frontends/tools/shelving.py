"""The tools for saved workflows, and the guide."""

from __future__ import annotations

from typing import Any, Literal

from anyio.to_thread import run_sync
from pydantic import Field

from fanfold.contract.program import Argument
from fanfold.contract.values import shorten
from fanfold.frontends import guide
from fanfold.frontends.tools import replies
from fanfold.frontends.tools.definition import Context, Input, Reply, Tool
from fanfold.frontends.tools.starting import source
from fanfold.host.saved import Scope
from fanfold.views import catalogue

_PAGE_WORKFLOWS = 25


class _Argument(Input):
    type: Literal["string", "number", "boolean", "json"] = "string"
    description: str = ""
    required: bool = False
    default: Any = None


class _Save(Input):
    name: str
    """Letters, digits, dots, dashes and underscores."""
    description: str
    scope: Scope = "project"
    """`project` is this workspace; `global` is every workspace of this user."""
    script: str | None = None
    script_path: str | None = None
    """In place of `script`: a file, relative to the workspace."""
    when_to_use: str | None = Field(None, alias="whenToUse")
    args: dict[str, _Argument] | None = None
    """The arguments that it takes, by name. They give the script's `args` its type."""


class _Catalogue(Input):
    offset: int = Field(0, ge=0)
    """How many to skip."""


class _Guide(Input):
    topic: str | None = None
    """One of: api, basics, agents, commands, verification, reuse, results, patterns. Default: all of it."""


async def _save(context: Context, given: _Save) -> Reply:
    script = source(script=given.script, script_path=given.script_path)
    args = None if given.args is None else {name: Argument(**spec.model_dump()) for name, spec in given.args.items()}
    path, replaced = await run_sync(
        context.shelf.save, given.name, script, given.scope, given.description, given.when_to_use, args
    )
    text = (
        f"{'Replaced' if replaced else 'Saved'} {path}. Run it with CreateWorkflow and saved: "
        f'{{"name": "{given.name}"}}.'
    )
    return {"ok": True, "response": text, "path": str(path)}


async def _catalogue(context: Context, given: _Catalogue) -> Reply:
    whole, end = await run_sync(context.shelf.catalogue), given.offset + _PAGE_WORKFLOWS
    shown = {key: [_brief(entry) for entry in entries[given.offset : end]] for key, entries in whole.items()}
    more = f"There are more: call again with offset {end}." * any(len(entries) > end for entries in whole.values())
    text = catalogue.as_text(shown) or "No workflows are saved. SaveWorkflow saves one."
    return {"ok": True, "response": replies.joined(text, more), **shown}


def _brief(entry: dict[str, Any]) -> dict[str, Any]:
    brief = {key: shorten(value, 500) if isinstance(value, str) else value for key, value in entry.items()}
    return brief | {"args": None, "argsCut": True} if len(replies.as_text(entry.get("args"))) > 2000 else brief


async def _guide(context: Context, given: _Guide) -> Reply:
    return {"ok": True, "response": guide.read(given.topic)}


SAVE = Tool(
    "SaveWorkflow",
    "Checks a script and saves it under a name, to be run again by you or from the command line.",
    _Save,
    _save,
)
CATALOGUE = Tool(
    "ListSavedWorkflows",
    "Lists saved workflows with their arguments. Look here before writing one.",
    _Catalogue,
    _catalogue,
    read_only=True,
)
GUIDE = Tool(
    "GetWorkflowGuide",
    "The guide to writing workflows: the full API, the rules, and patterns that work. Read it before your first "
    "script.",
    _Guide,
    _guide,
    read_only=True,
)
