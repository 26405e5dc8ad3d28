"""Before a run is approved: whether the providers that it will use can work, and what they cannot do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fanfold.agents.external.probing import Probed, probe
from fanfold.contract.approval import ApprovalRequest
from fanfold.contract.errors import Halt, Refused
from fanfold.contract.lineup import release
from fanfold.contract.providers import CLAUDE, Choice
from fanfold.contract.settings import Settings
from fanfold.journal import StateFolder
from fanfold.models.gateway import Gateway


class Outlook(NamedTuple):
    external: tuple[str, ...] = ()
    """The external agents that no earlier run of the chain had."""
    caveats: tuple[str, ...] = ()

    def added_to(self, wanted: ApprovalRequest) -> ApprovalRequest:
        return replace(wanted, external=self.external, caveats=self.caveats)


@dataclass
class Readiness:
    gateway: Gateway
    state: StateFolder
    _probed: dict[str, Probed] = field(default_factory=dict)

    async def check(
        self, used: Iterable[str], before: Iterable[str], settings: Settings, *, searches: bool = False
    ) -> Outlook:
        """Raises Refused. The providers of the models `before` are left alone, since all their work may be reused."""
        known = {self.gateway.choose(name).via for name in before}
        new = [one for one in dict.fromkeys(map(self.gateway.choose, used)) if one.via not in known]
        caveats = [gap for choice in new for gap in await self.prepare(choice, settings)]
        if searches and (blind := sorted({one.via for one in new if one.provider.api.startswith("openai")})):
            caveats.append(f"Agents on {' and '.join(blind)} cannot search the web, whatever their persona allows.")
        caveats += filter(None, (hint(choice, settings).strip() for choice in new))
        return Outlook(tuple(dict.fromkeys(one.via for one in new if one.is_external)), tuple(dict.fromkeys(caveats)))

    async def prepare(self, choice: Choice, settings: Settings) -> list[str]:
        """Gives what it cannot do. Raises Refused."""
        try:
            if choice.is_external:
                return (await self.probed(choice, settings)).gaps
            if choice.provider is not CLAUDE and not choice.model:
                raise Refused("InvalidArgument", f"{choice.name} names no model. Write it as {choice.via}:MODEL.")
            await self.gateway.model(choice).prepare()
        except Halt as halt:
            raise Refused("NoCredentials", halt.message + hint(choice, settings)) from halt
        return []

    async def probed(self, choice: Choice, settings: Settings) -> Probed:
        """Raises Halt."""
        if choice.name not in self._probed:
            self._probed[choice.name] = await probe(choice, settings, self.state.home)
        return self._probed[choice.name]


def hint(choice: Choice, settings: Settings) -> str:
    """For a name that goes to Claude, and may have been meant for another provider."""
    name, colon, _ = choice.name.partition(":")
    if choice.via or release(choice.model):
        return ""
    if name in settings.providers:
        return f" The name {name} goes to Claude. For the provider of that name, write {name}: or {name}:MODEL."
    return f" The name {choice.name} goes to Claude, since config.toml has no [providers.{name}]." * bool(colon)
