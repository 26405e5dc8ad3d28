"""The embedder's functions, as TypeScript."""

from __future__ import annotations

import json
import re
from typing import Any

from fanfold.embedding.python_functions import Functions

_PRIMITIVES = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}
_TAGS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "format", "default"),
)
_EFFECTS = {True: "Has effects: needs approval, and no amend repeats it with the same arguments.", False: "Only reads."}


def declare(functions: Functions) -> str:
    """Empty if there are none. Named types are `host.NAME`, so that they hide no name of a script's or the API's."""
    if not functions:
        return ""
    from pydantic import TypeAdapter

    from fanfold.embedding.signatures import Schemas

    wanted: list[Any] = [(name, "validation", one.signature.takes) for name, one in functions.items()]
    wanted += [(name, "serialization", one.signature.gives) for name, one in functions.items()]
    schemas, whole = TypeAdapter.json_schemas(wanted, schema_generator=Schemas)
    named, lines = whole.get("$defs", {}), ["interface HostFunctions {"]
    for name, one in functions.items():
        takes, gives = named.pop(schemas[name, "validation"]["$ref"].rpartition("/")[2]), schemas[name, "serialization"]
        given = f"args{'?' * (not takes.get('required'))}: {_type(takes)}" if takes["properties"] else "args?: {}"
        lines += [
            f"  {_comment(one.description, _EFFECTS[one.acts])}".rstrip(),
            f"  {json.dumps(name) if name == 'new' else name}({given}): Promise<{_type(gives)}>;",
        ]
    types = [f"  {_notes(schema)}type {_name(name)} = {_type(schema)};" for name, schema in named.items()]
    return "\n".join([*lines, "}", *(["declare namespace host {", *types, "}"] if types else []), ""])


def _name(reference: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", reference.rpartition("/")[2]).strip("_")
    return name if name[:1].isupper() else f"T_{name}"


def _comment(*parts: str) -> str:
    text = " ".join(" ".join(parts).split()).replace("*/", "* /")
    return f"/** {text} */ " if text else ""


def _notes(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    tags = [(tag, schema[tag]) for tag in _TAGS if tag in schema]
    written = [f"@{tag} {value if tag == 'format' else json.dumps(value)}" for tag, value in tags]
    return _comment(schema.get("description", ""), *written)


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "unknown" if schema else "never"
    if "$ref" in schema:
        return f"host.{_name(schema['$ref'])}"
    if "const" in schema or "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"] if "enum" in schema else [schema["const"]])) or "never"
    kind = schema.get("type")
    options = [{**schema, "type": one} for one in kind] if isinstance(kind, list) else None
    if options := options or schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type, options)))
    if "allOf" in schema:
        return " & ".join(f"({_type(part)})" for part in schema["allOf"])
    if kind == "array":
        if "prefixItems" in schema:
            return f"[{', '.join(map(_type, schema['prefixItems']))}]"
        return f"({item})[]" if " | " in (item := _type(schema.get("items", True))) else f"{item}[]"
    return _object(schema) if kind == "object" else _PRIMITIVES.get(str(kind), "unknown")


def _object(schema: dict[str, Any]) -> str:
    required, others = schema.get("required", ()), schema.get("additionalProperties")
    fields = [
        f"{_notes(field)}{name if name.isidentifier() and name.isascii() else json.dumps(name)}"
        f"{'?' * (name not in required)}: {_type(field)}"
        for name, field in schema.get("properties", {}).items()
    ]
    if not fields:
        values = others or next(iter(schema.get("patternProperties", {}).values()), others is not False)
        return f"{{ [key: string]: {_type(values)} }}"
    return f"{{ {'; '.join([*fields, *['[key: string]: unknown'] * bool(others)])} }}"
