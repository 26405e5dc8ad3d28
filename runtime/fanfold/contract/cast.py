"""The models that a run may use, as far as can be told before it starts."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from fanfold.contract.program import COMPUTED, Program
from fanfold.contract.providers import Choice
from fanfold.contract.settings import Settings

_QUOTED = re.compile(r"""["'`]([\w.:/@-]+)""")


@dataclass(frozen=True)
class Cast:
    routes: dict[str, str] = field(default_factory=dict)
    """By a model's name as it was written: its provider's, which for Claude is empty."""
    sure: tuple[str, ...] = ()
    """Those of them that it plainly uses."""

    def external(self, choose: Callable[[str], Choice]) -> tuple[str, ...]:
        """The only external agents that the run may start, since its approval names these."""
        return tuple(dict.fromkeys(one.via for one in map(choose, self.routes) if one.is_external))


def cast_of(
    program: Program, args: Mapping[str, Any], settings: Settings, routes: Mapping[str, str] = MappingProxyType({})
) -> Cast:
    """`routes` are those of a stored run, which hold over today's settings."""

    def via(name: str) -> str:
        return routes.get(name, settings.choose(name).via)

    if not program.has_agents:
        return Cast()
    named, perhaps = [name for name in program.models if name != COMPUTED], []
    if COMPUTED in program.models:
        given = (one for value in args.values() for one in (value if isinstance(value, list) else [value]))
        words = (one for one in given if isinstance(one, str) and len(one.split()) == 1)
        named += [word for word in words if word in settings.models or via(word)]
        perhaps = list(filter(via, _QUOTED.findall(program.code + json.dumps([args, program.schemas]))))
    sure = [*[settings.model] * (program.uses_default or not (named or perhaps)), *named]
    names = [*sure, *perhaps, *[settings.model] * (COMPUTED in program.models)]
    return Cast({name: via(name) for name in names}, tuple(dict.fromkeys(sure)))
