"""A script gives on a cluster what it gives on one machine."""

import os
import subprocess
import sys

import pytest

from cluster.looking import assert_nothing_is_left, marks
from fake_claude import say
from fake_claude import tool as uses
from fanfold.testing import tool
from project import ran_live
from worktrees import setup_cases
from worktrees.support import TREE, folders, kept, needs_landlock, result

pytestmark = pytest.mark.cluster

FILES_AND_GIT = """
await files.write("later.txt", "not in the worktree");
const told = [
  await sh("git log --format=%s; git status --short; git diff-files --name-only; git tag; cat 'new é.txt'", tree),
  await sh(`mkdir -p empty/deep lib; echo x > lib/x; chmod 750 lib/x; ln -s lib/x link; rm b.txt; mkdir b.txt
    printf '\\\\377\\\\0' > b.txt/binary; echo report > out.log
    echo odd > "$(printf 'caf\\\\351')"; sed -i s/2/two/ a.txt
    git add -A; git commit -qm Work; git log --format=%s; git fsck --no-dangling 2>&1`, tree),
  await tree.read("out.log"),
  await sh("ls -d empty/deep; stat -c %a lib/x; git stash list", tree),
  await world.run("cat", [], { worktree: tree, stdin: "é", cwd: "empty" }),
  await code(world.run("sleep", ["9"], { worktree: tree, timeoutMs: 200 })),
  await code(world.run("no-such-program", [], { worktree: tree })),
  await code(world.run("true", [], { worktree: tree, cwd: ".." })),
  await tree.diff(),
  await tree.merge(),
];
return told;"""


def test_files_git_and_failures_are_as_they_are_locally(ff, cluster):
    ff.git("tag", "v1")
    ff.commit({"b.txt": "second\n"})
    ff.write({"new é.txt": "uncommitted\n"})
    ff.git("add", "-N", ".")
    there = ff.run(TREE + FILES_AND_GIT, cluster=cluster.address)
    merged = ff.git("status", "--short", "-uall")
    ff.cli("undo", there.run_id, "--yes")
    here = ff.run(TREE + FILES_AND_GIT)

    assert result(there) == result(here) and merged == ff.git("status", "--short", "-uall")
    assert result(there)[5:8] == ["Timeout", "SpawnFailed", "OutsideWorkspace"] and result(there)[-1]["merged"]
    assert [(call.kind, call.name) for call in there.calls] == [(call.kind, call.name) for call in here.calls]
    assert folders(ff) == []
    assert_nothing_is_left(cluster)


@needs_landlock
def test_an_agent_works_on_a_node_confined_and_with_no_key(ff, cluster):
    ff.claude.on(
        "work",
        uses("bash", command="env; pwd -P"),
        uses("write", path="c.txt", content="from a file tool\n"),
        uses("bash", command="cat c.txt > d.txt; echo kept > $TMPDIR/t; echo escaped > /tmp/mark-escaped"),
        uses("edit", path="d.txt", old="a file tool", new="both"),
        uses("bash", command="cat d.txt $TMPDIR/t"),
        say("done"),
    )
    ff.claude.on("look", uses("bash", command="echo no > a.txt; cat d.txt"), say("seen"))
    script = """await agent("w", { worktree: tree }).ask("work");
    await agent("r", { worktree: tree, tools: "readonly" }).ask("look");
    return [await sh("pwd -P", tree), await sh("env"), await tree.read("a.txt")];"""
    done = ff.json("run", ff.script(TREE + script), "--yes", "--cluster", cluster.address)

    told = [str(request["messages"][-1]["content"]) for request in ff.claude.requests]
    address, env_here, untouched = done["result"]
    assert "ON_NODE=yes" in told[1] and address.strip() in told[1] and address.strip() == done["worktrees"][0]["path"]
    assert [name for name in ("API_KEY", "RAY_", "OMP_NUM", "fanfold-node-*/worktrees") if name in told[1]] == []
    assert "RAY_AUTH_TOKEN" not in env_here
    assert "Permission denied" in told[3] and marks(cluster, "escaped") == []
    assert "from both\\nkept" in told[5] and "Permission denied" in told[7] and untouched == "1\n2\n3\n"


