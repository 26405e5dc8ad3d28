"""Where agents' shells can write, and what the sandbox process gives up. Every target is a scratch file."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fanfold.sandbox
from amend.support import stored
from fanfold.contract.entries import ToolResult
from fanfold.testing import tool
from fanfold.workspace import confinement
from worktrees.support import TREE, contents, needs_landlock, result


def shell(ff, command, persona="{}", opening="", **options):
    """Has an agent run a command, and gives what it was told."""
    ff.agents.on("go", tool("bash", command=command), "done")
    done = ff.run(f'{opening}await agent("a", {persona}).ask("go");', **options)
    result(done)
    return told(ff, done)


def told(ff, done):
    with stored(ff, done).open() as journal:
        return "\n".join(str(entry.fact.content) for entry in journal.read(only=[ToolResult]))


def can_write(ff, places, *given, **options):
    """Which of some named folders a shell can make a file in."""
    tries = "; ".join(f'touch "{folder}/probe" 2> /dev/null && echo {name}' for name, folder in places.items())
    claimed = [word for word in shell(ff, tries, *given, **options).split() if word in places]
    # In a worktree, the workspace's path may lead to the worktree.
    return [name for name in claimed if name != "workspace" or (ff.dir / "probe").exists()]


@pytest.fixture
def places(ff, monkeypatch):
    for name in ("outside", "extra", "cache"):
        (ff.base / name).mkdir()
    monkeypatch.setenv("PIP_CACHE_DIR", str(ff.base / "cache"))
    beside = {name: ff.base / name for name in ("outside", "extra", "cache", "state")}
    return {"here": ".", "workspace": ff.dir, "tmp": "$TMPDIR", **beside}


@needs_landlock
@pytest.mark.parametrize(
    ("persona", "allowed"),
    [
        ("{}", ["here", "workspace", "tmp", "extra", "cache"]),
        ("{ worktree: tree }", ["here", "tmp", "extra", "cache"]),
        ('{ tools: "readonly" }', ["tmp"]),
        ('{ tools: "readonly", worktree: tree }', ["tmp"]),
    ],
)
def test_where_a_shell_can_write(ff, places, persona, allowed):
    assert can_write(ff, places, persona, TREE, settings={"writable": [str(places["extra"])]}) == allowed


@needs_landlock
def test_a_grant_above_the_workspace_reaches_no_reader_and_a_cache_there_no_worktree(ff, monkeypatch):
    ff.dir = ff.dir / "inner"
    ff.write({"file": ""})
    places = {"workspace": ff.dir, "tmp": "$TMPDIR"}
    assert can_write(ff, places, '{ tools: "readonly" }', settings={"writable": [str(ff.base)]}) == ["tmp"]
    monkeypatch.setenv("PIP_CACHE_DIR", str(ff.dir.parent))
    assert can_write(ff, places, "{ worktree: tree }", TREE) == ["tmp"]


@needs_landlock
def test_a_reader_can_look_but_not_change(ff):
    before = contents(ff.dir)
    changes = "echo x >> a.txt; : > a.txt; rm b.txt; mv b.txt c; mkdir d; ln -s a.txt e; git commit --allow-empty -m x"
    assert "A commit" in shell(ff, f"{changes}; git status && git log", '{ tools: "readonly" }')
    ff.agents.on("go", tool("write", path="a.txt", content=""), tool("edit", path="b.txt", old="b", new=""), "done")
    result(ff.run('await agent("a", { tools: "readonly" }).ask("go");'))
    assert contents(ff.dir) == before and not (ff.dir / "d").exists()


@needs_landlock
def test_each_agent_has_its_own_tmpdir_until_the_run_ends(ff):
    ff.agents.on("note", tool("bash", command='echo "$TMPDIR" > where; echo mine > "$TMPDIR/f"'), "done")
    said = shell(ff, 'echo x > "$(cat where)/f"; cat "$(cat where)/f"', opening='await agent("b").ask("note");')
    assert "Permission denied" in said and "mine" in said and not Path(ff.read("where").strip()).exists()


@needs_landlock
def test_a_worktree_agent_reaches_the_workspace_only_through_link(ff):
    ff.write({"deps/lib": ""})
    (ff.dir / "back").symlink_to(ff.dir / "b.txt")
    steps = [tool("write", path=path, content="x") for path in ("back", str(ff.dir / "b.txt"))]
    ff.agents.on("go", *steps, tool("bash", command="echo x > back; echo built > deps/lib"), "done")
    result(ff.run('await agent("a", { worktree: await worktree("t", { link: ["deps"] }) }).ask("go");'))
    assert (ff.read("b.txt"), ff.read("deps/lib")) == ("b\n", "built\n")


def test_a_command_is_not_confined_and_nothing_inherits_the_key(ff, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    monkeypatch.setenv("OTHER", "passed-on")
    said = shell(ff, "env", opening=TREE + 'await sh("env > ../env");')
    for seen in (said, (ff.base / "env").read_text()):
        assert "passed-on" in seen and "dummy-key" not in seen


def test_without_landlock_approval_says_so_and_a_reader_has_no_shell(ff, monkeypatch):
    monkeypatch.setattr(confinement, "_abi", lambda: 0)
    asked, runtime = [], ff.runtime
    monkeypatch.setattr(ff, "runtime", lambda **given: runtime(approve=lambda r: not asked.append(str(r)), **given))
    places = {"workspace": ff.dir, "outside": ff.base}
    assert can_write(ff, places, '{ tools: "readonly" }') == []
    assert can_write(ff, places) == ["workspace", "outside"]
    assert "no shell" in asked[0] and "cannot confine" in asked[1]


@needs_landlock
def test_a_reader_resumed_without_landlock_loses_its_shell(ff, monkeypatch):
    ff.agents.on("go", tool("glob", pattern="*"), tool("bash", command="touch probe"), "done")
    first = ff.run('await agent("a", { tools: "readonly" }).ask("go");', max_tokens=1)
    monkeypatch.setattr(confinement, "_abi", lambda: 0)
    result(ff.resume(first, max_tokens=10_000))
    assert first.stop_reason == "budget" and not (ff.dir / "probe").exists()


LOCKED = """
import json, os, runpy, socket, sys
lockdown = runpy.run_path(sys.argv[1])
for name in sys.argv[2:]:
    lockdown["lock_down"].__globals__[name] = {"_MACHINES": {}, "_cap_resources": lambda: None}[name]
