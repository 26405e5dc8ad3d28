"""Finds a node's own checkout of the project, which an editable install there would have a check import instead."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.request import url2pathname

from fanfold.cluster.node_store import NodeStore
from fanfold.workspace.copying import environments

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")


async def checkout_of(paths: Iterable[str], store: NodeStore) -> Path | None:
    """`paths` are the workspace's. A folder is the same project if its manifests are in what the node has been sent."""
    packages = {folder for folder, _, name in (path.rpartition("/") for path in paths) if name in _MANIFESTS}
    for source in _editable_sources() if packages else ():
        with suppress(OSError):
            manifests = [(source / name).read_bytes() for name in _MANIFESTS if (source / name).is_file()]
            if manifests and not await store.missing([store.objects.put(b"blob", m, keep=False) for m in manifests]):
                within = max((one for one in packages if str(source).endswith(f"/{one}")), key=len, default="")
                return Path(str(source).removesuffix(f"/{within}"))
    return None


def _editable_sources() -> Iterator[Path]:
    for prefix in environments.prefixes([""], os.environ):
        for record in prefix.glob("lib/py*/*-packages/*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, LookupError):
                if (origin := json.loads(record.read_bytes()))["dir_info"]["editable"]:
                    yield Path(url2pathname(origin["url"].removeprefix("file://")))