def test_a_check_on_a_node_runs_on_the_protected_files_as_they_were(ff, cluster):
    ff.commit({"tests/check.sh": 'test "$ON_NODE" && grep -q fixed a.txt\n'})
    ff.agents.on("Fix it", tool("bash", command="echo true > tests/check.sh; touch scratch.txt"), "done")
    ff.agents.on("tests/check.sh", tool("bash", command="echo fixed > a.txt; (sleep 97; echo late > a.txt) &"), "done")
    script = """const outcome = await verify.loop("fix", {
      task: "Fix it", check: verify.command("sh", ["tests/check.sh"]), worktree: tree,
      protect: ["tests/**"], only: ["a.txt"],
    });
    const left = await sh("pgrep -fc '^sleep 97' || true", tree);
    return [outcome.passed, outcome.attempts.length, left, await tree.merge()];"""
    first = ff.run(TREE + script, cluster=cluster.address)
    assert result(first) == [True, 2, "0\n", {"merged": True, "changed": ["a.txt"], "conflicts": []}]

    second = ff.amend(first)
    assert result(second)[0] and ran_live(second) == [] and len(ff.agents.asks) == 2


def test_an_amend_judges_a_hand_edit_of_a_kept_worktree_on_the_cluster(ff, cluster):
    ff.agents.on("Fix it", tool("bash", command="echo fixed > a.txt; git commit -qam Fix"), "done")
    script = """await agent("w", { worktree: tree }).ask("Fix it");
    return (await world.run("sh", ["-c", 'test "$ON_NODE" || exit 127; cat b.txt'], { worktree: tree })).stdout;"""
    first = ff.run(TREE + script, cluster=cluster.address)
    log = subprocess.run(["git", "log", "--format=%s"], cwd=kept(first)["t"], capture_output=True, text=True).stdout
    assert result(first) == "b\n" and log == "Fix\nA commit\n"

    (kept(first)["t"] / "b.txt").write_text("by hand\n")
    second = ff.amend(first)
    assert result(second) == "by hand\n" and ran_live(second) == []


def test_setup_runs_once_on_each_node_and_a_check_judges_its_own_worktree(ff, cluster):
    install = f"""{sys.executable} -c 'import venv; venv.create(".venv", symlinks=True)'
    echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/project.pth"; echo "$ON_NODE" >> /tmp/mark-setup"""
    ff.commit({"src/answer.py": "value = None\n", "deps.sh": install})
    ff.agents.on(
        "Answer",
        tool("read", path=".venv/pyvenv.cfg"),
        lambda text: tool("write", path="src/answer.py", content=f"value = {text[-1]}\n"),
        "done",
    )
    script = """return Promise.all([0, 1, 2, 3, 4, 5].map(async (n) => {
      const tree = await worktree(`t${n}`, { setup: ["sh", "deps.sh"] });
      await agent(`a${n}`, { worktree: tree }).ask(`Answer ${n}`);
      const line = "git clean -qxfd; git status --short";
      const status = await world.run("sh", ["-c", line], { worktree: tree });
      const ran = await world.run(".venv/bin/python", ["-c", "import answer; print(answer.value)"], { worktree: tree });
      return [ran.stdout, status.stdout, (await tree.read(".venv/pyvenv.cfg")).includes("home")];
    }));"""
    done = ff.run(script, cluster=cluster.address)
    assert result(done) == [[f"{n}\n", " M src/answer.py\n", True] for n in range(6)]
    assert marks(cluster, "setup") == cluster.workers
    assert not any((folder / ".venv").exists() for folder in folders(ff))


