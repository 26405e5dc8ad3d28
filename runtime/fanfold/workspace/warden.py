"""The process that starts a run's commands and sees that none outlives the run.

It runs as a script, with the standard library alone, and takes requests on the socket that is its stdin. For each it
forks a keeper, which starts the command and adopts whatever that orphans. The kernel closes a dead runner's sockets,
so even SIGKILL reaches the warden and the keepers as an end of file, and they end their trees.

A request is one byte that carries descriptors: a socket to the keeper, the command's three streams, the read ends of
its two outputs, and perhaps Landlock rulesets. Over that socket the runner sends a length and a marshalled
`(argv, cwd, env, mounts)`, gets notices, and gives one order; closing it before that is the order to end the command.

Given a folder as its argument, it only tells by its exit status whether commands can have mounts of their own.
"""

import ctypes
import marshal
import os
import select
import signal
import socket
import struct
import sys
import time
from contextlib import suppress

LENGTH = struct.Struct("=Q")
NOTICE = struct.Struct("=ii")
STARTED, EXITED, LINGERS, NO_FOLDER, NOT_ENCLOSED, NOT_CONFINED, NOT_EXECUTED, NO_PROCESS = range(8)
EMPTY, BIND, READ_ONLY, LINK = range(4)
RELEASE, KILL = b"r", b"k"

GRACE_SECONDS = 0.5
PATIENCE_SECONDS = 5.0

_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _FOLLOWER = 1 << 12, 1 << 14, 1 << 19
_REMOUNT, _RESTRICTIONS = 1 << 5, 0b1110  # nosuid, nodev and noexec
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    adopt_orphans(libc)
    runner = socket.socket(fileno=0)
    lifeline, held = os.pipe()
    signals = Signals()
    for number in (signal.SIGCHLD, *_ENDING_SIGNALS):
        signal.signal(number, lambda *_: None)
    keepers: set[int] = set()
    while True:
        ready = select.select([0, signals.descriptor], [], [])[0]
        if signals.descriptor in ready and signals.ask_to_end():
            break
        ended, _ = reap()
        lost = any(code and pid in keepers for pid, code in ended.items())
        keepers -= ended.keys()
        if lost:  # a keeper was killed, and its tree has fallen to the warden
            signal_all(descendants(spare=keepers), signal.SIGKILL)
        if 0 not in ready:
            continue
        try:
            request, descriptors, _, _ = socket.recv_fds(runner, 1, 8)
        except OSError:
            break
        if not request:
            break
        try:
            pid = os.fork()
        except OSError as error:
            with suppress(OSError):
                os.write(descriptors[0], NOTICE.pack(NO_PROCESS, error.errno))
        else:
            if pid == 0:
                code = 1
                try:
                    os.dup2(1, 0)  # lets go of the runner's socket
                    os.close(held)
                    Keeper(libc, lifeline, descriptors).keep()
                    code = 0
                finally:
                    os._exit(code)
            keepers.add(pid)
        for descriptor in descriptors:
            os.close(descriptor)
    os.close(held)
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    while reap()[1] and time.monotonic() < deadline:
        select.select([signals.descriptor], [], [], 0.05)
        signals.ask_to_end()
    end_descendants(grace=0)
    os._exit(0)


class Signals:
    """Turns signals into something that `select` can wait for."""

    def __init__(self) -> None:
        self.descriptor, sink = os.pipe()
        os.set_blocking(self.descriptor, False)
        os.set_blocking(sink, False)
        signal.set_wakeup_fd(sink, warn_on_full_buffer=False)

    def ask_to_end(self) -> bool:
        try:
            return any(number in _ENDING_SIGNALS for number in os.read(self.descriptor, 4096))
        except BlockingIOError:
            return False


