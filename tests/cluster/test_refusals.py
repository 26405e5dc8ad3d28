"""What is said of a cluster before a run starts. None of these starts Ray."""

import socket

import pytest

import fanfold

SCRIPT = 'await agent("first").ask("work"); await worktree("t"%s);'


@pytest.fixture
def silent_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def refusal(project, script, **options):
    with pytest.raises(fanfold.Refused) as refused:
        project.run(script, **options)
    assert project.agents.asks == [] and not list(project.home.glob("runs/*/*/*"))
    return f"{refused.value.code}: {refused.value.message}"


def test_a_cluster_that_does_not_answer(project, silent_port):
    said = refusal(project, SCRIPT % "", cluster=silent_port)
    assert said.startswith(f"ClusterUnavailable: The cluster at {silent_port} cannot be reached: Connection refused.")
    assert said.endswith("give --cluster none.")


def test_a_link_and_a_missing_extra(project, silent_port, monkeypatch):
    assert "Give it a `setup`" in refusal(project, SCRIPT % ', { link: ["node_modules"] }', cluster=silent_port)
    monkeypatch.setattr("fanfold.cluster.reaching.find_spec", lambda _: None)
    assert "`ray` extra" in refusal(project, SCRIPT % "", cluster=silent_port)


@pytest.mark.parametrize("address", ["head", "http://head:1", "head:port", "", "a b:1"])
def test_what_is_no_address(project, address):
    assert "`cluster` must be the HOST:PORT" in refusal(project, "return 1;", cluster=address)


def test_a_workspace_cannot_name_one_and_none_overrides_the_users(project, silent_port, monkeypatch):
    monkeypatch.setenv("FANFOLD_CLUSTER", silent_port)
    script = 'return (await world.run("pwd", [], { worktree: await worktree("t") })).exitCode;'
    assert "cannot be reached" in refusal(project, script)
    assert project.amend(project.run(script, cluster="none")).result == 0

    project.write({".fanfold/config.toml": 'cluster = "none"\n'})
    with pytest.raises(fanfold.Refused, match="cannot be set by a workspace"):
        project.run(script)


def test_a_script_with_no_worktree_needs_none_and_a_pack_does_not_carry_it(project, silent_port):
    done = project.run("return 1;", cluster=silent_port)
    assert done.notices == ["The script makes no worktree, so nothing runs on the cluster."]
    with pytest.raises(fanfold.Refused, match="cannot be reached"):
        project.amend(done, 'await worktree("t");')

    project.cli("pack", done.run_id, "-o", pack := str(project.base / "run.fanfold"))
    project.home = project.base / "other-state"
    project.env["FANFOLD_HOME"] = str(project.home)
    project.cli("unpack", pack)
    assert project.amend(done, 'await worktree("t");').status == "completed"
