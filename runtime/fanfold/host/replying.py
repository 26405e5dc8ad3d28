"""Gives a stored run the answer to one of its questions, from any process."""

from __future__ import annotations

import json
from typing import Any

from fanfold.agents.answers import judge
from fanfold.contract.entries import Answer
from fanfold.contract.errors import Refused
from fanfold.contract.program import CODE_ONLY
from fanfold.contract.values import encode, parse_json, shorten
from fanfold.host.reader import Reader
from fanfold.views.run_view import RunView


def answer(reader: Reader, question_id: str, given: Any) -> None:
    """For a typed question, text is parsed as JSON. Raises Refused, unless this is the answer that the run gets."""
    view = reader.refresh()
    if question := next((q for q in view.questions if _is_named(q.id, question_id)), None):
        if question.schema == CODE_ONLY:
            advice = "Fill it with FillWorkflowHole, or give it a body in the script and amend."
            raise Refused("InvalidArgument", f"No JSON value is of the type of the hole {question.hole!r}. {advice}")
        reader.journal.store(Answer(question.id, value := _typed(question.schema, given)))
        if encode(reader.refresh().answers[question.id]) == encode(value):  # Another process may have come first.
            return
    problem = f"Run {reader.stored.id} has no unanswered question {shorten(question_id, 80)!r}."
    raise Refused("NotFound", f"{problem} {_instead(view, question_id)}")


def _is_named(question: str, given: str) -> bool:
    return given in (question, question.partition(".")[2])


def _instead(view: RunView, question_id: str) -> str:
    waiting = ", ".join(question.id for question in view.questions[:20])
    others = f"Waiting: {waiting}." if waiting else "None is waiting."
    for question, value in view.answers.items():
        if _is_named(question, question_id):
            first = shorten(json.dumps(value, ensure_ascii=False), 200)
            return f"It was already answered with {first}, and that answer stands. {others}"
    return others


def _typed(schema: dict[str, Any] | None, given: Any) -> Any:
    try:
        value = parse_json(json.dumps(given))
    except (TypeError, ValueError) as error:
        raise Refused("InvalidArgument", f"The answer must be text or a JSON value: {error}.") from error
    if schema is None:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    malformed = None
    try:
        readings = [parse_json(value), value] if isinstance(value, str) else [value]
    except ValueError as error:
        readings = [value]  # `yes` will do for `"yes" | "no"`, with no quotes.
        if value.lstrip().startswith(("{", "[", '"')) or not _takes_text(schema):
            malformed = f"it is not valid JSON: {error}"
    verdicts = [judge(schema, reading) for reading in readings]
    for value, problems in verdicts:
        if not problems:
            return _exact(value)
    why = malformed or "; ".join(problem.replace("result", "answer", 1) for problem in verdicts[0][1])
    shape = shorten(json.dumps(schema, ensure_ascii=False), 2000)
    raise Refused("InvalidArgument", f"The answer does not fit ({why}). Answer again, with JSON that fits {shape}")


def _exact(value: Any) -> Any:
    def whole(digits: str) -> None:
        if float(digits) != int(digits):
            advice = "Answer again, with a smaller one."
            raise Refused("InvalidArgument", f"A script's numbers cannot hold {shorten(digits, 40)} exactly. {advice}")

    json.loads(encode(value), parse_int=whole)
    return value


def _takes_text(schema: dict[str, Any]) -> bool:
    listed = [*schema.get("enum", ()), schema.get("const")]
    is_text = "string" in schema.get("type", ()) or any(isinstance(option, str) for option in listed)
    return is_text or any(map(_takes_text, schema.get("anyOf", ())))
