"""Workers, the coordinator and the head die in mid-run."""

import json
import re
import shlex
import signal
import sys

import psutil
import pytest

from cluster.conftest import join, start
from cluster.looking import assert_nothing_is_left, leftovers, marks
from fake_claude import say, tool
from project import eventually
from worktrees.support import TREE, folders
from worktrees.test_fleet import FLEET

pytestmark = pytest.mark.cluster

NAMES = [f"m{n:02}" for n in range(20)]
PYTEST = f"{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider"
# A node that has /tmp/mark-hold keeps this check from ending.
HELD = "if test -e /tmp/mark-hold -a $NAME = m11; then echo . >> /tmp/mark-held; sleep 900; fi"


def fleet(project, cluster):
    """Starts the example on twenty modules."""
    for name in NAMES:
        test = f"from src.{name} import half\n\ndef test_half():\n    assert half(3) == 1.5\n"
        project.write({f"src/{name}.py": "def half(n):\n    return n // 2\n", f"tests/test_{name}.py": test})
    project.commit()

    def edit(text):
        path = re.search(r"src/\w+\.py", text)[0]
        return tool("bash", command=f"sed -i 's|//|/|' {path}; touch notes.txt; git commit -qam Divide")

    project.claude.on("Change src/", edit, edit, say("Done."))  # The first may be cut short.
    for worker in cluster.workers:
        (worker.files / "mark-hold").touch()
    test = f'test "$ON_NODE" && {HELD}; {PYTEST} tests/test_$NAME.py'
    args = {"glob": "src/*.py", "change": "Divide exactly.", "test": test, "suite": PYTEST}
    flags = [word for name, value in args.items() for word in ("--arg", f"{name}={value}")]
    child = project.spawn("run", str(FLEET), "--yes", "--json", "--cluster", cluster.address, *flags)
    (holder,) = eventually(lambda: marks(cluster, "held"), 120)
    for worker in cluster.workers:
        (worker.files / "mark-hold").unlink()
    return child, holder


def ended(child, status=0):
    stdout, stderr = child.communicate(timeout=180)
    assert child.returncode == status and "Traceback" not in stderr, stdout[-3000:] + stderr[-3000:]
    return json.loads(stdout)


def assert_is_done_and_was_paid_for_once(project, summary):
    assert summary["result"] == {"merged": [f"src/{name}.py" for name in NAMES]}
    assert project.git("status", "--short").splitlines() == [f" M src/{name}.py" for name in NAMES]
    assert {project.read(f"src/{name}.py") for name in NAMES} == {"def half(n):\n    return n / 2\n"}
    assert folders(project) == []
    assert len([call for call in summary["calls"] if call["kind"] == "ask"]) == 20
    finished = [request for request in project.claude.requests if len(request["messages"]) == 5]
    assert len({json.dumps(request["messages"][0]) for request in finished}) == 20


def test_a_fleet_outlives_a_worker_that_is_killed_in_mid_command(ff, cluster):
    child, holder = fleet(ff, cluster)
    holder.kill()
    done = ended(child)
    assert_is_done_and_was_paid_for_once(ff, done)
    assert any(f"The node at {holder.ip} was lost" in notice for notice in done["notices"])
    assert_nothing_is_left(cluster)

    requests = len(ff.claude.requests)
    assert ff.json("amend", done["runId"], "--yes")["result"] == done["result"]
    assert len(ff.claude.requests) == requests


def test_a_fleet_is_resumed_on_the_cluster_after_its_coordinator_is_killed(ff, cluster):
    child, _ = fleet(ff, cluster)
    child.kill()
    assert_nothing_is_left(cluster)
    assert_is_done_and_was_paid_for_once(ff, ff.json("resume", "last", "--yes"))
    assert_nothing_is_left(cluster)


