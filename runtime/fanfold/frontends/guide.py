"""The authoring guide: the sections of guide.md, and the API's declarations."""

from __future__ import annotations

import re
from pathlib import Path

from fanfold import assets
from fanfold.contract.errors import Refused
from fanfold.contract.values import shorten


def read(topic: str | None = None) -> str:
    title, *sections = re.split(r"(?m)^(?=## )", Path(__file__).with_name("guide.md").read_text(encoding="utf-8"))
    topics = {section.split()[1].lower(): section for section in sections}
    topics["api"] = f"## API\n\n```d.ts\n{assets.path('workflow.d.ts').read_text(encoding='utf-8')}```\n"
    wanted = (topic or "all").strip().lower()
    if wanted == "all":
        return title + "".join(section.rstrip() + "\n\n" for section in topics.values()).rstrip()
    if wanted not in topics:
        raise Refused("NotFound", f"The guide has no topic {shorten(wanted, 80)!r}. Choose from: {', '.join(topics)}.")
    return topics[wanted].rstrip()
