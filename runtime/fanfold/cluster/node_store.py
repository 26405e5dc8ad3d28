"""The git objects that a node has been sent: files by their hashes, and packs of the workspace's history."""

from __future__ import annotations

from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.cluster.wire import Gone
from fanfold.workspace import children, repository
from fanfold.workspace.snapshots.objects import Objects

_AT_ONCE = 500


class NodeStore:
    def __init__(self, folder: Path) -> None:
        self.objects = Objects(folder / "objects")
        self._history = folder / "history"
        self._incoming = folder / "incoming"
        self.objects.folder.mkdir()
        self._history.mkdir()
        repository.make_stand_in(self._history)
        (self._history / "objects/pack").mkdir(parents=True, exist_ok=True)
        self.lenders = [self.objects.folder, self._history / "objects"]

    async def missing(self, names: list[str]) -> list[str]:
        """Those that are in the history are taken from there."""
        for start in range(0, len(names), _AT_ONCE):
            asked = "".join(f"{name}\n" for name in names[start : start + _AT_ONCE]).encode()
            found = await children.git(self._history, "--git-dir=.", "cat-file", "--batch", stdin=asked)
            await run_sync(self._keep_listed, found.output)
        return [name for name in names if not self.objects.has(name)]

    def _keep_listed(self, output: bytes) -> None:
        at = 0
        while at < len(output):
            words, at = output[at : (end := output.index(b"\n", at))].split(), end + 1
            if len(words) == 3:
                self.objects.put(words[1], output[at : (end := at + int(words[2]))])
                at = end + 1

    async def add_to_pack(self, part: bytes, is_last: bool) -> None:
        with (pack := self._incoming.with_suffix(".pack")).open("ab") as file:
            await run_sync(file.write, part)
        if is_last:
            if (done := await children.git(self._history, "--git-dir=.", "index-pack", str(pack))).code:
                raise Gone(f"its git cannot read the history ({done.complaint})", for_good=True)
            for suffix in (".pack", ".idx"):
                pack.with_suffix(suffix).rename(self._history / f"objects/pack/pack-{done.line}{suffix}")
