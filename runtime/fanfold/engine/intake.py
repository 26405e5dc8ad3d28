"""Turns what a script says into calls and journaled notes, and holds it to the rules that the checker also applies."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import dataclass
from typing import Any

from fanfold.contract.calls import WORKSPACE, Call
from fanfold.contract.entries import EntryType
from fanfold.contract.errors import ScriptFault
from fanfold.contract.limits import size
from fanfold.contract.program import TOOL_LEVELS
from fanfold.contract.values import digest, encode, json_size, shorten
from fanfold.engine import arguments
from fanfold.engine.artifacts import Artifacts
from fanfold.engine.job import Job
from fanfold.sandbox import Message, malformed

_TITLE = 2000
_UNMATCHED = ("timeoutMs", "custom")
_NAME_FIELDS = ("id", "path", "question", "pattern", "base", "name", "filter")


@dataclass
class _Agent:
    persona: dict[str, Any]
    place: str
    key: str
    """Hashes its persona and all its asks so far, so that an ask matches only after the same ones."""


class Intake:
    def __init__(self, job: Job, artifacts: Artifacts) -> None:
        self._job = job
        self._limits = job.settings.limits
        self._artifacts = artifacts
        self._agents: list[_Agent] = []
        self._names: set[str] = set()
        self._keys: Counter[str] = Counter()
        self._calls = self._notes = self._counted = self._reports = self._reported_bytes = self._noted_bytes = 0

    def position(self, site: int | None) -> tuple[int | None, int | None]:
        line, column, _ = self._site(site)
        return line, column

    def _site(self, site: int | None) -> list[Any]:
        sites = self._job.program.sites
        return sites[site] if site is not None and 0 <= site < len(sites) else [None, None, None]

    def call(self, message: Message) -> Call:
        """A call whose arguments do not fit comes back with just `invalid` in its `args`."""
        kind = message.kind
        if kind not in arguments.CALLS:
            raise malformed()
        self._count()
        self._calls += 1
        line, column, schema = self._site(message.site)
        if (phase := message.phase) and len(phase) > _TITLE:  # Every call of a phase repeats its title.
            phase = shorten(phase, _TITLE)
        call = Call(self._calls, kind, "", {}, "", phase=phase, line=line, column=column)
        try:
            call.args = args = arguments.sift(message.body, arguments.CALLS[kind])
        except ValueError as error:
            call.args = {"invalid": f"{kind}: {error}"}
            call.key = digest([kind, call.args])
        else:
            self._check_allowed(call)
            if kind in ("ask", "askUser") and schema is not None:
                args["schema"] = self._job.program.schemas[schema]
            call.place = args.pop("worktree", WORKSPACE)
            if kind == "ask":
                self._add_to_agent(call, self._agent(message))
            elif kind in ("verify.account", "verify.sequel", "verify.clock"):  # Each is about its agent's latest ask.
                agent = self._agent(message)
                call.name, call.place, call.key = agent.persona["name"], agent.place, digest([kind, agent.key, args])
                args["of"] = agent.persona["index"]
            else:
                call.name = _name(call)
                matched = (
                    {"once": args["once"]} if "once" in args else {k: v for k, v in args.items() if k not in _UNMATCHED}
                )
                call.key = digest([kind, call.place, matched])
        call.nth = self._keys[call.key] = self._keys[call.key] + 1
        return call

    def _add_to_agent(self, call: Call, agent: _Agent) -> None:
        call.key = agent.key = digest([agent.key, call.args["text"], call.args.get("schema")])
        call.args["agent"], call.place = agent.persona, agent.place
        call.name = agent.persona["name"] or f"(agent {agent.persona['index'] + 1})"

    def _agent(self, message: Message) -> _Agent:
        index = message.body.get("agent")
        if type(index) is not int or not 0 <= index < len(self._agents):
            raise malformed()
        return self._agents[index]

    def _check_allowed(self, call: Call) -> None:
        needs = self._job.program.needs
        if self._job.mode == "snippet" and call.kind.startswith(("ask", "artifact", "worktree", "verify")):
            raise ScriptFault("ScriptError", "A snippet has no agents, questions or artifacts. Run it as a workflow.")
        if call.kind == "run" and call.args["cmd"] not in needs.commands:
            raise _unapproved(
                f"The command {shorten(call.args['cmd'], 200)!r}", "Name it as a string literal, with no cast."
            )
        if call.kind.startswith("worktree") and not needs.worktrees:
            raise _unapproved("Making worktrees", "Call `worktree` directly, with no cast.")
        if call.kind == "verify.restore" and needs.tools == "none":
            raise malformed()
        if call.kind == "write" and not needs.writes:
            raise _unapproved("Writing files", "Call `files.write` directly, with no cast.")

    def note(self, message: Message) -> None:
        body = message.body
        if message.type != "report":
            self._count_note(body)
        match message.type:
            case "agent":
                self._start_agent(body)
            case "log":
                self._keep("log", {"message": str(body.get("message"))})
            case "phase":
                self._keep("phase", {"name": shorten(str(body.get("name")), _TITLE)})
            case "report":
                self._report(message)
            case "verification":
                if type(body.get("id")) is not int or not isinstance(body.get("name"), str):
                    raise malformed()
                self._keep("verification", body)
            case "dashboard":
                if declared := self._artifacts.declare(body):
                    self._keep("dashboard", declared)
            case _:
                raise malformed()

    def _start_agent(self, body: dict[str, Any]) -> None:
        try:
            given = arguments.sift(body, arguments.PERSONA)
        except ValueError as error:
            raise ScriptFault("ScriptError", f"agent: {error}") from None
        name, system, tools = given.get("name", ""), given.get("system", ""), given.get("tools", "full")
        if name in self._names:
            advice = "Give each its own name, such as `reviewer-${i}`, or create one before the loop and ask it again."
            raise ScriptFault(
                "DuplicateAgentName", f'This run already has an agent named "{shorten(name, 200)}". {advice}'
            )
        if TOOL_LEVELS.index(tools) > TOOL_LEVELS.index(self._job.program.needs.tools):
            raise _unapproved(f'An agent with "{tools}" tools', "Give its persona with no cast.")
        if name:
            self._names.add(name)
        index, place = len(self._agents), given.pop("worktree", WORKSPACE)
        persona = {**given, "index": index, "name": name, "system": system, "tools": tools}
        # An unnamed agent is known by its run, so it matches nothing in any other.
        self._agents.append(_Agent(persona, place, digest([name or [self._job.id, index], system, tools, place])))

    def _report(self, message: Message) -> None:
        limits, item, target = self._limits, message.body.get("item"), message.body.get("artifact")
        self._reports += 1
        self._reported_bytes += (length := json_size(item))
        if length > limits.report_bytes:
            over = f"A report of {size(length)} is over {size(limits.report_bytes)} (report_bytes)."
        elif self._reports > limits.reports:
            over = f"The run has made {limits.reports:,} reports (reports)."
        elif self._reported_bytes > limits.reports_total_bytes:
            over = f"The run's reports come to over {size(limits.reports_total_bytes)} (reports_total_bytes)."
        else:
            if target is not None:
                self._artifacts.feed(target, self.position(message.site))
            return self._keep("report", {"item": item, "artifact": target})
        raise ScriptFault("ReportCapExceeded", f"{over} Report summaries, and publish the rest with `artifact.file`.")

    def _keep(self, type: EntryType, data: dict[str, Any]) -> None:
        self._notes += 1
        if self._notes > self._job.record.notes:  # A replay says the same things in the same order.
            self._job.journal.append(type, data)

    def _count_note(self, body: dict[str, Any]) -> None:
        """Log lines have an allowance, so that they cannot fill the disk."""
        self._count()
        self._noted_bytes += len(encode(body))
        if self._noted_bytes > (cap := self._limits.log_bytes):
            over = f"The run's log lines, phases and agents come to over {size(cap)} (log_bytes)."
            raise ScriptFault("CallLimit", f"{over} Log less, and write long text to a file.")

    def _count(self) -> None:
        self._counted += 1
        if self._counted > self._limits.calls:
            advice = "Look for an endless loop, or do more in each call."
            raise ScriptFault(
                "CallLimit", f"The run has made {self._limits.calls:,} calls and log lines (calls). {advice}"
            )


def _unapproved(what: str, advice: str) -> ScriptFault:
    return ScriptFault("CommandNotApproved", f"{what} was not among what this run was approved for. {advice}")


def _name(call: Call) -> str:
    if call.kind == "run":
        return shorten(shlex.join([call.args["cmd"], *call.args["args"]]), 2000)
    if call.kind == "sleep":
        return f"{call.args['ms']} ms"
    for field in _NAME_FIELDS:
        if field in call.args:
            return shorten(call.args[field], 2000)
    return shorten(call.place or call.kind, 2000)
