"""What can be told of a command from its words and from its complaints."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fanfold.workspace import leftovers

_INSTALL = re.compile(
    r"\s*(?:cd \S+ && )?(?:\S*/)?(?:(?:p?npm|yarn|bun) (?:ci|i|install)|(?:python[\d.]* -m |uv )?pip[\d.]* install"
    r"|(?:uv|pdm) sync|(?:poetry|bundle|composer) install|cargo fetch|go mod download)(?: [^;&|<>`$\n]*)?"
    r"(?: ?2>&1)?(?: ?\| ?(?:tail|head)[\w -]*)?\s*"
)
_MANIFEST = re.compile(
    r"(?:^|/)(?:package(?:-lock)?\.json|pnpm-[\w-]+\.yaml|\.(?:npm|yarn)rc[\w.]*|pyproject\.toml|setup\.(?:py|cfg)"
    r"|[\w-]*(?:requirements|constraints)[\w./-]*\.(?:txt|in)|[\w.-]+\.lockb?|Gemfile|composer\.json|Cargo\.toml"
    r"|go\.(?:mod|sum))\Z"
)
_SEARCH = re.compile(r"(?<![\w.-])(?:[ef]?grep|rg|ag|find|fd|du)(?![\w.-])")
_LISTING = re.compile(r"(?<![\w.-])(?:ls|tree)(?![\w.-])")
_GIT = re.compile(r"(?<![\w.-])git(?![\w.-])")
_CLIENT = re.compile(r"(?<![\w./-])(?:curl|wget|nc|ssh|scp|gh|docker|kubectl|psql|mysql|redis-cli)(?![\w./-])")
_NO_NETWORK = re.compile(
    r"network is unreachable|name resolution|resolve host|service not known|getaddrinfo|connection refused"
    r"|(?:failed to|couldn't|could not|cannot) connect|\bE(?:NOTFOUND|AI_AGAIN|NETUNREACH|CONNREFUSED)\b",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"read-only file|permission denied|not permitted|\bE(?:ROFS|ACCES|PERM)\b", re.IGNORECASE)
_PATH = re.compile(r"[\w./@+-]+")


def only_installs(text: str) -> bool:
    return _INSTALL.fullmatch(text) is not None


def manifests(paths: Iterable[str]) -> list[str]:
    """Those that say what is to be installed."""
    return sorted(filter(_MANIFEST.search, paths))


def searches(text: str) -> bool:
    return _SEARCH.search(text) is not None


def lists(text: str) -> bool:
    return searches(text) or _LISTING.search(text) is not None


def uses_git(text: str) -> bool:
    return _GIT.search(text) is not None


def obstacle(text: str, new_lines: Iterable[str]) -> str:
    """What a command that went otherwise in the copy was kept from, if its words or its complaints say."""
    said = "\n".join(new_lines)
    if _NO_NETWORK.search(said) or _CLIENT.search(text):
        return "it needs the network"
    return "it needs to reach outside the copy" if _REFUSED.search(said) else ""


def lists_a_cache(line: str) -> bool:
    """As a listing or a search does. Caches come and go, and no copy has the same ones."""
    words = _PATH.findall(line.partition(":")[0] if " " not in line.partition(":")[0] else line)
    return bool(words) and (leftovers.is_cache(words[-1]) or "/.git/" in f"/{words[-1]}")


def lists_the_installed(line: str) -> bool:
    return any(map(leftovers.is_remade, _PATH.findall(line[:500])))
