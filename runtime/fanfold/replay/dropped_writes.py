"""Finds reused results that describe files as they were before work that the edited script no longer does.

Only a rewind rolls files back. If an edit drops a call that wrote, its writes stay, and whatever was recorded before
them is no longer true of the files. That can be known only at the end, when the call has not come.
"""

from __future__ import annotations

from collections.abc import Mapping, Set

from fanfold.contract.changes import is_file
from fanfold.contract.kinds.traits import Rule
from fanfold.replay.authorship import Claim
from fanfold.replay.history import History, Offer, Source
from fanfold.replay.seen_paths import Paths, saw


def outdated(
    history: History, reused: Mapping[int, Offer], made: Set[str], rewritten: Set[tuple[str, str]]
) -> dict[int, str]:
    """Reused calls by number, each with a path.

    `made` has the ids of the run's calls, and `rewritten` the place and path of all that live calls wrote.
    """
    kept = {offer.origin for offer in reused.values()}
    found = {}
    # Not only each match's source: a run that ended early holds the results but never reached the writer.
    for run in history.since_rewind:
        source = history.sources[run.id]
        if not run.whole and _has_left_anything(source, reused, made, rewritten):
            source = history.whole(run.id)
        dropped = [
            (offer.past.last_write or offer.past.settled, offer.past.call.place, _its_own(offer, history))
            for offer in source.writers
            if offer.origin not in kept and offer.past.call.id not in made
        ]
        if not (dropped and source.run.whole):
            continue
        mine = sorted(
            ((source.origins[o.origin].settled, n, o) for n, o in reused.items() if o.origin in source.origins),
            reverse=True,
        )
        newer = {
            (offer.past.call.place, path)
            for offer in reused.values()
            if offer.origin not in source.origins
            for path in offer.trace.wrote
        }.union(rewritten)
        dropped.sort(key=lambda write: write[0])
        later: dict[str, Paths] = {}
        for position, n, offer in mine:
            while dropped and dropped[-1][0] > position:
                _, place, paths = dropped.pop()
                later.setdefault(place, Paths()).add({path for path in paths if (place, path) not in newer})
            call = offer.past.call
            if (stays := later.get(call.place)) and stays.all:
                root, blind = source.run.header.workspace, call.kind.reuse is Rule.COMMAND
                shared = offer.trace.wrote.keys() - _its_own(offer, history)
                if seen := stays.all if blind else saw(call, offer.trace, stays, root, blameless=shared):
                    found[n] = min(seen)
    return found


def _its_own(offer: Offer, history: History) -> set[str]:
    """Less what its own run took back."""
    own, wrote = offer.source.run.files[offer.past.call.place].own, offer.trace.wrote
    paths = (path for path in wrote if is_file(path) and (path not in own or own[path][0] != own[path][1]))
    return {path for path in paths if history.claim(offer.origin, path) >= Claim.UNNAMED}


def _has_left_anything(
    source: Source, reused: Mapping[int, Offer], made: Set[str], rewritten: Set[tuple[str, str]]
) -> bool:
    """Of a source that is not whole: whether it made a write that no call of this run has repeated."""
    dropped = (offer for offer in source.writers if offer.past.call.id not in made)
    left = {(offer.past.call.place, path) for offer in dropped for path in offer.trace.wrote if is_file(path)}
    return bool(left and left - rewritten - {(o.past.call.place, p) for o in reused.values() for p in o.trace.wrote})
