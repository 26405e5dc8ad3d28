"""No failure vanishes: not one that nothing awaits, nor work that a return cuts off."""

import pytest

from amend.support import never
from fanfold.testing import tool

RED = 'verify.require(await verify.run("t", verify.command("false")))'


@pytest.mark.parametrize(
    "branch, code",
    [
        (f"future(async () => {RED});", "NotVerified"),
        (f"void (async () => {{ {RED}; }})();", "NotVerified"),
        ('future(async () => { await sleep(1); throw new Error("lost"); });', "ScriptError"),
        ('files.read("absent");', "NotFound"),
        ('files.read("absent").then(log);', "NotFound"),
        ('files.read("absent").finally(() => log("over"));', "NotFound"),
        ('Promise.reject(new RangeError("lost"));', "ScriptError"),
    ],
)
def test_a_failure_that_nothing_handles_fails_the_run_at_its_line(project, branch, code):
    run = project.run(f'log("first");\n{branch}\nawait world.run("sleep", ["0.5"]);\nreturn "fine";')
    assert (run.status, run.error.code, run.error.line) == ("errored", code, 2)
    assert "Nothing awaited" in run.error.message


def test_a_failure_on_the_last_outcome_is_not_outrun_by_the_return(project):
    run = project.run("""const verdict = verify.run("t", verify.command("false"));
    const inner = async () => verify.require(await verdict);
    const outer = async () => { await inner(); };
    future(async () => { await outer(); });
    await verdict;""")
    assert run.error.code == "NotVerified"


@pytest.mark.parametrize(
    "source",
    [
        'const late = files.read("absent"); await sleep(50); await late.catch(() => {});',
        'await Promise.allSettled([files.read("a"), files.read("b")]);',
        'await Promise.all([files.read("a"), files.read("b")]).catch(() => {}); await sleep(50);',
        'await Promise.any([files.read("a"), sleep(50)]);',
    ],
)
def test_a_failure_that_is_handled_however_late_is_no_error(project, source):
    run = project.run(source)
    assert (run.status, run.notices) == ("completed", [])


def test_a_races_cancelled_loser_is_no_error_and_no_loose_end(project):
    project.agents.on("quick", "first")
    project.agents.on("slow", never)
    run = project.run("""const [a, b, done] = [agent("a"), agent("b"), channel<string>()];
    future(async () => done.send(await a.ask("quick")));
    future(async () => done.send(await b.ask("slow")));
    for await (const answer of done) { b.cancel(); return answer; }""")
    assert (run.status, run.result, run.notices) == ("completed", "first", [])


def test_a_deadlock_that_a_failed_branch_caused_is_reported_as_that_failure(project):
    run = project.run("""const items = channel<string>("items");
    future(async () => { items.send(await files.read("absent")); items.close(); });
    for await (const item of items) log(item);""")
    assert (run.error.code, run.error.line) == ("NotFound", 2)


def test_a_failure_is_still_known_after_a_resume(project):
    stopped = project.run('files.read("absent"); await askUser("Go on?");')
    project.cli("answer", stopped.run_id, "q1", "yes")
    assert project.resume(stopped).error.code == "NotFound"


def test_work_that_a_return_cuts_off_is_named(project):
    project.agents.on("", never)
    run = project.run('["a", "b"].forEach(async (name) => { await agent(name).ask("fix"); });\nsleep(9000); return 1;')
    assert run.status == "completed" and [problem.code for problem in run.diagnostics] == [9023]
    assert "2 calls" in run.notices[0] and "ask a (line 1), ask b (line 1)" in run.notices[0]


@pytest.mark.parametrize(
    "source, warned",
    [
        ('const work = (n: string) => files.read(n); new Set(["a"]).forEach(work);', True),
        ('return ["a"].every(async (n) => files.exists(n));', True),
        ('return ["a"].filter((n) => files.exists(n));', True),
        ('["a"].forEach((n) => log(n));', False),
        ('await Promise.all(["a"].map(async (n) => files.exists(n)));', False),
        ("await ({ async forEach(f: () => Promise<void>) { await f(); } }).forEach(async () => {});", False),
    ],
)
def test_the_check_warns_of_a_callback_that_nothing_waits_for(warm_compiler, source, warned):
    assert [problem.code for problem in warm_compiler.check(source).diagnostics] == [9023] * warned


@pytest.mark.parametrize(
    "thrown",
    [
        'new Error("the build said: InternalError: out of memory")',
        'new Error("InternalError: out of memory")',
        '"InternalError: out of memory"',
    ],
)
def test_text_that_merely_says_out_of_memory_is_the_scripts_own_error(project, thrown):
    assert project.run(f"throw {thrown};").error.code == "ScriptError"


def test_restore_best_needs_nothing_of_a_worker_that_has_no_tools(project):
    project.agents.on("", tool("submit_result", result="a slogan"))
    run = project.run("""let n = 0;
    const outcome = await verify.loop("w", { task: "a slogan", persona: { tools: "none" }, restoreBest: true,
      check: verify.custom(async () => ({ passed: false, output: "no", score: n++ ? 0.1 : 0.5 })) });
    return outcome.best.attempt;""")
    assert (run.status, run.result) == ("completed", 1)


def test_an_artifact_that_fails_after_the_return_is_named(project):
    (notice,) = project.run('void artifact.file("a", "nope.txt"); return 1;').notices
    assert "nope.txt" in notice and "after the script returned" in notice
