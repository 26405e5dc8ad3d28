"""Questions that wait for whoever started the run. Their answers arrive through the journal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anyio

from fanfold.contract.calls import Call
from fanfold.engine.job import Job


class Questions:
    def __init__(self, job: Job, on_wait: Callable[[], None]) -> None:
        self._job = job
        self._on_wait = on_wait
        self._ids = {entry.data["key"]: entry.data["id"] for entry in job.record.others if entry.type == "question"}
        self._answers = {
            entry.data["id"]: entry.data["value"] for entry in reversed(job.record.others) if entry.type == "answer"
        }
        self._inherited = {
            question.data["key"]: answer.data["value"]
            for record in job.history.records.values()
            for question, answer in record.unused_answers()
        }
        self.waiting: dict[str, anyio.Event] = {}

    async def put(self, call: Call, text: str, schema: dict[str, Any] | None = None, tool_use: str = "") -> Any:
        key = f"{call.id}/{tool_use}"
        if key not in self._ids:
            if call.continues and key in self._inherited:
                return self._inherited[key]
            self._ids[key] = f"{self._job.id}.q{len(self._ids) + 1}"
            question = {"id": self._ids[key], "key": key, "question": text, "schema": schema}
            self._job.journal.record("question", question, call.n)
        if (name := self._ids[key]) not in self._answers:
            answered = self.waiting[name] = anyio.Event()
            self._on_wait()
            try:
                await answered.wait()
            finally:
                self.waiting.pop(name, None)
        return self._answers[name]

    def answered(self, answer: dict[str, Any]) -> None:
        self._answers.setdefault(answer["id"], answer["value"])
        if waiter := self.waiting.pop(answer["id"], None):
            waiter.set()
