"""An amend's live calls find the files that reused work made and the script later removed."""

import anyio
import pytest

from amend.support import live, stored, unchecked
from fanfold.host import control
from fanfold.testing import tool

REMOVALS = ['await files.remove("%s");', 'await world.run("rm", ["%s"]);']
BRIEFED = """await files.write("brief", "Be brief.");
await agent("a").ask("Follow brief, take one.");
await files.remove("brief");
return [await agent("b").ask("Look around."), await files.exists("brief")];"""


def names(ff):
    return sorted(path.name for path in ff.dir.iterdir())


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_check_does_not_pass_for_want_of_its_test(ff, removal):
    script = f"""await files.write("test", "exit 1");
    const check = verify.command("sh", ["-c", "! [ -e test ] || sh test"]);
    const {{ passed }} = await verify.loop("w", {{ task: "Fix it.", check, maxAttempts: 1 }});
    {removal % "test"} await agent("after").ask("Go on."); return passed;"""
    run = ff.run(script)
    for _ in range(2):
        run = ff.amend(run)
        assert (run.result, live(run, "ask", "write", "remove"), unchecked(run), names(ff)) == (False, [], [], [])
    assert len(ff.agents.asks) == 2 and anyio.run(control.undo, stored(ff, run)) == []


def test_each_round_of_a_loop_gets_its_own(ff):
    script = """const seen: string[] = [];
    for (const text of ["one", "two"]) {
      await files.write("d/scratch", text);
      await artifact.file(text, "d/scratch");
      seen.push((await world.run("cat", ["d/scratch"])).stdout);
      await files.remove("d/scratch");
    }
    return seen;"""
    again = ff.amend(ff.run(script), script.replace('["d/scratch"]', '["--", "d/scratch"]'))
    assert again.result == ["one", "two"] and not (ff.dir / "d/scratch").exists()
    assert [ff.cli("artifact", "last", text).stdout for text in again.result] == ["one", "two"]


@pytest.fixture
def briefed(ff):
    ff.agents.on("Follow", tool("read", path="brief"), "Done.")
    ff.agents.on("Look", tool("glob", pattern="**"), "Looked.")
    ff.found = []
    ff.agents.on("take two", lambda _: ff.found.append(names(ff)) or "Done.")
    return ff.run(BRIEFED)


def test_a_live_ask_finds_it_and_what_follows_is_still_reused(ff, briefed):
    again = ff.amend(briefed, BRIEFED.replace("Follow brief, take one", "Now take two"))
    assert (ff.found, live(again), again.result, names(ff)) == ([["brief"]], ["a"], ["Looked.", False], [])


@pytest.mark.parametrize("verb", ["resume", "amend"])
def test_a_stop_takes_it_back_and_costs_nothing(ff, briefed, verb):
    stopped = ff.amend(briefed, BRIEFED.replace("Follow brief, take one", "Now take two"), max_asks=0)
    assert (stopped.stop_reason, names(ff)) == ("budget", [])
    done = getattr(ff, verb)(stopped, max_asks=9)
    assert (ff.found, live(done), names(ff)) == ([["brief"]], ["a"], [])


def test_a_script_that_no_longer_removes_it_keeps_it(ff, briefed):
    again = ff.amend(briefed, 'await files.write("brief", "Be brief."); return files.read("brief");')
    assert again.result == ff.read("brief") == "Be brief."


def test_the_users_own_file_of_that_name_is_left_alone(ff, briefed):
    ff.write({"brief": "mine"})
    ff.amend(briefed, BRIEFED.replace("Follow brief, take one", "Now take two"))
    assert ff.read("brief") == "mine"


def test_one_that_cannot_be_put_back_is_named(ff, monkeypatch):
    monkeypatch.setattr("fanfold.workspace.snapshots.objects.KEPT_BYTES", 3)
    script = 'await files.write("big", "too long"); await agent("a").ask("one"); await world.run("rm", ["big"]);'
    again = ff.amend(ff.run(script), script.replace("one", "two"))
    assert again.status == "completed" and "big is a temporary file" in again.notices[0]


def test_a_plan_and_a_dry_run_are_lent_nothing(ff, briefed):
    script = 'await files.write("brief", "Be brief."); await files.exists("other");'
    ff.plan(briefed, script)
    ff.amend(briefed, script, dry_run=True)
    assert names(ff) == []
