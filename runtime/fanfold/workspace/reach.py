"""All that some globs reach: through symlinks too, and whatever git ignores."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fanfold.contract import globs
from fanfold.workspace import walking

_MOST_VISITED = 200_000
_MOST_LINKS = 2000


class Reached(NamedTuple):
    files: set[str]
    globs: set[str]
    """For what lies behind the symlinks among them, and on the way to them. That need not exist."""


def of(root: str, patterns: Iterable[str]) -> Reached:
    reached, pending = Reached(set(), set()), list(patterns)
    while pending:
        pattern, more = pending.pop(), set[str]()
        with suppress(ValueError):
            for top, rest in map(globs.spelled, globs.alternatives(pattern)):
                if ".." not in top.split("/"):
                    more.update(_behind(root, top, rest))
                    for path, is_link in islice(walking.beneath(root, top), _MOST_VISITED):
                        if not path.endswith("/") and globs.within([pattern], path):
                            reached.files.add(path)
                            more.update(_behind(root, path, "") if is_link else ())
        if len(reached.globs) < _MOST_LINKS:
            pending += more - reached.globs
            reached.globs.update(more)
    return reached


def _behind(root: str, path: str, rest: str) -> Iterator[str]:
    """If there is a symlink on the way to `path`: globs for the first, and for `path/rest` as seen beyond it."""
    names = path.split("/") if path else []
    for depth in range(1, len(names) + 1):
        if os.path.islink(link := "/".join([root, *names[:depth]])):
            if depth < len(names) or rest:
                yield globs.escaped("/".join(names[:depth]))
            end = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link), *names[depth:]))
            if end.startswith(f"{root}/") and not link.startswith(f"{end}/"):
                yield "/".join(filter(None, [globs.escaped(end[len(root) + 1 :]), rest]))
            return
