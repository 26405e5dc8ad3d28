"""`contract.patches`, for files that are known by their versions."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from fanfold.contract import patches
from fanfold.contract.changes import LINK, Changes, Version, is_link
from fanfold.contract.errors import FanfoldError
from fanfold.contract.patches import Presence
from fanfold.workspace.snapshots.objects import Objects


class Clash(Exception):
    """Two changes to one file cannot both be had."""


class Patching:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._blended = lru_cache(10_000)(self._blend)
        self.presence = lru_cache(10_000)(self._presence)

    def apply(self, change: tuple[Version, Version], to: Version) -> Version:
        """Raises Clash."""
        before, after = change
        if to in change or before == after:
            return to if before == after else after
        if not (before and after and to and (blended := self._blended(before, to, after))):
            raise Clash
        return blended

    def lay_over(self, change: tuple[Version, Version], version: Version) -> Version:
        """As `apply`, but where they clash the change has its way."""
        try:
            return self.apply(change, version)
        except Clash:
            return change[1]

    def joined(self, first: Changes, then: Changes) -> Changes:
        """Both, as one change to each path."""
        both = first | then
        both |= {path: (first[path][0], self.lay_over(then[path], first[path][1])) for path in first.keys() & then}
        return {path: change for path, change in both.items() if change[0] != change[1]}

    def _blend(self, base: str, ours: str, theirs: str) -> Version:
        modes, blobs = zip(*(version.split(":") for version in (base, ours, theirs)), strict=True)
        mode = modes[2] if modes[0] == modes[1] else modes[1]
        if LINK not in modes and len(set(blobs)) < 3:
            return f"{mode}:{blobs[2] if blobs[0] == blobs[1] else blobs[1]}"
        if (texts := self._texts(base, ours, theirs)) is None or (blended := patches.blend(*texts)) is None:
            return None
        return f"{mode}:{self._objects.put(b'blob', blended)}"

    def _presence(self, before: Version, after: Version, now: Version) -> Presence:
        if now in (after, before):
            return Presence.THERE if now == after else Presence.ABSENT
        if now is None or (texts := self._texts(before, after, now)) is None:
            return Presence.REPLACED
        if before and after and texts[0] == texts[1]:
            return Presence.THERE if now.partition(":")[0] == after.partition(":")[0] else Presence.ABSENT
        found = patches.presence(*texts)
        if before and after:
            return found
        # A file that it removed is back, or one that it made is still there.
        return min(found, Presence.REPLACED) if before else max(found, Presence.REPLACED)

    def _texts(self, *versions: Version) -> list[bytes] | None:
        """None unless each is absent, or a file whose bytes were kept."""
        with suppress(FanfoldError):
            found = [self._objects.contents(version) if version else b"" for version in versions]
            if None not in found and not any(map(is_link, versions)):
                return [text or b"" for text in found]
        return None
