"""Which matches are reused once files have changed."""

import pytest

from amend.support import live, named, stored, unchecked
from fanfold.testing import tool

BLIND = {"limits": {"snapshot_seconds": 1e-9}}
WRITE = 'await agent("writer").ask("put good");'
GATE = 'return (await world.run("suite")).exitCode;'


@pytest.fixture(autouse=True)
def _workspace(ff):
    ff.write({"code": "start", "other": "1"})
    ff.program("suite", "! grep -q bad code")
    for word in ("good", "bad"):
        ff.agents.on(f"put {word}", tool("write", path="code", content=word), "done")
    ff.agents.on("look", tool("bash", command="cat cod?"), "looked")


@pytest.mark.parametrize("repository", [False, True])
def test_each_way_of_seeing_a_path(ff, repository):
    ff.write({"src/a b.txt": "1", "src/x.ts": "1"})
    if repository:
        ff.commit()
    ff.agents.on("by read", tool("read", path="src/x.ts"), "ok")
    ff.agents.on("by glob", tool("glob", pattern="src/*.ts"), "ok")
    ff.agents.on("by grep", tool("grep", pattern="2", glob="*.ts"), "ok")
    ff.agents.on("by shell", tool("bash", command=f"cat {ff.dir}/src/x.ts"), "ok")
    ff.agents.on("by miss", tool("glob", pattern="docs/**"), "ok")
    first = ff.run("""await Promise.all([
      ...["read", "glob", "grep", "shell", "miss"].map((way) => agent(way).ask(`by ${way}`)),
      agent("prompt").ask("See ./src/x.ts:3."), agent("persona", "You own `src/x.ts`.").ask("hello"),
      agent("spaces").ask("See src/a b.txt."), agent("folder").ask("See src/"), agent("longer").ask("See src/x.tsx"),
    ]);""")
    ff.write({"src/a b.txt": "2", "src/x.ts": "2", "src/y.ts": ""})
    again = ff.amend(first)
    assert live(again) == ["glob", "grep", "persona", "prompt", "read", "shell", "spaces"]
    assert "src/x.ts" in named(again, "grep").reason and unchecked(again) == []


def test_reads_follow_edits_deletions_new_files_and_links(ff):
    (ff.dir / "link").symlink_to("code")
    first = ff.run('return Promise.all([files.read("link"), files.exists("other"), files.exists("new/file")]);')
    ff.write({"code": "edited", "new/file": ""})
    (ff.dir / "other").unlink()
    assert (first.result, ff.amend(first).result) == (["start", True, False], ["edited", False, True])


def test_a_hand_edit_keeps_its_writer_unchecked_down_the_chain(ff):
    first = ff.run(WRITE + GATE)
    ff.write({"code": "bad, by hand"})
    second = ff.amend(first)
    assert (second.result, live(second), unchecked(second)) == (1, ["suite"], ["writer"])
    third = ff.amend(second)
    assert (live(third), unchecked(third)) == ([], ["writer"])
    assert unchecked(ff.amend(third, redo=["writer"])) == []


def test_a_writer_runs_again_when_its_file_is_back_as_it_was(ff):
    second = ff.amend(ff.run(WRITE))
    ff.write({"code": "start"})
    assert live(ff.amend(second)) == ["writer"] and ff.read("code") == "good"


def test_an_edit_by_another_run_is_no_hand_edit(ff):
    first = ff.run(WRITE)
    ff.run('await files.write("code", "theirs");')
    assert live(ff.amend(first)) == ["writer"]


def test_new_work_reopens_what_follows_it_and_not_what_precedes_it(ff):
    script = f"""await agent("before").ask("look"); {WRITE}
    await agent("after").ask("look"); await agent("poet").ask("a poem"); {GATE}"""
    again = ff.amend(ff.run(script), script.replace("good", "bad"))
    assert (again.result, live(again)) == (1, ["after", "suite", "writer"])


def test_a_question_is_put_again_only_after_new_work(ff):
    script = WRITE + 'return askUser("Ship it?");'
    first = ff.run(script)
    ff.cli("answer", first.run_id, first.questions[0].id, "yes")
    second = ff.amend(first)
    ff.write({"other": "2"})
    assert second.result == ff.amend(second).result == "yes"
    assert ff.amend(second, script.replace("good", "bad")).stop_reason == "needs-answer"


def test_setup_and_history_that_cannot_be_rechecked_are_kept_unchecked_and_the_closing_gate_runs(ff):
    ff.program("step", 'exit "$2"')
    first = ff.run(f"""await world.run("step", ["setup", "0"]); await agent("a").ask("think");
    await world.run("step", ["history", "1"]); {WRITE} {GATE}""")
    ff.write({"other": "2"})
    again = ff.amend(first)
    assert (live(again), unchecked(again)) == (["suite"], ["step history 1", "step setup 0"])
    assert "other" in named(again, "suite").reason


def test_a_failing_command_is_not_setup(ff):
    ff.write({"code": "bad"})
    first = ff.run('const r = await world.run("suite"); await agent("a").ask("think"); return r.exitCode;')
    ff.write({"code": "mended"})
    assert (first.result, ff.amend(first).result) == (1, 0)


