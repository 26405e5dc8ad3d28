"""The calls that take time: asks, questions, holes, commands, sleeps and inner workflows."""

import shlex
from typing import Any, Literal, NotRequired, TypedDict

from fanfold.contract.kinds.traits import (
    NO_EFFECT,
    Attempt,
    Effect,
    Kind,
    Need,
    Pretence,
    Reach,
    Role,
    Rule,
    Sight,
    Ties,
    all_arguments,
    blind,
    nothing,
    untied,
)
from fanfold.contract.lineup import EFFORTS, Effort
from fanfold.contract.program import TOOL_LEVELS, Tools
from fanfold.contract.shapes import (
    BOOLEAN,
    NUMBER,
    OBJECT,
    PLACE,
    POSITIVE,
    TEXT,
    TEXTS,
    WORDS,
    Shape,
    is_number,
    optional,
)
from fanfold.contract.values import shorten


class Persona(TypedDict):
    index: int
    name: str
    system: str
    tools: Tools
    model: NotRequired[str]
    effort: NotRequired[Effort]
    webSearch: NotRequired[float]
    uses: NotRequired[list[str]]
    marks: NotRequired[dict[str, object]]


class AskArgs(TypedDict):
    agent: Persona
    text: str
    timeoutMs: NotRequired[float]
    schema: NotRequired[dict[str, Any]]
    check: NotRequired[Attempt]
    watch: NotRequired[list[str]]
    protect: NotRequired[list[str]]
    only: NotRequired[list[str]]
    judged: NotRequired[list[str]]


class QuestionArgs(TypedDict):
    question: str
    schema: NotRequired[dict[str, Any]]


class HoleArgs(TypedDict):
    name: str
    prompt: NotRequired[str]
    schema: NotRequired[dict[str, Any]]


class RunArgs(TypedDict):
    cmd: str
    args: list[str]
    timeoutMs: NotRequired[float]
    output: NotRequired[Literal["full", "discard"] | dict[str, float]]
    cwd: NotRequired[str]
    env: NotRequired[dict[str, str]]
    stdin: NotRequired[str]
    once: NotRequired[str]
    check: NotRequired[Attempt]
    custom: NotRequired[Attempt]


class WorkflowArgs(TypedDict):
    name: str
    marks: dict[str, object]


class SleepArgs(TypedDict):
    ms: float


SILENT_SUCCESS = {"exitCode": 0, "stdout": "", "stderr": ""}

PERSONA = {
    "worktree": PLACE,
    "name": optional(TEXT),
    "system": optional(TEXT),
    "tools": optional(Shape('"full", "readonly" or "none"', lambda value: value in ("full", "readonly", "none"))),
    "model": optional(WORDS),
    "effort": optional(Shape(f"one of {', '.join(EFFORTS)}", lambda value: value in EFFORTS)),
    "webSearch": optional(Shape("a number from 0", lambda value: is_number(value) and value >= 0)),
    "uses": optional(TEXTS),
    "alike": optional(BOOLEAN),
    "marks": optional(OBJECT),
}
ATTEMPT = Shape(
    "a check", lambda v: isinstance(v, dict) and isinstance(v.get("name"), str) and type(v.get("attempt")) is int
)
_ENVIRONMENT = Shape("an object of strings", lambda value: isinstance(value, dict) and TEXTS.fits(list(value.values())))


def exit_code(value: Any) -> int:
    """Of the value of a call whose rule is COMMAND."""
    return int(value["exitCode"])


def was_signalled(value: Any) -> bool:
    """A shell reports a child's death by signal N as 128 + N, and so does the warden."""
    return 128 < exit_code(value) <= 128 + 64


def tools_need(tools: Tools) -> Need:
    what, advice = f'An agent with "{tools}" tools', "Give its persona with no cast."
    return Need(what, advice, lambda may: TOOL_LEVELS.index(tools) <= TOOL_LEVELS.index(may.tools))


def use_need(name: str) -> Need:
    what, advice = f"An agent that uses {shorten(name, 200)!r}", "Write that name out in the script, with no cast."
    return Need(what, advice, lambda may: name in may.uses)


def _is_output(value: Any) -> bool:
    return value in ("full", "discard") or (
        isinstance(value, dict) and is_number(value.get("tail")) and value["tail"] >= 0
    )


def _ask_ties(args: AskArgs) -> Ties:
    tools = args["agent"]["tools"]
    return Ties(
        agent=args["agent"]["index"],
        anonymous=not args["agent"]["name"],
        marks=args["agent"].get("marks"),
        read_only=tools == "readonly" or (tools == "none" and not args["agent"].get("uses")),
        works_on=args.get("check"),
        watch=args.get("watch", ()),
        protect=args.get("protect", ()),
        only=args.get("only"),
    )


def _command_match(args: RunArgs) -> object:
    if "once" in args:
        return {"once": args["once"]}
    return {name: value for name, value in args.items() if name not in ("timeoutMs", "custom")}


