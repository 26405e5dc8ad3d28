"""A run's documents and dashboards, and the rules that they keep to."""

from __future__ import annotations

import mimetypes
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from fanfold.calls.port import Handler, Instant, Serving
from fanfold.contract.calls import Call
from fanfold.contract.diagnostics import Position
from fanfold.contract.entries import Dashboard, Document
from fanfold.contract.errors import CallFailed, ScriptFault
from fanfold.contract.kinds.of_artifacts import FILE, MARKDOWN, DocumentArgs, FileArgs, MarkdownArgs
from fanfold.contract.limits import Limits, size
from fanfold.contract.shapes import TEXT, TEXTS, Shape, optional, sift
from fanfold.contract.values import encode, shorten, utf8
from fanfold.journal import Journal
from fanfold.replay.past import PastRun

_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def _is_field(value: Any) -> bool:
    return isinstance(value, dict) and TEXTS.fits(
        [value.get("field"), value.get("label") or "", value.get("unit") or ""]
    )


def _one_of(*options: str) -> Shape:
    return optional(Shape(" or ".join(map(encode, options)), lambda value: value in options))


_FIELD = Shape("a { field, label?, unit? }", _is_field)
_FIELDS = Shape(
    "an array of { field, label?, unit? }", lambda value: isinstance(value, list) and all(map(_is_field, value))
)
_TITLES = {"title": optional(TEXT), "description": optional(TEXT)}
_SPECS = {
    "chart": {
        "type": _one_of("line", "bar", "scatter"),
        "x": _FIELD,
        "y": Shape("a field, or an array of them", lambda value: _FIELD.fits(value) or _FIELDS.fits(value)),
        "scale": _one_of("linear", "log"),
        "baseline": optional(_FIELD),
    },
    "table": {"columns": _FIELDS, "key": optional(TEXT)},
    "metrics": {"metrics": _FIELDS},
    "board": {"key": TEXT, "status": TEXT, "columns": TEXTS, "cardTitle": optional(TEXT), "detail": optional(_FIELDS)},
}


class Artifacts:
    def __init__(self, journal: Journal, past: PastRun, limits: Limits) -> None:
        self._journal = journal
        self._limits = limits
        self._kinds: dict[str, str] = {}
        self._dashboards: dict[str, Dashboard] = {}
        self._primary: str | None = None
        self._versions: Counter[str] = Counter()
        self._published: dict[int, dict[str, Any]] = {}
        self._fed: dict[str, Position] = {}
        for n, document in past.documents.items():
            self._add(n, document)
        self.handlers: list[Handler] = [Instant(MARKDOWN, self._markdown), Instant(FILE, self._file)]

    def declare(self, body: dict[str, Any]) -> Dashboard | None:
        """A dashboard's event, or None if it says nothing new."""
        kind, name, given = str(body.get("kind")), body.get("id"), body.get("spec")
        try:
            if kind not in _SPECS or not isinstance(given, dict):
                raise ValueError("its spec must be an object.")
            titles = sift(given, _TITLES)
            declared = Dashboard(str(name), kind, sift(given, _SPECS[kind]), given.get("primary") is True, **titles)
            self._admit(name, kind, declared.primary)
        except (ValueError, CallFailed) as error:
            raise ScriptFault(
                "ArtifactInvalid", f"The {kind} {shorten(encode(name), 80)} cannot be declared: {error}"
            ) from None
        if self._dashboards.get(declared.id) == declared:
            return None
        self._dashboards[declared.id] = declared
        self._register(declared)
        return declared

    def feed(self, name: Any, position: Position) -> None:
        """A dashboard may be declared after its first report, so only the end can tell that it never was."""
        self._fed.setdefault(_checked(name), position)

    def check_all_declared(self) -> None:
        for name, position in self._fed.items():
            if name not in self._dashboards:
                advice = "Declare it with artifact.table, board, chart or metrics."
                raise ScriptFault(
                    "ArtifactInvalid", f'A report went to "{name}", which is not a dashboard. {advice}', position
                )

    def _markdown(self, call: Call[MarkdownArgs], run: Serving) -> dict[str, Any]:
        def content() -> bytes:
            if len(data := utf8(call.args["content"])) > (cap := self._limits.artifact_markdown_bytes):
                advice = "Shorten it, or write it to a file and use artifact.file."
                raise CallFailed(
                    "ArtifactTooLarge", f"The markdown is over {size(cap)} (artifact_markdown_bytes). {advice}"
                )
            return data

        return self._publish(call.n, call.args, "markdown", "text/markdown", content)

    def _file(self, call: Call[FileArgs], run: Serving) -> dict[str, Any]:
        path = call.args["path"]

        def content() -> bytes:
            try:
                return run.place.read(path, cap := self._limits.artifact_file_bytes)
            except CallFailed as error:
                if error.code != "WorldReadCapExceeded":
                    raise
                advice = "Compress it, or leave it in the workspace and report its path."
                raise CallFailed(
                    "ArtifactTooLarge", f"{path} is over {size(cap)} (artifact_file_bytes). {advice}"
                ) from None

        content_type = call.args.get("contentType") or mimetypes.guess_type(path)[0]
        return self._publish(call.n, call.args, "file", content_type or "application/octet-stream", content, path)

    def _publish(
        self,
        n: int,
        args: DocumentArgs,
        kind: str,
        content_type: str,
        content: Callable[[], bytes],
        path: str | None = None,
    ) -> dict[str, Any]:
        if n not in self._published:  # It may have been stored just before a crash.
            self._admit(name := args["id"], kind, primary := args.get("primary", False))
            if self._versions[name] >= self._limits.artifact_versions:
                limit = f"{self._limits.artifact_versions} versions (artifact_versions)"
                raise CallFailed("ArtifactCapExceeded", f'"{name}" already has {limit}. Use a dashboard for progress.')
            data = content()
            document = Document(
                id=name,
                kind=kind,
                version=self._versions[name] + 1,
                content_type=content_type,
                bytes=len(data),
                blob=self._journal.put(data),
                path=path,
                title=args.get("title"),
                description=args.get("description"),
                primary=primary,
            )
            self._journal.append(document, n)
            self._add(n, document)
        return self._published[n]

    def _admit(self, given: Any, kind: str, primary: bool) -> None:
        name = _checked(given)
        if self._kinds.get(name, kind) != kind:
            raise ScriptFault(
                "ArtifactInvalid", f'"{name}" is already a {self._kinds[name]}. Give this {kind} another id.'
            )
        if primary and self._primary not in (None, name):
            raise ScriptFault(
                "ArtifactInvalid", f'"{self._primary}" is already primary. Drop `primary` from it or from "{name}".'
            )
        if name not in self._kinds and len(self._kinds) >= self._limits.artifact_ids:
            limit = f"{self._limits.artifact_ids} artifacts (artifact_ids)"
            raise CallFailed(
                "ArtifactCapExceeded", f"The run already has {limit}. Combine some, or report to one table."
            )

    def _register(self, artifact: Dashboard | Document) -> None:
        self._kinds[artifact.id] = artifact.kind
        if artifact.primary:
            self._primary = artifact.id

    def _add(self, n: int, document: Document) -> None:
        self._register(document)
        self._versions[document.id] = document.version
        self._published[n] = {"id": document.id, "version": document.version}


def _checked(name: Any) -> str:
    if not (isinstance(name, str) and _ID.fullmatch(name)):
        advice = "Use 1 to 64 letters, digits, dots, dashes or underscores."
        raise ScriptFault("ArtifactInvalid", f"{shorten(encode(name), 80)} is not an artifact id. {advice}")
    return name
