"""Rechecks the file tools. They need only the snapshots, and have no noise."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fanfold.agents import file_texts
from fanfold.contract.changes import Changes, Version
from fanfold.contract.errors import CallFailed
from fanfold.contract.globs import covers
from fanfold.contract.limits import Limits
from fanfold.evidence.differences import Difference
from fanfold.evidence.steps import Step
from fanfold.workspace import search
from fanfold.workspace.snapshots.objects import LINK
from fanfold.workspace.tracked_place import TrackedPlace


class FileSteps:
    def __init__(self, place: TrackedPlace, limits: Limits, ignored_changed: bool) -> None:
        self._place = place
        self._limits = limits
        self._ignored_changed = ignored_changed

    async def check(self, step: Step, changes: Changes, root: str) -> Difference | None:
        """`root` is the place's path when the step ran."""
        given: dict[str, Any] = {
            k: v.removeprefix(f"{root}/") if isinstance(v, str) else v for k, v in (step.given or {}).items()
        }
        if step.tool in ("glob", "grep"):
            pattern = given.get("glob") or None if step.tool == "grep" else given["pattern"]
            return await self._search(step, pattern, changes)
        path = named = posixpath.normpath(given["path"])
        with suppress(CallFailed):
            path = self._place.resolve(named)
        links = (p for p, change in changes.items() if any(version and version.startswith(LINK) for version in change))
        if moved := [link for link in links if f"{named}/".startswith(f"{link}/")]:
            return Difference(step, moved, "leads to another file")
        if path not in changes or step.tool == "write":
            return None
        if step.tool == "read":
            part = given.get("offset", 1), given.get("limit")
            room = self._limits.tool_output_bytes
            return await self._compare(step, path, changes, lambda data: file_texts.shown(path, data, room, *part))
        old, new = (step.given or {})["old"], (step.given or {})["new"]
        return await self._compare(step, path, changes, lambda data: (file_texts.edited(path, data, old, new), "")[1])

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

    async def _search(self, step: Step, pattern: str | None, changes: Changes) -> Difference | None:
        place, is_grep = self._place, step.tool == "grep"
        if pattern and await place.names_ignored(pattern):
            if self._ignored_changed and (found := await self._among_ignored(step, pattern)):
                return found
        else:
            changes = {p: change for p, change in changes.items() if place.scanner.has(p) or not place.has(p)}
        covered = {path: change for path, change in changes.items() if covers(pattern, path, anywhere=is_grep)}
        then, now = [await self._found(step, {path: one[side] for path, one in covered.items()}) for side in (0, 1)]
        if not (differing := set(then) ^ set(now)):
            return None
        paths = [path for path in covered if any(f"{line}:".startswith(f"{path}:") for line in differing)]
        return Difference(step, sorted(paths or covered), then="\n".join(then), now="\n".join(now))

    async def _found(self, step: Step, versions: dict[str, Version]) -> list[str]:
        if step.tool == "glob":
            return sorted(path for path, version in versions.items() if version)
        kept = self._place.store.objects.contents
        contents = {p: data for p, v in versions.items() if v and not v.startswith(LINK) and (data := kept(v))}
        try:
            found = await search.grep_contents(step.text, contents, self._limits) if contents else []
        except CallFailed as error:
            return [] if step.failed else [error.message, *map(str, versions.values())]
        return file_texts.hits(found)

    async def _among_ignored(self, step: Step, pattern: str) -> Difference | None:
        """No snapshot has these, so the real ones are searched."""
        place, limits = self._place, self._limits
        try:
            if step.tool == "glob":
                lines = await place.glob(pattern, limits)
            else:
                lines = file_texts.hits(await search.grep(place.root, step.text, pattern, limits))
            now = file_texts.fitted(lines, limits.tool_output_bytes)
        except CallFailed as error:
            now = error.message
        return None if now == step.shown else Difference(step, [], then=str(step.shown), now=now)


def _unnumbered(text: str) -> str:
    """One new line would otherwise make all that follow it differ."""
    return "\n".join(line.partition("\t")[2] if line[:1].isdigit() else line for line in text.split("\n"))
