"""Reads, edits and compares git trees, touching only the folders that differ."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from fanfold.contract.changes import Changes, Version
    from fanfold.workspace.snapshots.objects import Objects

EMPTY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

_FOLDER = "40000"
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


def edit(objects: Objects, tree: str, versions: Mapping[str, Version]) -> str:
    """The tree that has these versions, and is otherwise `tree`."""
    if not versions:
        return tree
    held: dict[str, Version] = dict(entries(objects, tree))
    beneath: dict[str, dict[str, Version]] = defaultdict(dict)
    for path, version in versions.items():
        name, slash, rest = path.partition("/")
        if slash:
            beneath[f"{name}/"][rest] = version
        else:
            held[name] = version
    for folder, inner in beneath.items():
        edited = edit(objects, _subtree(held.get(folder)), inner)
        held[folder] = None if edited == EMPTY else f"{_FOLDER}:{edited}"
    rows = sorted((os.fsencode(name), version.split(":")) for name, version in held.items() if version)
    body = b"".join(b"%s %s\0%s" % (mode.encode(), name.rstrip(b"/"), bytes.fromhex(id_)) for name, (mode, id_) in rows)
    return objects.put(b"tree", body)


def diff(objects: Objects, before: str, after: str, prefix: str = "") -> Changes:
    if before == after:
        return {}
    old, new = entries(objects, before), entries(objects, after)
    changes: Changes = {}
    for name in sorted({name for name, _ in old.items() ^ new.items()}):
        if name.endswith("/"):
            changes |= diff(objects, _subtree(old.get(name)), _subtree(new.get(name)), prefix + name)
        else:
            changes[prefix + name] = (old.get(name), new.get(name))
    return changes


def lookup(objects: Objects, tree: str, paths: Iterable[str]) -> dict[str, Version]:
    folders = {"": entries(objects, tree)}

    def find(path: str, suffix: str = "") -> Version:
        folder, _, name = path.rpartition("/")
        if folder not in folders:
            folders[folder] = entries(objects, _subtree(find(folder, "/")))
        return folders[folder].get(name + suffix)

    return {path: find(path) for path in paths}


def entries(objects: Objects, tree: str) -> dict[str, str]:
    """Each name with its version. A folder's name ends in a slash, which is also how git sorts it."""
    if tree == EMPTY:
        return {}
    return {
        os.fsdecode(name) + ("/" if mode.decode() == _FOLDER else ""): f"{mode.decode()}:{id_.hex()}"
        for mode, name, id_ in _ENTRY.findall(objects.get(b"tree", tree))
    }


def _subtree(version: Version) -> str:
    return version.partition(":")[2] if version else EMPTY
