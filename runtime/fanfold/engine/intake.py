"""Turns what a script says into calls and journaled notes, and holds it to the rules that the checker also applies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from fanfold.contract.calls import WORKSPACE, Call, invalid
from fanfold.contract.diagnostics import Position
from fanfold.contract.entries import Fact, Log, Notice, Phase, Report, Verification
from fanfold.contract.errors import ScriptFault
from fanfold.contract.kinds import KINDS
from fanfold.contract.kinds.of_work import PERSONA, tools_need, use_need
from fanfold.contract.kinds.traits import Need, Role
from fanfold.contract.limits import Limits, size
from fanfold.contract.program import Program
from fanfold.contract.shapes import sift
from fanfold.contract.values import digest, encode, json_size, shorten
from fanfold.engine.artifacts import Artifacts
from fanfold.engine.moves import Moves, in_texts
from fanfold.journal import Journal
from fanfold.replay.pairing import Pairing
from fanfold.replay.past import PastRun
from fanfold.sandbox import Message, malformed
from fanfold.tracing import Tracing

_TITLE = 2000
_MOST_NOTICES = 100


@dataclass
class _Agent:
    persona: dict[str, Any]
    place: str
    keys: list[str]
    """Hashes its persona and all its asks so far, so that an ask matches only after the same ones.

    Before its first ask there is one for each spelling of its persona.
    """


class Intake:
    def __init__(
        self,
        journal: Journal,
        past: PastRun,
        pairing: Pairing,
        program: Program,
        artifacts: Artifacts,
        limits: Limits,
        on_verification: Callable[[Verification], None],
        tracing: Tracing,
        *,
        snippet: bool,
    ) -> None:
        self._journal = journal
        self._past = past
        self._pairing = pairing
        self._moves = Moves(past.header.homes)
        self._program = program
        self._artifacts = artifacts
        self._limits = limits
        self._on_verification = on_verification
        self._tracing = tracing
        self._snippet = snippet
        self._agents: list[_Agent] = []
        self._names: set[str] = set()
        self._notices: set[str] = set()
        self.made = 0
        """How many calls the script has made."""
        self._notes = self._counted = self._reports = self._reported_bytes = self._noted_bytes = 0

    def call(self, message: Message) -> Call[Any]:
        """A call whose arguments do not fit comes back with a `problem`, and can only fail."""
        if (kind := KINDS.get(message.kind)) is None:
            raise malformed()
        self._count()
        phase = shorten(message.phase, _TITLE) if message.phase else None  # Every call of a phase repeats its title.
        call = Call(self.made + 1, kind, "", {}, "", 1, WORKSPACE, phase, self._program.position(message.site))
        try:
            call.args = sift(message.body, kind.shapes)
        except ValueError as error:
            call.kind, call.args = invalid(kind.name, str(error))
            call.key = digest([kind.name, call.args])
        else:
            if self._snippet and not kind.in_snippet:
                raise ScriptFault(
                    "ScriptError", "A snippet has no agents, questions or artifacts. Run it as a workflow."
                )
            if kind.typed and (schema := self._program.schema(message.site)) is not None:
                call.args.setdefault("schema", schema)
            if kind.role is Role.NONE:
                self._identify(call)
            else:
                self._identify_by_agent(call, self._agent(message))
            self._require(kind.needs(call.args))
        self.made += 1
        if taken_by := self._pairing.number(call):
            text = (
                f"A new call of {call.name} came first, and was taken for the one that the earlier run made. "
                f"To have it run as itself, amend with --redo {taken_by}."
            )
            self._journal.append(Notice(text))
        return call

    def _identify(self, call: Call[Any]) -> None:
        kind, call.place = call.kind, call.args.pop("worktree", WORKSPACE)
        label = kind.label(call.args)
        call.name = shorten((call.place or kind.name) if label is None else label, _TITLE)
        call.key = self._key([kind.name, call.place, kind.matches_on(call.args)])

    def _identify_by_agent(self, call: Call[Any], agent: _Agent) -> None:
        kind, call.place = call.kind, agent.place
        if kind.role is Role.ASKS:
            call.args["agent"] = agent.persona
            call.key = self._key(*([key, *kind.matches_on(call.args)] for key in agent.keys))
            agent.keys = [call.key]
        else:
            call.args["of"] = agent.persona["index"]
            call.key = self._key(*([kind.name, key, kind.matches_on(call.args)] for key in agent.keys))
        call.name = kind.label(call.args) or agent.persona["name"]

    def _key(self, *forms: list[Any]) -> str:
        if not self._moves:
            return digest(forms[0])
        keys = [key for form in forms for key in self._spellings(form)]
        return next((key for key in keys if key in self._pairing.keys), keys[-1])

    def _spellings(self, form: list[Any]) -> list[str]:
        """The workspace's path counts as the one that the chain began at, unless that text has matched as it is."""
        return [digest(form), *([digest(in_texts(form, self._moves.to_first))] if self._moves else [])]

    def _agent(self, message: Message) -> _Agent:
        index = message.body.get("agent")
        if type(index) is not int or not 0 <= index < len(self._agents):
            raise malformed()
        return self._agents[index]

    def _require(self, need: Need | None) -> None:
        if need and not need.met_by(self._program.needs):
            message = f"{need.what} was not among what this run was approved for. {need.advice}"
            raise ScriptFault("CommandNotApproved", message)

    def note(self, message: Message) -> None:
        body = message.body
        if message.type != "report":
            self._count_note(body)
        match message.type:
            case "agent":
                self._start_agent(body)
            case "log":
                self._keep(Log(str(body.get("message"))))
            case "phase":
                self._keep(Phase(shorten(str(body.get("name")), _TITLE)))
            case "report":
                self._report(message)
            case "verification":
                try:
                    verification = msgspec.convert(body, Verification)
                except ValueError:
                    raise malformed() from None
                self._keep(verification)
                self._on_verification(verification)
            case "dashboard":
                if declared := self._artifacts.declare(body):
                    self._keep(declared)
            case _:
                raise malformed()

    def notice(self, message: Message, thrown_at: Position | None) -> None:
        """Of something that a script's dialect let pass."""
        self._count_note(message.body)
        where = thrown_at or self._program.position(message.site)
        text = shorten(str(message.body.get("message")), _TITLE) + f" ({where})" * bool(where.line)
        if text not in self._notices and len(self._notices) <= _MOST_NOTICES:
            self._notices.add(text)
            more = f"The script gave over {_MOST_NOTICES} such notices. The rest are left out."
            self._journal.append(Notice(text if len(self._notices) <= _MOST_NOTICES else more))

    def _start_agent(self, body: dict[str, Any]) -> None:
        try:
            given = sift(body, PERSONA)
        except ValueError as error:
            raise ScriptFault("ScriptError", f"agent: {error}") from None
        name, system, tools = given.get("name", ""), given.get("system", ""), given.get("tools", "full")
        is_alike, uses = given.pop("alike", False), sorted(set(given.pop("uses", ())))
        if name in self._names and not is_alike:
            advice = "Give each its own name, such as `reviewer-${i}`, or create one before the loop and ask it again."
            raise ScriptFault(
                "DuplicateAgentName", f'This run already has an agent named "{shorten(name, 200)}". {advice}'
            )
        for need in (tools_need(tools), *map(use_need, uses)):
            self._require(need)
        if name and not is_alike:
            self._names.add(name)
        index, place = len(self._agents), given.pop("worktree", WORKSPACE)
        persona = {**given, "index": index, "name": name, "system": system, "tools": tools} | (
            {"uses": uses} if uses else {}
        )
        # An unnamed agent is known by its run, so it matches nothing in any other.
        keys = self._spellings([name or [self._past.id, index], system, tools, place, *uses])
        self._agents.append(_Agent(persona, place, keys))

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
                self._artifacts.feed(target, self._program.position(message.site))
            return self._keep(Report(item, target))
        raise ScriptFault("ReportCapExceeded", f"{over} Report summaries, and publish the rest with `artifact.file`.")

    def _keep(self, note: Fact) -> None:
        """A replay says the same things in the same order, and says nothing new until it has made its last call."""
        self._notes += 1
        if new := self._notes > self._past.notes and self.made >= len(self._past.calls):
            self._journal.append(note)
        self._tracing.heard(note, new=new)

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