class Keeper:
    """Owns one command and all that it starts, until the last of them has ended."""

    def __init__(self, libc: ctypes.CDLL, lifeline: int, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self.libc = libc
        self.lifeline = lifeline
        self.control = socket.socket(fileno=descriptors[0])
        self.control.setblocking(True)
        self.streams, self.outputs, self.rulesets = descriptors[1:4], descriptors[4:6], descriptors[6:]
        self.signals = Signals()
        self.adopts = adopt_orphans(libc)

    def keep(self) -> None:
        pid = self.start()
        if pid is not None:
            self.watch(pid)

    def start(self) -> int | None:
        with self.control.makefile("rb") as incoming:
            try:
                argv, cwd, env, mounts = marshal.loads(incoming.read(LENGTH.unpack(incoming.read(LENGTH.size))[0]))
            except (struct.error, EOFError, ValueError, OSError):  # the call was cancelled
                return None
        failures, report = os.pipe()
        try:
            pid = os.fork()
        except OSError as error:
            self.tell(NO_PROCESS, error.errno or 0)
            return None
        if pid == 0:
            self.become(argv, cwd, env, mounts, report)
        for descriptor in (report, *self.streams):
            os.close(descriptor)
        failure = os.read(failures, NOTICE.size)
        if failure:
            os.waitpid(pid, 0)
            self.tell(*NOTICE.unpack(failure))
            return None
        self.tell(STARTED, 0)
        return pid

    def become(
        self,
        argv: list[bytes],
        cwd: bytes,
        env: dict[bytes, bytes],
        mounts: list[tuple[int, bytes, bytes]],
        report: int,
    ) -> None:
        stage = NOT_ENCLOSED
        try:
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited
                signal.signal(number, signal.SIG_DFL)
            for target, descriptor in enumerate(self.streams):
                os.dup2(descriptor, target)
            if mounts:
                enclose(self.libc, mounts)
            stage = NO_FOLDER
            os.chdir(cwd)
            stage = NOT_CONFINED
            for rules in self.rulesets:
                restrict = map(ctypes.c_long, (_LANDLOCK_RESTRICT_SELF, rules, 0))
                if switch_on(self.libc, _SET_NO_NEW_PRIVS) or self.libc.syscall(*restrict):
                    raise OSError(ctypes.get_errno(), "Landlock")
            stage = NOT_EXECUTED
            os.execvpe(argv[0], argv, env)
        except BaseException as error:
            os.write(report, NOTICE.pack(stage, getattr(error, "errno", None) or 22))
        finally:
            os._exit(127)

    def watch(self, pid: int) -> None:
        running, grace = True, GRACE_SECONDS
        control = self.control.fileno()
        watched = {control, self.lifeline, self.signals.descriptor}
        while True:
            ended, any_left = reap()
            # Where orphans cannot be adopted, the command's process group is the only trace of them.
            any_left = any_left or (not self.adopts and signal_all([-pid], 0))
            if running and pid in ended:
                running = False
                self.tell(LINGERS if any_left else EXITED, ended[pid])
            if not any_left:
                return
            ready = select.select(watched, [], [], None if self.adopts else 0.25)[0]
            if self.lifeline in ready or self.signals.ask_to_end():
                break
            for descriptor in set(ready) & set(self.outputs):
                if not os.read(descriptor, 65536):
                    watched.remove(descriptor)
            if control in ready:
                order = b""
                with suppress(OSError):
                    order = self.control.recv(1)
                if order != RELEASE:
                    grace = 0 if order == KILL else grace
                    break
                # Nobody reads the output any more, and a full or closed pipe would stop what the command left running.
                watched = watched - {control} | set(self.outputs)
        end_descendants(grace, group=pid if running or not self.adopts else None)

    def tell(self, notice: int, value: int) -> None:
        with suppress(OSError):
            self.control.sendall(NOTICE.pack(notice, value))


def enclose(libc: ctypes.CDLL, mounts: list[tuple[int, bytes, bytes]], more: int = 0) -> None:
    """Gives this process mounts of its own, and the `more` namespaces, and takes each step there. It keeps its ids."""
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_NEW_MOUNTS | more):  # Only the privileged can do without a user namespace.
        check(libc.unshare(_NEW_USERS | _NEW_MOUNTS | more))
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    check(libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE | _FOLLOWER), None))
    for step, source, target in mounts:
        if step == EMPTY:
            check(libc.mount(b"tmpfs", target, b"tmpfs", ctypes.c_ulong(0), None))
            continue
        os.makedirs(target if step != LINK and os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
        if step == LINK:
            os.symlink(source, target)
        else:
            if not os.path.exists(target):
                os.close(os.open(target, os.O_CREAT))
            check(libc.mount(source, target, None, ctypes.c_ulong(_BIND | _RECURSIVE), None))
        if step == READ_ONLY:  # In a user namespace, a mount must keep the restrictions that it has.
            flags = os.statvfs(target).f_flag & _RESTRICTIONS | os.ST_RDONLY | _BIND | _REMOUNT
            check(libc.mount(None, target, None, ctypes.c_ulong(flags), None))


def check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "namespaces")


def switch_on(libc: ctypes.CDLL, option: int) -> int:
    return int(libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def adopt_orphans(libc: ctypes.CDLL) -> bool:
    return sys.platform == "linux" and switch_on(libc, _SET_CHILD_SUBREAPER) == 0


def reap() -> tuple[dict[int, int], bool]:
    """The children that have ended, with exit codes as a shell gives them, and whether any are left."""
    ended: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return ended, False
        if pid == 0:
            return ended, True
        code = os.waitstatus_to_exitcode(status)
        ended[pid] = code if code >= 0 else 128 - code


def end_descendants(grace: float, group: int | None = None) -> None:
    """SIGTERM first, so that programs can remove their lock files; then SIGKILL until none is left."""
    groups = [] if group is None else [-group]
    if grace:
        signal_all(groups + descendants(), signal.SIGTERM)
        deadline = time.monotonic() + grace
        while reap()[1] and time.monotonic() < deadline:
            time.sleep(0.002)
    signal_all(groups, signal.SIGKILL)
    # A process may be beyond reach: another user's, or stuck in the kernel.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while reap()[1] and time.monotonic() < deadline:
        signal_all(descendants(), signal.SIGKILL)
        time.sleep(0.002)


def signal_all(pids: list[int], number: int) -> bool:
    reached = False
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
            reached = True
    return reached


def descendants(spare: set[int] | None = None) -> list[int]:
    """Parents come first, so that none sees its child die and goes on to its next step."""
    children: dict[int, list[int]] = {}
    for pid, parent in parents():
        if not spare or pid not in spare:
            children.setdefault(parent, []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def parents() -> list[tuple[int, int]]:
    if not os.path.exists("/proc/self/stat"):
        import subprocess

        with subprocess.Popen(["/bin/ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as ps:
            rows = [line.split() for line in ps.communicate()[0].splitlines()]
        return [(int(pid), int(parent)) for pid, parent in rows if int(pid) != ps.pid]
    pairs = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            pairs.append((int(name), int(file.read().rpartition(b")")[2].split()[1])))
    return pairs


if __name__ == "__main__":
    if sys.argv[1:]:
        folder = os.fsencode(sys.argv[1])
        enclose(ctypes.CDLL(None, use_errno=True), [(READ_ONLY, folder, folder), (EMPTY, folder, folder)])
    else:
        main()
