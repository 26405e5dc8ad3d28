"""The tools for saved workflows, and the guide."""

from __future__ import annotations

from typing import Any, Literal

from anyio.to_thread import run_sync
from pydantic import Field

from fanfold.compiler.surroundings import Scope
from fanfold.contract.program import Argument
from fanfold.contract.values import shorten
from fanfold.frontends import guide
from fanfold.frontends.tools import replies
from fanfold.frontends.tools.definition import Context, Input, Reply, Tool
from fanfold.frontends.tools.starting import source
from fanfold.views import catalogue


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
    """One of: api, basics, agents, commands, verification, reuse, results, sharing, patterns. Default: all of it."""


async def _save(context: Context, given: _Save) -> Reply:
    script = source(context, script=given.script, script_path=given.script_path)
    args = None if given.args is None else {name: Argument(**spec.model_dump()) for name, spec in given.args.items()}
    path, replaced = await run_sync(
        context.workflows.save, given.name, script, given.scope, given.description, given.when_to_use, args
    )
    text = (
        f"{'Replaced' if replaced else 'Saved'} {path}. Run it with CreateWorkflow and saved: "
        f'{{"name": "{given.name}"}}.'
    )
    if (nearest := await run_sync(context.workflows.find, given.name)) and nearest[0].resolve() != path.resolve():
        text = f"Saved {path}. In this workspace that name still means {nearest[0]}: use another name, or `path`."
    return {"ok": True, "response": text, "path": str(path)}


async def _catalogue(context: Context, given: _Catalogue) -> Reply:
    whole = await run_sync(context.workflows.catalogue)
    entries = [(key, _brief(entry)) for key in whole for entry in whole[key]]
    shown: dict[str, list[dict[str, Any]]] = {key: [] for key in whole}
    end, size = given.offset, 0
    while end < len(entries) and size < replies.PAGE:
        key, entry = entries[end]
        shown[key].append(entry)
        end, size = end + 1, size + len(replies.as_text(entry))
    nothing = f"There are only {len(entries)}." if entries else "No workflows are saved. SaveWorkflow saves one."
    more = f"There are {len(entries) - end} more: call again with offset {end}." * (end < len(entries))
    text = replies.joined(catalogue.as_text(shown) or nothing, more)
    return {"ok": True, "response": text, **shown, "nextOffset": end if more else None}


def _brief(entry: dict[str, Any]) -> dict[str, Any]:
    brief = {key: shorten(value, 500) if isinstance(value, str) else value for key, value in entry.items()}
    return brief | {"args": None, "argsCut": True} if len(replies.as_text(entry.get("args"))) > 2000 else brief


async def _guide(context: Context, given: _Guide) -> Reply:
    return {"ok": True, "response": guide.read(given.topic, context.workflows.desk)}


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
