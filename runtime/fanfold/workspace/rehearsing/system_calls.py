"""The seccomp filter of a sealed command: it closes what Landlock and the namespaces leave open."""

from __future__ import annotations

import errno
import os
import socket
import struct
import sys
from collections.abc import Iterable, Iterator, Set

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _MASK, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _IGNORE = 0x7FFF0000, 0x00050000
_REFUSE = _IGNORE | errno.EPERM
_OTHER_ABI = 0x40000000
_NETLINK, _SOCKET_TYPE = 16, 0xF

# Each call is a pair: its number on x86-64 and on arm64, or -1 where there is none.
_SOCKET, _SOCKETPAIR, _KILL, _SETPRIORITY, _IOPRIO_SET = (41, 198), (53, 199), (62, 129), (141, 140), (251, 30)
_BYPASSES = ((425, 425), (248, 217), (249, 218), (250, 219))
"""io_uring, which makes sockets of its own, and the user's keyrings."""
_SIGNALS = ((200, 130), (234, 131), (129, 138), (297, 240), (424, 424))
"""tkill, tgkill, the two sigqueues and pidfd_send_signal."""
_OF_A_PROCESS = ((302, 261), (203, 122), (144, 119), (142, 118), (314, 274))
"""prlimit, and the calls that set a process's scheduling."""
_SHARED_MEMORY = (
    *((29, 194), (30, 196), (31, 195), (64, 190), (65, 193), (66, 191), (220, 192)),
    *((68, 186), (69, 189), (70, 188), (71, 187), (240, 180), (241, 181)),
)
"""System V's memory, semaphores and messages, and POSIX message queues."""
_METADATA = (
    *((90, -1), (91, 52), (268, 53), (452, 452), (92, -1), (93, 55), (94, -1), (260, 54)),
    *((132, -1), (235, -1), (261, -1), (280, 88)),
    *((188, 5), (189, 6), (190, 7), (197, 14), (198, 15), (199, 16), (463, 463), (466, 466), (469, 469)),
)
"""Those that set a file's mode, owner, times or attributes."""

_Step = tuple[int, int, int, int]


def is_known() -> bool:
    return sys.platform == "linux" and sys.maxsize > 2**32 and os.uname().machine in _MACHINES


def program(*, namespaces: bool, landlock: Set[str]) -> bytes:
    """`landlock` is what that holds on this kernel."""
    column, architecture = _MACHINES[os.uname().machine]
    families = [_NETLINK, *[socket.AF_UNIX] * ("sockets" in landlock), *[socket.AF_INET, socket.AF_INET6] * namespaces]

    def always(calls: Iterable[tuple[int, int]], action: int = _REFUSE) -> Iterator[_Step]:
        for call in calls:
            yield from [(_IF_EQUAL, 0, 1, call[column]), (_RETURN, 0, 0, action)] * (call[column] >= 0)

    def unless(call: tuple[int, int], argument: int, allowed: list[int], mask: int = 0xFFFFFFFF) -> list[_Step]:
        tests = [(_IF_EQUAL, len(allowed) - index, 0, value) for index, value in enumerate(allowed)]
        body = [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), (_MASK, 0, 0, mask), *tests, (_RETURN, 0, 0, _REFUSE)]
        return [(_IF_EQUAL, 0, len(body) + 1, call[column]), *body, (_LOAD, 0, 0, _NUMBER)]

    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, 2, architecture), (_LOAD, 0, 0, _NUMBER)]
    steps += [(_IF_AT_LEAST, 0, 1, _OTHER_ABI), (_RETURN, 0, 0, _REFUSE)]
    steps += [*always(_BYPASSES), *unless(_SOCKET, 0, families)]
    if "sockets" not in landlock:  # One of a pair of datagram sockets can send to any address.
        steps += unless(_SOCKETPAIR, 1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], _SOCKET_TYPE)
    if not namespaces:
        # A filter cannot see which file these are for. Were they to fail, so would `sed -i` and `cp -p`.
        steps += [*always(_METADATA, _IGNORE), *always(_SHARED_MEMORY)]
        steps += [step for call in _OF_A_PROCESS for step in unless(call, 0, [0])]
        for call, own_process in ((_SETPRIORITY, 0), (_IOPRIO_SET, 1)):
            steps += [*unless(call, 0, [own_process]), *unless(call, 1, [0])]
        if "signals" not in landlock:
            steps += [*always(_SIGNALS), *unless(_KILL, 0, [0])]
    return b"".join(struct.pack("=HBBI", *step) for step in (*steps, (_RETURN, 0, 0, _ALLOW)))
