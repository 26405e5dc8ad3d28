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
_FIELD = re.compile(r"(?m)^(\w+):(.*(?:\n(?:[ \t#-].*|$))*)")
_WORD = re.compile(r"[\w*][\w*.:/@-]*(?:\[\w+\]|\([^)]*\))?")
_EDITORS = ("MultiEdit", "NotebookEdit")
_ALIASES = {"opusplan": "opus", "default": "inherit"} | {name: name for name in ("haiku", "sonnet", "opus", "inherit")}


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
    def words(key: str) -> list[str]:
        return _WORD.findall(fields.get(key, ""))

    tools, barred = words("tools"), words("disallowedTools")
    if [word.lower() for word in tools[:1]] == ["all"]:
        tools, barred = ["*"], barred + (tools[tools.index("except") + 1 :] if "except" in tools else [])
    if "plan" in words("permissionMode"):
        barred += ["Edit", "Write", "Bash"]
    model, bracket, suffix = next(iter(words("model")), "").partition("[")
    kind = {
        "system": system,
        "disallowedTools": barred,
        "model": _ALIASES.get(model.lower(), model) + bracket + suffix,
        "isolation": "worktree" if "worktree" in words("isolation") else None,
        "effort": next((word for word in words("effort") if word in EFFORTS), None),
    }
    listed = {"tools": ["Edit" if tool.partition("(")[0] in _EDITORS else tool for tool in tools if tool not in barred]}
    return {key: value for key, value in kind.items() if value} | (listed if "tools" in fields else {})
