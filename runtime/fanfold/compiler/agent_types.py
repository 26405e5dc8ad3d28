"""The kinds of agent that `agentType` can name: Claude Code's own, and those in `.claude/agents`."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from fanfold.compiler.surroundings import Surroundings
from fanfold.contract.errors import Refused
from fanfold.contract.lineup import EFFORTS

_LOOKING = ["Read", "WebSearch"]
BUILT_IN: dict[str, dict[str, Any]] = {
    "general-purpose": {},
    "claude": {},
    "Explore": {"system": "You search a codebase, and report what you find with paths and lines.", "tools": _LOOKING},
    "Plan": {"system": "You study a codebase, and plan a change to it step by step.", "tools": _LOOKING},
}
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# Claude Code takes front matter that is not YAML, such as a description with colons in it. So it is read by lines.
_FIELD = re.compile(r"(?m)^(\w+):(.*(?:\n[ \t-].*)*)")
_WORD = re.compile(r"[\w*][\w*.:/@-]*(?:\[\w+\]|\([^)]*\))?")


def find(around: Surroundings) -> dict[str, dict[str, Any]]:
    """By name, as the prelude takes them. The nearest counts, and a file's own `name` before the file's."""
    named: dict[str, dict[str, Any]] = {}
    filed: dict[str, dict[str, Any]] = {}
    for path in (path for folder in around.agent_folders for path in sorted(folder.rglob("*.md"))):
        with suppress(Refused):
            if around.has(path) and (parts := _PARTS.match(around.read(path))):
                fields = {key: re.sub(r"(?m)\s#.*", "", value).strip() for key, value in _FIELD.findall(parts[1])}
                filed.setdefault(path.stem, kind := _kind(fields, parts[2].strip()))
                named.setdefault(fields.get("name", "").strip("\"'") or path.stem, kind)
    return BUILT_IN | filed | named


def _kind(fields: dict[str, str], system: str) -> dict[str, Any]:
    words = {key: _WORD.findall(fields.get(key, "")) for key in ("tools", "disallowedTools", "model", "effort")}
    kind = {
        "system": system,
        "tools": words["tools"],
        "disallowedTools": words["disallowedTools"],
        "model": next(iter(words["model"]), None),
        "effort": next((word for word in words["effort"] if word in EFFORTS), None),
    }
    return {key: value for key, value in kind.items() if value}
