"""Whether what a call wrote is still in the files."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from fanfold.contract.changes import Version, is_file
from fanfold.contract.patches import Presence
from fanfold.replay.authorship import Claim
from fanfold.replay.drift import Drift
from fanfold.replay.history import History, Offer

_SCRAP = re.compile(r"(?:\.(?:tmp|temp|log|bak|orig|rej|out)|~)\Z")


@dataclass
class OwnWork:
    """Of the changed paths that a call is blamed for."""

    missing: dict[str, Claim] = field(default_factory=dict)
    """Those from which its change is gone."""
    fixed: set[str] = field(default_factory=set)
    """Those that were edited by hand, beside its change or on top of it. They are no change to this call."""
    others: set[str] = field(default_factory=set)
    """Those that another call seems to have written."""


def of(offer: Offer, drift: Drift, history: History) -> OwnWork:
    work, wrote = OwnWork(), offer.trace.wrote
    for path in () if drift.rewound else filter(is_file, wrote.keys() & drift.changes.keys()):
        claim, by_hand = history.claim(offer.origin, path), path not in drift.new_work and path not in drift.by_runs
        if wrote[path][0] is None and _SCRAP.search(path) and not all(map(_SCRAP.search, wrote)):
            work.others.add(path)  # Clearing away its scratch file undoes none of its work.
        elif _is_missing(offer, drift, history, path, by_hand):
            work.missing[path] = claim
        elif by_hand and claim >= Claim.NAMED:
            work.fixed.add(path)
        if claim is Claim.OTHERS:
            work.others.add(path)
    return work


def _is_missing(offer: Offer, drift: Drift, history: History, path: str, by_hand: bool) -> bool:
    (before, after), (left, now) = offer.trace.wrote[path], drift.changes[path]
    if left != after and drift.presence(before, after, left) is Presence.ABSENT:
        return False  # The source itself took it back.
    found = Presence.REPLACED if before == after != now else drift.presence(before, after, now)
    if found is not Presence.REPLACED:
        return found is Presence.ABSENT
    if before != after and (not by_hand or path in drift.by_git):
        return True
    # It may have been done over earlier work of the chain, which has been taken back too.
    firsts: set[Version] = set()
    for run in history.runs.values():
        firsts.update(run.files[offer.past.call.place].own.get(path, ())[:1])
    return any(drift.presence(first, after, now) is Presence.ABSENT for first in firsts - {after})
