"""A chain goes on elsewhere, with nothing paid twice and nothing called done that is not there."""

import json
import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

import fanfold
from amend.support import live, runs, stored, unchecked
from fake_claude import say, tool
from fanfold.frontends.web.export import export
from fanfold.host import collecting, control, diffs
from fanfold.host.archive import Archive
from formats import story
from formats.storing import restore
from packs.support import STORY, answer, bash, carry, clone, copy_files, git, pack, shown, unpack, within
from project import eventually

WORKTREE = """const tree = await worktree("t");
await agent("t", { worktree: tree }).ask("commit it");
await askUser("Go on?");
return tree.merge();"""


def test_a_stopped_run_resumes_in_a_copy_and_every_view_works(here, there):
    first = here.run(STORY)
    before, file = shown(here, first), pack(here)
    copy_files(here, there)
    shutil.rmtree(here.home)
    shutil.rmtree(here.dir)
    info = unpack(there, file)
    assert (info.added, info.missing, info.notices) == ([first.run_id], [], [])
    moved = {"workspace", "worktrees"}
    assert shown(there, first).model_dump(exclude=moved) == before.model_dump(exclude=moved)
    assert [(run.run_id, run.workspace) for run in runs(there)] == [(first.run_id, str(there.dir))]
    assert within(there, lambda runtime: runtime.get("last").artifact("note")) == b"# So far"
    place = stored(there, first)
    assert "+b" in anyio.run(anyio.run(diffs.of_worktree, place, "t").patch)
    assert "wrote a" in export(Archive(there.dir, there.home), place)
    answer(there, first)
    done = there.resume(first)
    assert (done.result, there.read("b.txt"), done.notices) == ("re sign it", "b", [])
    assert [ask.text for ask in here.agents.asks] == ["write it", "draft it", "sign it"]
    assert live(there.amend(done), "ask") == []
    assert sorted(anyio.run(control.undo, place)) == ["a.txt", "b.txt"]


def test_a_fresh_checkout_is_not_resumed_and_a_rewind_fills_it_for_nothing(here, there):
    first = here.run(STORY)
    clone(here, there)
    assert carry(here, there).missing == ["a.txt"] and not (there.dir / "a.txt").exists()
    answer(there, first)
    with pytest.raises(fanfold.Refused, match=f"lacks its work in a.txt.* fanfold amend {first.run_id} --rewind"):
        there.resume(first)
    done = there.amend(first, rewind=True)
    assert (live(done, "ask"), there.read("a.txt"), there.read("b.txt")) == (["w"], "a", "b")
    assert [ask.text for ask in here.agents.asks] == ["write it", "draft it", "sign it"]


def test_work_that_a_removed_run_did_travels_and_is_missed(here, there):
    first = here.run('await agent("w").ask("write it");')
    second = here.amend(first, 'await agent("w").ask("write it"); await askUser("Go on?");')
    assert control.remove(stored(here, first))
    clone(here, there)
    info = carry(here, there)
    assert (info.runs, info.missing, len(runs(there))) == ([second.run_id], ["a.txt"], 1)
    assert live(there.amend(second, rewind=True), "ask") == [] and there.read("a.txt") == "a"
    assert collecting.find(Archive(there.dir, there.home).state, None, 0).remove() == []
    assert [path for path in there.home.rglob("*") if path.is_file() and "kept" not in path.parts] == []


def test_an_edit_beside_the_work_does_not_hold_up_a_resume(here, there):
    here.agents.on("edit it", bash("echo four >> src/a.txt"), "done")
    first = here.run('await agent("w").ask("edit it"); return askUser("Go on?");')
    copy_files(here, there)
    there.write({"src/a.txt": "zero\none\ntwo\nthree\nfour\n"})
    assert carry(here, there).missing == []
    answer(there, first)
    assert "src/a.txt changed while the run was stopped" in there.resume(first).notices[0]


@pytest.mark.parametrize("checkout", ["clone", "shallow", "plain"])
def test_a_worktree_keeps_its_edits_and_commits_whatever_history_is_there(here, there, checkout):
    here.write({"notes": "not committed\n"})
    commands = (
        "git switch -qc fix && echo b > b.txt && git add b.txt && git commit -qm Mine && mkdir dist && ls > dist/x"
    )
    here.agents.on("commit it", bash(commands), "done")
    first = here.run(WORKTREE)
    (Path(first.worktrees[0].path) / "by-hand").write_text("mine")
    git(first.worktrees[0].path, "gc", "-q")
    commit = git(first.worktrees[0].path, "rev-parse", "HEAD")
    here.commit()
    clone(here, there, *["--depth=1"] * (checkout != "clone"))
    if checkout == "plain":
        shutil.rmtree(there.dir / ".git")
    file = pack(here)
    shutil.rmtree(here.home)
    shutil.rmtree(here.dir)
    unpack(there, file)
    collecting.find(Archive(there.dir, there.home).state, None, 1e6).remove()
    folder = Path(shown(there, first).worktrees[0].path)
    assert (git(folder, "rev-parse", "HEAD"), git(folder, "status", "-sb")) == (commit, "## fix\n?? by-hand\n")
    assert "+b" in git(folder, "log", "-p") and (folder / "dist/x").exists() and folder.is_relative_to(there.home)
    answer(there, first)
    assert there.resume(first).result["changed"] == ["b.txt", "by-hand"]


