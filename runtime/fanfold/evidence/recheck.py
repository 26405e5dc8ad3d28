"""Goes through one call's steps, and finds whether its result holds, and if not where it is to go on from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fanfold.agents import prompts
from fanfold.contract import doubts, naming
from fanfold.contract.calls import Call, Ref
from fanfold.contract.changes import GIT_STATE, Changes, Version
from fanfold.contract.entries import Doubt, Rechecked, Shift, Wrote
from fanfold.contract.values import listing, shorten
from fanfold.evidence import command_lines, commits, differences
from fanfold.evidence.differences import Difference, Untold
from fanfold.evidence.file_steps import FileSteps
from fanfold.evidence.lookups import Lookups
from fanfold.evidence.shell_steps import ShellSteps
from fanfold.evidence.steps import Step
from fanfold.evidence.vantage import Vantages
from fanfold.replay.authorship import Claim
from fanfold.replay.freshness import Case, not_in_files
from fanfold.workspace.snapshots.patching import Clash


class Write(NamedTuple):
    """One that a call is blamed for, as `History.writes` gives it."""

    ran: Ref
    at: int
    changes: Changes
    claims: dict[str, Claim]


class Finding(NamedTuple):
    reason: str | None = None
    """Why it must run live, if it must."""
    takeover: Rechecked | None = None
    """How it then takes up the earlier ask. With None it starts afresh."""
    doubt: Doubt | None = None
    writes: Sequence[Changes] = ()
    """After a rewind: what to put back."""
    cut_off: Sequence[Shift] = ()
    """The changes over which it was taken up before, in the part of it that is now dropped."""


@dataclass
class Recheck:
    call: Call[Any]
    case: Case
    steps: Sequence[Step]
    writes: Sequence[Write]
    vantages: Vantages
    files: FileSteps
    shell: ShellSteps | None
    """None if commands are not to be repeated."""
    lookups: Lookups
    root_in: Callable[[str], str]
    by_hand: Callable[[str], tuple[Version, Version] | None]
    """After a rewind: a path as the chain found it, and as it is with the chain's work taken out."""
    _differences: list[Difference] = field(default_factory=list)
    _untold: list[Untold] = field(default_factory=list)
    _unsure: list[Untold] = field(default_factory=list)
    """The lookups, which rest on no file."""

    async def run(self, doubt: Doubt | None) -> Finding:
        """`doubt` is what stood against the call before."""
        if missing := await self._missing_work():
            return Finding(not_in_files(missing))
        is_exposed = bool(self.case.ignored)
        for step in self.steps:
            if step.reached:
                if isinstance(found := await self.lookups.check(step, self.vantages.place.root), Untold):
                    self._unsure.append(found)
                else:
                    self._note(found)
            elif not step.invocation:
                self._note(await self.files.check(step, self.root_in(step.ran.run)))
            elif lost := await commits.lost(step, self.call.place, self.vantages):
                if self.case.rewound:
                    self._note(Difference(step, [], "has to run again", cause=lost))
                else:
                    doubt = Doubt(doubts.redo(f"{step.label} moved HEAD, and {lost}", self.call.id))
            if step.invocation and not (self.case.rewound and self._differences):
                vantage = await self.vantages.of(step)
                is_exposed |= bool(vantage.changes)
                if is_exposed or naming.named_ref(step.text, self.case.refs):
                    skipped = Untold(step, self.lookups.why_not, passing=True)
                    self._note(await self.shell.check(step, vantage) if self.shell else skipped, vantage.changes)
            if self._differences and self._differences[0].step is step and (start := await self._start_again(step)):
                return await self._go_on_from(start, self._differences[0], self._doubt(doubt, start))
        if self._differences:
            return self._revise(self._differences[0], doubt)
        return Finding(doubt=self._doubt(doubt, None), writes=await self._to_put_back(None))

    async def _start_again(self, differing: Step) -> Step | None:
        """The step to go on from, unless the call has left its mark on the files since then."""
        if differing.is_external and not self.case.rewound:
            return None
        at = self.steps.index(differing)
        for earlier in self.steps[:at] if differing.invocation and self.shell else ():
            if earlier.invocation and self.shell and await self.shell.prepares_for(earlier, differing):
                at = self.steps.index(earlier)
                break
        for earlier in reversed(self.steps[:at]):
            if earlier.told_at >= self.steps[at].keeps:  # The cut would take away what it was since told of this one.
                at = self.steps.index(earlier)
        for step in () if self.case.rewound else self.steps[at:]:
            if await self._has_acted(step):
                return None
        return self.steps[at]

    def _note(self, found: Difference | Untold | None, changes: Changes | None = None) -> None:
        if isinstance(found, Untold):  # Then names are all that there is to go by.
            words = naming.command_paths(found.step.text, self.root_in(found.step.ran.run))
            named = sorted(words & self.case.changes.keys() & (changes or {}).keys())
            if ref := naming.named_ref(found.step.text, self.case.refs):
                return self._differences.append(replace(found.as_difference([]), cause=f"{ref} has moved"))
            if not (named or self.case.suspicion or (self.case.vanished and not found.step.tool)):
                return self._untold.append(found)
            found = found.as_difference(named or sorted(self.case.changes))
        return self._differences.append(found) if found else None

    async def _go_on_from(self, start: Step, first: Difference, doubt: Doubt | None) -> Finding:
        if not start.tool:
            return self._for_command(first)
        reason = f"{self._reason(first)}; it goes on from {'there' if start is first.step else start.label}"
        takeover = Rechecked(keeps=start.keeps, rewound=self.case.rewound)
        return Finding(reason, takeover, doubt, await self._to_put_back(start), start.shifts)

    def _revise(self, first: Difference, doubt: Doubt | None) -> Finding:
        """Its agent also hears of the steps that could not be repeated, since it can repeat them."""
        if not first.step.tool:
            return self._for_command(first)
        changed = sorted(self.vantages.changes)
        found = [*self._differences, *(one.as_difference(changed) for one in self._untold)]
        shown = {one.step.id: one.believed for one in found}
        takeover = Rechecked(texts=[prompts.REVISE, differences.told(found)], shown=shown)
        lasting = doubt if doubt and doubt.until == "redone" else None
        return Finding(f"{self._reason(first)}; it is asked to revise its work", takeover, lasting)

    def _for_command(self, first: Difference) -> Finding:
        """One that led to later work would, run now, tell of the files after that work. What it builds is needed."""
        if self.case.is_history and first.now is not None:
            return Finding(doubt=Doubt(doubts.redo(f"{self._reason(first)}, but later work rests on it", self.call.id)))
        return Finding(self._reason(first))

    def _reason(self, found: Difference) -> str:
        cause = found.cause or self._change(found.paths, f"{found.step.text} {found.what} {found.then} {found.now}")
        return f"{found.step.label} now {found.what}, and {cause}"

    def _change(self, paths: Sequence[str], clues: str = "") -> str:
        if not paths:
            ignored = sorted(self.case.ignored, key=lambda entry: entry.rstrip("/") not in clues)
            return self.case.ignored[ignored[0]] if ignored else "a file has changed"
        if writer := self.case.writers.get(paths[0]):
            return f"{paths[0]} was written by {'the script' if writer == paths[0] else writer}"
        if len(paths) == 1 and None in (change := self.vantages.changes.get(paths[0], ("", ""))):
            return f"{paths[0]} is {'new' if change[1] else 'gone'}"
        return f"{listing(paths, 3)} {'have' if paths[1:] else 'has'} changed"

    def _doubt(self, earlier: Doubt | None, until: Step | None) -> Doubt | None:
        """What stands against the steps before `until`."""
        stop = self.steps.index(until) if until else len(self.steps)
        untold = [one for one in self._untold if self.steps.index(one.step) < stop]
        if earlier and earlier.until == "redone":
            return earlier
        if not untold:
            unsure = (one for one in self._unsure if self.steps.index(one.step) < stop)
            whys = (f"{one.step.label} was not confirmed: {shorten(one.why, 200).removesuffix('.')}" for one in unsure)
            return next((Doubt(doubts.redo(why, self.call.id), "retried") for why in whys), None)
        first, changed = untold[0], sorted(self.case.changes or self.vantages.changes)
        why = f"{self._change(changed)}, and {first.step.label} was not rechecked: {shorten(first.why, 200)}"
        if self.case.ignored or self._differences:  # No later recheck could tell.
            return Doubt(doubts.redo(why, self.call.id))
        if all(one.passing for one in untold):
            return Doubt(doubts.redo(f"{why}. The next amend rechecks it", self.call.id), "retried")
        return Doubt(doubts.redo(why, self.call.id), "rechecked")

    def _writes_of(self, step: Step) -> list[Write]:
        return [write for write in self.writes if write.ran == step.ran and step.span[0] <= write.at < step.span[1]]

    async def _own(self, step: Step | None, writes: Sequence[Write]) -> list[Changes]:
        """What was truly its doing. Where it shares the blame, that is what it writes in the copy."""
        is_shared = any(claim is not Claim.SOLE for write in writes for claim in write.claims.values())
        again = await self.shell.writes(step) if is_shared and step and step.invocation and self.shell else None
        if again is None:
            return [{p: one for p, one in w.changes.items() if w.claims[p] is not Claim.OTHERS} for w in writes]
        shared = {path for write in writes for path, claim in write.claims.items() if claim is not Claim.SOLE}
        sole = [{path: change for path, change in write.changes.items() if path not in shared} for write in writes]
        modes = {path: after[:6] for write in writes for path, (_, after) in write.changes.items() if after}
        mine = {path: again[path] for path in shared & again.keys()}
        # What git ignores is no part of what a copy reports.
        hidden = {p: one for w in writes for p, one in w.changes.items() if w.claims[p] is Claim.NAMED and p in shared}
        hidden = {path: change for path, change in hidden.items() if self.vantages.is_ignored(path) and change[1]}
        return [*sole, hidden | {p: (old, new and modes.get(p, new[:6]) + new[6:]) for p, (old, new) in mine.items()}]

    async def _missing_work(self) -> str | None:
        for step, writes in self._writes_by_step() if self.case.missing else ():
            is_suspect = any(self.case.missing.keys() & write.changes.keys() for write in writes)
            for changes in await self._own(step, writes) if is_suspect else ():
                if found := changes.keys() & self.case.missing.keys():
                    return min(found)
        return None

    async def _has_acted(self, step: Step) -> bool:
        if step.reached:
            return step.reached.acts
        log = self.vantages.files[step.ran.run].log[slice(*step.span)]
        of_git = (fact for _, fact in log if isinstance(fact, Wrote) and fact.changes.keys() & GIT_STATE)
        if command_lines.uses_git(step.text) and any(step.ran.n in wrote.calls for wrote in of_git):
            return True
        changes = await self._own(step, self._writes_of(step))
        return any(before != after for one in changes for before, after in one.values())

    async def _to_put_back(self, until: Step | None) -> list[Changes]:
        found: list[Changes] = []
        for step, writes in self._writes_by_step(until) if self.case.rewound else ():
            own = await self._own(step, writes)
            if step and step.tool == "write":
                own = [{path: await self._whole(step, path, change) for path, change in one.items()} for one in own]
            found += filter(None, own)
        return found

    async def _whole(self, step: Step, path: str, change: tuple[Version, Version]) -> tuple[Version, Version]:
        """A `write` gave the whole file. It replaces other calls' work there, and keeps only the user's edits."""
        seen = (await self.vantages.of(step, only={path})).changes.get(path)
        if not (seen and (edit := self.by_hand(path))):
            return change
        try:
            return seen[1], self.vantages.place.store.patching.apply(edit, change[1])
        except Clash:
            return edit[0], change[1]

    def _writes_by_step(self, until: Step | None = None) -> list[tuple[Step | None, list[Write]]]:
        """In order, up to the step `until`. A write that fell between two steps has none."""
        pieces = list(dict.fromkeys([*(step.ran for step in self.steps), *(write.ran for write in self.writes)]))
        groups: list[tuple[Step | None, list[Write]]] = []
        for write in self.writes:
            if until and (pieces.index(write.ran), write.at) >= (pieces.index(until.ran), until.span[0]):
                break
            step = next((one for one in self.steps if one.ran == write.ran and write.at in range(*one.span)), None)
            groups += [] if groups and groups[-1][0] is step else [(step, [])]
            groups[-1][1].append(write)
        return groups
