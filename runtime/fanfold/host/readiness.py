"""Before a run is approved: whether the providers that it will use can work, and what they cannot do."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from fanfold.contract.approval import ApprovalRequest
from fanfold.contract.cast import Cast
from fanfold.contract.errors import Halt, Refused
from fanfold.contract.lineup import release
from fanfold.contract.providers import CLAUDE, Choice
from fanfold.contract.settings import Settings
from fanfold.journal import StateFolder
from fanfold.models.gateway import Gateway

if TYPE_CHECKING:
    from fanfold.agents.external.probing import Probed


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
        self, cast: Cast, before: Cast, settings: Settings, *, searches: bool = False, needs_claude: bool = True
    ) -> Outlook:
        """Raises Refused. What the run `before` was sure to use is left alone, since all its work may be reused."""
        for name in cast.routes.keys() - settings.models.keys():
            if (via := before.routes.get(name)) and not cast.routes[name]:
                advice = "Define it in your config.toml again, or name another model."
                raise Refused("NoCredentials", f"The model {name} went to {via}, and would now go to Claude. {advice}")
        known = {before.routes[name] for name in before.sure} | (set() if needs_claude else {""})
        new = [one for one in dict.fromkeys(map(self.gateway.choose, cast.sure)) if one.via not in known]
        caveats = [gap for choice in new for gap in await self.prepare(choice, settings)]
        if searches and (blind := sorted({one.via for one in new if one.provider.api.startswith("openai")})):
            caveats.append(f"Agents on {' and '.join(blind)} cannot search the web, whatever their persona allows.")
        caveats += filter(None, (_hint(choice, settings) for choice in new))
        external = {*cast.external(self.gateway.choose)} - {*before.routes.values()}
        return Outlook(tuple(sorted(external)), tuple(dict.fromkeys(caveats)))

    async def prepare(self, choice: Choice, settings: Settings) -> list[str]:
        """Gives what it cannot do. Raises Refused."""
        try:
            if choice.is_external:
                return (await self.probed(choice, settings)).gaps
            if choice.provider is not CLAUDE and not choice.model:
                raise Refused("InvalidArgument", f"{choice.name} names no model. Write it as {choice.via}:MODEL.")
            await self.gateway.model(choice).prepare()
        except Halt as halt:
            odd = f"The name {choice.name} goes to Claude: it is no alias, nor PROVIDER:MODEL."
            why = "" if choice.via or release(choice.model) else _hint(choice, settings) or odd
            raise Refused("NoCredentials", f"{halt.message} {why}".strip()) from halt
        return []

    async def probed(self, choice: Choice, settings: Settings) -> Probed:
        """Raises Halt."""
        from fanfold.agents.external.probing import probe

        if choice.name not in self._probed:
            self._probed[choice.name] = await probe(choice, settings, self.state.for_agents)
        return self._probed[choice.name]


def _hint(choice: Choice, settings: Settings) -> str:
    """For a name that goes to Claude, and looks meant for another provider."""
    name, colon, _ = choice.name.partition(":")
    if choice.via or release(choice.model):
        return ""
    if name in settings.providers:
        return f"The name {name} goes to Claude. For the provider of that name, write {name}: or {name}:MODEL."
    return f"The name {choice.name} goes to Claude, since config.toml has no [providers.{name}]." * bool(colon)
