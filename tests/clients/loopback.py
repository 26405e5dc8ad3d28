"""Runs a program in a network namespace that has only loopback, from where it can reach the tests' own servers.

This file is also the launcher: it enters the namespace, listens there on each server's port, hands those sockets back,
and becomes the program.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x10000000, 0x40000000, 0x8914, 1


def why_not():
    """The reason that this system cannot make such a namespace, or nothing."""
    if sys.platform != "linux":
        return "only Linux has network namespaces"
    done = subprocess.run([sys.executable, "-I", __file__], capture_output=True, text=True)
    return done.stderr.strip().splitlines()[-1] if done.returncode else ""


@contextmanager
def started(command, servers, **options):
    """Yields the process, and kills its group afterwards. `options` are Popen's."""
    ours, theirs = socket.socketpair()
    ports = ",".join(str(server.server_port) for server in servers)
    launcher = [sys.executable, "-I", __file__, str(theirs.fileno()), ports, *command]
    listeners = []
    with ours, subprocess.Popen(launcher, pass_fds=[theirs.fileno()], start_new_session=True, **options) as process:
        try:
            theirs.close()
            listeners += [socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, len(servers))[1]]
            for listener, server in zip(listeners, servers, strict=True):
                threading.Thread(target=_accept, args=(listener, server), daemon=True).start()
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            for listener in listeners:
                listener.shutdown(socket.SHUT_RDWR)
                listener.close()


def _accept(listener, server):
    with suppress(OSError):
        while True:
            server.process_request(*listener.accept())


def _enter():
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"unshare: {os.strerror(ctypes.get_errno())}")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _launch(channel, ports, *command):
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",") if port]
    with socket.socket(fileno=int(channel)) as back:
        socket.send_fds(back, [b"."], [listener.fileno() for listener in listeners])
    os.execvp(command[0], command)


if __name__ == "__main__":
    _enter()
    if sys.argv[1:]:
        _launch(*sys.argv[1:])
