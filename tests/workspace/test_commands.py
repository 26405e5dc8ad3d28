import os
import subprocess
import sys

import anyio
import pytest

from fanfold.contract.errors import CallFailed
from fanfold.workspace.commands import Commands, Finished, can_confine, package_caches

pytestmark = pytest.mark.anyio
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
# Leaves an orphan in a session of its own, which ignores SIGTERM.
ESCAPE = (
    """(setsid sh -c 'trap "" TERM; echo $$ > p; mv p pid; exec sleep 600' &); until [ -e pid ]; do sleep 0.01; done"""
)


@pytest.fixture
async def commands():
    commands = Commands()
    yield commands
    await commands.aclose()


@pytest.fixture
def sh(commands, folder):
    return lambda line, **options: commands.run(
        ["sh", "-c", line], **{"cwd": folder.root, "timeout": 30, "cap": 1 << 20} | options
    )


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


def escapee_lives(folder):
    return os.path.exists(f"/proc/{int((folder.root / 'pid').read_text())}")


async def failure(call):
    with pytest.raises(CallFailed) as caught:
        await call
    return caught.value


async def test_streams_and_exit_codes(sh):
    assert await sh("cat; echo $A >&2; exit 3", stdin="é" * 300_000, env={"A": "b"}) == Finished(
        3, "é" * 300_000, "b\n", 0
    )
    assert await sh("echo 1; echo 2 >&2; echo 3; cat", merge=True) == Finished(0, "1\n2\n3\n", "", 0)
    assert await sh(r"printf '\377'; kill -9 $$", stdin="x" * 999_999) == Finished(137, "\ufffd", "", 0)
    assert await sh("yes | head -1; kill -TERM 0") == Finished(143, "y\n", "", 0)
    assert await sh("head -c 3000000 /dev/zero; printf éé", output=3) == Finished(0, "é", "", 3_000_002)
    assert await sh("printf abc", output="discard", cap=1) == Finished(0, "", "", 3)
    assert await sh("printf abc", output=0) == Finished(0, "", "", 3)
    assert await sh("printf abc", cap=3) == Finished(0, "abc", "", 0)
    assert "stream_bytes" in (await failure(sh("printf abcd", cap=3))).message
    assert (await failure(sh("yes >&2"))).code == "WorldReadCapExceeded"


async def test_what_cannot_start_says_why(commands, sh, folder):
    folder.write({"plain": "echo", "bare": "echo"}).root.joinpath("bare").chmod(0o755)
    for program, word in [("no-such-0", "PATH"), ("ls -l", "list"), ("./plain", "chmod"), ("./bare", "#!")]:
        error = await failure(commands.run([program], cwd=folder.root, timeout=30, cap=9))
        assert error.code == "SpawnFailed" and word in error.message
    assert "cwd" in (await failure(sh("true", cwd=folder.root / "no"))).message
    assert (await failure(sh("\0"))).code == (await failure(sh("", env={"A=": ""}))).code == "InvalidArgument"


@linux
async def test_commands_inherit_no_credentials_terminal_or_descriptors(sh, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, "dummy-secret")
    assert "dummy-secret" not in (await sh("env; cat /proc/$PPID/environ")).stdout
    assert (await sh("ls /proc/$$/fd; true")).stdout.split() == ["0", "1", "2"]
    pid, _, _, _, _, session, terminal, *_ = (await sh("cat /proc/$$/stat")).stdout.split()
    assert (session, terminal) == (pid, "0")


async def test_a_timeout_shows_the_last_output(sh):
    error = await failure(sh("echo stuck here; sleep 600", timeout=1, output="discard"))
    assert error.code == "Timeout" and error.message.endswith("stuck here")
    assert (await failure(sh("sleep 600", timeout=0))).code == "Timeout"


@linux
async def test_cancelling_ends_that_tree_alone(sh, folder):
    other = folder / "other"
    await sh(ESCAPE, cwd=other.root)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sh, f"{ESCAPE}; sleep 600; touch next")
        await until((folder.root / "pid").exists)
        tasks.cancel_scope.cancel()
    assert not escapee_lives(folder) and escapee_lives(other) and not (folder.root / "next").exists()


@linux
async def test_leftovers_may_write_and_live_until_the_end(commands, sh, folder):
    chatty = "(until [ -e go ]; do sleep 0.01; done; head -c 9000000 /dev/zero && touch wrote) &"
    assert (await sh(f"{ESCAPE}; {chatty} echo done")).stdout == "done\n"
    folder.write({"go": ""})
    await until((folder.root / "wrote").exists)
    assert escapee_lives(folder)
    await commands.aclose()
    assert not escapee_lives(folder)


@linux
async def test_nothing_outlives_a_killed_runner(folder):
    program = """import anyio, pathlib, sys
from fanfold.workspace.commands import Commands
anyio.run(lambda: Commands().run(["sh", "-c", sys.argv[1]], cwd=pathlib.Path.cwd(), timeout=600, cap=99))"""
    with subprocess.Popen([sys.executable, "-c", program, f"{ESCAPE}; sleep 600"], cwd=folder.root) as runner:
        try:
            await until((folder.root / "pid").exists)
            assert escapee_lives(folder)
        finally:
            runner.kill()
    await until(lambda: not escapee_lives(folder))


@linux
async def test_a_killed_keeper_leaves_nothing_behind(sh, folder):
    assert (await failure(sh(f"{ESCAPE}; kill -9 $PPID; sleep 600"))).code == "Cancelled"
    await until(lambda: not escapee_lives(folder))
    assert (await sh("echo on")).stdout == "on\n"


async def test_many_at_once_leak_no_descriptors(sh):
    results = {}

    async def one(number):
        results[number] = int((await sh(f"echo {number}")).stdout)

    await sh("true")
    before = len(os.listdir("/dev/fd"))
    async with anyio.create_task_group() as tasks:
        for number in range(20):
            tasks.start_soon(one, number)
    assert results == {number: number for number in range(20)} and len(os.listdir("/dev/fd")) == before


@pytest.mark.skipif(not can_confine(), reason="needs Landlock")
async def test_confinement(sh, folder, home):
    home.write({"kept": "mine"})
    inside = "mkdir a b && echo x > a/f && mv a/f b/f && echo > /dev/null && cat ~/kept > /dev/stdout"
    assert await sh(inside, writable=[folder.root]) == Finished(0, "mine", "", 0)
    for line in ("echo x > ~/kept", "touch ~/new", "rm ~/kept", "ln -s ~ out; echo x > out/kept"):
        assert (await sh(line, writable=[folder.root])).exit_code != 0
    assert (await sh("echo y > b/f", writable=[])).exit_code != 0
    assert os.listdir(home.root) == ["kept"] and (home.root / "kept").read_text() == "mine"
    assert (await sh("touch ~/free")).exit_code == 0


def test_package_caches_hold_no_programs_or_state(home, monkeypatch):
    home.write({".cargo/registry/a": "", ".cargo/bin/a": "", ".m2/repository/bin/a": "", "state/uv/a": ""})
    monkeypatch.delenv("CARGO_HOME", raising=False)
    monkeypatch.setenv("PATH", str(home.root / ".m2/repository/bin"))
    for name, place in {"FANFOLD_HOME": "state", "UV_CACHE_DIR": "state/uv", "PIP_CACHE_DIR": "."}.items():
        monkeypatch.setenv(name, str(home.root / place))
    assert [path for path in package_caches() if path.is_relative_to(home.root)] == [home.root / ".cargo/registry"]
