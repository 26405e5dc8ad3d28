"""A dashboard as CSV, in which nothing is a formula to a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from typing import Any

from fanfold.views.dashboards import ArtifactView, cell, heading

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?%?", re.ASCII)
# Spreadsheets trim a cell before they look at it, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff\u200b]*[-+=@\uff0d\uff0b\uff1d\uff20]")


def as_csv(dashboard: ArtifactView) -> str:
    sheet = io.StringIO()
    rows = [[heading(column) for column in dashboard.fields()], *dashboard.rows()]
    # All text is quoted, so that where the separator is a semicolon or a tab, none in a cell begins another.
    csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return sheet.getvalue()


def _inert(value: Any) -> Any:
    if type(value) in (int, float):
        return value
    text = cell(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
