"""Questions that wait for whoever started the run. Their answers arrive through the journal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anyio

from fanfold.contract.calls import Call
from fanfold.engine.job import Job
from fanfold.replay.record import Record


class Questions:
    def __init__(self, job: Job, on_wait: Callable[[], None]) -> None:
        self._job = job
        self._on_wait = on_wait
        self._ids = {entry.data["key"]: entry.data["id"] for entry in job.record.others if entry.type == "question"}
        self._answers = {
            entry.data["id"]: entry.data["value"] for entry in reversed(job.record.others) if entry.type == "answer"
        }
        self._inherited = {
            key: value for record in job.history.records.values() for key, value in _unused(record).items()
        }
        self.waiting: dict[str, anyio.Event] = {}

    async def put(self, call: Call, text: str, schema: dict[str, Any] | None = None, tool_use: str = "") -> Any:
        key = f"{call.id}/{tool_use}"
        if key not in self._ids:
            if key in self._inherited:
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


def _unused(record: Record) -> dict[str, Any]:
    """Answers given to a stopped run that was then amended, not resumed."""
    keys = {
        e.data["id"]: e.data["key"]
        for e in record.others
        if e.type == "question" and not record.calls[e.call or 0].outcome
    }
    return {
        keys[e.data["id"]]: e.data["value"]
        for e in reversed(record.others)
        if e.type == "answer" and e.data["id"] in keys
    }
