"""Questions that wait for whoever started the run. Their answers arrive through the journal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anyio

from fanfold.contract.calls import Call
from fanfold.contract.entries import Answer, Question
from fanfold.journal import Journal
from fanfold.replay.history import History
from fanfold.replay.past import PastRun


class Questions:
    def __init__(self, journal: Journal, past: PastRun, history: History, on_wait: Callable[[], None]) -> None:
        self._journal = journal
        self._run_id = past.id
        self._on_wait = on_wait
        self._ids = {question.key: question.id for _, question in past.questions}
        self._answers = {name: answer.value for name, (_, answer) in past.answers.items()}
        self._inherited = {
            question.key: answer.value
            for run in history.runs.values()
            for _, question, _, answer in run.unused_answers()
        }
        self.waiting: dict[str, anyio.Event] = {}

    async def put(
        self, call: Call[Any], text: str, schema: dict[str, Any] | None, within_call: str, hole: str | None
    ) -> Any:
        key = f"{call.id}/{within_call}"
        if key not in self._ids:
            if call.continues and key in self._inherited:
                return self._inherited[key]
            self._ids[key] = f"{self._run_id}.q{len(self._ids) + 1}"
            self._journal.store(Question(self._ids[key], key, text, schema, hole), call.n)
        if (name := self._ids[key]) not in self._answers:
            answered = self.waiting[name] = anyio.Event()
            self._on_wait()
            try:
                await answered.wait()
            finally:
                self.waiting.pop(name, None)
        return self._answers[name]

    def answered(self, answer: Answer) -> None:
        self._answers.setdefault(answer.id, answer.value)
        if waiter := self.waiting.pop(answer.id, None):
            waiter.set()