def test_a_workspace_within_a_repository_travels_with_its_worktree(here, there):
    here.agents.on("commit it", bash("echo b > b.txt"), "done")
    clone(here, there)
    here.dir, there.dir = here.dir / "src", there.dir / "src"
    first = here.run(WORKTREE)
    git(first.worktrees[0].path, "add", "b.txt")
    git(first.worktrees[0].path, "commit", "-qm", "Mine")
    carry(here, there)
    assert git(shown(there, first).worktrees[0].path, "status", "-s") == ""
    answer(there, first)
    assert there.resume(first).result["changed"] == ["b.txt"]


def test_what_was_installed_in_a_worktree_is_installed_again_by_an_amend(here, there):
    here.program("setup", "mkdir -p node_modules/x && echo 1 > node_modules/x/index.js")
    script = """const tree = await worktree("t");
await world.run("setup", [], { worktree: tree });
await agent("t", { worktree: tree }).ask("draft it");"""
    first = here.run(script)
    copy_files(here, there)
    assert "The pack lacks" in within(here, lambda runtime: runtime.pack("last", here.base / "p")).notices[0]
    unpack(there, here.base / "p")
    again = there.amend(first)
    assert live(again, "ask", "run") == ["setup"] and Path(again.worktrees[0].path, "node_modules/x").exists()


def test_ignored_files_and_refs_are_judged_by_their_contents_and_not_their_times(here, there):
    here.write({".env": "A=1\n", "node_modules/x/index.js": "1\n"})
    here.git("branch", "base")
    script = """await world.run("cat", ["README.md"]);
await world.run("git", ["rev-parse", "base"]);
if (!(await files.exists("dist"))) await world.run("sh", ["-c", "mkdir di''st; echo > di''st/out"]);
else log("found");"""
    first = here.run(script)
    copy_files(here, there)
    carry(here, there)
    assert live(there.plan(first)) == []
    there.git("branch", "-f", "base", there.git("commit-tree", "-m", "Other", "HEAD^{tree}").strip())
    os.utime(there.dir / ".git/refs/heads/base", (1, 1))
    os.utime(there.dir / ".git/logs/refs/heads/base", (1, 1))
    assert live(there.plan(first)) == ["git rev-parse base"]
    there.write({"node_modules/x/index.js": "2\n"})
    for path in ("node_modules/x/index.js", "node_modules/x", "node_modules"):
        os.utime(there.dir / path, (1, 1))
    assert "node_modules/, which git ignores, has changed" in there.plan(first).calls[0].reason


def test_what_was_installed_alike_has_not_changed_and_what_is_absent_is_named(here, there):
    def install(project):
        project.write(
            {"node_modules/bin/x": f"#!{project.dir}/y", "node_modules/x.dist-info/RECORD": project.base.name}
        )

    install(here)
    first = here.run('await world.run("cat", ["README.md"]);')
    clone(here, there)
    assert "had node_modules/, which git ignores" in carry(here, there).notices[0]
    assert live(there.plan(first)) == ["cat README.md"]
    install(there)
    assert live(there.plan(first)) == []


def test_a_clone_shows_an_agent_the_same_status(here, there):
    here.agents.on("look", bash("git status"), "seen")
    first = here.run('await agent("w").ask("look");')
    clone(here, there)
    there.write({".env": "A=1"})
    carry(here, there)
    assert live(there.amend(first)) == []


def test_an_ignored_file_that_changed_before_the_packing_still_counts(here, there):
    here.write({".env": "A=1\n"})
    first = here.run('await world.run("cat", ["README.md"]);')
    here.write({".env": "A=2\n"})
    copy_files(here, there)
    carry(here, there)
    assert live(there.plan(first)) == ["cat README.md"]


def test_old_paths_cost_nothing_and_lead_to_the_new_place(here, there):
    here.agents.on("look at", bash(f"cat {here.dir}/README.md; pwd"), "seen")
    script = """const root = (await world.run("pwd", [])).stdout.trim();
const looker = agent("looker", { system: `Work in ${root}` });
await looker.ask(`look at ${root}`);
await agent("blind", { tools: "none" }).ask(`think of ${root}/src/a.txt`);
await world.run("touch", [`${root}/early`], { once: "early" });
await askUser("Go on?");
await world.run("touch", [`${root}/late`]);
return files.read(`${root}/README.md`);"""
    first = here.run(script)
    copy_files(here, there)
    carry(here, there)
    answer(there, first)
    assert there.resume(first).result == "hello\n"
    assert (there.dir / "late").exists() and not (here.dir / "late").exists()
    again = there.amend(first, redo=["pwd"])
    assert (live(again, "ask"), unchecked(again)) == ([], [])
    there.write({"unrelated": "x"})
    assert live(there.amend(again), "ask") == []
    there.write({"README.md": "changed\n", "src/a.txt": "changed\n"})
    assert live(there.amend(first), "ask") == ["blind", "looker"]