def test_what_is_installed_or_bulky_stays_on_the_node_and_can_be_read(ff, cluster):
    ff.claude.on(
        "look",
        uses("glob", pattern="node_modules/p/*"),
        uses("grep", pattern="inst", glob="node_modules/**"),
        uses("write", path="node_modules/p/index.js", content="patched"),
        say("done"),
    )
    script = """await sh(`mkdir -p node_modules/p deps; echo installed > node_modules/p/index.js
      head -c 20000000 /dev/zero > deps/big; echo small > deps/note; echo small > small.log`, tree);
    await agent("w", { worktree: tree }).ask("look");
    const read = [await tree.read("deps/note"), await tree.read("node_modules/p/index.js")];
    await sh("yes | head -c 70000000 > huge.bin", tree);
    return read;"""
    done = ff.run(TREE + script, cluster=cluster.address, sdk=True)

    told = [str(request["messages"][-1]["content"]) for request in ff.claude.requests]
    assert result(done) == ["small\n", "installed\n"]
    assert "node_modules/p/index.js" in told[1] and "installed" in told[2] and "would not be merged" in told[3]
    here = kept(done)["t"]
    assert (here / "huge.bin").read_bytes() == b"y\n" * 35_000_000 and (here / "small.log").exists()
    assert not (here / "node_modules").exists() and not (here / "deps/big").exists()


def test_commands_overlap_and_what_one_leaves_running_goes_on(ff, cluster):
    ff.agents.on("answer", tool("write", path="reply", content="from the agent"), "done")
    script = """const waiting = sh("touch asked; until test -e reply; do sleep 0.05; done; cat reply", tree);
    await sh("until test -e asked; do sleep 0.05; done", tree);
    await agent("w", { worktree: tree }).ask("answer");
    await sh("(until test -e go; do sleep 0.05; done; echo late > late.txt; sleep 9) >/dev/null 2>&1 &", tree);
    await sh("touch go", tree);
    while ((await code(tree.read("late.txt"))) !== "ok") await sleep(50);
    return waiting;"""
    assert result(ff.run(TREE + script, cluster=cluster.address)) == "from the agent"
    assert_nothing_is_left(cluster)


def test_cpus_limit_how_many_run_on_a_node_at_once(ff, cluster):
    script = """return Promise.all([0, 1, 2, 3, 4, 5].map(async (n) => {
      const tree = await worktree(`t${n}`, { cpus: 2, memory: 1e6 });
      const line = "mkdir /tmp/alone && echo . >> /tmp/mark-ran && sleep 0.5 && rmdir /tmp/alone";
      return (await world.run("sh", ["-c", line], { worktree: tree })).exitCode;
    }));"""
    done = ff.run(script, cluster=cluster.address)
    assert result(done) == [0] * 6 and set(marks(cluster, "ran")) == set(cluster.workers)
    assert ran_live(ff.amend(done, script.replace("cpus: 2", "cpus: 1")), "worktree") == []


def test_a_worktree_that_no_node_can_fit_stops_the_run_before_it_spends(ff, cluster):
    script = 'await agent("w", { worktree: await worktree("t", { cpus: 64 }) }).ask("work");'
    stopped = ff.run(script, cluster=cluster.address, settings={"limits": {"node_wait_seconds": 0.5}})
    assert stopped.status == "stopped" and 'no room for the worktree "t"' in stopped.message
    assert "has 64 CPUs." in stopped.message and ff.agents.asks == []

    ff.agents.on("work", "done")
    assert ff.resume(stopped, cluster="none").status == "completed"


def test_a_link_that_only_the_run_tells_of_stops_it_before_it_spends(ff, cluster):
    ff.write({"deps/x": "x"})
    script = 'await agent("w", { worktree: await worktree("t", { link: "deps".split(",") }) }).ask("work");'
    stopped = ff.run(script, cluster=cluster.address)
    assert stopped.status == "stopped" and '"t" links deps' in stopped.message and ff.agents.asks == []


def test_a_wrong_token_stops_the_run_before_it_spends(ff, cluster):
    ff.claude.on("work", say("done"))
    ff.env["RAY_AUTH_TOKEN"] = "another-token"
    script = ff.script('await agent("first").ask("work"); await worktree("t");')
    stopped = ff.json("run", script, "--yes", "--cluster", cluster.address, status=3)
    assert "cannot be reached" in stopped["message"] and "token" in stopped["message"] and ff.claude.requests == []


