"""When an agent that reports every tool call had one going. What changes at other times is someone else's doing."""

from __future__ import annotations

import math
import re
import time

from fanfold.agents.external.fields import at, object_at, text_at
from fanfold.contract.entries import Json

_SLACK_SECONDS = 1
"""A report comes a little after its command has started."""
_DETACHES = re.compile(r"(?<![&>|])&(?![&>])|\b(?:nohup|setsid|disown|tmux|screen)\b")


class Activity:
    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._ended: dict[str, float] = {}

    def hear(self, message: Json) -> None:
        """As soon as it arrives."""
        if key := text_at(news := object_at(message, "params", "update"), "toolCallId"):
            self._began.setdefault(key, time.time())
            if at(news, "rawInput", "run_in_background") or _DETACHES.search(text_at(news, "rawInput", "command")):
                self._ended[key] = math.inf
            elif news.get("status") in ("completed", "failed"):
                self._ended.setdefault(key, time.time())

    def was_idle(self, moment: float) -> bool:
        spans = [(began, self._ended.get(key, math.inf)) for key, began in self._began.items()]
        spans.append((time.time(), math.inf))  # A report may be on its way.
        return not any(began - _SLACK_SECONDS <= moment <= ended + _SLACK_SECONDS for began, ended in spans)
