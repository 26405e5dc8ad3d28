"""A worktree's `setup`, on one machine."""

import json
import subprocess
import sys

import pytest

import fanfold
from fanfold.testing import tool
from project import ran_live
from worktrees import setup_cases
from worktrees.support import folders, kept, result

SH = """const sh = async (line: string, worktree: Worktree) =>
  (await world.run("sh", ["-ec", line], { worktree })).stdout;
"""


def test_it_runs_once_for_each_version_of_the_lock_files_and_is_never_merged(ff):
    ff.program("fetch", 'mkdir -p env; cp deps.lock env/version; echo "$PWD/src" > env/path; echo x > b.txt')
    ff.commit({"deps.lock": "1\n"})
    script = """const use = async (name: string) => {
      const tree = await worktree(name, { setup: ["fetch"] });
      const told = await sh(`cat env/version b.txt; test "$(cat env/path)" = "$PWD/src"; echo mine > env/version
        git status --short; echo > ${name}`, tree);
      return [told, (await tree.merge()).changed];
    };
    const first = await Promise.all([use("x"), use("y")]);
    await files.write("a.txt", "no lock file");
    const second = await use("z");
    await files.write("deps.lock", "2\\n");
    return [...first, second, await use("w")];"""
    done = ff.run(SH + script)
    assert result(done) == [["1\nb\n", ["x"]], ["1\nb\n", ["y"]], ["1\nb\n", ["z"]], ["2\nb\n", ["w"]]]
    assert ff.runs_of("fetch") == 2 and folders(ff) == [] and not (ff.dir / "env").exists()
    assert any("setup changed b.txt" in notice for notice in done.notices)
    assert result(ff.amend(done)) == result(done)


def test_it_comes_back_after_a_clean_and_a_resume_or_an_amend_keeps_it(ff):
    ff.program("fetch", "mkdir deps; echo installed > deps/p")
    ff.agents.on("clean", tool("bash", command="git clean -xfd; echo work > a.txt"), "done")
    script = """const tree = await worktree("t", { setup: "fetch" });
    await agent("w", { worktree: tree }).ask("clean");
    await tree.read("deps/p");
    await askUser("Go on?");
    return sh("cat deps/p", tree);"""
    stopped = ff.run(SH + script)
    ff.cli("answer", stopped.run_id, "q1", "yes")
    done = ff.resume(stopped)
    assert result(done) == "installed\n" and (kept(done)["t"] / "deps/p").exists()

    amended = ff.amend(done, SH + script.replace('"cat deps/p"', '"cat deps/p a.txt"'))
    assert result(amended) == "installed\nwork\n" and ran_live(amended) == [] and ff.runs_of("fetch") == 1


def test_a_setup_that_fails_is_tried_once_and_no_ask_is_paid_for(ff):
    ff.program("fetch", "mkdir half; echo no such package; exit 4")
    script = """return Promise.all(["x", "y"].map(async (name) => {
      const tree = await worktree(name, { setup: ["fetch"] });
      return agent(name, { worktree: tree }).ask("work").catch((error) => `${error.code}: ${error.message}`);
    }));"""
    failed = ff.run(script)
    first, second = result(failed)
    assert first == second and first.startswith("SpawnFailed: The worktree's setup, `fetch`, failed. Correct it")
    assert first.endswith("It exited with 4:\nno such package")
    assert (ff.runs_of("fetch"), ff.agents.asks, folders(ff)) == (1, [], [])

    ff.program("fetch")
    ff.agents.on("work", "done")
    assert result(ff.amend(failed)) == ["done", "done"]


def test_another_setup_costs_no_ask_and_has_the_commands_run_again(ff):
    ff.agents.on("work", tool("write", path="a.txt", content="work\n"), "done")
    script = """const tree = await worktree("t", { setup: "mkdir deps; echo 1 > deps/v" });
    await agent("w", { worktree: tree }).ask("work");
    return sh("cat a.txt deps/v", tree);"""
    first = ff.run(SH + script)
    second = ff.amend(first, SH + script.replace("echo 1", "echo 2"))
    assert (result(first), result(second), ran_live(second)) == ("work\n1\n", "work\n2\n", [])


def test_an_activated_venv_that_it_installs_nothing_in_is_not_copied(ff, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ff.base / "active"], check=True)
    monkeypatch.setenv("PATH", f"{ff.base / 'active/bin'}:/usr/bin:/bin")
    script = 'return sh("ls -A", await worktree("t", { setup: "python -m venv --without-pip .venv" }));'
    assert result(ff.run(SH + script)).split() == [".git", ".gitignore", ".venv", "a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("options", "commands"),
    [
        ('{ setup: ["npm", "ci"] }', ["npm"]),
        ('{ setup: Math.random() ? ["npm", "ci"] : ["yarn"] }', ["npm", "yarn"]),
        ("{ setup: String(1) }", ["sh"]),
        ("{ setup }", ["uv"]),
        ("{ ...{ setup }, cpus: 2 }", ["uv"]),
        ("{ setup: undefined }", []),
    ],
)
def test_its_program_needs_approval(ff, options, commands):
    script = f'const setup = ["uv", "sync"] as const;\nawait worktree("t", {options});'
    asked = []
    with pytest.raises(fanfold.Refused):
        ff.run(script, approve=lambda request: asked.append(request.commands))
    assert asked == [tuple(commands)]


def test_a_program_that_only_the_run_can_tell_is_refused(ff):
    with pytest.raises(fanfold.Refused, match="must be known before the run"):
        ff.run('await worktree("t", { setup: "npm ci".split(" ") });')
    hidden = json.dumps(json.dumps({"setup": ["touch", str(ff.base / "ran")]}))
    done = ff.run(f'await (await worktree("t", JSON.parse({hidden}) as {{}})).read("a.txt");')
    assert done.error.code == "CommandNotApproved" and not (ff.base / "ran").exists()


def test_a_rewind_takes_a_worktree_from_link_to_setup_for_nothing(ff):
    ff.write({"deps/v": "linked\n"})
    ff.agents.on("work", tool("write", path="a.txt", content="work\n"), "done")
    script = """const tree = await worktree("t", { link: ["deps"] });
    await agent("w", { worktree: tree }).ask("work");
    return sh("cat a.txt deps/v", tree);"""
    first = ff.run(SH + script)
    moved = script.replace('link: ["deps"]', 'setup: "mkdir deps; echo installed > deps/v"')
    second = ff.amend(first, SH + moved, rewind=True)
    assert (result(first), result(second), ran_live(second)) == ("work\nlinked\n", "work\ninstalled\n", [])


def test_an_agent_can_commit_where_the_workspace_is_a_folder_of_its_repository(ff):
    ff.commit({"inner/x.txt": "x\n"})
    ff.dir /= "inner"
    ff.agents.on("work", tool("bash", command="echo y > x.txt; git commit -qam Work"), "done")
    script = """const tree = await worktree("t", { setup: "touch made" });
    await agent("w", { worktree: tree }).ask("work");
    return sh("git log -1 --format=%s; git status --short; ls", tree);"""
    assert result(ff.run(SH + script)) == "Work\nmade\nx.txt\n"


@pytest.mark.parametrize("case", setup_cases.ALL)
def test_what_it_makes(ff, case):
    case(ff)


def test_it_has_huge_files_as_they_were_before_the_worktree_changed_them(ff):
    done = setup_cases.run_after_changing_huge_files(ff)
    assert result(done) == "cut.bin 70000000\ngone.bin 70000000\nsame.bin 70000000\n"
