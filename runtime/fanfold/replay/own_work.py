"""Whether what a call wrote is still in the files."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from heapq import nlargest
from posixpath import basename

from fanfold.contract.changes import Version, is_file
from fanfold.contract.kinds.traits import Rule
from fanfold.contract.naming import is_scrap
from fanfold.contract.patches import Presence
from fanfold.replay.authorship import Claim
from fanfold.replay.drift import Drift
from fanfold.replay.history import History, Offer
from fanfold.replay.past import Trace

_MOST_COMPARED = 20
_BUILT = re.compile(r"(?:^|/)(?:_?build|dist|out|target|coverage|node_modules|\.\w+)/")


@dataclass
class OwnWork:
    """Of the changed paths that a call is blamed for."""

    missing: dict[str, Claim] = field(default_factory=dict)
    """Those from which its change is gone."""
    fixed: set[str] = field(default_factory=set)
    """Those that were edited by hand, beside its change or on top of it. They are no change to this call."""
    replaced: set[str] = field(default_factory=set)
    """Those of them in which its change is no longer whole."""
    others: set[str] = field(default_factory=set)
    """Those that are not its work: another call seems to have written them, or they are by-products."""


def of(offer: Offer, drift: Drift, history: History) -> OwnWork:
    work, wrote = OwnWork(), offer.trace.wrote
    for path in () if drift.rewound else filter(is_file, wrote.keys() & drift.changes.keys()):
        claim, by_hand = history.claim(offer.origin, path), path not in drift.new_work and path not in drift.by_runs
        is_ignored = any(f"{path}/".startswith(f"{entry.rstrip('/')}/") for entry in (*drift.ignored, *drift.stirred))
        if is_ignored and offer.past.call.kind.reuse is Rule.COMMAND:
            work.missing[path] = claim  # What it built has been built again, or cleared away.
        elif _is_by_product(path, offer.trace, is_ignored):
            work.others.add(path)
        elif _is_missing(offer, drift, history, path, by_hand):
            work.missing[path] = claim
        elif by_hand and claim >= Claim.NAMED:
            work.fixed.add(path)
            if drift.presence(*wrote[path], drift.changes[path][1]) is Presence.REPLACED:
                work.replaced.add(path)
        if claim is Claim.OTHERS:
            work.others.add(path)
    return work


def _is_by_product(path: str, trace: Trace, is_ignored: bool) -> bool:
    """Clearing away an agent's scratch file undoes none of its work, and its recheck sees to what it built."""
    if is_ignored and _BUILT.search(path) and not trace.used_file_tools:
        return True
    return trace.wrote[path][0] is None and is_scrap(path) and not all(map(is_scrap, trace.wrote))


def _is_missing(offer: Offer, drift: Drift, history: History, path: str, by_hand: bool) -> bool:
    (before, after), (left, now) = offer.trace.wrote[path], drift.changes[path]
    if left != after and drift.presence(before, after, left) is Presence.ABSENT:
        return False  # The source itself took it back.
    if after and not now:  # It may only have been renamed.
        return not (by_hand and _is_elsewhere(path, before, after, drift))
    found = Presence.REPLACED if before == after != now else drift.presence(before, after, now)
    if found is not Presence.REPLACED:
        return found is Presence.ABSENT
    if before != after and (not by_hand or path in drift.by_git):
        return True
    # It may have been done over earlier work of the chain, which has been taken back too.
    earlier = set(history.before_work(offer.past.call.place, path)) - {after}
    return any(drift.presence(version, after, now) is Presence.ABSENT for version in earlier)


def _is_elsewhere(path: str, before: Version, after: Version, drift: Drift) -> bool:
    new_files = {other: version for other, (was, version) in drift.changes.items() if version and not was}
    if after in new_files.values():
        return True
    likely = nlargest(_MOST_COMPARED, new_files, key=lambda other: basename(other) == basename(path))
    return any(drift.presence(before, after, new_files[other]) is Presence.THERE for other in likely)