def _command_ties(args: RunArgs) -> Ties:
    if "once" not in args:
        return Ties(checks=args.get("check"), custom=args.get("custom"))
    particulars = {name: args.get(name) or None for name in ("cmd", "args", "cwd", "env", "stdin")}
    return Ties(once=args["once"], particulars=particulars, custom=args.get("custom"))


def _command_need(args: RunArgs) -> Need:
    what, advice = f"The command {shorten(args['cmd'], 200)!r}", "Name it as a string literal, with no cast."
    return Need(what, advice, lambda may: args["cmd"] in may.commands)


ASK: Kind[AskArgs] = Kind(
    name="ask",
    shapes={
        "text": WORDS,
        "timeoutMs": optional(POSITIVE),
        "schema": optional(OBJECT),
        "check": optional(ATTEMPT),
        "watch": optional(TEXTS),
        "protect": optional(TEXTS),
        "only": optional(TEXTS),
        "judged": optional(TEXTS),
    },
    label=lambda args: args["agent"]["name"] or f"(agent {args['agent']['index'] + 1})",
    matches_on=lambda args: [args["text"], args.get("schema")],
    needs=lambda args: tools_need(args["agent"]["tools"]),
    effect=Effect(Reach.TOOLS),
    pretend=Pretence(sample=True, counted=True),
    reuse=Rule.ASK,
    sees=lambda args: Sight(texts=[args["text"], args["agent"]["system"]], judged=args.get("judged", ())),
    ties=_ask_ties,
    role=Role.ASKS,
    typed=True,
    in_snippet=False,
    uses_files=True,
)

ASK_USER: Kind[QuestionArgs] = Kind(
    name="askUser",
    shapes={"question": WORDS},
    label=lambda args: args["question"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=Pretence(sample=True, counted=True),
    reuse=Rule.QUESTION,
    sees=lambda args: Sight(texts=[args["question"]]),
    ties=untied,
    role=Role.NONE,
    typed=True,
    in_snippet=False,
    uses_files=True,
)

HOLE: Kind[HoleArgs] = Kind(
    name="hole",
    shapes={"name": WORDS, "prompt": optional(TEXT)},
    label=lambda args: args["name"],
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=Pretence(sample=True, counted=True),
    reuse=Rule.QUESTION,
    sees=lambda args: Sight(texts=[args.get("prompt", "")]),
    ties=untied,
    role=Role.NONE,
    typed=True,
    in_snippet=False,
    uses_files=True,
)

RUN: Kind[RunArgs] = Kind(
    name="run",
    shapes={
        "cmd": TEXT,
        "args": TEXTS,
        "timeoutMs": optional(POSITIVE),
        "output": optional(Shape('"full", "discard" or { tail: bytes }', _is_output)),
        "cwd": optional(TEXT),
        "env": optional(_ENVIRONMENT),
        "stdin": optional(TEXT),
        "once": optional(WORDS),
        "worktree": PLACE,
        "check": optional(ATTEMPT),
        "custom": optional(ATTEMPT),
    },
    label=lambda args: shlex.join([args["cmd"], *args["args"]]),
    matches_on=_command_match,
    needs=_command_need,
    effect=Effect(Reach.PROCESS, lambda args: "\n".join(args["args"])),
    pretend=Pretence(SILENT_SUCCESS, counted=True, otherwise={"exitCode": 1, "stdout": "", "stderr": "failed"}),
    reuse=Rule.COMMAND,
    sees=lambda args: Sight(texts=[args["cmd"], *args["args"]], cwd=args.get("cwd", "")),
    ties=_command_ties,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=True,
)

SLEEP: Kind[SleepArgs] = Kind(
    name="sleep",
    shapes={"ms": NUMBER},
    label=lambda args: f"{args['ms']} ms",
    matches_on=all_arguments,
    needs=nothing,
    effect=NO_EFFECT,
    pretend=Pretence(),
    reuse=Rule.TIMER,
    sees=blind,
    ties=untied,
    role=Role.NONE,
    typed=False,
    in_snippet=True,
    uses_files=False,
)

WORKFLOW: Kind[WorkflowArgs] = Kind(
    name="workflow",
    shapes={"name": WORDS, "marks": OBJECT},
    label=lambda args: args["name"],
    matches_on=lambda args: args["name"],
    needs=nothing,
    effect=NO_EFFECT,
    pretend=None,
    reuse=Rule.GLANCE,
    sees=blind,
    ties=lambda args: Ties(marks=args["marks"]),
    role=Role.NONE,
    typed=False,
    in_snippet=False,
    uses_files=False,
)
"""The start of an inner workflow. Its value says which invocation that is, and is the same in every run of a chain."""

ALL = (ASK, ASK_USER, HOLE, RUN, SLEEP, WORKFLOW)