def test_a_gate_that_is_moved_after_the_writer_runs_again(ff):
    write = WRITE.replace("good", "bad")
    first = ff.run(f'await world.run("suite"); await files.read("code"); await agent("l").ask("look"); {write}')
    again = ff.amend(first, f'{write} await files.read("code"); await agent("l").ask("look"); {GATE}')
    assert (again.result, live(again), unchecked(again)) == (1, ["code", "l", "suite"], [])
    assert "writer wrote code" in named(again, "suite").reason


@pytest.mark.parametrize("broken_between", [False, True])
def test_dropping_a_later_writer_marks_what_came_before_it(ff, broken_between):
    run = ff.run('await world.run("suite");' + WRITE.replace("good", "bad"))
    if broken_between:
        run = ff.amend(run, 'await world.run("suite"); throw new Error("oops");')
    again = ff.amend(run, GATE)
    assert unchecked(again) == ["suite"] and "--rewind" in again.notices[0]


def test_replacing_a_later_writer_marks_nothing(ff):
    script = 'await world.run("suite");' + WRITE
    second = ff.amend(ff.run(script), script.replace("good", "bad"))
    assert unchecked(second) == unchecked(ff.amend(second)) == []


def test_a_search_looks_again_only_at_the_changed_paths(ff):
    ff.write({"a.ts": "old", "b.ts": "old", "c.ts": "fine"})
    first = ff.run('const hits = await files.grep("old", "*.ts"); await files.write("a.ts", "new"); return hits;')
    ff.write({"c.ts": "old", "b.ts": "mended"})
    again = ff.amend(first)
    assert [hit["path"] for hit in again.result] == ["a.ts", "c.ts"] and "b.ts" in named(again, "old").reason


def test_an_ignored_file_reopens_commands_and_the_calls_that_touched_it(ff):
    ff.commit({".gitignore": "*.local\n"})
    ff.write({"read.local": "1", "named.local": "1", "noise.local": "1"})
    first = ff.run(f"""await files.read("read.local"); await agent("named").ask("See named.local");
    await agent("absent").ask("See absent.local, if any"); {GATE}""")
    ff.write({"noise.local": "2"})
    second = ff.amend(first)
    assert (live(second), unchecked(second)) == (["suite"], [])
    ff.write({"read.local": "2", "named.local": "2", "absent.local": "2"})
    assert live(ff.amend(second)) == ["absent", "named", "read.local", "suite"]


def test_head_and_the_index_count_as_paths_and_the_repository_is_left_alone(ff):
    ff.commit()
    ff.write({"code": "edited"})

    def repository():
        return {path: path.read_bytes() for path in (ff.dir / ".git").rglob("*") if path.is_file()}

    before = repository()
    first = ff.run('await files.read("code"); return [(await git.status()).staged, (await git.log()).length];')
    assert live(ff.amend(first)) == [] and repository() == before
    ff.git("add", "code")
    second = ff.amend(first)
    assert second.result == [["code"], 1] and live(second) == ["git.log", "git.status"]
    ff.commit()
    assert ff.amend(second).result == [[], 2]


def test_the_scripts_own_file_does_not_count(ff):
    ff.program("author", "echo '// edited meanwhile' >> flow.ts")
    ff.write({"flow.ts": f'await world.run("suite"); await world.run("author"); {GATE}'})
    first = ff.run(ff.dir / "flow.ts")
    ff.write({"flow.ts": "log('new');" + ff.read("flow.ts")})
    again = ff.amend(first, ff.dir / "flow.ts")
    assert (again.logs, live(again), unchecked(again)) == (["new"], [], [])
    assert ff.json("diff", first.run_id)["changed"] == []


def test_keep_overrides_the_rules_and_leaves_a_mark(ff):
    first = ff.run('await agent("r").ask("Review code");' + GATE)
    ff.write({"code": "bad"})
    again = ff.amend(first, keep=["r", "suite"])
    assert (again.result, live(again), unchecked(again)) == (0, [], ["r", "suite"])


def test_with_no_snapshot_every_path_has_changed_for_commands(ff):
    script = f'{WRITE} await files.read("other"); await world.run("suite"); await agent("l").ask("look");'
    first = ff.run(script, settings=BLIND)
    again = ff.amend(first, settings=BLIND)
    assert "snapshot_seconds" in first.notices[0] and "no snapshot" in named(again, "suite").reason
    assert named(again, "writer").reused and named(again, "other").reused


def test_lost_snapshots_reopen_commands(ff):
    first = ff.run(WRITE + GATE)
    stored(ff, first).snapshots.rename(ff.base / "lost")
    assert live(ff.amend(first)) == ["suite"]


def test_a_resume_returns_what_was_recorded_whatever_the_files_hold(ff):
    first = ff.run('const text = await files.read("code"); await agent("a").ask("job"); return text;', max_asks=0)
    ff.write({"code": "edited"})
    done = ff.resume(first, max_asks=1)
    assert (done.result, ff.amend(done).result) == ("start", "edited")


@pytest.mark.parametrize(
    ("prompt", "code", "ran", "marked"),
    [
        ("put good", "good", [], []),
        ("put bad", "good", ["suite", "writer"], []),
        ("put good", "by hand", ["suite"], ["writer"]),
        ("put good", "start", ["writer"], []),
    ],
)
def test_the_manuals_example(ff, prompt, code, ran, marked):
    script = f'await world.run("true"); {WRITE} {GATE}'
    first = ff.run(script)
    ff.write({"code": code})
    again = ff.amend(first, script.replace("put good", prompt))
    assert (live(again), unchecked(again)) == (ran, marked)
