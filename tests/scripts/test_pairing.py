"""An amend tells equal calls apart, and keeps an isolated agent's worktree true."""

import itertools
import subprocess

import pytest

from fanfold.testing import tool
from project import ran_live

META = "export const meta = { name: 'w', description: 'd' }\n"
EACH = 'for (const m of args.ms as string[]) await workflow("in", { m, note: args.note });'


@pytest.fixture(autouse=True)
def numbered(project):
    count = itertools.count(1)
    project.agents.on("", lambda text: f"{text} {next(count)}")


def test_invocations_keep_their_worktrees_as_others_come_and_idle_arguments_change(project):
    inner = 'const t = await worktree("t"); await agent("w", { worktree: t }).ask(`fix ${args.m}`); await t.merge();'
    project.write({".fanfold/workflows/in.dwf.ts": inner})
    first = project.run('await workflow("in", { m: "a" });')
    second = project.amend(first, EACH, args={"ms": ["a", "b"], "note": "x"})
    third = project.amend(second, args={"ms": ["c", "b", "a"], "note": "y"})
    assert [ask.text for ask in project.agents.asks] == ["fix a", "fix b", "fix c"] and third.status == "completed"


def test_conversations_that_begin_alike_stay_with_their_invocations(project):
    inner = 'const a = agent("w", { tools: "none" }); await a.ask("learn"); await a.ask(`study ${args.m}`);'
    project.write({".fanfold/workflows/in.dwf.ts": inner})
    run = project.run(EACH, args={"ms": ["a", "b", "c"]})
    for ms, paid in (("cab", 0), ("bc", 0), ("dabc", 2)):
        run = project.amend(run, args={"ms": list(ms)})
        assert len(ran_live(run)) == paid


def test_a_panel_keeps_each_answer_with_its_model_also_over_a_resume(project):
    first = project.run(META + "return parallel(args.map((model) => () => agent('safe?', { model })))", args=["haiku"])
    second = project.amend(first, args=["haiku", "sonnet"])
    third = project.resume(project.amend(second, args=["fable", "opus", "sonnet", "haiku"], max_asks=1), max_asks=9)
    assert third.result[2:] == second.result[::-1] and len(set(third.result)) == len(project.agents.asks) == 4


def test_a_call_that_takes_the_place_of_the_only_earlier_one_is_told_of(project):
    body = META + "return parallel(args.map((model) => () => agent('alone?', { model })))"
    first = project.run(body, args=["haiku"])
    (notice,) = project.amend(first, args=["opus", "haiku"]).notices
    assert notice.endswith(f"amend with --redo {first.calls[0].id}.")


def test_a_constant_prompt_in_a_pipeline_stays_with_its_item(project):
    body = "return pipeline(args, (x) => agent(`find ${x}`), () => agent('test'), (t, x) => agent(`tell ${x} ${t}`))"
    first = project.run(META + body, args=["a", "b", "c"])
    second = project.amend(first, args=["c", "b"])
    assert second.result == first.result[:0:-1] and ran_live(second) == []


def test_an_isolated_agent_judges_the_work_that_now_comes_before_it(project):
    project.write({"f": "old"})
    project.commit()
    for text in ("good", "bad"):
        project.agents.on(f"make {text}", tool("write", path="f", content=text), "Done.")
    project.agents.on("judge", tool("read", path="f"), "Judged.")
    body = "await agent(`make ${args}`); await agent('judge', { isolation: 'worktree' })"
    first = project.run(META + body, args="good")
    assert ran_live(project.amend(first)) == []
    assert ran_live(project.amend(first, args="bad")) == ["judge", "make bad"]


def test_an_isolated_agent_that_is_redone_starts_clean(project):
    project.commit()
    project.agents.on("build", tool("bash", command="echo line >> out"), "Done.")
    first = project.run(META + "await agent('build', { isolation: 'worktree' })")
    second = project.amend(first, redo=["build"])
    assert ran_live(second) == ["build"]
    with open(f"{second.worktrees[0].path}/out") as out:
        assert out.read() == "line\n"


def test_commits_on_a_branch_that_was_left_are_kept_and_can_be_fetched(project):
    project.write({"f": "old"})
    project.commit()
    work = "git switch -c task && echo precious > x && git add x && git commit -m x && git switch -"
    project.agents.on("use a branch", tool("bash", command=work), "Done.")
    first = project.run(META + "await agent('use a branch', { isolation: 'worktree' })")
    (notice,) = [one for one in project.amend(first).notices if "git fetch" in one]
    fetch = f"{notice.partition('To have them: ')[2]} && git show FETCH_HEAD:x"
    assert subprocess.check_output(fetch, shell=True, cwd=project.dir, text=True) == "precious\n"
    assert [one.code for one in first.diagnostics] == [9029]
