"""Runs a run's commands, through a warden process that answers for their whole process trees."""

from __future__ import annotations

import errno
import itertools
import marshal
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

import anyio
import anyio.to_thread

from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import MIB, size
from fanfold.workspace import confinement, warden
from fanfold.workspace.capture import Capture
from fanfold.workspace.confinement import can_confine, package_caches
from fanfold.workspace.environment import inherited
from fanfold.workspace.lingering import Background, Kept
from fanfold.workspace.pipes import Pipes, read_chunk, write_all

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
    from io import FileIO
    from pathlib import Path

    from fanfold.workspace.enclosure import Enclosure, Mount, Unreadable

__all__ = ["Commands", "Finished", "can_confine", "package_caches"]

# How long a filter such as `> >(tee log)` has to pass on the last output of a command that has exited.
_LINGER_SECONDS = 0.05
_KEEPER_GONE = -1
_NUMBERS = itertools.count()
_ENDING_SECONDS = warden.PATIENCE_SECONDS + 4 * warden.GRACE_SECONDS


@dataclass(frozen=True)
class Finished:
    exit_code: int
    stdout: str
    stderr: str
    dropped: int
    """How many bytes, of both streams together, `output` left out."""
    background: Background | None = None


class Commands:
    """One run's commands. What a command leaves running in the background lives until `aclose`."""

    def __init__(self) -> None:
        self._wardens: list[tuple[subprocess.Popen[bytes], socket.socket]] = []
        self._sending = anyio.Lock(fast_acquire=True)
        self._backgrounds: list[Kept] = []
        self._closed = False
        self.number = next(_NUMBERS)
        self.elsewhere: list[Callable[[], Awaitable[None]]] = []
        """Each ends those that another machine runs."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str | None] = MappingProxyType({}),
        stdin: str | None = None,
        timeout: float,
        output: Literal["full", "discard"] | int = "full",
        cap: int,
        merge: bool = False,
        writable: Sequence[Path] | None = None,
        may_signal: bool = True,
        mounts: Sequence[Mount] = (),
        unreadable: Unreadable | None = None,
    ) -> Finished:
        """Run a program until its main process exits. On a failure or cancellation its whole tree has ended.

        With `writable` and without `may_signal`, it can signal only its own tree, where the kernel can see to that.
        """
        request = _request(argv, cwd, env, mounts)
        rules = _rules(writable, may_signal, unreadable)
        if isinstance(output, int) and output < 0:
            raise CallFailed("InvalidArgument", f"The output's tail is a number of bytes, and cannot be {output}.")
        if writable is not None and not can_confine():
            raise CallFailed("SpawnFailed", "This system cannot confine a command: that takes Linux with Landlock.")
        command = _Command(argv[0], cwd, Capture("stdout", output, cap), Capture("stderr", output, cap))
        with command.resources:
            try:
                with anyio.move_on_after(timeout):
                    await self._hand_over(command.open(stdin is not None, merge, rules))
                    await command.start(request)
                    await command.follow(stdin)
            except OSError as error:
                raise _not_started(argv[0], error) from None
            finally:
                with anyio.move_on_after(_ENDING_SECONDS, shield=True):
                    await command.finish()
                if command.background:
                    self._backgrounds = [*(left for left in self._backgrounds if left.alive), command.background]
        return command.result(timeout, cap)

    @asynccontextmanager
    async def attached(
        self, enclosure: Enclosure, *, cwd: Path, writable: Sequence[Path] | None, may_signal: bool
    ) -> AsyncIterator[Pipes]:
        """Starts a program to talk to, as `run` would. On the way out its whole tree is ended."""
        request = _request(enclosure.argv, cwd, enclosure.env, enclosure.mounts)
        command = _Command(enclosure.argv[0], cwd, Capture("stdout", "discard", MIB), Capture("stderr", "discard", MIB))
        with command.resources:
            try:
                try:
                    await self._hand_over(command.open(True, False, _rules(writable, may_signal, enclosure.unreadable)))
                    await command.start(request)
                except OSError as error:
                    raise _not_started(enclosure.argv[0], error) from None
                yield command.pipes
            finally:
                with anyio.move_on_after(_ENDING_SECONDS, shield=True):
                    await command.finish()

    async def aclose(self) -> None:
        """End every process that any command started."""
        self._closed = True
        with anyio.CancelScope(shield=True):
            while self._wardens:
                process, line = self._wardens.pop()
                with line, anyio.move_on_after(_ENDING_SECONDS):
                    await _hang_up(line)
                process.kill()
                await anyio.to_thread.run_sync(process.wait)
            while self._backgrounds:
                self._backgrounds.pop().close()
            while self.elsewhere:
                await self.elsewhere.pop()()

    async def _hand_over(self, descriptors: list[int]) -> None:
        async with self._sending:
            while True:
                line = self._line()
                try:
                    socket.send_fds(line, [b"c"], descriptors)
                    return
                except BlockingIOError:
                    await anyio.wait_writable(line)

    def _line(self) -> socket.socket:
        """The socket to a live warden."""
        if self._closed:
            raise CallFailed("Cancelled", "The run has ended, so it starts no more commands.")
        if not self._wardens or self._wardens[-1][0].poll() is not None:
            ours, theirs = socket.socketpair()
            with theirs, ExitStack() as on_failure:
                on_failure.enter_context(ours)
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", warden.__file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=inherited(),
                    start_new_session=True,
                )
                on_failure.pop_all()
            ours.setblocking(False)
            self._wardens.append((process, ours))
        return self._wardens[-1][1]


class _Command:
    """The runner's side of one command: its pipes, and the socket to its keeper."""

    def __init__(self, program: str, cwd: Path, stdout: Capture, stderr: Capture) -> None:
        self.resources = ExitStack()
        self._theirs = self.resources.enter_context(ExitStack())
        self._program = program
        self._cwd = cwd
        self._captures = (stdout, stderr)
        self._outputs: list[FileIO] = []
        self._input: FileIO | None = None
        self._control: socket.socket | None = None
        self._exit_code: int | None = None
        self._lost = self._lingers = False
        self.background: Kept | None = None

    def open(self, has_input: bool, merge: bool, rules: Sequence[Callable[[], int]]) -> list[int]:
        """Make the descriptors that a request to the warden carries."""
        control, keeper = socket.socketpair()
        self._control = self.resources.enter_context(control)
        self._theirs.enter_context(keeper)
        control.setblocking(False)
        if has_input:
            source, sink = os.pipe()
            self._input = self._own(sink, "wb")
        else:
            source = os.open(os.devnull, os.O_RDONLY)
        self._theirs.callback(os.close, source)
        sinks = []
        for _ in self._captures:
            ours, sink = os.pipe()
            self._theirs.callback(os.close, sink)
            self._outputs.append(self._own(ours, "rb"))
            sinks.append(sink)
        descriptors = [keeper.fileno(), source, sinks[0], sinks[not merge], *(p.fileno() for p in self._outputs)]
        for ruleset in rules:
            descriptors.append(ruleset())
            self._theirs.callback(os.close, descriptors[-1])
        return descriptors

    @property
    def pipes(self) -> Pipes:
        assert self._input is not None
        return Pipes(self._input, *self._outputs)

    async def start(self, request: bytes) -> None:
        assert self._control is not None
        self._theirs.close()
        await write_all(self._control.fileno(), warden.LENGTH.pack(len(request)) + request)
        notice, value = await self._notice()
        if notice == _KEEPER_GONE:  # The command may have started even so.
            raise self._ended_from_outside()
        if notice != warden.STARTED:
            raise CallFailed("SpawnFailed", f"Cannot start {self._program!r}: {self._explain(notice, value)}.")

    async def follow(self, stdin: str | None) -> None:
        """Feed and read the command until it exits or overflows."""
        drained = [anyio.Event() for _ in self._outputs]
        async with anyio.create_task_group() as tasks:
            for pipe, capture, event in zip(self._outputs, self._captures, drained, strict=True):
                tasks.start_soon(_read, pipe, capture, event, tasks.cancel_scope)
            if self._input is not None and stdin is not None:
                tasks.start_soon(_feed, self._input, stdin)
            notice, value = await self._notice()
            self._lost, self._lingers = notice not in (warden.EXITED, warden.LINGERS), notice == warden.LINGERS
            self._exit_code = None if self._lost else value
            with anyio.move_on_after(_LINGER_SECONDS):
                for event in drained:
                    await event.wait()
            tasks.cancel_scope.cancel()

    async def finish(self) -> None:
        """Leave what an exited command started to its keeper; otherwise wait until the keeper has ended it all."""
        self._theirs.close()
        if self._control is None:
            return
        for pipe, capture in zip(self._outputs, self._captures, strict=False):
            capture.add(pipe.read(MIB) or b"")  # no pipe holds more
        overflowed = any(capture.overflowed for capture in self._captures)
        released = self._exit_code is not None and not overflowed
        if released or overflowed:
            with suppress(OSError):
                self._control.send(warden.RELEASE if released else warden.KILL)
        if not released:
            await _hang_up(self._control)
        elif self._lingers:
            self.background = Kept(self._control.dup())

    def result(self, timeout: float, cap: int) -> Finished:
        for capture in self._captures:
            if capture.overflowed:
                raise CallFailed(
                    "WorldReadCapExceeded",
                    f"{self._program!r} wrote more than {size(cap)} to {capture.name} (stream_bytes) and was ended. "
                    'Keep only the end with `output: { tail: BYTES }`, use `output: "discard"`, or write to a file.',
                )
        if self._lost:
            raise self._ended_from_outside()
        if self._exit_code is None:
            words = "\n".join(filter(None, (capture.last_words() for capture in self._captures)))
            raise CallFailed(
                "Timeout",
                f"{self._program!r} did not finish in {timeout:g} s and was ended. If it needs longer, raise its "
                + (f"timeout (timeoutMs). Its last output:\n{words}" if words else "timeout (timeoutMs)."),
            )
        (stdout, dropped), (stderr, more) = (capture.result() for capture in self._captures)
        return Finished(self._exit_code, stdout, stderr, dropped + more, self.background)

    def _ended_from_outside(self) -> CallFailed:
        return CallFailed("Cancelled", f"{self._program!r} was ended from outside before it finished. Run it again.")

    def _own(self, descriptor: int, mode: Literal["rb", "wb"]) -> FileIO:
        os.set_blocking(descriptor, False)
        return self.resources.enter_context(open(descriptor, mode, buffering=0))

    async def _notice(self) -> tuple[int, int]:
        assert self._control is not None
        data = b""
        while len(data) < warden.NOTICE.size:
            await anyio.wait_readable(self._control)
            try:
                more = self._control.recv(warden.NOTICE.size - len(data))
            except BlockingIOError:
                continue
            except OSError:
                more = b""
            if not more:
                return _KEEPER_GONE, 0
            data += more
        notice, value = warden.NOTICE.unpack(data)
        return notice, value

    def _explain(self, notice: int, number: int) -> str:
        reason = os.strerror(number)
        if notice == warden.NO_FOLDER:
            return f"its folder {self._cwd} cannot be entered ({reason}). Check `cwd`"
        if notice == warden.NOT_ENCLOSED:
            return f"the kernel would not give it mounts of its own ({reason}). Set `namespaces` to false"
        if notice == warden.NOT_CONFINED:
            return f"the kernel would not confine it ({reason})"
        if notice == warden.NO_PROCESS:
            return f"no process could be made for it ({reason}). Try again"
        if number == errno.ENOENT and " " in self._program:
            return "there is no such program. No shell splits it: give the program, then its arguments as a list"
        advice = {
            errno.ENOENT: "there is no such program, or none as its #! line names. Install it, or check PATH",
            errno.EACCES: "it is not executable. Run `chmod +x` on it, or run it through its interpreter",
            errno.ENOEXEC: "it is not a program. Give it a #! line, or run it through its interpreter",
            errno.E2BIG: "its arguments are too long. Pass long text through stdin or a file",
        }
        return advice.get(number, reason)


