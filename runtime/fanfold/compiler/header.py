"""Reads and writes a script's header: YAML in a leading comment, which describes the script and its arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, cast

from fanfold.compiler.arguments import TYPES, fits
from fanfold.compiler.source import MALFORMED, Layout, decode, lay_out, utf16_length
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import Refused
from fanfold.contract.limits import KIB, size
from fanfold.contract.program import Argument, Header

if TYPE_CHECKING:
    from fanfold.compiler.plain_yaml import Entry

MAX_HEADER = 64 * KIB
_LIKE_OPENING = re.compile(r"/\*+\s*(zcode-)?workflow", re.IGNORECASE)
_LIKE_KEY = re.compile(r"[\s*]*(description|whenToUse|args):")


def read_header(source: str) -> tuple[Header, list[Diagnostic]]:
    """The header of a decoded script, and what is wrong with it. A script with none has the empty header."""
    return parse_header(lay_out(source))


def parse_header(layout: Layout) -> tuple[Header, list[Diagnostic]]:
    if not layout.dialect:
        return Header(), list(_near_misses(layout))
    reader = _Reader(layout)
    return reader.header(), reader.diagnostics


def _near_misses(layout: Layout) -> Iterator[Diagnostic]:
    for index, (line, following) in enumerate(pairwise(layout.lines), 1):
        if _LIKE_OPENING.fullmatch(line.strip()) and _LIKE_KEY.match(following):
            message = "This is not read as a header. A header opens with exactly `/* workflow`, above all the code."
            yield Diagnostic(MALFORMED, "warning", index, 1, message)


class _Reader:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.diagnostics: list[Diagnostic] = []

    def header(self) -> Header:
        from fanfold.compiler import plain_yaml  # here, since most scripts have no header and PyYAML is slow to import

        layout = self.layout
        if layout.closes is None:
            self.note((-1, 0), "The header is never closed. End it with `*/` on a line of its own.")
            return Header()
        text = "".join(f"{line}\n" for line in layout.lines[layout.opens + 1 : layout.closes])
        if len(text) > MAX_HEADER:
            self.note((-1, 0), f"The header is over {size(MAX_HEADER)}. Move large values into the script or a file.")
            return Header()
        try:
            root = plain_yaml.read(_with_plain_spaces(text))
        except plain_yaml.Malformed as error:
            self.note(error.where, f"The header is malformed: {error}")
            return Header()
        keys = self.fields(root, "The header", ("description", "whenToUse", "args"))
        args = None
        if "args" in keys:
            args = {name: self.argument(name, entry) for name, entry in self.mapping(keys["args"], "`args`").items()}
        return Header(self.text(keys, "description"), self.text(keys, "whenToUse"), args)

    def argument(self, name: str, entry: Entry) -> Argument:
        keys = self.fields(entry, f"The argument `{name}`", ("type", "description", "required", "default"))
        kind = self.text(keys, "type") or "string"
        if kind not in TYPES:
            advice = "Use string, number, boolean, or json for lists and objects."
            self.note(keys["type"].where, f"The argument `{name}` has the unknown type `{kind}`. {advice}")
            kind = "json"
        required = keys["required"].value if "required" in keys else False
        if not isinstance(required, bool):
            self.note(keys["required"].where, f"`required` of the argument `{name}` must be true or false.")
        default = None
        if given := keys.get("default"):
            default = given.text if kind == "string" and given.text is not None else given.value  # `1.10` stays so
            if not fits(kind, default):
                advice = "Change the default, or set `type` to string, number, boolean or json."
                self.note(given.where, f"The default of the argument `{name}` is not a {kind}. {advice}")
        return Argument(cast("Any", kind), self.text(keys, "description"), required is True, default)

    def mapping(self, entry: Entry, what: str) -> dict[str, Entry]:
        if entry.fields is None and entry.value is not None:
            example = "`args:`, and indented under it, `base: { type: string, default: main }`"
            self.note(entry.where, f"{what} must be a set of `key: value` pairs. For example: {example}.")
        return entry.fields or {}

    def fields(self, entry: Entry, what: str, known: tuple[str, ...]) -> dict[str, Entry]:
        fields = self.mapping(entry, what)
        for key, field in fields.items():
            if key not in known:
                message = f"{what} has the unknown key `{key}`, which is ignored. Its keys are {', '.join(known)}."
                self.note(field.where, message, "warning")
        return {key: field for key, field in fields.items() if field.value is not None}

    def text(self, keys: dict[str, Entry], key: str) -> str:
        if key in keys and keys[key].text is None:
            self.note(keys[key].where, f"`{key}` must be text. Put it in quotes.")
        return (keys[key].text or "") if key in keys else ""

    def note(self, where: tuple[int, int], message: str, severity: Literal["error", "warning"] = "error") -> None:
        index = min(self.layout.opens + 1 + where[0], len(self.layout.lines) - 1)
        column = utf16_length(self.layout.lines[index][: where[1]]) + 1
        self.diagnostics.append(Diagnostic(MALFORMED, severity, index + 1, column, message))


def _with_plain_spaces(text: str) -> str:
    """Text copied from a web page has no-break spaces where YAML needs plain ones. Those in quotes are kept."""
    if "\xa0" not in text:
        return text
    quoted, layout = r""""(?:\\.|[^"\\\n])*"?|'[^'\n]*'?""", r"(?:^|(?<=[:,{\[]))[ \xa0]+|\xa0(?=[}\]])"
    return re.sub(f"(?m)({quoted})|{layout}", lambda found: found[1] or " " * len(found[0]), text)


def with_header(source: str, header: Header) -> str:
    """The script with this header, in place of the one that it has. Raises `Refused` if that one has no end."""
    layout = lay_out(decode(source))
    if layout.dialect and layout.closes is None:
        diagnostics = parse_header(layout)[1]
        raise Refused("InvalidArgument", diagnostics[0].message, diagnostics)
    written = [f"/* {layout.dialect or 'workflow'}"]
    texts = {"description": header.description, "whenToUse": header.when_to_use}
    written += [f"{key}: {_flow(text)}" for key, text in texts.items() if text]
    if header.args is not None:
        written.append("args:" if header.args else "args: {}")
        for name, argument in header.args.items():
            written += [f"  {_flow(name)}:", f"    type: {_flow(argument.type)}"]
            written += [f"    description: {_flow(argument.description)}"] if argument.description else []
            written += ["    required: true"] if argument.required else []
            written += [f"    default: {_flow(argument.default)}"] if argument.default is not None else []
    start, end = (layout.start, layout.start) if layout.closes is None else (layout.opens, layout.closes + 1)
    return "\n".join([*layout.lines[:start], *written, "*/", *layout.lines[end:]])


def _flow(value: Any) -> str:
    """A value on one line of YAML, which cannot end the comment around it."""
    is_plain = isinstance(value, str) and re.fullmatch(r"[^\W\d_][\w ,.()'-]*(?<! )", value)
    if is_plain and value.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return str(value)
    text = json.dumps(value, ensure_ascii=False).replace("*/", "*\\/")
    return re.sub("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]", lambda odd: f"\\u{ord(odd[0]):04x}", text)
