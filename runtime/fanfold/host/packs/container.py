"""The file of a pack: a zip archive, whose comment is the SHA-256 of all the bytes before it.

A member is only ever read by a name that is worked out here. None is extracted.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import msgspec

from fanfold.contract.entries import FACTS, Entry
from fanfold.contract.errors import Refused
from fanfold.contract.limits import KIB, MIB, size
from fanfold.contract.values import encode, shorten
from fanfold.host.packs.manifest import FORMAT, Manifest, Versions
from fanfold.journal import migrations
from fanfold.workspace import files
from fanfold.workspace.snapshots.objects import KEPT_BYTES

_MANIFEST = "fanfold-pack.json"
_MEMBER = re.compile(r"runs/[0-9a-f]{10}\.jsonl|artifacts/[0-9a-f]{64}|objects/[0-9a-f]{40}")
_OBJECT = re.compile(rb"(blob|tree) (\d{1,10})\0")
_SEAL_BYTES = 64
_LARGEST_PIECE = 256 * MIB
"""An event, an artifact or the manifest."""
_MEMBER_BYTES = 256
"""What each member counts for besides its contents, so that their number is limited too."""
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


def too_large(what: str, cap: int) -> Refused:
    advice = "To allow more, raise pack_bytes under [limits], or set FANFOLD_PACK_BYTES."
    return Refused("PackTooLarge", f"{what} over {size(cap)} (pack_bytes). {advice}")


def is_one(path: Path) -> bool:
    """Even if it is damaged further on."""
    with suppress(OSError), path.open("rb") as file:
        return _MANIFEST.encode() in file.read(100)
    return False


def _seal_of(file: IO[bytes]) -> bytes:
    digest, left = hashlib.sha256(), file.seek(0, os.SEEK_END) - _SEAL_BYTES
    file.seek(0)
    while left > 0 and (piece := file.read(min(left, MIB))):
        digest.update(piece)
        left -= len(piece)
    return digest.hexdigest().encode()


class PackWriter:
    def __init__(self, archive: zipfile.ZipFile, cap: int) -> None:
        self._archive = archive
        self._cap = cap
        self._bytes = 0

    def manifest(self, manifest: Manifest) -> None:
        self._add(_MANIFEST, [encode(msgspec.to_builtins(manifest)).encode()])

    def events(self, run: str, entries: Iterable[Entry]) -> None:
        rows = ([entry.time, entry.fact.tag, entry.call, msgspec.to_builtins(entry.fact)] for entry in entries)
        self._add(f"runs/{run}.jsonl", (f"{encode(row)}\n".encode() for row in rows))

    def artifact(self, name: str, content: bytes) -> None:
        self._add(f"artifacts/{name}", [content])

    def object(self, name: str, whole: bytes) -> None:
        self._add(f"objects/{name}", [whole])

    def _add(self, name: str, pieces: Iterable[bytes]) -> None:
        info = zipfile.ZipInfo(name)
        info.compress_type, self._bytes = zipfile.ZIP_DEFLATED, self._bytes + _MEMBER_BYTES
        with self._archive.open(info, "w", force_zip64=name.startswith("runs/")) as member:
            for piece in pieces:
                self._bytes += len(piece)
                if self._bytes > self._cap:
                    raise too_large("Nothing was packed, because the chain and its files come to", self._cap)
                member.write(piece)


@contextmanager
def writing(path: Path, cap: int) -> Iterator[PackWriter]:
    """The file appears whole or not at all, and only its owner can read it."""
    draft = files.temporary_beside(path)
    try:
        with open(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "w+b") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.comment = bytes(_SEAL_BYTES)
                yield PackWriter(archive, cap)
            seal = _seal_of(file)
            file.seek(-_SEAL_BYTES, os.SEEK_END)
            file.write(seal)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise Refused("InvalidArgument", f"Cannot write {path}: {error.strerror}. Give another file.") from None
    finally:
        with suppress(OSError):
            os.unlink(draft)


class PackReader:
    """Its methods raise Refused."""

    def __init__(self, path: Path, cap: int) -> None:
        self.path, self.cap = path, cap
        with ExitStack() as held, self._reading():
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            held.callback(os.close, descriptor)
            if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                raise Refused("InvalidArgument", f"{path} is not a file. Give one that `fanfold pack` wrote.")
            if (length := status.st_size) > 1.01 * cap + MIB:
                raise too_large(f"Nothing was unpacked, because {path} is", cap)
            file = held.enter_context(open(descriptor, "rb", closefd=False))
            if not zipfile.is_zipfile(file):
                raise self.damaged("it is cut off, or is no pack at all")
            self._archive = held.enter_context(zipfile.ZipFile(file))
            described = self._described()
            if _seal_of(file) != file.read(_SEAL_BYTES):
                raise self.damaged("its checksum does not match")
            self._check_members()
            self.manifest, self.bytes = msgspec.convert(described, Manifest), length
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def damaged(self, why: object) -> Refused:
        message = f"Nothing was unpacked, because {self.path} is damaged: {shorten(str(why), 300).removesuffix('.')}."
        return Refused("PackDamaged", f"{message} Copy it again, or make it again with `fanfold pack`.")

    def _described(self) -> Any:
        described = json.loads(self._read(_MANIFEST, _LARGEST_PIECE))
        versions = msgspec.convert(described, Versions)
        if versions.format > FORMAT or versions.journal_format > migrations.FORMAT:
            message = f"{self.path} is in format {versions.format}, with journals in format {versions.journal_format}"
            known = f"this fanfold reads up to {FORMAT} and {migrations.FORMAT}"
            raise Refused("NewerFormat", f"{message}, and {known}. Upgrade fanfold to unpack it.")
        return described

    def _check_members(self) -> None:
        members = self._archive.infolist()
        if sum(member.file_size + _MEMBER_BYTES for member in members) > self.cap:
            raise too_large(f"Nothing was unpacked, because what {self.path} holds comes to", self.cap)
        if len({member.filename for member in members}) < len(members):
            raise self.damaged("it has two members of one name")
        for member in members:
            if member.filename != _MANIFEST and not _MEMBER.fullmatch(member.filename):
                raise self.damaged(f"no pack has a member {member.filename!r}")

    def events(self, run: str) -> list[Entry]:
        """Those of a type that is not known are passed over, as in a journal."""
        entries: list[Entry] = []
        with self._reading(), self._open(f"runs/{run}.jsonl", self.cap) as member:
            while line := member.readline(_LARGEST_PIECE):
                time, tag, call, fields = msgspec.convert(json.loads(line), tuple[float, str, int | None, Any])
                if tag in FACTS:
                    entries.append(Entry(len(entries) + 1, time, call, msgspec.convert(fields, FACTS[tag])))
        return entries

    def artifact(self, name: str) -> bytes:
        if hashlib.sha256(content := self._read(f"artifacts/{name}", _LARGEST_PIECE)).hexdigest() != name:
            raise self.damaged(f"the artifact {name} does not match its hash")
        return content

    def objects(self) -> Iterator[tuple[str, bytes, bytes]]:
        """Each with its name and kind."""
        for member in self._archive.namelist():
            if (name := member.removeprefix("objects/")) != member:
                header = _OBJECT.match(whole := self._read(member, KEPT_BYTES + KIB))
                is_sound = header and header[2] == b"%d" % (len(whole) - header.end())
                if not (header and is_sound and hashlib.sha1(whole, usedforsecurity=False).hexdigest() == name):
                    raise self.damaged(f"the object {name} does not match its hash")
                yield name, header[1], whole[header.end() :]

    def _read(self, name: str, most: int) -> bytes:
        with self._reading(), self._open(name, most) as member:
            # With no length, zipfile would inflate far more than a member that lies about its own.
            return member.read(self._archive.getinfo(name).file_size + 1)

    def _open(self, name: str, most: int) -> IO[bytes]:
        try:
            info = self._archive.getinfo(name)
        except KeyError:
            raise self.damaged(f"it lacks {name}") from None
        if info.file_size > self.cap:
            raise too_large(f"Nothing was unpacked, because what {self.path} holds comes to", self.cap)
        if info.file_size > most or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.damaged(f"{name} is not stored as a pack stores it")
        return self._archive.open(info)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise Refused(
                "NotFound", f"The pack {self.path} cannot be read: {error.strerror}. Check the path."
            ) from None
        except (*_UNREADABLE, OSError) as error:
            raise self.damaged(error) from None
