"""Rechecks the file tools. They need only the snapshots, and have no noise."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

from fanfold.agents import file_texts
from fanfold.contract.changes import Changes, is_link
from fanfold.contract.errors import CallFailed
from fanfold.contract.globs import covers, escaped
from fanfold.contract.limits import Limits
from fanfold.evidence.differences import Difference, Untold
from fanfold.evidence.steps import Step
from fanfold.evidence.vantage import Vantages
from fanfold.workspace import search

_MOST_LINKS = 40
_WIDTH = file_texts.HIT_CHARACTERS


class FileSteps:
    def __init__(self, vantages: Vantages, limits: Limits, ignored_changed: bool) -> None:
        self._vantages = vantages
        self._place = vantages.place
        self._limits = limits
        self._ignored_changed = ignored_changed

    async def check(self, step: Step, root: str) -> Difference | Untold | None:
        """`root` is the place's path when the step ran."""
        if step.is_vague:
            return await self._vague(step)
        given: dict[str, Any] = {
            k: v.removeprefix(f"{root}/") if isinstance(v, str) else v for k, v in (step.given or {}).items()
        }
        if step.is_search:
            return await self._search(step, given.get("glob") or None if step.tool == "grep" else given["pattern"])
        path, changes = await self._follow(step, given["path"], root)
        if any(map(is_link, changes.get(path, ()))):
            return Difference(step, [path], "leads to another file")
        if path not in changes or step.tool == "write":
            return None
        if step.tool == "read":
            part = given.get("offset", 1), given.get("limit")
            room = self._limits.tool_output_bytes
            return await self._compare(step, path, changes, lambda data: file_texts.shown(path, data, room, *part))
        old, new = (step.given or {})["old"], (step.given or {})["new"]
        return await self._compare(step, path, changes, lambda data: (file_texts.edited(path, data, old, new), "")[1])

    async def _vague(self, step: Step) -> Difference | Untold | None:
        """A search is tried as a `grep`, which can show that it differs but not that it holds."""
        given, changes = step.given or {}, (await self._vantages.of(step)).changes
        if changes and (pattern := given.get("pattern")):
            within = None if given["within"] == "." else escaped(given["within"])
            found = await self._search(replace(step, tool="grep", given={"pattern": pattern}), within)
            if found and found.then != step.shown:  # With that, `grep` could not read the pattern.
                return replace(found, step=step)
        is_exposed = changes or self._ignored_changed
        return Untold(step, "its agent's report of it cannot be repeated") if is_exposed else None

    async def _follow(self, step: Step, path: str, root: str) -> tuple[str, Changes]:
        """Where a path led, by the links as they then were, or else the first of them that has changed."""
        for _ in range(_MOST_LINKS):
            path = posixpath.normpath(path).removeprefix(f"{root}/")
            on_the_way = list(accumulate(path.split("/")[:_MOST_LINKS], "{}/{}".format))
            vantage = await self._vantages.of(step, only={*on_the_way, path})
            then, changes = vantage.control.versions, vantage.changes
            link = next((one for one in on_the_way if any(map(is_link, changes.get(one, [then[one]])))), None)
            if link in changes:
                return link, changes
            if link:
                target = os.fsdecode(await self._place.store.read(then[link] or ""))
                path = posixpath.join(posixpath.dirname(link), target) + path.removeprefix(link)
            elif then[path] or path in changes or (real := self._resolved(path)) == path:
                break
            else:  # Through a link that git ignores.
                path = real
        return path, changes

    def _resolved(self, path: str) -> str:
        with suppress(CallFailed):
            return self._place.resolve(path)
        return path

    async def _compare(
        self, step: Step, path: str, changes: Changes, result: Callable[[bytes], object]
    ) -> Difference | None:
        results = []
        for version in changes[path]:
            try:
                results.append(result(await self._place.store.read(version)) if version else "(no such file)")
            except CallFailed as error:
                results.append(error.message)
        if results[1] in (results[0], step.shown):
            return None
        then, now = (one if isinstance(one, str) else "(an image)" for one in results)
        return Difference(step, [path], then=_unnumbered(then), now=_unnumbered(now))

    async def _search(self, step: Step, pattern: str | None) -> Difference | None:
        place, is_grep = self._place, step.tool == "grep"
        if step.failed:
            return await self._on_disk(step, pattern)
        reaches_ignored = pattern and await place.names_ignored(pattern)
        if reaches_ignored and self._ignored_changed and (found := await self._on_disk(step, pattern)):
            return found
        changed = self._vantages.changes.keys() | self._vantages.outright.keys()
        covered = {path for path in changed if covers(pattern, path, anywhere=is_grep)}
        changes = (await self._vantages.of(step, only=covered)).changes
        if not reaches_ignored:
            changes = {p: one for p, one in changes.items() if not (one[1] and self._vantages.is_ignored(p))}
        try:
            then, now = await self._found(step, changes)
        except CallFailed as error:
            return Difference(step, sorted(changes), then=str(step.shown), now=error.message)
        if not (paths := sorted(path for path in changes if then.get(path) != now.get(path))):
            return None
        before, after = ("\n".join(line for path in paths for line in side.get(path, ())) for side in (then, now))
        return Difference(step, paths, then=before, now=after)

    async def _found(self, step: Step, changes: Changes) -> list[dict[str, list[str]]]:
        """By path, the lines that it would show, before the changes and after. Raises CallFailed."""
        sides = [{path: version for path, one in changes.items() if (version := one[side])} for side in (0, 1)]
        if step.tool == "glob":
            return [{path: [path] for path in side} for side in sides]
        kept, limits = self._place.store.objects.contents, self._limits
        contents = [{path: kept(version) for path, version in side.items() if not is_link(version)} for side in sides]
        too_large = {path for side in contents for path, data in side.items() if data is None}
        found: list[dict[str, list[str]]] = []
        for side in contents:
            texts = {path: data for path, data in side.items() if data and path not in too_large}
            found.append(_by_path(await search.grep_contents(step.text, texts, limits, _WIDTH) if texts else []))
        if too_large:
            shown = str(step.shown).split("\n")
            found[0] |= {p: hits for p in too_large if (hits := [one for one in shown if one.startswith(f"{p}:")])}
            found[1] |= _by_path(
                await search.grep(self._place.root, step.text, None, limits, only=too_large, width=_WIDTH)
            )
        return found

    async def _on_disk(self, step: Step, pattern: str | None) -> Difference | None:
        """For files that no snapshot has, and for a search that failed."""
        place, limits = self._place, self._limits
        try:
            if step.tool == "glob":
                lines = await place.glob(pattern or "", limits)
            else:
                lines = file_texts.hits(await search.grep(place.root, step.text, pattern, limits, width=_WIDTH))
            now = file_texts.fitted(lines, limits.tool_output_bytes)
        except CallFailed as error:
            now = error.message
        paths = sorted(self._vantages.changes) * step.failed
        return None if now == step.shown else Difference(step, paths, then=str(step.shown), now=now)


def _by_path(hits: list[dict[str, Any]]) -> dict[str, list[str]]:
    return {path: file_texts.hits(group) for path, group in groupby(hits, itemgetter("path"))}


def _unnumbered(text: str) -> str:
    """One new line would otherwise make all that follow it differ."""
    return "\n".join(line.partition("\t")[2] if line[:1].isdigit() else line for line in text.split("\n"))
