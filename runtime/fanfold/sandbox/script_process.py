"""The process that runs one script. It is forked from the nursery, and imports nothing of fanfold.

Standard input is a socket to the host. In come a line of setup, then batches: a count, and that many outcomes, one
to a line. Out go the script's messages, one JSON array to a line, and an empty line each time it comes to rest.
"""

import json
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, BinaryIO

OUT_OF_MEMORY = 77
STACK_BYTES = 4 << 20  # QuickJS's default allows 617 frames; a cap above the real stack would crash.
_PIECE_BYTES = 1 << 16


class Memory:
    """Holds the process to a peak. QuickJS's own cap will not do, since a script can catch its error."""

    def __init__(self, allowed: int) -> None:
        # On Linux `ru_maxrss` starts at the parent's peak, so it says nothing about this process.
        self._status = os.open("/proc/self/status", os.O_RDONLY) if os.path.exists("/proc/self/status") else None
        self._ceiling = self._peak() + allowed
        self._next_look = 0.0

    def _peak(self) -> int:
        if self._status is None:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return int(os.pread(self._status, 4096, 0).split(b"VmHWM:")[1].split()[0]) * 1024

    def exceeded(self) -> bool:
        """Looks at most every 2 ms, which is too short a time to fill much."""
        now = time.monotonic()
        if now < self._next_look:
            return False
        self._next_look = now + 0.002
        return self._peak() > self._ceiling


class Outbox:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._stream = open(0, "wb", closefd=False)  # noqa: SIM115

    def emit(self, line: str, urgent: bool) -> None:
        try:
            if self._memory.exceeded():
                self._stream.flush()
                os._exit(OUT_OF_MEMORY)
            self._stream.write(line.encode() + b"\n")
            if urgent:
                self._stream.flush()
        except OSError:
            os._exit(0)  # The host is gone. An exception would only reach the script's `catch`.


def _read_line(inbox: BinaryIO) -> str:
    """In pieces, because `readline` alone holds a long line twice over."""
    piece = inbox.readline(_PIECE_BYTES)
    if len(piece) < _PIECE_BYTES:
        return piece.decode()
    line = bytearray(piece)
    while piece and not piece.endswith(b"\n"):
        line += (piece := inbox.readline(_PIECE_BYTES))
    return line.decode()


def serve(
    context: Any, load: Callable[[str], Any], script_error: type[Exception], lock_down: Callable[[], None]
) -> None:
    """`context` is this process's own copy of one that holds the installed prelude. `load` makes one for another."""
    inbox = open(0, "rb", closefd=False)  # noqa: SIM115
    setup = json.loads(inbox.readline())
    if setup["prelude"] is not None:
        context = load(setup["prelude"])
    outbox = Outbox(Memory(setup["memory"]))
    # From here on it needs no new file, socket or process, so a fault in QuickJS should not find one.
    lock_down()
    context.set_memory_limit(setup["memory"] * 3 // 2 + (32 << 20))
    context.set_max_stack_size(STACK_BYTES)
    context.add_callable("__ffEmit", outbox.emit)

    def step(action: Any, *arguments: Any, last: bool) -> Any:
        # No limit inside QuickJS stops every runaway, so the kernel ends the process instead.
        signal.setitimer(signal.ITIMER_PROF, setup["cpu"])
        result = action(*arguments)
        while context.execute_pending_job():
            pass
        outbox.emit("", last)
        return result

    try:
        script = context.eval(setup["code"])
        deliver = step(context.get("__ffBoot"), context.get("__ffEmit"), setup["context"], script, last=True)
        while count := inbox.readline():
            # A whole batch is read first, so that the host never blocks on writing while this blocks on it too.
            # Each copy counts as the script's memory, and JSON may spell a byte as six: so none is kept for long.
            batch = [_read_line(inbox) for _ in range(int(count))][::-1]
            while batch:
                step(deliver, batch.pop(), last=not batch)
    except script_error as error:
        message, _, stack = str(error).partition("\n")
        if message == "null":  # QuickJS had no memory left to make an error of.
            os._exit(OUT_OF_MEMORY)
        outbox.emit(json.dumps(["throw", {"code": "ScriptError", "message": message, "stack": stack}, None]), True)
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    os._exit(0)
