"""Tells an agent where its files are, if its conversation knows them by a path that they had before a move."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from fanfold.agents import prompts
from fanfold.agents.conversation import Conversation
from fanfold.models.protocol import Block
from fanfold.workspace.copying.remapping import Remapping, mention
from fanfold.workspace.place import Place

_WITH_PATHS = ("command", "path", "pattern", "glob")


def due(talk: Conversation, address: str) -> str | None:
    """What to say, unless that is the last that it has heard of the matter."""
    former = {path for home in talk.homes for path in home} - {path for home in talk.homes[-1:] for path in home}
    if not former:
        return None
    texts, pattern = list(_texts([talk.system, talk.messages])), re.compile(mention(*former, *talk.homes[-1]))
    named = sorted(former & {path for text in texts for path in pattern.findall(text)})
    told = [text for text in texts if text.startswith(prompts.MOVED)]
    return note if named and told[-1:] != [note := prompts.moved(named, address)] else None


def led_here(use: Block, talk: Conversation, place: Place, *, predates_move: bool) -> Block:
    """A call of a file tool or the shell, with the present path of its files. It may be from an earlier run."""
    homes = talk.homes if predates_move else []
    moved = Remapping({Path(was): Path(now) for home in homes for was, now in zip(home, homes[-1], strict=True)})
    if not isinstance(given := use["input"], dict):
        return use
    named = {key: text for key, text in given.items() if key in _WITH_PATHS and isinstance(text, str)}
    return {**use, "input": given | {key: place.led_here(moved(text)) for key, text in named.items()}}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
