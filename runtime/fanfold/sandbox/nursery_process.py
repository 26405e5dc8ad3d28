"""The process that sandboxes are forked from. It is started with `python -I -S`, and imports nothing of fanfold.

Starting Python and loading the prelude takes forty times as long as a fork, so it is done once, here. No script ever
runs in this process.

Standard input is a socket to the host. Each byte on it comes with two descriptors: the new child's socket, and its
leash. When the leash is closed or written to, the child is killed, and its exit status is sent back on it.
"""

import importlib
import os
import resource
import selectors
import signal
import socket
import sys
from contextlib import suppress


def main(engine_folder: str, prelude: str) -> None:
    sys.path += [engine_folder, os.path.dirname(__file__)]
    names = ("script_process", "lockdown", "rejections", "_quickjs")
    child, lockdown, rejections, quickjs = map(importlib.import_module, names)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGPROF, signal.SIGCHLD):  # The host may have left these ignored or blocked.
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    held = []

    def load(code: str) -> object:
        (context := quickjs.Context()).eval(code)
        held.append(rejections.track(quickjs.__file__, context))
        return context

    with open(prelude, encoding="utf-8") as file:
        context = load(file.read())

    host, selector = socket.socket(fileno=0), selectors.PollSelector()
    selector.register(0, selectors.EVENT_READ)
    children: dict[int, int] = {}
    while True:
        for key, _ in selector.select():
            if key.fd in children:
                selector.unregister(key.fd)
                _end(key.fd, children.pop(key.fd))
                continue
            descriptors = socket.recv_fds(host, 1, 2)[1]
            if len(descriptors) != 2:
                for leash, pid in children.items():
                    _end(leash, pid)
                os._exit(0)
            line, leash = descriptors
            if (pid := os.fork()) == 0:
                try:
                    os.dup2(line, 0)
                    for descriptor in (line, leash, *children):
                        os.close(descriptor)
                    child.serve(context, load, quickjs.JSException, lockdown.lock_down)
                finally:
                    os._exit(1)
            os.close(line)
            children[leash] = pid
            selector.register(leash, selectors.EVENT_READ)


def _end(leash: int, pid: int) -> None:
    """A child is reaped only here, so its id cannot have passed to another process."""
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        os.write(leash, str(status).encode())
    os.close(leash)


if __name__ == "__main__":
    main(*sys.argv[1:])
