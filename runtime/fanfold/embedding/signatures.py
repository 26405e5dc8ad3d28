"""A function's annotations, as JSON Schema and as checks on what goes in and comes out."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from fanfold.contract.values import encode, shorten

_EMPTY = inspect.Parameter.empty


class Schemas(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A result has every field of a model, whether or not that has a default."""
        is_always_there = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return is_always_there or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """Raises TypeError."""

    def __init__(self, name: str, wrapped: Callable[..., Any]) -> None:
        if inspect.isgeneratorfunction(wrapped) or inspect.isasyncgenfunction(wrapped):
            raise TypeError(f"The function {name} is a generator. Have it return a list.")
        try:
            signature = inspect.signature(wrapped)
            fixed = wrapped.keywords if isinstance(wrapped, partial) else {}
            self._parameters = [one for one in signature.parameters.values() if one.name not in fixed]
            if loose := [one for one in self._parameters if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]:
                raise TypeError(f"`{loose[0]}` has no name that a script could give")
            wanted = {one.name: one.annotation for one in self._parameters} | {"return": signature.return_annotation}
            hints = _resolved(wanted, wrapped)
            # Under their own names, parameters such as `json` and `schema` would clash with the model's methods.
            fields: dict[str, Any] = {f"p{at}": _field(one, hints[one.name]) for at, one in enumerate(self._parameters)}
            model = create_model(f"{name}_arguments", __config__=ConfigDict(extra="forbid"), **fields)
            self.takes: TypeAdapter[Any] = TypeAdapter(model)
            self.gives: TypeAdapter[Any] = TypeAdapter(hints["return"])
            self.input_schema, self.output_schema = (
                _schema(self.takes, "validation"),
                _schema(self.gives, "serialization"),
            )
        except (PydanticUserError, NameError, TypeError, ValueError, AttributeError, SyntaxError) as error:
            why = str(error).split("\n")[0].partition(". Set ")[0].removesuffix(".")
            advice = "Annotate it with types that JSON can carry, defined at the top of its module."
            raise TypeError(f"The function {name} cannot be given to scripts: {why}. {advice}") from error

    def arguments(self, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Raises ValueError."""
        try:
            model = self.takes.validate_json(encode(given))
        except Exception as error:  # A validator of the embedder's may raise anything.
            raise ValueError(_problems(error, "")) from None
        values = [(one, getattr(model, f"p{at}")) for at, one in enumerate(self._parameters)]
        by_place = [value for one, value in values if one.kind is one.POSITIONAL_ONLY]
        return by_place, {one.name: value for one, value in values if one.kind is not one.POSITIONAL_ONLY}

    def result(self, value: Any) -> str:
        """As JSON. Raises ValueError."""
        try:
            checked = self.gives.validate_python(value)
            return json.dumps(self.gives.dump_python(checked, mode="json", by_alias=True, warnings="error"))
        except Exception as error:
            raise ValueError(_problems(error, "result")) from None


def _resolved(annotations: dict[str, Any], wrapped: Any) -> dict[str, Any]:
    while isinstance(wrapped := inspect.unwrap(wrapped), partial):
        wrapped = wrapped.func
    module = sys.modules.get(getattr(wrapped, "__module__", ""))
    names = getattr(wrapped, "__globals__", None) or getattr(module, "__dict__", {})
    generics = {one.__name__: one for one in getattr(wrapped, "__type_params__", ())}
    holder = SimpleNamespace(__annotations__={key: Any if one is _EMPTY else one for key, one in annotations.items()})
    return get_type_hints(holder, names, generics, include_extras=True)


def _field(parameter: inspect.Parameter, hint: Any) -> tuple[Any, Any]:
    """The default may itself be a `Field`. An alias there or in the hint comes later than the name, and so wins."""
    base, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    named = Annotated[(base, Field(alias=parameter.name), *notes)]  # type: ignore[valid-type]
    return named, ... if parameter.default is _EMPTY else parameter.default


def _schema(adapter: TypeAdapter[Any], mode: JsonSchemaMode) -> dict[str, Any]:
    schema = adapter.json_schema(mode=mode, schema_generator=Schemas)
    return {key: value for key, value in schema.items() if key != "title"}


def _problems(error: Exception, root: str) -> str:
    if not isinstance(error, ValidationError):
        return shorten(" ".join(str(error).split()), 500)
    found = ((".".join(map(str, filter(lambda part: part != "", (root, *one["loc"])))), one) for one in error.errors())
    return shorten("; ".join(f"{where}: {one['msg']}".removeprefix(": ") for where, one in found), 2000)