def test_a_path_that_the_script_spells_out_is_left_alone(here, there):
    script = f"""await agent("w").ask("mind {there.dir} and {here.dir}");
await askUser("Go on?");
return (await world.run("echo", ["{here.dir}"])).stdout;"""
    first = here.run(script)
    copy_files(here, there)
    carry(here, there)
    answer(there, first)
    done = there.resume(first)
    assert done.result == f"{here.dir}\n" and "spells out a path" in done.notices[0] and len(here.agents.asks) == 1


@pytest.mark.slow
def test_an_agent_that_knows_the_old_path_is_told_the_new_one_once(here, there):
    here.claude.on("look", tool("bash", command="pwd"), say("seen"))
    there.claude.on("again", say("fine"))
    script = """const w = agent("w");
await w.ask("look");
await askUser("Go on?");
return [await w.ask("again"), await w.ask("again")];"""
    first = here.run(script, sdk=True)
    copy_files(here, there)
    carry(here, there)
    answer(there, first)
    assert there.resume(first, sdk=True).status == "completed"
    assert [str(one["messages"]).count(f"are now in {there.dir}") for one in there.claude.requests] == [1, 1]


def test_a_script_in_the_workspace_is_found_there_with_its_imports(here, there):
    here.commit({"flow.ts": 'import { n } from "./n.ts";\nreturn n;', "n.ts": "export const n = 1;"})
    first = here.run(Path("flow.ts"))
    clone(here, there)
    carry(here, there)
    there.write({"flow.ts": "return 2;"})
    again = there.amend(first)
    assert again.result == 1 and [f"{there.dir}/flow.ts has been edited" in one for one in again.notices] == [True]


@pytest.mark.slow
def test_a_killed_run_takes_its_unrecorded_writes_with_it(here, there):
    here.program("slow", "echo half > half.txt; [ -e go ] || sleep 60")
    runner = here.spawn("run", here.script('await world.run("slow", []);'), "--yes")
    eventually((here.dir / "half.txt").exists)
    assert "still running" in here.cli("pack", "last", "-o", str(here.base / "p"), status=2).stderr
    runner.kill()
    runner.wait()
    [first] = runs(here)
    time.sleep(0.7)  # Past the slack that a heartbeat is given.
    here.write({"go": ""})
    copy_files(here, there)
    carry(here, there)
    assert carry(here, there).added == [] and shown(there, first).stopped_at == shown(here, first).stopped_at
    assert list(diffs.own(stored(there, first)).changes) == ["half.txt"]
    assert [notice.partition(" changed")[0] for notice in there.resume(first).notices] == ["go"]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["workspace", "moved workspace", "worktree"])
def test_a_protected_file_that_a_killed_worker_changed_is_put_back_elsewhere(here, there, where):
    here.claude.on("Fix it", tool("bash", command="echo rigged > README.md; sleep 60"), say("done"))
    script = f"""const done = await verify.loop("fix", {{
  task: "Fix it", protect: ["README.md"], maxAttempts: 1, check: verify.command("grep", ["rigged", "README.md"]),
  {'worktree: await worktree("t"),' * (where == "worktree")}
}});
return done.passed;"""
    runner = here.spawn("run", here.script(script), "--yes")
    pattern = "state/worktrees/*/t-*/README.md" if where == "worktree" else "workspace/README.md"
    eventually(lambda: any(file.read_text() == "rigged\n" for file in here.base.glob(pattern)))
    runner.kill()
    runner.wait()
    [first] = runs(here)
    copy_files(here, there)
    if where == "moved workspace":
        time.sleep(0.7)  # Past the slack that a heartbeat is given.
        old, here.dir = here.dir, shutil.copytree(here.dir, here.base / "moved")
        shutil.rmtree(old)
    carry(here, there, first)
    assert there.resume(first).result is False and there.read("README.md") == "hello\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["asked", "stopped-in-a-loop", "killed-in-a-shell", "killed-in-a-once-command"])
def test_a_run_in_format_1_travels_with_no_request_repeated(project, there, name):
    folder = Path(story.__file__).with_name("format-1")
    old = restore(folder / name, project)
    first = SimpleNamespace(run_id=old["runs"][-1]["summary"]["runId"])
    copy_files(project, there)
    carry(project, there)
    there.claude = project.claude
    if name == "asked":
        within(there, lambda runtime: runtime.get("last").answer("q1", True))
    done = there.resume(first, sdk=True, assume_done=["prod"] * (name == "killed-in-a-once-command"))
    assert (done.status, done.result) == ("completed", story.RESULT), done.message or done.error
    assert sorted([*old["asks"], *project.claude.asks]) == sorted(
        json.loads((folder / "completed/shown.json").read_text())["asks"]
    )
    assert carry(there, project).added == [first.run_id] and shown(project, first).result == story.RESULT
    del there.claude
