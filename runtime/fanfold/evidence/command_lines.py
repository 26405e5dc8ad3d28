"""What can be told of a command from its words and from its complaints."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise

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
_TELLS_BY_1 = re.compile(r"(?:^|[;&|\n])\s*(?:git\s+)?(?:[ef]?grep|rg|diff|test|\[)\s")
_GIT = re.compile(r"(?<![\w.-])git(?![\w.-])")
_MOVES = re.compile(r"\b(?:commit|checkout|switch|merge|rebase|cherry-pick|revert|am)\b")
_CLIENT = re.compile(r"(?<![\w./-])(?:curl|wget|nc|ssh|scp|gh|docker|kubectl|psql|mysql|redis-cli)(?![\w./-])")
_NO_NETWORK = re.compile(
    r"network is unreachable|name resolution|resolve host|service not known|getaddrinfo|connection refused"
    r"|(?:failed to|couldn't|could not|cannot) connect|\bE(?:NOTFOUND|AI_AGAIN|NETUNREACH|CONNREFUSED)\b",
    re.IGNORECASE,
)
_REFUSED = re.compile(r"read-only file|permission denied|not permitted|\bE(?:ROFS|ACCES|PERM)\b", re.IGNORECASE)
_HIDING = re.compile(r">\s*/dev/null|2>&1?\s*[|-]|\|\||\$\?|&>|\|&")
_OUTCOME = re.compile(r"\b(?:pass|fail|err|ok\b|skip|succe|exit|offline|unreach|time[d ]?\s?out)", re.IGNORECASE)
_RANGE = re.compile(r"[\w~^}]\.\.(?![/\s.])|[\w~^}]\.\.\.|\w\.\.(?:\s|$)")
_MODE = re.compile(r"(?P<mode>[-dl](?:[-r][-w][-xsStT]){3})[.+@]? ")
_LONG_LISTING = re.compile(rf"{_MODE.pattern} *\d+ (?P<owner>\S+) +\S+ +(?P<size>[\d.,]+\w?) ")
_BLOCKS = re.compile(r"total [\d.,]+\w?")
_TRACKING = re.compile(r'Your branch |and have \d+ and \d+ different commits|  \(use "git (?:pull|push)"')
_AHEAD = re.compile(r"\A(## \S+) \[(?:ahead|behind) .*")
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


def tells_by_1(text: str) -> bool:
    """Whether an exit code of 1 may be its finding, and no failure."""
    return bool(_TELLS_BY_1.search(text))


def uses_git(text: str) -> bool:
    return _GIT.search(text) is not None


def moves_head(text: str) -> bool:
    return uses_git(text) and _MOVES.search(text) is not None


def clears_away(text: str) -> bool:
    return re.search(r"\b(?:rm|mv|clean)\b", text) is not None


def obstacle(text: str, new_lines: Iterable[str]) -> str:
    """What a command that went otherwise in the copy was kept from, if its words or its complaints say."""
    said = "\n".join(new_lines)
    if _NO_NETWORK.search(said) or _CLIENT.search(text):
        return "it needs the network"
    return "it needs a write, a socket or a right that the copy refuses" if _REFUSED.search(said) else ""


def may_hide_complaints(text: str) -> bool:
    return _HIDING.search(text) is not None


def tells_an_outcome(line: str) -> bool:
    return _OUTCOME.search(line) is not None


def names_a_range(text: str) -> bool:
    """Of commits, as in `git diff main...HEAD`."""
    return uses_git(text) and _RANGE.search(text) is not None


def uses_temporary_files(text: str) -> bool:
    return "tmp" in text.lower()


def without_bookkeeping(line: str) -> str:
    """A line of `ls -l`, less what the file system keeps for itself: counts of links and blocks, a folder's size."""
    if found := _LONG_LISTING.match(line):
        return f"{found['mode']} {found['owner']} {'' if line[0] == 'd' else found['size']} {line[found.end() :]}"
    return "total" if _BLOCKS.fullmatch(line) else line


def without_tracking(lines: Iterable[str]) -> list[str]:
    """The lines of `git status`, less how far the branch is from its upstream, which any push or pull alters."""
    pairs = pairwise(["", *lines])  # An empty line follows those, and a branch with no upstream has neither.
    return [_AHEAD.sub(r"\1", line) for above, line in pairs if not _TRACKING.match(line or above)]


def is_long_listing(line: str) -> bool:
    return _MODE.match(line) is not None


def lists_what_is_remade(line: str) -> bool:
    """Caches come and go, and a real copy only links to what is installed."""
    return any(leftovers.is_remade(word) or "/.git/" in f"/{word}" for word in _PATH.findall(line[:500]))