lockdown["lock_down"]()
tries = {
    "read": lambda: open("file"),
    "create": lambda: open("new", "w"),
    "remove": lambda: os.unlink("file"),
    "mkdir": lambda: os.mkdir("folder"),
    "socket": lambda: socket.socket(),
    "fork": lambda: os.fork() or os._exit(0),
}
refused = []
for name, attempt in tries.items():
    try:
        attempt()
    except OSError:
        refused.append(name)
os.write(1, json.dumps(refused).encode())
os._exit(0)
"""


@needs_landlock
@pytest.mark.parametrize(
    ("without", "more"),
    [([], ["socket", "fork"]), (["_cap_resources"], ["socket", "fork"]), (["_cap_resources", "_MACHINES"], [])],
    ids=["every layer", "seccomp and Landlock", "Landlock alone"],
)
def test_a_locked_down_process_has_no_files_sockets_or_children(tmp_path, without, more):
    (tmp_path / "file").touch()
    command = [sys.executable, "-I", "-c", LOCKED, Path(fanfold.sandbox.__file__).with_name("lockdown.py"), *without]
    refused = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert refused == ["read", "create", "remove", "mkdir", *more]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@needs_landlock
def test_the_real_sandbox_is_locked_down_while_a_script_runs(ff):
    def descendants(pid):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [p for listed in lists for child in listed.read_text().split() for p in (child, *descendants(child))]

    def status_of_sandbox(_):
        limits = {pid: Path(f"/proc/{pid}/limits").read_text() for pid in descendants(os.getpid())}
        [sandbox] = [pid for pid, text in limits.items() if re.search(r"Max open files +0 ", text)]
        return Path(f"/proc/{sandbox}/status").read_text()

    ff.agents.on("go", status_of_sandbox)
    status = result(ff.run('return agent("a").ask("go");'))
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status


@pytest.mark.skipif(confinement._abi() < 6, reason="this kernel's Landlock does not govern signals")
def test_a_reader_can_signal_only_its_own_tree(ff):
    with subprocess.Popen(["sleep", "60"]) as outsider:
        said = shell(ff, f"kill {outsider.pid}; sleep 60 & kill $! && echo own", '{ tools: "readonly" }')
        is_alive = outsider.poll() is None
        outsider.kill()
    assert is_alive and "not permitted" in said and "own" in said


@needs_landlock
def test_under_landlock_abi_1_git_mv_works_and_approval_says_that_shells_are_free(ff, monkeypatch):
    monkeypatch.setattr(confinement, "_abi", lambda: 1)
    requests = []
    assert "exit code 0" in shell(
        ff, "mkdir d && git mv a.txt d/", approve=lambda request: not requests.append(request)
    )
    assert not requests[0].confined and (ff.dir / "d/a.txt").exists()


@needs_landlock
@pytest.mark.parametrize("layout", ["subfolder", "linked worktree"])
def test_approval_says_when_agents_cannot_commit_and_its_remedy_works(ff, layout):
    ff.commit({"sub/c.txt": "c"})
    ff.git("worktree", "add", "-q", "-b", "side", str(ff.base / "side"))
    git_dir, requests = ff.dir / ".git", []
    ff.dir = ff.dir / "sub" if layout == "subfolder" else ff.base / "side"
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x"
    options = {"approve": lambda request: not requests.append(request)}
    assert "exit code 0" not in shell(ff, commit, **options) and f"--writable {git_dir}" in str(requests[0])
    assert "exit code 0" in shell(ff, commit, settings={"writable": [git_dir]}, **options)
    assert "commit" not in str(requests[1]).partition("\n")[2]
