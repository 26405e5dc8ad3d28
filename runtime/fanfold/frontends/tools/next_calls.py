"""The "Next:" line that ends a reply about a run. Each call in it is written out, and works as it stands."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from fanfold.contract.entries import Started
from fanfold.views import obstacles
from fanfold.views.run_view import RunView

_WAIT_SECONDS = 50  # Many clients give up on a call after 60.
_MOST_REDONE = 50


def to_wait(run_id: str) -> str:
    return _call("GetWorkflowRun", run_id=run_id, wait_seconds=_WAIT_SECONDS)


def after_plan(summary: dict[str, Any]) -> str:
    if summary["status"] != "planned" or summary["error"]:
        return "Next: put that right, and repeat this call."
    return "Next: to go ahead, repeat this call without `plan`. `keep` and `redo` override these decisions."


def _call(tool: str, **given: Any) -> str:
    return f"{tool} {json.dumps(given, ensure_ascii=False)}"


@dataclass(frozen=True)
class Position:
    """Where a stored run stands. `summary` is not reworded: the flags in its messages say what gets past them."""

    summary: dict[str, Any]
    view: RunView
    rehearsed: dict[str, Any]

    @property
    def header(self) -> Started:
        return self.view.header

    def next_step(self) -> str:
        status, questions = self.summary["status"], self.summary["questions"]
        if status in ("completed", "errored"):
            return f"Next: {self._after_completing() if status == 'completed' else self._after_failing()}"
        step = f"call {to_wait(self.header.run_id)}, or do other work meanwhile."
        if status == "stopped":
            step = self._after_stopping()
        if questions and self.summary["stopReason"] != "superseded":
            if questions[0]["hole"] is not None:
                fill = _call(
                    "FillWorkflowHole",
                    run_id=self.header.run_id,
                    hole_id=questions[0]["id"],
                    wait_seconds=_WAIT_SECONDS,
                )
                return f'Next: call {fill} with the `script` of its body. Section "script" shows the code around it.'
            answer = _call("ResolveWorkflowQuestion", question_id=questions[0]["id"])
            others = ", and likewise for the others" * (len(questions) > 1)
            step = f"call {answer} with your `answer` (ask your user if it is their decision){others}. Then {step}"
        return f"Next: {step}"

    def _resume(self, **more: Any) -> str:
        return _call("ResumeWorkflowRun", run_id=self.header.run_id, **more, wait_seconds=_WAIT_SECONDS)

    def _amend(self, *, for_real: bool = False, **more: Any) -> str:
        given = {**self.rehearsed, "dry_run": self.header.dry_run and not for_real, **more}
        given = {name: value for name, value in given.items() if value}
        return _call("AmendWorkflow", run_id=self.header.run_id, **given, wait_seconds=_WAIT_SECONDS)

    def _after_failing(self) -> str:
        if self.header.dry_run:
            return (
                f"call {self._amend()} with the fixed `script`, to rehearse again. If only a made-up answer caused "
                f"this, {self._amend(for_real=True)} runs it for real."
            )
        return (
            f"call {self._amend()} with the fixed `script`. It reuses the finished work, which CreateWorkflow would "
            "pay for again."
        )

    def _after_stopping(self) -> str:
        reason, message, error = self.summary["stopReason"], self.summary["message"] or "", self.summary["error"]
        if reason == "superseded":
            successor = re.match(r"Run (\w+)", message)
            return f"call {to_wait(successor[1] if successor else 'last')}, for the run that took its place."
        if (redo := obstacles.only_by_amend(self.summary)) is not None:
            return f"call {self._amend(redo=redo)}, which reuses the finished work. A resume would stop here again."
        if reason == "budget":
            if raised := obstacles.higher_budgets(self.summary, self.view):
                return f"ask your user whether to spend more, and how much. Then call, say, {self._resume(**raised)}."
            return (
                f"if only made-up answers kept it going, {self._amend(for_real=True)} runs it for real. Otherwise call "
                f"{self._amend()} with the fixed `script`."
            )
        if doubt := obstacles.in_doubt(self.summary):
            return (
                f"find out whether that command took effect. If it did, call {self._resume(assume_done=[doubt])}; "
                f"if not, {self._resume(redo=[doubt])}."
            )
        if reason == "provider" or error:
            return f"tell your user the cause. When it is put right, call {self._resume()}."
        return f"if it should go on, call {self._resume()}, which repeats no finished work."

    def _after_completing(self) -> str:
        summary, run_id = self.summary, self.header.run_id
        if self.header.dry_run:
            return (
                f"if the shape is right, {self._amend(for_real=True)} runs it for real. This result is made up: do "
                "not report it."
            )
        if summary["failedVerifications"]:
            return (
                "a verification did not pass, so do not report that work as done. Say so, or call "
                f"{self._amend()} with a `script` that gives it more attempts or a better task."
            )
        if doubts := [call["doubt"] or "" for call in summary["calls"] if call["unchecked"]]:
            redo = [found[1] for doubt in doubts if (found := re.search(r"amend with --redo (\S+)\.", doubt))]
            rewind = any("--rewind" in doubt for doubt in doubts)
            some = f"the first {_MOST_REDONE}" if redo[_MOST_REDONE:] else "them"
            again = f", or run {some} again with {self._amend(redo=redo[:_MOST_REDONE], rewind=rewind)}"
            return (
                "do not report the unchecked calls' results as current. Say that they may be out of date"
                f"{again * bool(redo or rewind)}."
            )
        if failed := next((call for call in summary["calls"] if call["state"] == "failed"), None):
            read = _call("GetWorkflowRun", run_id=run_id, call=failed["id"])
            return (
                f"mention the failed calls when you report. {read} shows what happened in one, and {self._amend()} "
                "retries them and reuses the rest."
            )
        if artifacts := sorted(summary["artifacts"], key=lambda artifact: not artifact["primary"]):
            read = _call("GetWorkflowArtifact", run_id=run_id, id=artifacts[0]["id"])
            return f"report the result. {read} reads an artifact."
        return "report the result."
