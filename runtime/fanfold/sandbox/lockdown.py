"""Makes the sandbox process give up files, sockets and new processes, as far as the kernel allows.

QuickJS offers a script none of these. This is for the day that a bug in it lets a script run code of its own. Like
the child that loads it, it imports nothing of fanfold.
"""

import os
import resource
import struct
import sys

_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER_MODE = 38, 22, 2
_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_FILE_RIGHTS_BY_ABI = (0, 13, 14, 15, 15, 16)

# Each with its number on x86-64 and on arm64.
_ALLOWED = {
    "read": (0, 63),
    "write": (1, 64),
    "pread64": (17, 67),
    "close": (3, 57),
    "recvfrom": (45, 207),
    "mmap": (9, 222),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "mprotect": (10, 226),
    "madvise": (28, 233),
    "brk": (12, 214),
    "futex": (202, 98),
    "setitimer": (38, 103),
    "clock_gettime": (228, 113),
    "gettimeofday": (96, 169),
    "getrusage": (98, 165),
    "getrandom": (318, 278),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "restart_syscall": (219, 128),
    "exit": (60, 93),
    "exit_group": (231, 94),
}
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050001  # The second fails the call with EPERM.


def lock_down() -> None:
    """What the kernel does not offer is done without."""
    if sys.platform != "linux":
        return _cap_resources()
    import ctypes

    libc = ctypes.CDLL(None)

    def call(function: str, *arguments: int | bytes) -> int:
        return int(getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))

    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    if (abi := call("syscall", _CREATE_RULESET, 0, 0, 1)) > 0:
        rights = (1 << _FILE_RIGHTS_BY_ABI[min(abi, 5)]) - 1
        if (rules := call("syscall", _CREATE_RULESET, struct.pack("=Q", rights), 8, 0)) >= 0:
            call("syscall", _RESTRICT_SELF, rules, 0)  # A ruleset with no rules allows nothing.
            os.close(rules)
    _cap_resources()
    if sys.maxsize > 2**32 and (machine := _MACHINES.get(os.uname().machine)):
        code = _filter(*machine)
        held = ctypes.create_string_buffer(code)
        call("prctl", _SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(code) // 8, ctypes.addressof(held)), 0, 0)
    return None


def _cap_resources() -> None:
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        resource.setrlimit(limit, (0, 0))


def _filter(column: int, architecture: int) -> bytes:
    """A BPF program over a call's architecture, at offset 4, and its number, at offset 0."""
    numbers = [pair[column] for pair in _ALLOWED.values()]
    steps = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, len(numbers) + 1, architecture), (_LOAD, 0, 0, 0)]
    steps += [(_JUMP_IF_EQUAL, len(numbers) - index, 0, number) for index, number in enumerate(numbers)]
    steps += [(_RETURN, 0, 0, _REFUSE), (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("=HBBI", *step) for step in steps)
