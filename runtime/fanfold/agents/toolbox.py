"""What an agent's tools work with. Each file or shell method gives bounded output, and says what it saw."""

from __future__ import annotations

import base64
import os
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.contract.entries import Saw
from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import Limits, size
from fanfold.contract.text import decode
from fanfold.contract.values import shorten, utf8, well_formed
from fanfold.models.protocol import Block
from fanfold.workspace import search
from fanfold.workspace.actors import Part, Process
from fanfold.workspace.commands import Commands
from fanfold.workspace.place import Place

_IMAGE_BYTES = 3_750_000  # The API takes 5 MB of base64.
_IMAGE_TYPES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_LINE_CHARACTERS = 2000
_SHELL_SECONDS = 600


@dataclass(frozen=True)
class Toolbox:
    """Its methods raise CallFailed, which the agent is told of."""

    call: int
    part: Part
    place: Place
    commands: Commands
    limits: Limits
    scratch: Callable[[], Path]
    """Gives the shell's private TMPDIR."""
    writable: Callable[[], Sequence[Path] | None]
    """Gives where else the shell may write. None: the kernel cannot confine it."""
    saw: Callable[[Saw], None]
    escalate: Callable[[str, str], Awaitable[str]]
    """Puts a question, given the id of the tool call that asks it."""
    schema: dict[str, Any] | None
    """What a submitted result must fit."""

    async def write(self, path: str, content: str) -> str:
        return await self._write(path, lambda: utf8(content))

    async def edit(self, path: str, old: str, new: str) -> str:
        return await self._write(path, lambda: self._edited(path, old, new))

    async def glob(self, pattern: str) -> str:
        pattern = pattern.removeprefix(f"{self.place.root}/")
        self.saw(Saw(globs=[(pattern, False)]))
        return self._fit(await self.place.glob(pattern, self.limits))

    async def grep(self, pattern: str, glob: str = "") -> str:
        within = glob.removeprefix(f"{self.place.root}/") or None
        self.saw(Saw(globs=[(within, True)]))
        found = await search.grep(self.place.root, pattern, within, self.limits)
        return self._fit([f"{hit['path']}:{hit['line']}:{shorten(hit['text'], 500)}" for hit in found])

    async def bash(self, command: str, timeout_seconds: int = _SHELL_SECONDS) -> str:
        try:
            return await self._bash(command, timeout_seconds)
        except CallFailed as error:  # Its advice is worded for scripts.
            raise CallFailed(error.code, error.message.replace("timeoutMs", "timeout_seconds", 1)) from None

    def _bytes(self, path: str) -> bytes:
        real = self.place.resolve(path)
        named = os.path.relpath(self.place.root / path, self.place.root)  # A link can be pointed elsewhere.
        self.saw(Saw(paths := [real] if named == real or named.startswith("..") else [real, named]))
        self.place.observe(paths)
        return self.place.read(path, self.limits.file_bytes)

    async def read(self, path: str, offset: int = 1, limit: int | None = None) -> str | list[Block]:
        content = self._bytes(path)
        if kind := _image_type(content):
            if len(content) > _IMAGE_BYTES:
                raise CallFailed("WorldReadCapExceeded", f"{path} is over {size(_IMAGE_BYTES)}. Make a smaller copy.")
            return [
                {
                    "type": "image",
                    "source": {"type": "base64", "media_type": kind, "data": base64.b64encode(content).decode()},
                }
            ]
        text, _ = _decode(path, content)
        lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n") if text else []
        shown, room = [], self.limits.tool_output_bytes
        for number in range(offset, min(len(lines), offset + (limit or len(lines)) - 1) + 1):
            line = lines[number - 1].removesuffix("\r")
            cut = f" [cut: {len(line):,} characters in all]" if len(line) > _LINE_CHARACTERS else ""
            shown.append(f"{number}\t{line[:_LINE_CHARACTERS]}{cut}")
            if (room := room - len(utf8(shown[-1]))) < 0 and number < len(lines):
                shown.append(f"[{len(lines):,} lines in all. Read on with offset {number + 1}.]")
                break
        return "\n".join(shown) or f"(nothing: the file has {len(lines)} lines)"

    def _edited(self, path: str, old: str, new: str) -> bytes:
        text, encoding = _decode(path, self._bytes(path))
        old, new = well_formed(old), well_formed(new)
        # `read` shows no carriage returns, so both endings are tried, the file's usual one first.
        spellings = [(old, new), (_crlf(old), _crlf(new))]
        if 2 * text.count("\r\n") > text.count("\n"):
            spellings.reverse()
        old, new = next((pair for pair in spellings if pair[0] in text), (old, new))
        if not old or (count := text.count(old)) == 0:
            raise CallFailed(
                "InvalidArgument", f"`old` does not occur in {path}. Read the file, and copy the text exactly."
            )
        if count > 1:
            raise CallFailed(
                "InvalidArgument", f"`old` occurs {count} times in {path}. Include more of its surroundings."
            )
        return text.replace(old, new).encode(encoding, "surrogateescape")

    async def _write(self, path: str, content: Callable[[], bytes]) -> str:
        await self.place.write(self.call, path, content, self.limits.file_bytes)
        return f"Wrote {path}."

    async def _bash(self, command: str, seconds: int) -> str:
        self.saw(Saw(texts=[command], shell=True))
        scratch, writable = self.scratch(), self.writable()
        process, argv = Process(self.call, self.part, command), [shutil.which("bash") or "/bin/sh", "-c"]
        read_only = writable == []  # Then what changes meanwhile is someone else's doing.
        async with (
            self.place.enclosing(process, [*argv, well_formed(command)], {"TMPDIR": str(scratch)}) as enclosure,
            nullcontext() if read_only else self.place.running(process),
        ):
            finished = await self.commands.run(
                enclosure.argv,
                cwd=self.place.root,
                env=enclosure.env,
                timeout=min(seconds, 86_400),
                output=self.limits.tool_output_bytes,
                cap=self.limits.stream_bytes,
                merge=True,
                writable=None if writable is None else [scratch, *writable],
                may_signal=not read_only,
                mounts=enclosure.mounts,
                unreadable=enclosure.unreadable,
            )
            self.place.left_running(process, None if read_only else finished.background)
        self.place.observe_named(command)
        dropped = f"[The first {finished.dropped:,} bytes are left out.]\n" if finished.dropped else ""
        return f"{dropped}{finished.stdout.rstrip()}\n[exit code {finished.exit_code}]".lstrip("\n")

    def _fit(self, lines: list[str]) -> str:
        room = self.limits.tool_output_bytes
        for count, line in enumerate(lines):
            if (room := room - len(utf8(line)) - 1) < 0:
                return "\n".join([*lines[:count], f"[{len(lines) - count:,} more are left out. Narrow the search.]"])
        return "\n".join(lines) or "(nothing found)"


def _crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _image_type(content: bytes) -> str | None:
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for magic, kind in _IMAGE_TYPES.items() if content.startswith(magic)), None)


def _decode(path: str, content: bytes) -> tuple[str, str]:
    """Text and its encoding, such that encoding it again gives the same bytes."""
    with suppress(UnicodeDecodeError):
        text, encoding = decode(content, "surrogateescape")
        if "\0" not in text:
            return text, encoding
    raise CallFailed("NotText", f"{path} is neither text nor an image.")