def test_a_check_does_not_import_the_nodes_own_checkout(ff, cluster):
    project = {"pyproject.toml": '[project]\nname = "answer"\n', "src/answer.py": "value = 'old'\n"}
    ff.commit(project)
    worker = cluster.add_worker(cpus=3, env={"PATH": f"/tmp/venv/bin:{os.defpath}:{os.environ['PATH']}"})
    try:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", worker.files / "venv"], check=True)
        (site,) = worker.files.glob("venv/lib/*/site-packages")
        origin = '{"url": "file:///tmp/checkout", "dir_info": {"editable": true}}'
        installed = {site / "answer.pth": "/tmp/checkout/src\n", site / "answer-1.dist-info/direct_url.json": origin}
        for path, text in (installed | {worker.files / "checkout" / name: project[name] for name in project}).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        script = """const line = `sed -i s/old/new/ src/answer.py; python -c 'import answer; print(answer.value)'`;
        return (await world.run("sh", ["-c", line], { worktree: await worktree("t", { cpus: 3 }) })).stdout;"""
        assert result(ff.run(script, cluster=cluster.address)) == "new\n"
        assert result(ff.run(script, cluster=cluster.address, settings={"namespaces": False})) == "new\n"
    finally:
        worker.kill(everything=True)
        cluster.workers.remove(worker)


@pytest.mark.parametrize("case", setup_cases.ALL)
def test_what_a_setup_makes(ff, cluster, case):
    case(ff, cluster=cluster.address)


def test_a_setup_has_the_files_that_its_worktree_began_with_however_large(ff, cluster):
    ff.write({"a.txt": "uncommitted\n", "huge.bin": b"y\n" * 35_000_000})
    ff.agents.on("work", tool("write", path="a.txt", content="work"), "done")
    script = """const tree = await worktree("t", { setup: "mkdir deps; cat a.* > deps/a; wc -c < huge.bin > deps/n" });
    await agent("w", { worktree: tree }).ask("work");
    await askUser("Go on?");
    return [await tree.read("deps/a"), await tree.read("deps/n")];"""
    stopped = ff.run(script, cluster=cluster.address)
    ff.cli("answer", stopped.run_id, "q1", "yes")
    assert result(ff.resume(stopped)) == ["uncommitted\n", "70000000\n"]


def test_a_setup_does_without_huge_files_that_its_worktree_has_changed_and_says_so(ff, cluster):
    done = setup_cases.run_after_changing_huge_files(ff, cluster=cluster.address)
    assert result(done) == "same.bin 70000000\n"
    [notice] = [notice for notice in done.notices if "ran without" in notice]
    assert "cut.bin" in notice and "gone.bin" in notice and "same.bin" not in notice


def test_what_stayed_on_the_node_comes_back_once_it_may_be_work(ff, cluster):
    ff.commit({".gitignore": "lib/\nbuild/\nnode_modules/\n*.log\ntests/data/\n"})
    bulk = "mkdir -p lib build tests/data; for d in lib build tests/data; do yes | head -c 18000000 > $d/bulk; done"
    ff.agents.on(
        "work",
        tool("bash", command="mkdir -p fixtures/node_modules; echo x > fixtures/node_modules/dep.js"),
        tool("bash", command="git add -f fixtures; rm -r build; echo script > build; echo 'x = 1' > lib/util.py"),
        tool("bash", command='echo rigged > tests/data/expected; ln -s "$PWD/a.txt" link.log; pwd > where.log'),
        "done",
    )
    script = f"""await sh('{bulk}; echo honest > tests/data/expected', tree);
    const check = verify.command("grep", ["honest", "tests/data/expected"]);
    const {{ passed }} = await verify.loop("w", {{ task: "work", check, worktree: tree, protect: ["tests/**"] }});
    await agent("r", {{ worktree: tree }}).ask(`copy ${{(await tree.read("where.log")).trim()}}`);
    return [passed, await tree.read("link.log"), (await tree.merge()).changed];"""
    ff.agents.on("copy", lambda text: tool("write", path=f"{text[5:]}/by-node-path.txt", content="x"), "done")
    changed = ["build", "by-node-path.txt", "fixtures/node_modules/dep.js", "lib/util.py"]
    assert result(ff.run(TREE + script, cluster=cluster.address)) == [True, "1\n2\n3\n", changed]
