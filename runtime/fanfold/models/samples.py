"""Values made from a schema, which stand in for answers in a dry run."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from fanfold.contract.errors import CallFailed
from fanfold.contract.program import CODE_ONLY
from fanfold.models.patterns import matching

_ITEMS = 2
_REPLY = "reply"
_MOST_OPTIONS = 6
_MOST_EFFORT = 100_000  # About a step for each value. A dry run makes them on the event loop.
_START = datetime(2000, 1, 1)
_FORMATS = {
    "date-time": lambda n: f"{_START + timedelta(seconds=n):%Y-%m-%dT%H:%M:%S}Z",
    "date": lambda n: f"{_START + timedelta(days=n % 2_900_000):%Y-%m-%d}",
    "time": lambda n: f"{_START + timedelta(seconds=n):%H:%M:%S}.{n // 86_400}Z",
    "duration": lambda n: f"P{n}D",
    "email": lambda n: f"sample{n}@example.com",
    "hostname": lambda n: f"sample{n}.example.com",
    "idn-email": lambda n: f"sample{n}@example.com",
    "ipv4": lambda n: f"10.{n >> 16 & 255}.{n >> 8 & 255}.{n & 255}",
    "ipv6": lambda n: f"2001:db8::{n >> 16 & 65535:x}:{n & 65535:x}",
    "iri": lambda n: f"https://example.com/{n}",
    "json-pointer": lambda n: f"/sample/{n}",
    "relative-json-pointer": lambda n: f"0/sample/{n}",
    "uri": lambda n: f"https://example.com/{n}",
    "url": lambda n: f"https://example.com/{n}",
    "uuid": lambda n: f"00000000-0000-4000-8000-{n:012}",
}


class _Endless(Exception):
    """This branch of a recursive type never bottoms out."""


class Variation(NamedTuple):
    """Another value for the fields of one name, or with `*` for every boolean."""

    field: str
    value: str
    """As JSON."""

    def __str__(self) -> str:
        where = "" if self.field == _REPLY else " throughout" if self.field == "*" else f" for `{self.field}`"
        return self.value + where


class Samples:
    """Makes the values for one ask. `ask` goes into each string, so that no two in a run are alike."""

    def __init__(self, ask: int, schema: dict[str, Any] | None, wanted: Sequence[Variation] = ()) -> None:
        self._ask = ask
        self._wanted = wanted
        self.variations: dict[Variation, None] = {}
        """Those that `value` came upon."""
        self._root = schema or {"type": "string"}
        self._made = 0
        self._effort = 0
        self._unspellable: set[str] = set()

    def value(self) -> Any:
        """Raises CallFailed if the type has no value of a reasonable size."""
        if self._root == CODE_ONLY:
            raise _impossible("JSON cannot carry. Give the hole a body")
        try:
            return self._of(self._root, _REPLY, ())
        except (_Endless, RecursionError):
            raise _impossible("never ends. Make a recursive field optional, nullable or an array") from None
        except (LookupError, TypeError, AttributeError, ValueError):  # A script has made this schema itself.
            raise _impossible("is no JSON Schema that it can read. Correct the schema") from None

    def _either(self, label: str, usual: Any, others: Sequence[Any]) -> Any:
        offered = {Variation(label, json.dumps(other, ensure_ascii=False)): other for other in others[:_MOST_OPTIONS]}
        if usual is True and any(one.value == "false" and one.field != label for one in self.variations):
            self.variations[Variation("*", "false")] = None
        self.variations |= dict.fromkeys(offered)
        if usual is True and Variation("*", "false") in self._wanted:
            return False
        return next((offered[one] for one in self._wanted if one in offered), usual)

    def _spend(self, effort: int) -> None:
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            raise _impossible("is too large. Lower its @minItems and @minLength, or simplify it")

    def _of(self, schema: Any, label: str, within: tuple[str, ...]) -> Any:
        self._spend(1 + len(schema.get("anyOf", ())) if isinstance(schema, dict) else 1)
        if schema is False or schema == CODE_ONLY:
            raise _Endless
        if schema is True:
            schema = {}
        if reference := schema.get("$ref"):
            if within.count(reference) > 1:
                raise _Endless
            self._made += 1
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            return self._of({**self._target(reference), **rest}, label, (*within, reference))
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            usual, *others = sorted(schema["enum"], key=lambda option: option is None) or [None]
            return self._either(label, usual, others)
        if parts := schema.get("allOf"):
            return self._of(self._merged(schema, parts), label, within)
        if options := self._options(schema):
            # Deep in a recursive type the shortest option comes first, or the value would double at each level.
            deep = len(within) > 2
            options.sort(key=lambda o: self._references(o) if deep else o.get("type") == "null")
            names = ["null" if o.get("type") == "null" else f"option {at}" for at, o in enumerate(options, 1)]
            first = 0 if deep else names.index(self._either(label, names[0], names[1:]))
            for option in (options[first], *options):
                try:
                    return self._of(option, label, within)
                except _Endless:
                    continue
            raise _Endless
        match schema.get("type") or ("object" if "properties" in schema else "array" * ("items" in schema)):
            case "object":
                return self._object(schema, within)
            case "array":
                return self._array(schema, label, within)
            case "number" | "integer":
                usual = _number(schema, 1)
                return self._either(label, usual, sorted({_number(schema, 0), _number(schema, 100)} - {usual}))
            case "boolean":
                # Loops that wait for approval then end, and checks that gate work let it be tried.
                return self._either(label, True, [False])
            case "null":
                return None
        return self._string(schema, label)

    def _target(self, reference: str) -> dict[str, Any]:
        target = self._root
        for step in reference.split("/")[1:]:
            target = target[step.replace("~1", "/").replace("~0", "~")]
        return target

    def _references(self, schema: dict[str, Any]) -> int:
        """How many of its required fields lead back into the recursion."""
        schema = self._target(schema["$ref"]) if "$ref" in schema else schema
        return sum("$ref" in str(schema.get("properties", {}).get(name)) for name in schema.get("required", ()))

    @staticmethod
    def _options(schema: dict[str, Any]) -> list[dict[str, Any]]:
        if isinstance(schema.get("type"), list):
            return [{**schema, "type": name} for name in schema["type"]]
        shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
        return [{**shared, **option} for option in schema.get("anyOf") or schema.get("oneOf", ())]

    def _merged(self, schema: dict[str, Any], parts: list[dict[str, Any]]) -> dict[str, Any]:
        whole = {key: value for key, value in schema.items() if key != "allOf"}
        for part in (self._target(part["$ref"]) if "$ref" in part else part for part in parts):
            properties = whole.get("properties", {}) | part.get("properties", {})
            whole |= part | ({"properties": properties} if properties else {})
        return whole

    def _object(self, schema: dict[str, Any], within: tuple[str, ...]) -> dict[str, Any]:
        made = {}
        fields = dict(schema.get("properties", {}))
        if not fields and isinstance(values := schema.get("additionalProperties"), dict):
            fields = {self._string(schema.get("propertyNames", {}), "key"): values for _ in range(_ITEMS)}
        for pattern, values in schema.get("patternProperties", {}).items():
            if isinstance(values, dict):
                fields |= {self._key(pattern): values for _ in range(_ITEMS)}
        for name, field in fields.items():
            required = name in schema.get("required", ())
            try:
                if required or self._made < 1000:
                    made[name] = self._of(field, name, within)
            except _Endless:
                if required:
                    raise
        return made

    def _key(self, pattern: str) -> str:
        """A number where one fits, since TypeScript takes `7` for a numeric key, but not `007`."""
        text = self._string({"pattern": pattern}, "key")
        return str(self._made) if re.search(pattern, str(self._made)) else text

    def _array(self, schema: dict[str, Any], label: str, within: tuple[str, ...]) -> list[Any]:
        fixed, least = schema.get("prefixItems", []), schema.get("minItems", 0)
        wanted = len(fixed) or (_ITEMS if self._made < 1000 else 0)
        if not (fixed or least) and self._either(label, None, [[]]) == []:
            return []
        made: list[Any] = []
        try:
            for index in range(min(max(wanted, least), schema.get("maxItems", _MOST_EFFORT))):
                made.append(self._of(fixed[index] if index < len(fixed) else schema.get("items", {}), label, within))
                self._made += 1
        except _Endless:
            if len(made) < least:
                raise
        return made

    def _string(self, schema: dict[str, Any], label: str) -> str:
        self._made += 1
        serial = (self._ask + self._made) * (self._ask + self._made + 1) // 2 + self._made  # One for each pair.
        least, most = schema.get("minLength", 0), schema.get("maxLength")
        self._spend(least // 100)
        if make := _FORMATS.get(schema.get("format", "")):
            return make(serial)
        if (pattern := schema.get("pattern")) is not None and pattern not in self._unspellable:
            if (text := matching(pattern, serial, least, most)) is not None:
                self._spend(10 + len(pattern) // 10 + len(text))
                return text
            self._unspellable.add(pattern)
            self._spend(_MOST_EFFORT // 20)
        text = f"{re.sub(r'[^A-Za-z0-9]', '', label)[:20] or 'text'}-{self._ask}-{self._made}"
        if most is not None and len(text) > most:
            text = matching("^[a-z0-9]*$", serial, least, most) or ""
        return text.ljust(least, "_")


def _impossible(why: str) -> CallFailed:
    return CallFailed("ValidationFailed", f"A dry run cannot make a value of this result type, which {why}.")


def _number(schema: dict[str, Any], wanted: int) -> float:
    """That number if it fits, or else one at an end of the range."""
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    # Far from 0, a step of 1 is lost when the script reads the number.
    ends = [math.floor(low) + math.ceil(math.ulp(low))] if low > -math.inf else []
    ends += [math.ceil(high) - math.ceil(math.ulp(high))] if high < math.inf else []
    excluded = (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
    whole: list[float] = [
        n for n in (wanted, *(ends[::-1] if wanted > 1 else ends)) if low <= n <= high and n not in excluded
    ]
    return whole[0] if whole else low / 2 + high / 2
