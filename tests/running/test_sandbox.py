"""The sandbox's process, and what the host accepts from it."""

import resource
import signal

import anyio
import pytest

from fanfold.contract.errors import Halt, ScriptFault
from fanfold.contract.limits import Limits
from fanfold.sandbox import Sandbox
from fanfold.sandbox.frames import Frames


@pytest.fixture
def resting(warm_compiler):
    """A sandbox whose script waits for ever."""
    sandbox = Sandbox(Limits())

    async def start():
        code = warm_compiler.check(b"await new Promise(() => {});").program.code
        await sandbox.start(code, {"args": {}, "run": {}, "epoch": 0, "seed": "0" * 32})
        assert list(await sandbox.receive()) == [None]

    anyio.run(start)
    yield sandbox
    sandbox.close()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="another process's limits cannot be read here")
def test_it_can_open_and_start_nothing(resting):
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        assert resource.prlimit(resting._child.pid, limit) == (0, 0)


def test_a_kill_from_outside_is_not_the_scripts_fault(resting):
    resting._child.send_signal(signal.SIGKILL)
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