def test_a_lost_head_stops_a_fleet_which_is_resumed_on_a_new_cluster(project, tmp_path_factory, monkeypatch):
    with start(tmp_path_factory) as first:
        child, _ = fleet(join(project, first, monkeypatch), first)
        first.kill_head()
        stopped = ended(child, status=3)
        assert f"The cluster at {first.address} was lost" in stopped["message"]
        assert_nothing_is_left(first)
    refused = project.cli("resume", "last", "--yes", status=2).stderr
    assert f"The cluster at {first.address} cannot be reached" in refused
    with start(tmp_path_factory) as second:
        done = project.json("resume", "last", "--yes", "--cluster", second.address)
        assert_is_done_and_was_paid_for_once(project, done)
        assert_nothing_is_left(second)


def test_a_once_command_that_loses_its_node_is_in_doubt(ff, cluster):
    script = """await sh("echo finished > a.txt", tree);
    await world.run("sh", ["-c", "echo . >> /tmp/mark-deploy; sleep 900"], { worktree: tree, once: "deploy" });
    return tree.read("a.txt");"""
    child = ff.spawn("run", ff.script(TREE + script), "--yes", "--json", "--cluster", cluster.address)
    (holder,) = eventually(lambda: marks(cluster, "deploy"))
    holder.kill(everything=True)
    stopped = ended(child, status=3)
    assert "nobody knows whether it took effect" in stopped["message"]

    call = re.search(r"--assume-done (\S+)", stopped["message"])[1]
    assert "nobody knows" in ff.json("resume", "last", "--yes", status=3)["message"]
    assert ff.json("resume", "last", "--yes", "--assume-done", call)["result"] == "finished\n"
    assert marks(cluster, "deploy") == [holder]

    assert leftovers(cluster)  # A machine that lost power cannot clear up until a run comes to it again.
    holder.start()
    both = 'await Promise.all(["x", "y"].map(async (n) => sh("sleep 1", await worktree(n, { cpus: 2 }))));'
    ff.json("run", ff.script(TREE + both), "--yes", "--cluster", cluster.address)
    assert_nothing_is_left(cluster)


def test_an_agent_whose_node_is_lost_is_told_what_is_unknown_and_what_is_gone(ff, cluster):
    ff.claude.on(
        "work",
        tool("bash", command="echo one > a.txt; git commit -qam One; echo two > a.txt; mkdir node_modules"),
        tool("bash", command="echo three > a.txt; sleep 901"),
        tool("bash", command="cat a.txt deps/made; git show HEAD:a.txt; git fsck --no-dangling"),
        say("done"),
    )
    script = """const tree = await worktree("t", { setup: "mkdir deps; echo set up > deps/made" });
    return agent("w", { worktree: tree }).ask("work");"""
    child = ff.spawn("run", ff.script(script), "--yes", "--json", "--cluster", cluster.address)

    def sleepers():
        return [w for w in cluster.workers if any(p.name() == "sleep" for p in w.processes())]

    eventually(sleepers)[0].kill()
    done = ended(child)

    told = [request["messages"][-1]["content"][0]["content"] for request in ff.claude.requests[1:]]
    assert "How far it got is unknown" in str(told[1]) and "Gone: node_modules" in str(told[2])
    assert "two\nset up\none\n[exit code 0]" in (told[2] if isinstance(told[2], str) else told[2][0]["text"])
    assert any('"t" has lost node_modules' in notice for notice in done["notices"])
    assert_nothing_is_left(cluster)


def test_a_node_that_is_cut_off_ends_its_commands_and_a_stop_ends_them_at_once(ff, cluster):
    script = ff.script(TREE + 'await sh("echo . >> /tmp/mark-began; sleep 900", tree);')
    child = ff.spawn("run", script, "--yes", "--json", "--cluster", cluster.address)
    eventually(lambda: marks(cluster, "began"))
    (bridge,) = [one for one in psutil.Process(child.pid).children() if "fanfold.cluster.bridge" in one.cmdline()]
    bridge.suspend()
    eventually(lambda: not any("sleep" in line or "fanfold-node" in line for line in leftovers(cluster)))
    bridge.resume()

    eventually(lambda: len(marks(cluster, "began")) == 2)
    child.send_signal(signal.SIGINT)
    assert ended(child, status=3)["status"] == "stopped"
    assert [line for line in leftovers(cluster) if "sleep" in line or "fanfold-node" in line] == []
