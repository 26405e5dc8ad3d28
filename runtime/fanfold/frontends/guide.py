"""The authoring guide: the sections of guide.md, and the API's declarations."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold import assets
from fanfold.contract.errors import Refused
from fanfold.contract.values import shorten

if TYPE_CHECKING:
    from fanfold.host.scripts import Desk


def declarations(desk: Desk) -> str:
    """The script API, with what this installation adds to it."""
    servers = ", ".join(f'"{name}"' for name in desk.surroundings.servers)
    added = [desk.declarations, f"// The MCP servers that a persona's `uses` can name: {servers}\n" * bool(servers)]
    return "\n".join([assets.path("workflow.d.ts").read_text(encoding="utf-8"), *filter(None, added)])


def read(topic: str | None, desk: Desk) -> str:
    title, *sections = re.split(r"(?m)^(?=## )", Path(__file__).with_name("guide.md").read_text(encoding="utf-8"))
    topics = {section.split()[1].lower(): section for section in sections}
    topics["api"] = f"## API\n\n```d.ts\n{declarations(desk)}```\n"
    wanted = (topic or "all").strip().lower()
    if wanted == "all":
        return title + "".join(section.rstrip() + "\n\n" for section in topics.values()).rstrip()
    if wanted not in topics:
        raise Refused("NotFound", f"The guide has no topic {shorten(wanted, 80)!r}. Choose from: {', '.join(topics)}.")
    return topics[wanted].rstrip()
