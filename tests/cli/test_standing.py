"""What the command line says of a run beside its status, and the diffs that are not the workspace's."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

import fanfold
from fanfold.host.archive import Archive
from fanfold.testing import tool
from project import eventually

RULED = r"printf '\033[31m==== 1 failed ====\033[0m\n'; exit 1"
LOOP = 'const outcome = await verify.loop("fixer", { task: "Fix", check: verify.command("tests"), maxAttempts: 1 });'


def answer(project, *words):
    async def main():
        async with project.runtime() as runtime:
            await runtime.get("last").answer(*words)

    anyio.run(main)


def test_a_completed_run_owns_up_to_its_red_verification_and_its_failures(project):
    project.program("tests", RULED)
    project.agents.on("", tool("bash", command="exit 3"), "All tests pass.")
    done = project.run(f'await files.read("none").catch(() => 0); {LOOP} return outcome.summary;')
    assert done.result == done.verifications[0].summary == "gave up after 1 attempt: `tests` exited with 1: 1 failed"
    assert "completed, 1 verification not passed, 1 call failed" in project.cli("runs").stdout
    shown = project.cli("show", "last").stdout
    assert "But: 1 verification not passed, 1 call failed." in shown and "failed (NotFound)" in shown
    assert "── bash (exit 3)" in project.cli("show", "last", done.calls[1].id).stdout
    (listed,) = Archive(project.dir, project.home).outlines()
    assert listed.items() <= done.model_dump().items()


def test_a_chain_that_was_given_untidied_summaries_does_not_pay_again_for_tidy_ones(project):
    project.program("tests", RULED)
    project.agents.on("", "Done.")
    script = f'await askUser("Go?"); {LOOP} await agent("why").ask(outcome.summary);'
    first = project.run(script)
    with closing(sqlite3.connect(Archive(project.dir, project.home).find("last").path)) as journal, journal:
        journal.execute("UPDATE events SET data = json_remove(data, '$.plainSummaries') WHERE type = 'started'")
    answer(project, "q1", "Yes")
    assert project.resume(first).verifications[0].summary.endswith(": 1 failed")
    assert "====" in project.agents.asks[-1].text
    project.amend(first, f'{script} log("more");')
    assert len(project.agents.asks) == 2


def test_a_question_is_marked_until_it_is_answered_and_only_the_first_answer_counts(project):
    project.agents.on("job", tool("escalate", question="May I?"), "Done.")
    stopped = project.run('await Promise.all([agent("cleaner").ask("job"), askUser<number[]>("Which?")]);')
    assert {question.agent for question in stopped.questions} == {None, "cleaner"}
    assert "stopped (needs-answer), 2 questions waiting" in project.cli("runs").stdout
    shown = project.cli("show", "last").stdout
    assert "cleaner asks: May I?" in shown and shown.count("paused") == 2 and "cancelled" not in shown
    ids = {question.agent: question.id for question in stopped.questions}
    for given, complaint in (("[1, 2,]", "not valid JSON"), ("one", "not valid JSON"), ('["1"]', "answer")):
        with pytest.raises(fanfold.Refused, match=rf"does not fit \((it is )?{complaint}"):
            answer(project, ids[None], given)
    with pytest.raises(fanfold.Refused, match="cannot hold 1234567890123456789 exactly"):
        answer(project, ids[None], "[1234567890123456789]")
    answer(project, ids[None], "[1]")
    answer(project, ids["cleaner"], "Yes")
    with pytest.raises(fanfold.Refused, match='already answered with "Yes"'):
        answer(project, ids["cleaner"], "No")
    (listed,) = Archive(project.dir, project.home).outlines()
    assert (listed["waitingQuestions"], listed["stoppedAt"]) == (0, stopped.ended_at)
    assert listed["message"] == "Its questions have been answered. Resume it to go on."


def test_the_time_of_a_kill_outlasts_the_resume(project):
    project.program("slow", "sleep 600")
    child = project.spawn("run", project.script('await world.run("slow", []);'), "--yes")
    eventually(lambda: project.runs_of("slow"))
    stored = Archive(project.dir, project.home).find("last")
    eventually(lambda: stored.last_active() > stored.started + 1.5)
    child.kill()
    eventually(lambda: not stored.is_owned())
    died = stored.last_active()
    project.program("slow")
    done = project.resume(SimpleNamespace(run_id=stored.id))
    assert done.paused_seconds <= done.ended_at - died + 0.001


def test_a_worktrees_diff_is_its_unmerged_work_as_it_is_now(project):
    project.commit({".gitignore": "*.log\n", "a.txt": "one\n"})
    project.write({"kept.log": "tracked\n"})
    project.git("add", "-f", "kept.log")
    script = """
    const [part, whole] = [await worktree("part"), await worktree("whole")];
    const write = (worktree: Worktree, name: string) => world.run("sh", ["-c", `echo ${name} > ${name}`], { worktree });
    await write(part, "merged"); await part.merge(); await write(part, "unmerged");
    await write(whole, "all"); await whole.merge();"""
    done = project.run(script)
    Path(done.worktrees[0].path, "a.txt").write_text("by hand\n")
    assert project.json("diff", "last", "--worktree", "part")["changed"] == ["a.txt", "unmerged"]
    merged = project.cli("diff", "last", "--worktree", "whole")
    assert "+all" in merged.stdout and "has been merged" in merged.stderr
    assert "--worktree=part" in project.cli("diff", "last").stderr
    assert "It has: part, whole." in project.cli("diff", "last", "--worktree", "other", status=2).stderr


def test_an_amends_diff_leads_to_the_reused_works(project):
    script = 'await files.write("first.txt", "1"); await world.run("sh", ["-c", "echo 2 > second.txt"]);'
    first = project.run(script)
    second = project.amend(project.amend(first, f'{script} await files.write("third.txt", "3");'))
    assert "reused changed 3 files" in project.cli("diff", second.run_id).stderr
    assert project.json("diff", second.run_id, "--reused")["changed"] == ["first.txt", "second.txt", "third.txt"]
    assert f"Amended by: {second.amended_from}" in project.cli("show", first.run_id).stdout


def test_a_null_clears_a_metric_and_a_missing_field_does_not(project):
    project.run("""artifact.metrics("m", { metrics: [{ field: "error" }, { field: "n.done" }] });
    for (const item of [{ error: "boom", n: { done: 5 } }, { error: null }, { n: {} }]) report(item, "m");""")
    assert project.cli("artifact", "last", "m").stdout.endswith("error\nn.done  5\n")


@pytest.mark.parametrize(("protect", "red"), [("[]", 0), ('["check.sh"]', 1)])
def test_a_later_pass_does_not_mend_a_loop_that_guarded_its_check(project, protect, red):
    project.write({"check.sh": "exit 1"})
    project.agents.on("", "Done.")
    done = project.run(f"""const check = verify.command("sh", ["check.sh"]);
    await verify.loop("fixer", {{ task: "Fix", check, maxAttempts: 1, protect: {protect} }});
    await files.write("check.sh", "exit 0");
    return (await verify.run("again", check)).passed;""")
    assert (done.result, done.failed_verifications) == (True, red)