def _rules(writable: Sequence[Path] | None, may_signal: bool, unreadable: Unreadable | None) -> list[Callable[[], int]]:
    writing = [] if writable is None else [partial(confinement.ruleset, writable, may_signal=may_signal)]
    return [*writing, partial(confinement.hiding, *unreadable)] if unreadable else [*writing]


def _not_started(program: str, error: OSError) -> CallFailed:
    return CallFailed("SpawnFailed", f"Cannot start {program!r}: {error.strerror or error}.")


def _request(argv: Sequence[str], cwd: Path, env: Mapping[str, str | None], mounts: Sequence[Mount]) -> bytes:
    if not argv or not argv[0]:
        raise CallFailed("SpawnFailed", "The command is empty. Name a program.")
    for name in env:
        if not name or "=" in name:
            raise CallFailed("InvalidArgument", f"{name!r} cannot be the name of an environment variable.")
    try:
        merged = {k: v for k, v in {**inherited(), "PWD": str(cwd), **env}.items() if v is not None}
        if any("\0" in word for word in (*argv, *merged, *merged.values())):
            raise ValueError
        variables = {_encoded(k): _encoded(v) for k, v in merged.items()}
        steps = [(step, os.fsencode(source), os.fsencode(target)) for step, source, target in mounts]
        return marshal.dumps(([_encoded(word) for word in argv], os.fsencode(cwd), variables, steps))
    except ValueError:
        message = (
            "A command's arguments and environment cannot hold a NUL or half a character. Use stdin for such data."
        )
        raise CallFailed("InvalidArgument", message) from None


def _encoded(word: str) -> bytes:
    """As file names are, so that a name from a glob leads to its file; in UTF-8 where the locale lacks a character."""
    try:
        return os.fsencode(word)
    except UnicodeEncodeError:
        return word.encode(errors="surrogateescape")


async def _read(pipe: FileIO, capture: Capture, drained: anyio.Event, on_overflow: anyio.CancelScope) -> None:
    while not capture.overflowed:
        if not (chunk := await read_chunk(pipe)):
            drained.set()
            return
        capture.add(chunk)
    on_overflow.cancel()


async def _feed(pipe: FileIO, text: str) -> None:
    with pipe:
        await write_all(pipe.fileno(), text.encode(errors="replace"))


async def _hang_up(line: socket.socket) -> None:
    """Tell the other side to end its processes, and wait for it to exit, which it does last."""
    with suppress(OSError):
        line.shutdown(socket.SHUT_WR)
        while True:
            await anyio.wait_readable(line)
            with suppress(BlockingIOError):
                if not line.recv(4096):
                    return
