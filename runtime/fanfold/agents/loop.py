"""fanfold's own loop: each turn is one request to a model, and its tool calls are run here."""

from __future__ import annotations

from dataclasses import replace

from fanfold.agents import prompts
from fanfold.agents.asking import REJECTED, Ask
from fanfold.contract.entries import Replied
from fanfold.contract.usage import Spend
from fanfold.models.prices import Terms
from fanfold.models.protocol import Block, Overflow, Rejected, Request

_COMPACT_AT = 0.75


class OwnAsk(Ask):
    def _is_outgrown(self) -> bool:
        """Tools cannot change within a conversation."""
        talk = self.conversation
        return talk.speaker == self.choice.speaker and (_names(talk.tools) != _names(self.tools) or self._is_full())

    async def _make_room(self, *, fits: bool) -> None:
        await self._compact(fits=fits)

    async def _take_turn(self) -> None:
        talk = self.conversation
        self._check_progress()
        if talk.speaker != self.choice.speaker:
            self._hand_over(self._terms.context_tokens, self._offered())
        outgrown = self._is_full() or _names(talk.tools) != _names(self._offered())
        if outgrown and len(talk.messages) > 1 and talk.ask.stop_reason is None:
            await self._compact(fits=True)
        tokens = 0

        def spent(model: str, spend: Spend) -> None:
            nonlocal tokens
            # A server tool's turn counts its input once for every search, which says nothing of the context.
            tokens = 0 if spend.searches else spend.tokens
            self.meter.spent(model, spend)

        request = self._request(talk.tools, talk.messages, talk.shares_opening)
        request = replace(request, answer_schema=self.schema if talk.ask.reminders else None)
        try:
            turn, self.cached = await self.gateway.reply(self.choice, request, replace(self.meter, spent=spent))
        except Overflow as overflow:
            self._check_shortenable(overflow)
            return await self._compact(fits=False, refusal=str(overflow))
        except Rejected as rejection:
            return self._add(Replied([], REJECTED, 0, str(rejection)))
        why = (turn.why or "the API gave no category") if turn.stop_reason == "refusal" else ""
        return self._add(Replied(turn.content, turn.stop_reason, tokens, why))

    async def _compact(self, *, fits: bool, refusal: str = "") -> None:
        """Starts a new conversation from the agent's own account of this one."""
        talk = self.conversation
        ask = {"type": "text", "text": prompts.SUMMARISE}
        room = self._terms.context_tokens
        requests = [
            self._request([], [{"role": "user", "content": [{"type": "text", "text": talk.as_text(length)}, ask]}])
            for length in (room, room // 8)
        ]
        # Asking within the conversation reads it from the cache, at a fraction of the price.
        if fits and not talk.waiting_searches():
            requests.insert(0, self._request(talk.tools, [*talk.messages, {"role": "user", "content": [ask]}]))
        for request in requests:
            try:
                turn, _ = await self.gateway.reply(self.choice, request, self.meter)
            except Rejected:
                continue
            account = "".join(block["text"] for block in turn.content if block["type"] == "text").strip()
            if account and turn.stop_reason in ("end_turn", "max_tokens"):  # Not a tool call, nor a refusal.
                break
        else:
            account = ""
        recap = prompts.recap(account or talk.as_text(room // 16), talk.ask.prompted, refusal)
        self._open(self._offered(), recap, *self._task())

    @property
    def _terms(self) -> Terms:
        return self.gateway.prices[self.choice.name]

    def _offered(self) -> list[Block]:
        """The API counts searches by request, not by ask, so an agent that goes over its allowance loses the tool."""
        searches = self.conversation.ask.searches
        return [tool for tool in self.tools if searches <= tool.get("max_uses", searches)]

    def _is_full(self) -> bool:
        return self.conversation.tokens > _COMPACT_AT * self._terms.context_tokens

    def _request(self, tools: list[Block], messages: list[Block], shares_opening: bool = False) -> Request:
        talk, room = self.conversation, self._terms.output_tokens
        sent = talk.system, tools, list(messages), shares_opening
        return Request(self.choice.model, self.effort, room, *sent, self.agent, self.text, talk.ask.turns)


def _names(tools: list[Block]) -> list[tuple[str, int | None]]:
    return [(tool["name"], tool.get("max_uses")) for tool in tools]
