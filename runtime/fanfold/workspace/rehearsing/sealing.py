"""The program that seals a command in and then becomes it. It starts once for each command, so it imports little.

With namespaces the command has a network, processes and mounts of its own, all read-only but its copy. With or
without them, Landlock holds its writes, seccomp its sockets, and it has none of root's powers over the machine.
"""

from __future__ import annotations

import ctypes
import fcntl
import marshal
import os
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from fanfold.workspace import confinement, warden
from fanfold.workspace.rehearsing import system_calls

_NEW_NAMES, _NEW_IPC, _NEW_PROCESSES, _NEW_NETWORK = 0x04000000, 0x08000000, 0x20000000, 0x40000000
_MOUNT_SETATTR, _HERE, _RECURSIVE, _READ_ONLY, _PRIVATE = 442, -100, 0x8000, 1, 1 << 18
_BIND, _INERT = 1 << 12, 0b1110
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_SET_SECCOMP, _FILTER_MODE, _NO_NEW_PRIVILEGES = 22, 2, 38
_CAPABILITIES_VERSION, _OVER_FILES = 0x20080522, 0b1011  # chown, and passing over a file's mode or owner
_SHARED_MEMORY = "/dev/shm"
_START = "import sys; sys.path.append(sys.argv[1]); from fanfold.workspace.rehearsing import sealing; sealing.main()"


class Seal(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    writable: list[str]
    namespaces: bool
    overlays: list[tuple[str, list[str], str, bool]]
    """Each is a folder, the layers to lay over it, a folder for what is written, and whether it must succeed."""
    hidden: list[tuple[str, list[str]]]
    """Folders whose files cannot be read, each with the exceptions."""


def command(seal: Seal, order: Path) -> list[str]:
    """What starts it. The file `order` is emptied once the seal holds, and otherwise nothing has run."""
    order.write_bytes(marshal.dumps(tuple(seal)))
    return [sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parents[3]), str(order)]


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    with open(sys.argv[2], "r+b") as order:
        seal = Seal(*marshal.load(order))
        writable = _isolate(libc, seal) if seal.namespaces else seal.writable
        rulesets = [confinement.hiding(Path(folder), list(map(Path, but))) for folder, but in seal.hidden]
        rulesets.append(confinement.ruleset(list(map(Path, writable)), may_signal=False, sealed=True))
        _drop_powers(libc)
        for rules in rulesets:
            confinement.restrict(rules)
        _filter(libc, system_calls.program(namespaces=seal.namespaces, landlock=confinement.holds()))
        order.truncate(0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.chdir(seal.cwd)
        os.execvpe(seal.argv[0], seal.argv, seal.env)
    except OSError as error:
        print(f"{seal.argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _isolate(libc: ctypes.CDLL, seal: Seal) -> list[str]:
    """Returns, in a new process, the folders that can be written to."""
    warden.enclose(libc, [], _NEW_NAMES | _NEW_IPC | _NEW_PROCESSES | _NEW_NETWORK)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    # All are opened first, since one overlay may cover the way to another. A descriptor also needs no escaping.
    options = [_overlay_options(folder, layers, written) for folder, layers, written, _ in seal.overlays]
    writable = list(seal.writable)
    for (folder, _, _, needed), option in zip(seal.overlays, options, strict=True):
        failed = libc.mount(b"overlay", os.fsencode(folder), b"overlay", ctypes.c_ulong(0), option)
        warden.check(failed and needed)
        writable += [] if failed or needed else [folder]
    for real in map(os.fsencode, {*writable} - {folder for folder, *_ in seal.overlays}):
        warden.check(libc.mount(real, real, None, ctypes.c_ulong(_BIND), None))
    in_use = any(f"{path}/".startswith(f"{_SHARED_MEMORY}/") for path in (seal.cwd, *writable))
    if not (in_use or libc.mount(b"tmpfs", _SHARED_MEMORY.encode(), b"tmpfs", ctypes.c_ulong(0), None)):
        writable.append(_SHARED_MEMORY)
    _set_mount(libc, "/", _RECURSIVE, _READ_ONLY, 0)
    for path in writable:
        _set_mount(libc, path, 0, 0, _READ_ONLY)
    _go_on_as_child()
    warden.check(libc.mount(b"proc", b"/proc", b"proc", ctypes.c_ulong(_INERT), None))
    _go_on_as_child()  # The first process of a namespace is deaf to signals, and all the others end with it.
    return writable


def _overlay_options(folder: str, layers: list[str], written: str) -> bytes:
    paths = (f"{written}/files", f"{written}/work", *layers, folder)
    upper, work, *lower = (f"/proc/self/fd/{os.open(path, os.O_RDONLY | os.O_DIRECTORY)}" for path in paths)
    return f"userxattr,upperdir={upper},workdir={work},lowerdir={':'.join(lower)}".encode()


def _set_mount(libc: ctypes.CDLL, path: str, flags: int, on: int, off: int) -> None:
    wanted = struct.pack("=4Q", on, off, _PRIVATE, 0)
    call, here, how, length = map(ctypes.c_long, (_MOUNT_SETATTR, _HERE, flags, len(wanted)))
    warden.check(libc.syscall(call, here, os.fsencode(path), how, wanted, length))


def _go_on_as_child() -> None:
    if child := os.fork():
        while (ended := os.wait())[0] != child:
            pass
        code = os.waitstatus_to_exitcode(ended[1])
        os._exit(code if code >= 0 else 128 - code)


def _drop_powers(libc: ctypes.CDLL) -> None:
    header, held = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITIES_VERSION, 0)), (ctypes.c_uint32 * 6)()
    warden.check(libc.capget(header, held))
    kept = held[1] & _OVER_FILES
    warden.check(libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)))
    warden.check(warden.switch_on(libc, _NO_NEW_PRIVILEGES))


def _filter(libc: ctypes.CDLL, code: bytes) -> None:
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    warden.check(libc.prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER_MODE), program, ctypes.c_ulong(0), ctypes.c_ulong(0)))
