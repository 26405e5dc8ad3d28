"""What fanfold itself says to an agent, apart from its tools' descriptions and results."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fanfold.contract.program import Tools

_ROLE = """\
You are one agent in an automated workflow. A script sends you tasks and acts on what you return; no person reads \
along, so do each task fully and do not ask for confirmation. Use `escalate` only for a decision that you cannot make \
or find out yourself. Say what you really did and observed, and say plainly what you could not do or did not check.

When a task comes with a JSON Schema, finish it by calling `submit_result`. Otherwise your last message is the \
result, and the script receives it word for word."""

_ACCESS = {
    "none": "You have no access to files or commands.",
    "readonly": "You can look at the files of a workspace but cannot change them. Paths are relative to it.",
    "full": (
        "You work on the files of a workspace, and paths are relative to it. Other agents may be working there too: "
        "change only what your task calls for, and do not commit, reset or discard changes unless it says so."
    ),
}

REMINDER = "You have not called `submit_result`. Call it now, with a value that fits the schema."
REMINDER_OR_JSON = "You have not called `submit_result`. Call it now, or reply with only your answer, as JSON."
SILENT = "Your message was empty, and the script would receive it so. Give your answer now."
IDLE = (
    "Your last turns have brought nothing new: they repeated earlier calls, or met the same results. A few more like "
    "them will end this task as failed. Try something different, or answer now and say what stands in your way. To "
    "wait for something, use one shell command that loops until it has happened."
)
ALL_THOUGHT = (
    "Your turn reached the limit on its length with nothing new to show, and that will soon end this task as failed. "
    "Think less at a time, and take one small step now."
)
CUT_OFF = "Your message was cut off. Go on from where it stopped, in smaller steps."
NOT_RUN = "Not run: the message that held this call was cut off or the task was ended."
UNKNOWN = (
    "The run was interrupted while this call was in flight, so its outcome is unknown: it may have done all, "
    "part or none of its work. Check before you repeat it."
)
LEFT_OFF = "The task above ended with no result. Your next task follows; go back to that one only if it says so."
WITHDRAWN = (
    "A task before this one could not be processed, and has been taken out of this conversation. Any changes that you "
    "made for it are still in the files."
)
BROKEN_OFF = "An earlier attempt at this task was broken off. Any changes that it made are still in the files."
SEARCHES_SPENT = "\n\n[You have used all the web searches allowed for this task. Go on without searching.]"
REVISE = (
    "You have already worked on the task above, and your changes are still in the files. But other files have changed "
    "since, and some of your tool calls would now go differently, as shown below. Confirm your work or revise it, keep "
    "any edits that others have made, and then answer again in full. What you left in $TMPDIR is gone, and what you "
    "built may be out of date."
)
INTERRUPTED = (
    "You were interrupted. A tool call that was in flight may have done all, part or none of its work, so check before "
    "you repeat it. Go on from where you were, and do not redo what is done. This is what you were last sent:"
)
PASSED_ON = "Your question has been passed on. End your turn now, with no more calls. The answer is your next message."
ACCEPTED = "Your result has been accepted. End your turn now, with no more calls."
STILL_RUNNING = "[left running]"
SUMMARISE = (
    "This conversation is about to be replaced by your own account of it. Write that account now, as plain text and "
    "with no tool calls: what you were asked and answered, what you learned, the files you changed, what you tried "
    "that failed, and what is left to do. Keep exact names, paths and figures."
)


def system(persona: str, tools: Tools) -> str:
    return "\n\n".join(part for part in (_ROLE, _ACCESS[tools], persona.strip()) if part)


def task(text: str, schema: dict[str, Any] | None) -> list[str]:
    if schema is None:
        return [text]
    shape = json.dumps(schema, ensure_ascii=False)
    return [text, f"When you are done, call `submit_result` with a `result` that fits this JSON Schema:\n{shape}"]


def recap(account: str, unfinished: bool, refusal: str) -> str:
    account += f"\n\nIt could not go on because the API refused it: {refusal}" if refusal else ""
    then = "Your current task follows; part of it is done already." if unfinished else "Your next task follows."
    return f"The earlier part of this conversation was replaced by this account of it:\n\n{account}\n\n{then}"


def answered(answer: str) -> str:
    return f"This is the answer to your question. Go on with your task.\n\n{answer}"


def done_before(result: str | None) -> str:
    how = "It was cut short, and its outcome is unknown." if result is None else f"It gave:\n{result}"
    lead = "Not repeated: this very call was made in an earlier run of this workflow. If it must happen a second time"
    return f"{lead}, or if its result may be out of date, make it again: that goes through. {how}"


def elsewhere(workspace: str) -> str:
    return f"The workspace is not the folder that you were started in. Run every command in {workspace}"


MOVED = "The files that you work on have moved."


def moved(former: list[str], now: str) -> str:
    return (
        f"{MOVED} They are now in {now}, which is also your shell's folder. Paths under {' or '.join(former)} "
        "lead to where they were before, so use the new path, or a relative one."
    )


def bounds(only: list[str] | None) -> str:
    """Follows a worker's task. It is no part of what the ask matches on, so a new `only` costs no new ask."""
    return f"\n\nChanges to anything but these are put back before the check: {', '.join(only)}" if only else ""


def instructions(files: Mapping[str, str], room: int) -> str:
    """`room` is the characters that each file may take."""
    parts = [
        f"<file path={json.dumps(path, ensure_ascii=False)}>\n{text[:room]}\n</file>"
        + "\nThat is only its start. The file has the rest." * (len(text) > room)
        for path, text in files.items()
    ]
    lead = (
        "The repository gives these instructions to those who work in it. Follow them, unless your own instructions or "
        "your task say otherwise. A folder further down may have such a file of its own."
    )
    return "\n\n".join([lead, *parts]) if parts else ""
