"""Tells an agent where its files are, if its conversation knows them by a path that they had before a move."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fanfold.agents import prompts
from fanfold.agents.conversation import Conversation
from fanfold.workspace.copying.remapping import mention


def due(talk: Conversation, address: str) -> str | None:
    """What to say, unless that is the last that it has heard of the matter."""
    former = {path for home in talk.homes for path in home} - {path for home in talk.homes[-1:] for path in home}
    if not former:
        return None
    texts, pattern = list(_texts([talk.system, talk.messages])), re.compile(mention(*former, *talk.homes[-1]))
    named = sorted(former & {path for text in texts for path in pattern.findall(text)})
    told = [text for text in texts if text.startswith(prompts.MOVED)]
    return note if named and told[-1:] != [note := prompts.moved(named, address)] else None


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
