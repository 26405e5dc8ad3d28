"""The calls that publish a document."""

from typing import NotRequired, TypedDict

from fanfold.contract.kinds.traits import NO_EFFECT, Kind, Role, Rule, Sight, all_arguments, blind, nothing, untied
from fanfold.contract.shapes import BOOLEAN, TEXT, optional


class DocumentArgs(TypedDict):
    id: str
    title: NotRequired[str]
    description: NotRequired[str]
    primary: NotRequired[bool]


class MarkdownArgs(DocumentArgs):
    content: str


class FileArgs(DocumentArgs):
    path: str
    contentType: NotRequired[str]


_DOCUMENT = {"id": TEXT, "title": optional(TEXT), "description": optional(TEXT), "primary": optional(BOOLEAN)}

MARKDOWN: Kind[MarkdownArgs] = Kind(
    name="artifact.markdown",
    shapes={**_DOCUMENT, "content": TEXT},
    label=lambda args: args["id"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.AFRESH,
    sees=blind,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=False,
)

FILE: Kind[FileArgs] = Kind(
    name="artifact.file",
    shapes={**_DOCUMENT, "path": TEXT, "contentType": optional(TEXT)},
    label=lambda args: args["id"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.AFRESH,
    sees=lambda args: Sight(path=args["path"]),
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=True,
)

ALL = (MARKDOWN, FILE)
