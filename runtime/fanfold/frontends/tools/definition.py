"""What a tool is made of: a description, a typed input, and a handler that returns a reply."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fanfold.contract.approval import Approver
from fanfold.frontends.tools.unheard import Unheard

if TYPE_CHECKING:
    from fanfold.host.archive import Archive
    from fanfold.host.checks import Checks
    from fanfold.host.runtime import Host
    from fanfold.host.saved import SavedWorkflows

Reply: TypeAlias = dict[str, Any]
"""`ok`, `response`, and the tool's own fields."""

RunId: TypeAlias = Annotated[str, Field(description='A run\'s id, a unique prefix of it, or "last".')]


@dataclass(frozen=True)
class Context:
    host: Host
    archive: Archive
    workflows: SavedWorkflows
    checks: Checks
    approve: Approver | None
    unheard: Unheard


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _as_models_write_it(cls, given: Any) -> Any:
        """Takes `runId` for `run_id` and the reverse, null for "not given", and containers sent as text."""
        given = _decoded(given)
        if not isinstance(given, dict):
            return given
        fields = {_folded(name): (field.alias or name, field.annotation) for name, field in cls.model_fields.items()}
        taken = {}
        for key, value in given.items():
            name, kind = fields.get(_folded(key), (key, None))
            if value is not None or name in ("answer", "default"):
                taken[name] = _fitted(value, kind)
        return taken


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _fitted(value: Any, kind: Any) -> Any:
    """Text in place of a list is that list in JSON, or its one item. In place of an object, it is JSON."""
    kinds = {get_origin(kind), *(get_origin(option) or option for option in get_args(kind))}
    if isinstance(value, str) and list in kinds and dict not in kinds:
        return items if isinstance(items := _decoded(value), list) else [value]
    return _decoded(value) if dict in kinds and str not in kinds else value


def _folded(name: object) -> str:
    return str(name).replace("_", "").lower()


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input: type[Input]
    handle: Callable[[Context, Any], Awaitable[Reply]]
    read_only: bool = False

    def schema(self) -> dict[str, Any]:
        """Flat and spare: several clients mishandle `$ref`, and every word is paid for on each turn."""
        whole = self.input.model_json_schema()
        return dict(_spare(whole, whole.get("$defs", {})))


def _spare(schema: Any, named: dict[str, Any]) -> Any:
    if not isinstance(schema, dict):
        return schema
    own = {key: value for key, value in schema.items() if key not in ("title", "$defs", "$ref", "anyOf")}
    if own.get("default", False) is None:
        del own["default"]
    if "properties" in own:
        own["properties"] = {name: _spare(field, named) for name, field in own["properties"].items()}
    own |= {key: _spare(own[key], named) for key in ("items", "additionalProperties") if key in own}
    if "$ref" in schema:
        return _spare(named[schema["$ref"].rpartition("/")[2]], named) | own
    options = [_spare(option, named) for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    return {**(options[0] if len(options) == 1 else {"anyOf": options} if options else {}), **own}
