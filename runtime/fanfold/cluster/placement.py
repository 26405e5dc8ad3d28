"""Decides which node a worktree goes to, and when its commands' turn has come."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio

from fanfold.cluster.wire import Machine, Size

_CROWDED_SECONDS = 5
_SLACK = 1e-6


@dataclass(eq=False)
class Claim:
    size: Size
    machine: str | None
    """Where the worktree is, and once it is granted, where it is to be."""
    is_urgent: bool
    """Whether an agent waits for it, whose prompt stays cached only so long."""
    granted: anyio.Event = field(default_factory=anyio.Event)


class Placement:
    """It counts this run's use alone. Only Ray can tell whether others have left room."""

    def __init__(self) -> None:
        self.machines: dict[str, Machine] = {}
        self.settled: Counter[str] = Counter()
        """By machine: how many worktrees are there."""
        self._used: defaultdict[str, list[Size]] = defaultdict(list)
        self._waiting: list[Claim] = []
        self._crowded: dict[str, float] = {}

    def update(self, machines: Iterable[Machine]) -> None:
        self.machines = {machine.id: machine for machine in machines}
        self._deal()

    def could_fit(self, size: Size) -> list[Machine]:
        return [machine for machine in self.machines.values() if _fits([size], machine)]

    def claim(self, size: Size, machine: str | None, is_urgent: bool) -> Claim:
        self._waiting.append(claim := Claim(size, machine, is_urgent))
        self._deal([claim])
        return claim

    def give_back(self, claim: Claim, *, was_refused: bool = False) -> None:
        if not (claim.granted.is_set() and claim.machine):
            self._waiting.remove(claim)
            return
        self._used[claim.machine].remove(claim.size)
        if was_refused:
            self._crowded[claim.machine] = anyio.current_time() + _CROWDED_SECONDS
        self._deal()

    def _deal(self, claims: list[Claim] | None = None) -> None:
        """A worktree that is on a node goes before a new one, so that a node with a queue takes no more."""
        hopeless: set[tuple[Size, str | None]] = set()
        for claim in claims or sorted(self._waiting, key=lambda claim: (claim.machine is None, not claim.is_urgent)):
            if claim.machine not in self.machines:
                claim.machine = None
            if (claim.size, claim.machine) in hopeless:
                continue
            if machine := self._choose(claim):
                claim.machine = machine.id
                self._used[machine.id].append(claim.size)
                self._waiting.remove(claim)
                claim.granted.set()
            else:
                hopeless.add((claim.size, claim.machine))

    def _choose(self, claim: Claim) -> Machine | None:
        def burden(machine: Machine) -> tuple[bool, float]:
            is_crowded = self._crowded.get(machine.id, 0) > anyio.current_time()
            return is_crowded, (self.settled[machine.id] + len(self._used[machine.id]) + 1) / machine.size.cpus

        among = [self.machines[claim.machine]] if claim.machine else self.machines.values()
        return min((one for one in among if _fits([*self._used[one.id], claim.size], one)), key=burden, default=None)


def _fits(sizes: list[Size], machine: Machine) -> bool:
    cpus, memory = map(sum, zip(*sizes, strict=True))
    return bool(machine.size.cpus) and cpus <= machine.size.cpus + _SLACK and memory <= machine.size.memory
