"""The calls that read or change one file."""

from __future__ import annotations

from fanfold.calls.port import Awaited, Handler, Instant, Serving
from fanfold.contract.calls import Call
from fanfold.contract.entries import Saw
from fanfold.contract.kinds.of_files import EXISTS, READ, REMOVE, WRITE, PathArgs, WriteArgs
from fanfold.contract.values import utf8
from fanfold.workspace import files
from fanfold.workspace.snapshots.objects import KEPT_BYTES


def _read(call: Call[PathArgs], run: Serving) -> str:
    path = call.args["path"]
    _looked(run, path, run.place.resolve(path))
    return files.read_text(run.place.root, path, run.limits.file_bytes)


async def _fetch(call: Call[PathArgs], run: Serving) -> str:
    path = call.args["path"]
    _looked(run, path, run.place.resolve(path))
    return files.as_text(path, await run.place.fetch(path, run.limits.file_bytes))


def _exists(call: Call[PathArgs], run: Serving) -> bool:
    path = call.args["path"]
    found = files.exists(run.place.root, path)
    is_plain = not path.startswith("/") and "./" not in path and "//" not in path
    _looked(run, path, run.place.resolve(path) if found or not is_plain else path)
    return found


def _looked(run: Serving, path: str, real: str) -> None:
    run.place.glance(real)
    if real != path:
        run.note(Saw([real]))  # The far end of a link.


async def _write(call: Call[WriteArgs], run: Serving) -> None:
    path, content = call.args["path"], utf8(call.args["content"])
    _announce(run, run.place.resolve(path))
    await run.place.write(call.n, path, lambda: content, run.limits.file_bytes)


async def _remove(call: Call[PathArgs], run: Serving) -> None:
    real = _removable(call, run)
    _announce(run, real, files.permissions(run.place.root, real))
    async with run.place.writing(call.n, [real], changed_only=True):
        files.remove(run.place.root, real, KEPT_BYTES)


def _removable(call: Call[PathArgs], run: Serving) -> str:
    return files.resolve_for_removal(run.place.root, call.args["path"])


def _announce(run: Serving, real: str, permissions: int | None = None) -> None:
    """Commits a file's state before it changes. After a kill nothing else could tell it, if git ignores the file."""
    run.place.observe([real])
    run.record(Saw([real], permissions=permissions))


HANDLERS: tuple[Handler, ...] = (
    Instant(READ, _read, in_worktree=_fetch),
    Instant(EXISTS, _exists),
    Awaited(WRITE, _write, vet=lambda call, run: run.place.resolve(call.args["path"])),
    Awaited(REMOVE, _remove, vet=_removable),
)
