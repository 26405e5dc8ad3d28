"""Runs that a release stored still open, export, resume, amend and undo, with no finished work repeated."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

import fanfold
from amend.support import live, runs, sql, stored
from fanfold.frontends.web.export import export
from fanfold.host import control, diffs
from fanfold.host.archive import Archive
from fanfold.journal.migrations import FORMAT
from formats import story
from formats.storing import restore
from formats.support import reword

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
UNFINISHED = ["asked", "stopped-in-a-loop", "killed-in-a-shell", "killed-in-a-once-command"]
FINISHED = ["completed", "amended"]
REWORDED = "resumed-by-a-reworded-build"
RELEASED_PRELUDE = "9892df5b0e525e96bc9a64909289d39c58c3f86a6a04b45c737dbb631249e5b1"
KINDS = """ask askUser run sleep glob grep read exists write git.changedFiles git.diff git.status git.log worktree
worktree.diff worktree.merge worktree.discard verify.jq verify.account verify.sequel verify.clock verify.restore
artifact.markdown artifact.file"""


def cases(*names):
    found = [folder / name for folder in FORMATS for name in names if (folder / name).is_dir()]
    return pytest.mark.parametrize("old", found, indirect=True, ids=[f"{f.parent.name}/{f.name}" for f in found])


@pytest.fixture
def old(request, project):
    shown = restore(request.param, project)
    whole = json.loads((request.param.parent / "completed/shown.json").read_text())
    latest = shown["runs"][-1]["summary"] if shown["runs"] else {}
    return SimpleNamespace(**shown, name=request.param.name, run_id=latest.get("runId"), latest=latest, whole=whole)


def journals(project):
    return {path: path.read_bytes() for path in project.home.glob("runs/*/*/*.sqlite")}


def holds(now, then):
    """Whether all that was said then is said now. Fields may have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def finish(project, old, verb, *script):
    """Takes the run to its end, as its user would."""
    if old.name == "asked":
        project.cli("answer", "last", "q1", "true")
    done = getattr(project, verb)(old, *script, sdk=True)
    if old.name == "killed-in-a-once-command":
        assert done.stop_reason == "needs-answer" and "nobody knows whether it took effect" in done.message
        done = project.resume(done, assume_done=["prod"], sdk=True)
    assert (done.status, done.result) == ("completed", story.RESULT), done.message or done.error
    assert {path: project.read(path) for path in story.WRITTEN} == story.WRITTEN
    assert old.deploys + project.runs_of("deploy") == 1
    return done


@cases("completed")
def test_the_story_makes_every_released_kind_of_call(old):
    assert {call["kind"] for call in old.latest["calls"]} == set(KINDS.split())


@cases(*UNFINISHED, *FINISHED)
def test_they_open_and_export_as_they_did_and_are_left_as_they_are(project, old):
    before = journals(project)

    async def summary(run_id):
        async with project.runtime() as runtime:
            return (await runtime.get(run_id).summary()).model_dump(exclude_unset=True)

    assert [run.run_id for run in reversed(runs(project))] == [run["summary"]["runId"] for run in old.runs]
    for run in old.runs:
        place = stored(project, SimpleNamespace(run_id=run["summary"]["runId"]))
        assert holds(anyio.run(summary, place.id), run["summary"])
        assert anyio.run(diffs.own(place).patch) == run["diff"]
        page = export(Archive(project.dir, project.home), place)
        assert "I was told 7." in page and '{"problem":"' not in page
    assert journals(project) == before


@cases(*UNFINISHED)
@pytest.mark.parametrize("verb", ["resume", "amend"])
def test_an_unfinished_run_goes_on_with_no_request_repeated(project, old, verb):
    finish(project, old, verb)
    assert sorted([*old.asks, *project.claude.asks]) == sorted(old.whole["asks"])
    assert old.requests + len(project.claude.requests) == old.whole["requests"]


@cases(REWORDED)
def test_a_run_that_a_mismatch_ended_goes_on(project, old):
    [listed] = runs(project)
    assert (listed.status, listed.error.code) == ("stopped", "ReplayMismatch")
    finish(project, SimpleNamespace(**vars(old) | {"run_id": listed.run_id}), "resume")
    assert old.requests + len(project.claude.requests) == old.whole["requests"]


@cases("stopped-in-a-loop")
@pytest.mark.parametrize("verb", ["resume", "amend"])
def test_they_run_on_the_released_prelude_whatever_is_installed(project, old, verb, monkeypatch):
    reword(monkeypatch, project)
    finish(project, old, verb)
    assert old.requests + len(project.claude.requests) == old.whole["requests"]


@cases("asked")
def test_only_a_resume_migrates_and_it_only_adds(project, old):
    path = stored(project, old).path
    project.cli("answer", "last", "q1", "true")
    before = sql(path, "SELECT * FROM events")
    assert sql(path, "PRAGMA user_version") == [(1,)]
    for _ in range(2):
        assert project.resume(old, sdk=True, max_asks=0).stop_reason == "budget"
    assert sql(path, "PRAGMA user_version") == [(FORMAT,)]
    assert sql(path, "SELECT * FROM events")[: len(before)] == before
    [(prelude,)] = sql(path, "SELECT json_extract(data, '$.code') FROM events WHERE type = 'prelude'")
    assert hashlib.sha256(prelude.encode()).hexdigest() == RELEASED_PRELUDE


@cases("asked")
def test_a_migration_that_fails_leaves_the_run_as_it_was(project, old):
    path = stored(project, old).path
    sql(
        path,
        "CREATE TRIGGER full BEFORE INSERT ON events WHEN NEW.type = 'resumed' BEGIN SELECT RAISE(FAIL, 'no'); END",
    )
    before = sql(path, "SELECT * FROM events")
    with pytest.raises(fanfold.FanfoldError, match="cannot be used"):
        project.resume(old)
    assert (sql(path, "PRAGMA user_version"), sql(path, "SELECT * FROM events")) == ([(1,)], before)
    sql(path, "DROP TRIGGER full")
    finish(project, old, "resume")


@cases("stopped-in-a-loop", "completed")
def test_an_edited_script_pays_only_for_its_new_ask(project, old):
    finish(project, old, "amend", story.EDITED)
    assert sorted([*old.asks, *project.claude.asks]) == sorted([*old.whole["asks"], "Sign"])
    assert old.requests + len(project.claude.requests) == old.whole["requests"] + 1


@cases("amended")
def test_a_chain_is_reused_whole_and_its_snapshots_still_tell(project, old):
    assert live(finish(project, old, "amend"), "ask") == [] == project.claude.requests
    project.write({"src/b.txt": "file b\nedited\n"})
    assert "it saw src/b.txt, which has changed" in [call.reason for call in project.plan(old).calls]


@cases("stopped-in-a-loop", "completed")
def test_undo_puts_the_files_back(project, old):
    assert "plan.md" in anyio.run(control.undo, stored(project, old))
    assert project.git("status", "--porcelain") == ""


@cases("checked-by-hand")
def test_a_check_task_goes_on(project, old):
    project.write({"value": "3\n"})
    assert "iteration 2" in project.cli("verify", "run").stdout.lower()
    project.cli("verify", "close", "--reason", "passed")
