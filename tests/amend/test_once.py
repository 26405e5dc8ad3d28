"""Commands that must not run twice."""

import pytest

import fanfold
from amend.support import live, stop_when, stored, unchecked
from fanfold.host import control

DEPLOY = 'return world.run("deploy", [], { once: "prod" });'
HANG = 'touch "$0.began"; exec sleep 60'


@pytest.fixture
def cut_short(ff):
    ff.program("deploy", HANG)
    stopped = stop_when(ff, (ff.bin / "deploy.began").exists, "create", DEPLOY)
    ff.program("deploy", "echo shipped")
    return stopped


@pytest.mark.parametrize("verb", ["resume", "amend"])
@pytest.mark.parametrize(("ruling", "runs", "output"), [("redo", 2, "shipped\n"), ("assume_done", 1, "")])
def test_one_that_was_interrupted_waits_for_a_ruling(ff, cut_short, verb, ruling, runs, output):
    waiting = getattr(ff, verb)(cut_short)
    assert waiting.stop_reason == "needs-answer" and "--assume-done" in waiting.message
    done = getattr(ff, verb)(waiting, **{ruling: [waiting.calls[0].id]})
    assert done.result == ff.amend(done).result == {"exitCode": 0, "stdout": output, "stderr": ""}
    assert ff.runs_of("deploy") == runs


def test_a_plan_says_that_a_ruling_is_needed(ff, cut_short):
    assert "--assume-done" in ff.plan(cut_short).calls[0].reason


def test_one_that_timed_out_stops_a_retry_and_an_amend(ff):
    ff.program("deploy", HANG)
    script = 'for (const _ of [1, 2]) await world.run("deploy", [], { once: "prod", timeoutMs: 200 }).catch(() => 0);'
    first = ff.run(script)
    assert first.stop_reason == ff.amend(first).stop_reason == "needs-answer"
    assert ff.resume(first, assume_done=["prod"]).status == "completed" and ff.runs_of("deploy") == 1


def test_an_older_failure_does_not_hide_a_later_doubt(ff):
    ff.program("deploy", "exit 1")
    first = ff.run(DEPLOY)
    ff.program("deploy", HANG)
    second = stop_when(ff, (ff.bin / "deploy.began").exists, "amend", first.run_id, redo=["prod"])
    assert ff.amend(second).stop_reason == "needs-answer"


def test_a_success_outlasts_redo_and_is_unchecked_over_a_change(ff):
    ff.program("deploy")
    first = ff.run(DEPLOY.replace("return", "await") + DEPLOY)
    assert unchecked(ff.amend(first)) == []
    ff.write({"code": "new"})
    again = ff.amend(first, redo=["*"])
    assert (live(again), unchecked(again), ff.runs_of("deploy")) == ([], ["deploy", "deploy"], 1)


def test_removing_the_run_that_deployed_does_not_free_the_name(ff):
    ff.program("deploy")
    first = ff.run("return 1;")
    control.remove(stored(ff, ff.amend(first, DEPLOY)))
    assert ff.amend(first, DEPLOY).status == "completed" and ff.runs_of("deploy") == 1


def test_a_resume_takes_rulings_only_for_unfinished_once_commands(ff, cut_short):
    with pytest.raises(fanfold.Refused, match="no unfinished `once`"):
        ff.resume(cut_short, redo=["something-else"])
