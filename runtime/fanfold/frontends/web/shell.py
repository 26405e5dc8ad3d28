"""The one HTML file that holds the app, and the policy that keeps it off the network."""

from __future__ import annotations

import base64
import hashlib
import html
from collections.abc import Iterable
from typing import Any

from fanfold import assets
from fanfold.contract.values import encode, printable

_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E%3Cpath d='M2 18 7 6l5 12 5-12"
    " 5 12' fill='none' stroke='%235b5bd6' stroke-width='3' stroke-linejoin='round' "
    "stroke-linecap='round'/%3E%3C/svg%3E"
)


class Shell:
    def __init__(self, *, live: bool) -> None:
        # After `<!--`, an HTML parser may read past the end of a script.
        self._script = assets.path("web.js").read_text("utf-8").replace("<!--", r"\x3C!--")
        self._style = assets.path("web.css").read_text("utf-8")
        self._licenses = assets.path("licenses/web-LICENSES.txt").read_text("utf-8").replace("--", "- -")
        digest = base64.b64encode(hashlib.sha256(self._script.encode()).digest()).decode()
        # The frame of an HTML artifact inherits this policy, and needs its own inline styles.
        self.policy = (
            f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; "
            "base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * live
        )

    def html(self, title: str, data: Iterable[tuple[str, Any]] = ()) -> str:
        """Each piece of `data` is an element of its own, which the app parses only when it is wanted."""
        islands = "".join(
            f'<script type="application/json" id="{html.escape(f"data:{name}")}">{_inert(value)}</script>\n'
            for name, value in data
        )
        return (
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{self.policy}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            '<meta name="referrer" content="no-referrer">\n'
            '<meta http-equiv="x-dns-prefetch-control" content="off">\n'
            f"<title>{html.escape(printable(title, one_line=True))}</title>\n"
            f'<link rel="icon" href="{_ICON}">\n<style>{self._style}</style>\n</head>\n<body>\n'
            '<noscript>This page needs JavaScript.</noscript>\n<div id="app"></div>\n'
            f"{islands}<script>{self._script}</script>\n<!--\n{self._licenses}\n-->\n</body>\n</html>\n"
        )


def _inert(value: Any) -> str:
    return encode(value).replace("<", r"\u003c")
