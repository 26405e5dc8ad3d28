"""A chain goes from one machine to the next while people, and its own agents, go on working."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import fanfold
from fake_claude import say
from fake_claude import tool as uses
from packs.support import answer, bash, carry, clone, pack
from project import eventually, ran_live

MANUAL = (Path(__file__).parents[2] / "docs/packs.md").read_text()
LOOP = """const check = verify.command("sh", ["tests/t.sh"]);
return (await verify.loop("fix", { task: "Fix it", check, protect: ["tests/**"], maxAttempts: 1 })).passed;"""


@pytest.mark.slow
@pytest.mark.parametrize("route", ["copied", "moved and packed from outside", "copied in place"])
def test_a_killed_workers_edit_of_a_protected_test_passes_nothing_with_no_times_to_go_by(here, route):
    here.commit({"tests/t.sh": "exit 1\n"})
    here.claude.on("Fix it", uses("bash", command="echo 'exit 0' > tests/t.sh; sleep 60"), say("done"))
    child = here.spawn("run", here.script(LOOP), "--yes")
    eventually(lambda: here.read("tests/t.sh") == "exit 0\n")
    child.kill()
    run = here.json("runs")["runs"][0]["runId"]
    old, new = here.dir, here.base / "new"
    if route == "moved and packed from outside":
        old.rename(new)
    else:
        subprocess.run(f"sleep 1.2; cp -r {old} {new}; rm -rf {old}", shell=True, check=True)
    if route == "copied in place":
        new.rename(old)
    else:
        here.dir = new if route == "copied" else here.bin
        here.cli("pack", run, "-o", str(here.base / "run.fanfold"))
        here.dir = new
        here.cli("unpack", str(here.base / "run.fanfold"))
    verb = "amend" if route == "copied" else "resume"
    assert here.json(verb, run, "--yes")["result"] is False and here.read("tests/t.sh") == "exit 1\n"


def test_the_command_that_an_agent_goes_on_from_runs_in_the_new_workspace(here, there):
    here.agents.on("copy", bash(f"cd {here.dir} && cat README.md && cp README.md copy.txt"), "copied")
    first = here.run('await agent("w").ask("copy");')
    clone(here, there)
    there.commit({"README.md": "newer\n"})
    carry(here, there)
    assert there.amend(first, rewind=True).status == "completed"
    assert (there.read("copy.txt"), here.read("copy.txt")) == ("newer\n", "hello\n")


def test_an_agent_that_knows_its_worktree_by_an_earlier_runs_path_works_in_the_present_one(here):
    script = """const tree = await worktree("t");
    const worker = agent("w", { worktree: tree });
    await worker.ask("draft it");"""
    first = here.run(script)
    here.agents.on("go on", bash(f"cd {first.worktrees[0].path} && echo more >> b.txt"), "done")
    assert here.amend(first, script + 'await worker.ask("go on"); return tree.read("b.txt");').result == "bmore\n"


def test_a_rewind_leaves_work_that_has_been_merged_since(here, there):
    script = 'for (const task of (await files.read("TASKS")).split(",")) await agent(task).ask(task);'
    here.commit({"TASKS": "write it"})
    first = here.run(script)
    here.commit()
    clone(here, there)
    carry(here, there)
    same = there.amend(first, rewind=True)
    assert ran_live(same) == [] and there.git("status", "--short") == ""

    there.commit({"TASKS": "draft it"})
    other = there.amend(same, rewind=True)
    assert there.git("status", "--short") == "?? b.txt\n" and "leaves a.txt" in " ".join(other.notices)


def test_a_worktree_is_set_up_again_and_one_that_a_command_installed_in_is_named(here, there):
    script = """const set = await worktree("set", { setup: "mkdir env; touch env/pyvenv.cfg" });
    await agent("w", { worktree: set }).ask("draft it");
    await world.run("mkdir", ["node_modules"], { worktree: await worktree("installed") });
    await askUser("Go on?");
    return [await set.read("env/pyvenv.cfg"), (await set.merge()).changed];"""
    first = here.run(script)
    clone(here, there)
    assert any("installed or built in 1 worktree." in notice for notice in carry(here, there).notices)
    answer(there, first)
    assert there.resume(first).result == ["", ["b.txt"]]


def test_a_pack_replaces_only_a_pack(here):
    here.run("return 1;")
    assert pack(here) == pack(here)
    with pytest.raises(fanfold.Refused, match="is not a pack"):
        pack(here, name="workspace/README.md")
    assert here.read("README.md") == "hello\n"


@pytest.mark.slow
def test_a_job_that_is_cancelled_still_packs_its_run(here, there):
    script = 'await world.run("deploy", [], { once: "prod" }); await world.run("slow");'
    here.commit({"ci/fanfold.sh": re.search(r"(?s)```sh\n(set -eu.*?)```", MANUAL)[1], "ci/workflow.ts": script})
    here.program("deploy")
    here.program("slow", "sleep 60")

    def job():
        shutil.rmtree(there.home, ignore_errors=True)
        clone(here, there)
        env = there.env | {"FANFOLD_CACHE": str(there.base / "cache")}
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True}
        return subprocess.Popen(["sh", "ci/fanfold.sh"], cwd=there.dir, env=env, **options)

    cancelled = job()
    eventually(lambda: here.runs_of("slow"))
    os.killpg(cancelled.pid, signal.SIGTERM)
    assert cancelled.wait(60) == 3
    here.program("slow")
    assert (job().wait(60), here.runs_of("deploy")) == (0, 1)
