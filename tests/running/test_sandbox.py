"""The sandbox's process, and what the host accepts from it."""

import os
import resource
import signal
import subprocess

import anyio
import pytest

from fanfold.contract.errors import Halt, ScriptFault
from fanfold.contract.limits import Limits
from fanfold.sandbox import Nursery, Sandbox, installed_prelude
from fanfold.sandbox.frames import Frames


@pytest.fixture
def resting(warm_compiler):
    """A sandbox whose script waits for ever."""
    sandbox = Sandbox(Limits(), nursery := Nursery())

    async def start():
        code = warm_compiler.check(b"await new Promise(() => {});").program.code
        await sandbox.start(installed_prelude(), code, {"args": {}, "run": {}, "epoch": 0, "seed": "0" * 32})
        assert list(await sandbox.receive()) == [None]

    anyio.run(start)
    parent = nursery._running[0].pid
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).split()
    [sandbox.pid] = [int(pid) for pid, ppid in zip(listed[::2], listed[1::2], strict=True) if int(ppid) == parent]
    yield sandbox
    sandbox.close()
    nursery.close()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="another process's limits cannot be read here")
def test_it_can_open_and_start_nothing(resting):
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        assert resource.prlimit(resting.pid, limit) == (0, 0)


def test_a_kill_from_outside_is_not_the_scripts_fault(resting):
    os.kill(resting.pid, signal.SIGKILL)
    with pytest.raises(Halt) as halt:
        anyio.run(resting.receive)
    assert halt.value.reason == "interrupted"


@pytest.mark.parametrize("line", [b"{", b"\xff", b"[]", b'["call",{},0]', b'["log",{"n":NaN},0]', b"[" * 50_000])
def test_a_malformed_message_is_the_scripts_fault(line):
    with pytest.raises(ScriptFault):
        Frames(1 << 20).parse(line)


def test_messages_are_joined_across_chunks_up_to_a_cap():
    frames = Frames(8)
    assert [frames.split(chunk) for chunk in (b"ab", b"c\n\nd", b"efghijk")] == [[], [b"abc", b""], []]
    with pytest.raises(ScriptFault, match="8 bytes"):
        frames.split(b"l")
