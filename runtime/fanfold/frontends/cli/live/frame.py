"""One picture of a run, fitted to a terminal's width and height."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from rich.text import Text

from fanfold.contract.usage import money
from fanfold.contract.values import plural
from fanfold.frontends.cli.live.lines import (
    BAD,
    BUSY,
    FAINT,
    GOOD,
    REUSED,
    WARN,
    Section,
    bar,
    clock,
    compact,
    fit,
    joined,
    plain,
    rule,
    share,
    spread,
)
from fanfold.frontends.cli.live.panels import Panel
from fanfold.views import standing
from fanfold.views.call_view import CallView
from fanfold.views.dashboards import DASHBOARDS
from fanfold.views.run_view import RunView
from fanfold.views.summarising import outline
from fanfold.views.tally import OPEN, PhaseTally, Tally

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STATES = {
    "running": BUSY,
    "waiting": "",
    "done": GOOD,
    "reused": REUSED,
    "failed": BAD,
    "cancelled": WARN,
    "paused": WARN,
}
_ENDINGS = {"completed": ("✓", GOOD), "errored": ("✗", BAD), "stopped": ("■", WARN)}
_WIDEST = 160


class Frame:
    """`planned` is the phases that the script names, shown before they are reached."""

    def __init__(self, view: RunView, tally: Tally, planned: Sequence[str]) -> None:
        self._view, self._tally, self._planned = view, tally, planned
        self._panels: dict[str, Panel] = {}
        self._first = 0
        self._most_active, self._peaked = 0, 0.0
        self._width, self._now = 0, 0.0

    def turn(self) -> None:
        """Brings the next dashboard to the top."""
        self._first += 1

    def draw(self, width: int, height: int, now: float, question: Sequence[Text] = (), keys: str = "") -> list[Text]:
        self._width, self._now = min(width, _WIDEST), now
        head, foot = [Text(), *self._head()], [Text(), *question] if question else []
        room = height - len(head) - len(foot) - bool(keys)
        panels = [panel.section(self._width, final=not self._going) for panel in self._dashboards()]
        phases, checks, active = self._phases(), self._verifications(), self._active()
        # What is first here is the last to be left out. Each takes a blank row above it.
        kept = []
        for section in filter(None, [phases, active, *panels[:1], checks, *panels[1:]]):
            if section.least < room:
                kept.append(section)
                room -= section.least + 1
        extra = share([section.most - section.least for section in kept], room)
        rows = {id(section): section.least + more for section, more in zip(kept, extra, strict=True)}
        body = [
            line
            for section in filter(None, [phases, checks, *panels, active])
            if id(section) in rows
            for line in (Text(), *section.draw(rows[id(section)]))
        ]
        if hidden := sum(id(section) not in rows for section in panels):
            keys = keys and f"{keys} · Tab: {plural(hidden, 'more dashboard')}"
        foot += [Text()] * (bool(keys) and len(head) + len(body) + len(foot) + 2 <= height)
        lines = [*head, *body, *foot, *[fit(Text(keys, FAINT), self._width, right=True)] * bool(keys)]
        if len(lines) > height:
            lines = foot[-height:] if question else head[1:][:height]
        return [fit(line, width) if line.cell_len > width else line for line in lines]

    @property
    def _going(self) -> bool:
        return self._view.status == "running"

    def _spinner(self) -> Text:
        return Text(_SPINNER[int(self._now * 8) % len(_SPINNER)], BUSY)

    def _dashboards(self) -> list[Panel]:
        for name, artifact in self._view.artifacts.items():
            if artifact.kind in DASHBOARDS and name not in self._panels:
                self._panels[name] = Panel(artifact)
        panels = sorted(self._panels.values(), key=lambda p: (not p.artifact.reported, not p.artifact.primary))
        first = self._first % len(panels) if panels else 0
        return panels[first:] + panels[:first]

    def _head(self) -> list[Text]:
        view, tally, header = self._view, self._tally, self._view.header
        settings, spend = header.settings, view.spend
        elapsed = (view.stopped_at or self._now) - (view.started_at or 0) - view.paused_seconds
        concerns = standing.concerns(outline(view)) if view.status == "completed" else []
        mark = self._spinner() if self._going else Text("!", WARN) if concerns else Text(*_ENDINGS[view.status])
        about = Text(f"  {'dry run' if header.dry_run else 'run'} {header.run_id} · {clock(elapsed)}", FAINT)
        title = Text.assemble(mark, " ", plain(header.name, "bold"), about)
        spent = Text()
        limits = [f"{len(tally.asks):,}/{settings['max_asks']:,} asks"] if tally.asks else []
        if spend.tokens or settings["max_tokens"] is not None:
            cap = "" if settings["max_tokens"] is None else f"/{compact(settings['max_tokens'])}"
            limits.append(f"{compact(spend.tokens)}{cap} tokens")
        if spend.unpriced:
            spent = Text(f"{money(spend.cost)} + unknown" if spend.cost else "cost unknown", WARN)
        elif tally.asks and not header.dry_run:
            budget = settings["max_cost_usd"]
            gauge = bar([(spend.cost, WARN if spend.cost >= 0.8 * budget else GOOD)], budget, 10)
            spent = Text.assemble((money(spend.cost), "bold"), (f" of {money(budget)} ", FAINT), gauge)
        counts = Text("  ") + self._counts()
        while limits and counts.cell_len + 2 + len(" · ".join(limits)) > self._width:
            limits.pop()
        lines = [spread(title, spent, self._width), spread(counts, Text(" · ".join(limits), FAINT), self._width)]
        lines += [plain(f"  {' · '.join(concerns)}", WARN)] * bool(concerns)
        if forecast := view.forecast:
            price = "" if forecast.cost is None else f", for about {money(forecast.cost)}"
            verdict = "within budget" if forecast.covered else "OVER BUDGET"
            lines.append(
                plain(f"  {plural(forecast.asks, 'ask')} to go{price}: {verdict}", FAINT if forecast.covered else WARN)
            )
        waits = [(model, *wait) for model, wait in view.waits.items() if self._going and wait[0] > self._now - 1]
        for model, until, why in waits[:2]:
            lines.append(plain(f"! Trying {model} again in {max(until - self._now, 0):.0f} s ({why})", WARN))
        return lines

    def _counts(self) -> Text:
        counts = self._settled(self._tally.counts)
        parts = [Text(f"{counts[state]:,} {state}", style) for state, style in _STATES.items() if counts[state]]
        parts += [Text(plural(counts["nonzero"], "nonzero exit"), WARN)] * bool(counts["nonzero"])
        if not parts and counts["other"]:
            return Text(plural(counts["other"], "call"), GOOD)
        return joined(parts) if parts else Text("starting" if self._going else "no calls", FAINT)

    def _settled(self, counts: Counter[str]) -> Counter[str]:
        """Once the run has ended, what was open is cancelled, or paused until a resume."""
        if self._going:
            return counts
        fate = "paused" if self._view.resumable else "cancelled"
        return Counter({**counts, **dict.fromkeys(OPEN, 0), fate: sum(counts[state] for state in (*OPEN, fate))})

    def _phases(self) -> Section | None:
        phases = self._tally.phases
        ahead = [name for name in self._planned if name not in phases] if self._view.status != "completed" else []
        if not (names := [*phases, *ahead]):
            return None

        def draw(rows: int) -> list[Text]:
            shown = names
            if len(names) > rows:  # Those at work, then those nearest to the current one.
                now = names.index(self._view.phase) if self._view.phase in phases else 0
                busy = {i for i, phase in enumerate(phases.values()) if phase.busy}
                near = sorted({*busy, *range(len(names))[max(0, now - rows) : now + rows]})
                near.sort(key=lambda i: (i not in busy, abs(i - now)))
                shown = [names[i] for i in sorted(near[: rows - 1])]
            notes = [self._progress(phases.get(name)) for name in shown]
            room = self._width - 4 - max(note.cell_len for note in notes)
            margin = min(max(plain(name).cell_len for name in shown), max(room, self._width // 2))
            lines = [
                Text.assemble(self._phase(name, margin), "  ", note) for name, note in zip(shown, notes, strict=True)
            ]
            return lines + [Text(f"  and {len(names) - len(shown):,} more phases", FAINT)] * (shown is not names)

        return Section(min(len(names), 3), min(len(names), 12), draw)

    def _phase(self, name: str, width: int) -> Text:
        if (phase := self._tally.phases.get(name)) is None:
            return Text.assemble(("· ", FAINT), fit(plain(name, FAINT), width))
        current = phase.busy or name == self._view.phase
        if current and self._going:
            return Text.assemble(self._spinner(), " ", fit(plain(name, "bold"), width))
        ending = self._view.status if current else "completed"
        mark = ("!", WARN) if ending == "completed" and phase.counts["failed"] else _ENDINGS[ending]
        return Text.assemble(mark, " ", fit(plain(name), width))

    def _progress(self, phase: PhaseTally | None) -> Text:
        if phase is None:
            return Text()
        counts, notes = phase.counts, []
        if total := sum(counts[state] for state in _STATES):
            ended = [(counts[state], _STATES[state]) for state in ("reused", "done", "failed", "cancelled")]
            gauge = bar(ended, total, 12 if self._width < 100 else 24)
            notes.append(Text.assemble(gauge, f" {sum(count for count, _ in ended):,}/{total:,}"))
        elif counts["other"]:
            notes.append(Text(plural(counts["other"], "call"), FAINT))
        if counts["failed"]:
            notes.append(Text(f"{counts['failed']:,} failed", BAD))
        if counts["nonzero"]:
            notes.append(Text(plural(counts["nonzero"], "nonzero exit"), WARN))
        if phase.rounds > 1:
            notes.append(Text(f"round {phase.rounds:,}", FAINT))
        return joined(notes)

    def _verifications(self) -> Section | None:
        if not (checks := list(self._view.verifications.values())):
            return None

        def draw(rows: int) -> list[Text]:
            shown = sorted(checks, key=lambda check: (check["passed"], bool(check["stopReason"])))[: rows - 1]
            margin = min(max(plain(check["name"]).cell_len for check in shown), self._width // 3)
            note = f"{sum(check['passed'] for check in checks):,} of {len(checks):,} passed"
            return [rule("Verifications", note, self._width), *(self._verification(check, margin) for check in shown)]

        return Section(2, 1 + len(checks), draw)

    def _verification(self, check: dict[str, Any], margin: int) -> Text:
        attempts, said = check["attempts"], check["summary"]
        if check["stopReason"]:
            mark = Text(*_ENDINGS["completed" if check["passed"] else "errored"])
        elif self._going:
            issues = attempts[-1].get("issues") if attempts else None
            mark, said = self._spinner(), f"attempt {len(attempts) + 1}"
            said += f", after: {issues[0]['message']}" if issues else ""
        else:
            mark = Text(*_ENDINGS["stopped"])
        marks = [("✓", GOOD) if attempt.get("passed") else ("✗", BAD) for attempt in attempts[-8:]]
        return Text.assemble(
            mark, " ", fit(plain(check["name"]), margin), "  ", *marks, " " * bool(marks), plain(said, FAINT)
        )

    def _active(self) -> Section | None:
        tally = self._tally
        if not (self._going and (count := len(tally.active) + len(tally.sleeping))):
            return None
        # Giving up a row each time one call ends and before the next begins would jolt the other sections.
        if count >= self._most_active or self._now > self._peaked + 2:
            self._most_active, self._peaked = count, self._now

        def draw(rows: int) -> list[Text]:
            calls = list(islice(chain(tally.active.values(), tally.sleeping.values()), rows - 1))
            doing = [_doing(call, tally.last_tool.get(call.n)) for call in calls]
            room = self._width - 21
            longest = max((plain(call.name).cell_len for call in calls if call.kind == "ask"), default=8)
            margin = min(longest, room // 2)
            lines = [rule("At work", f"oldest {len(calls)} of {count:,}" if count > len(calls) else "", self._width)]
            for call, activity in zip(calls, doing, strict=True):
                cost = money(call.spend.cost) if call.spend.cost else ""
                took = call.seconds(self._now)
                figures = Text(f"{clock(self._now - call.made if took is None else took):>8}{cost:>9}", FAINT)
                name = plain(call.name) if call.kind == "ask" else Text("command" if call.kind == "run" else call.kind)
                lines.append(Text.assemble("  ", fit(name, margin), "  ", fit(activity, room - margin), figures))
            return lines

        return Section(1 + min(self._most_active, 3), 1 + self._most_active, draw)


def _doing(call: CallView, last_tool: str | None) -> Text:
    if call.kind != "ask":
        return Text.assemble(("$ ", BUSY), plain(call.name)) if call.kind == "run" else Text("waiting", FAINT)
    if call.activity == "waiting to retry":
        return Text(call.activity, WARN)
    if call.activity in ("", "thinking"):
        return plain(f"thinking, after {last_tool}" if last_tool else "thinking", FAINT)
    tool, _, subject = call.activity.partition(" ")
    return Text.assemble(plain(tool, BUSY), " ", plain(subject))
