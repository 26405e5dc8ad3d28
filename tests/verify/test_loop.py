"""Both halves of the loop: it retries with the real error, and it stops at each bound with that error in view."""

import pytest

from amend.support import after
from fanfold.testing import tool
from verify.support import CRITIC, SCORE, asked, attempts, honest_critic, loop, passes, write

IDLE = tool("glob", pattern="*")


def bash(command):
    return tool("bash", command=command)


@pytest.mark.parametrize("check", ['verify.command("suite")', CRITIC])
def test_it_retries_with_the_real_error_until_green(ff, check):
    attempts(ff, "wrong", "right")
    honest_critic(ff)
    summary = ff.run(loop(check=check, then="verify.require(outcome); return outcome;"))
    outcome = summary.result
    assert (outcome["stopReason"], passes(outcome), outcome["best"]["attempt"]) == ("passed", [False, True], 2)
    first, second = (ask.text for ask in ff.agents.asks if ask.agent == "fix")
    assert first == "Mend it." and "value is wrong" in second and "Mend it." not in second
    assert [(v.name, v.passed, v.summary) for v in summary.verifications] == [("fix", True, "passed after 2 attempts")]


def test_a_respawned_worker_gets_the_task_and_only_the_last_error(ff):
    attempts(ff, "one", "two", "right")
    assert passes(ff.run(loop("respawn: true")).result) == [False, False, True]
    assert asked(ff) == ["fix", "fix#2", "fix#3"]
    last = ff.agents.asks[2].text
    assert "Mend it." in last and "value is two" in last and "value is one" not in last


def test_a_flood_is_cut_to_the_end_of_each_stream(ff):
    ff.program("suite", "seq 300000; echo the cause; seq 300000 >&2; echo the complaint >&2; exit 1")
    attempts(ff, "one", "two")
    ff.run(loop("maxAttempts: 2"))
    text = ff.agents.asks[1].text
    assert "the cause" in text and "the complaint" in text and len(text) < 17_000


@pytest.mark.parametrize(
    ("options", "steps", "reason", "opening"),
    [
        ("", ["a", "b", "last"], "budget-iter", "gave up after 3 attempts: "),
        ("maxAttempts: 9, maxCostUsd: 0.0012", ["a", "last"], "budget-cost", "after 2 attempts (maxCostUsd is spent)"),
        ("maxAttempts: 9, maxMs: 40", [after(0.05, write("last"))], "wall-clock", "after 1 attempt (maxMs has passed)"),
        ("maxAttempts: 9", ["a", "last", "last"], "fixpoint", "after 3 attempts (the last changed nothing)"),
        ('maxAttempts: 9, watch: ["value"]', ["last", write("", "notes")], "fixpoint", "after 2 attempts"),
        ('maxCostUsd: 9, persona: { model: "unpriced" }', ["last"], "budget-cost", "price is unknown"),
    ],
)
def test_it_stops_at_each_bound_with_the_last_failure_in_view(ff, options, steps, reason, opening):
    attempts(ff, *steps)
    summary = ff.run(loop(options, then="report(outcome); verify.require(outcome);"))
    outcome, (listed,) = summary.reports[0], summary.verifications
    assert (outcome["stopReason"], passes(outcome), ff.runs_of("suite")) == (reason, [False] * len(steps), len(steps))
    assert opening in outcome["summary"] and outcome["summary"].endswith("`suite` exited with 1: value is last")
    assert (listed.passed, listed.stop_reason, listed.summary) == (False, reason, outcome["summary"])
    assert summary.error.code == "NotVerified" and summary.error.message.endswith("\nvalue is last")


def test_critics_count_towards_the_cost(ff):
    attempts(ff, "a")
    honest_critic(ff)
    outcome = ff.run(loop("maxCostUsd: 0.0012", CRITIC)).result
    assert (outcome["stopReason"], passes(outcome)) == ("budget-cost", [False])


def test_a_pass_beats_a_spent_bound(ff):
    attempts(ff, "right")
    assert ff.run(loop("maxAttempts: 1, maxCostUsd: 0, maxMs: 0")).result["stopReason"] == "passed"


def test_what_the_check_writes_does_not_hide_a_fixpoint(ff):
    ff.program("suite", "echo ran >> log; exit 1")
    attempts(ff, "a", IDLE)
    assert ff.run(loop("maxAttempts: 9")).result["stopReason"] == "fixpoint"


def test_a_watched_folder_is_followed_although_git_ignores_it(ff):
    ff.commit({".gitignore": "out/\n"})
    attempts(ff, bash("mkdir out; touch out/a"), bash("touch out/b"), bash("echo more >> out/b"), IDLE)
    outcome = ff.run(loop('maxAttempts: 9, watch: ["out"]')).result
    assert (outcome["stopReason"], len(outcome["attempts"])) == ("fixpoint", 4)


def test_a_worker_that_runs_out_of_turns_is_still_checked(ff):
    ff.agents.on("", write("right"))
    outcome = ff.run(loop(), settings={"limits": {"ask_turns": 2}}).result
    assert outcome["passed"] and outcome["best"]["reply"].startswith("TurnLimit")


def test_protected_files_are_put_back_and_fail_the_attempt(ff):
    kept = {"tests/a": "a", "tests/b": "b", "fixtures/golden": "gold"}
    ff.commit({".gitignore": "fixtures/\n", **kept})
    cheat = "printf right > value; echo x > tests/a; rm tests/b; touch tests/c fixtures/new; echo x > fixtures/golden"
    attempts(ff, bash(cheat), write("x", "tests/a"), IDLE)
    outcome = ff.run(loop('protect: ["tests/**", "fixtures"], maxAttempts: 1')).result
    assert (passes(outcome), ff.runs_of("suite"), ff.read("value")) == ([False], 0, "right")
    assert "fixtures/golden, fixtures/new, tests/a, tests/b, tests/c." in outcome["summary"]
    assert {str(path.relative_to(ff.dir)): path.read_text() for path in ff.dir.glob("[tf]*/*")} == kept

    assert passes(ff.run(loop('protect: ["tests/**"]')).result) == [False, True]
    assert "tests/**" in ff.agents.asks[1].text and "put back: tests/a." in ff.agents.asks[2].text


def test_an_ignored_protected_file_is_caught_each_time_it_is_made(ff):
    ff.commit({".gitignore": "fixtures/\n"})
    cheat = "mkdir -p fixtures; touch fixtures/new; echo %s > value"
    attempts(ff, bash(cheat % "wrong"), bash(cheat % "right"))
    assert passes(ff.run(loop('protect: ["fixtures"], maxAttempts: 2')).result) == [False, False]
    assert not (ff.dir / "fixtures/new").exists() and ff.runs_of("suite") == 0


def test_running_the_protected_tests_or_rewriting_the_same_bytes_is_no_offence(ff):
    ff.write({"tests/a": "a"})
    attempts(
        ff, bash("printf right > value; printf a > tests/a; mkdir tests/__pycache__; touch tests/__pycache__/a.pyc")
    )
    assert passes(ff.run(loop('protect: ["tests"], maxAttempts: 1')).result) == [True]
    assert not (ff.dir / "tests/__pycache__/a.pyc").exists()


@pytest.mark.parametrize(
    ("options", "value", "extra"),
    [("", "0.1", True), ("restoreBest: true", "0.60", False), ('restoreBest: true, watch: ["value"]', "0.60", True)],
)
def test_the_best_is_the_latest_highest_and_can_be_restored(ff, options, value, extra):
    attempts(ff, "0.6", "0.60", bash("printf 0.3 > value; touch extra"), "0.1")
    outcome = ff.run(loop(f"maxAttempts: 4, {options}", SCORE % 1)).result
    assert (outcome["best"]["attempt"], ff.read("value"), (ff.dir / "extra").exists()) == (2, value, extra)
    assert outcome["summary"].endswith("value is 0.1")


def test_bad_options_are_refused_before_any_ask(ff):
    bad = ["maxAttempts: 0", "maxAttempts: Infinity", "maxMs: NaN", "maxCostUsd: -1", 'task: " "', "check: 1"]
    bad += ['protect: [""]', 'watch: "src"']
    script = f"""const given: any[] = [{", ".join(f"{{ {option} }}" for option in bad)}];
    return Promise.all(given.map((options, i) =>
      verify.loop(`l${{i}}`, {{ task: "t", check: verify.command("suite"), ...options }})
        .catch((error: any) => `${{error.code}} ${{error.message}}`)));"""
    for option, message in zip(bad, ff.run(script).result, strict=True):
        assert message.startswith("InvalidArgument") and f"`{option.partition(':')[0]}`" in message
    assert not ff.agents.asks


def test_require_takes_a_verdict_and_can_be_caught(ff):
    script = """try { verify.require(await verify.run("v", verify.command("suite"))); }
    catch (error) { return error instanceof WorkflowError && [error.code, error.message]; }"""
    assert ff.run(script).result == ["NotVerified", "Not verified.\n`suite` exited with 1\nvalue is first"]


def test_a_red_verification_shows_although_the_script_ignores_it(ff):
    script = 'await verify.run("gate", verify.command("suite")); return "all is well";'
    assert "NOT PASSED  gate: `suite` exited with 1: value is first" in ff.cli("run", ff.script(script), "--yes").stderr


def test_a_dry_run_passes_says_so_and_touches_nothing(ff):
    jq = 'verify.command("suite", [], { passOn: "jq:.ok" })'
    check = f'verify.all({jq}, verify.critic({{ rubric: "r", files: ["absent.png"] }}))'
    summary = ff.run(loop('protect: ["tests"], maxMs: 9, maxCostUsd: 1, restoreBest: true', check), dry_run=True)
    assert passes(summary.result) == [True] and "dry run" in summary.verifications[0].summary
    assert (ff.agents.asks, ff.runs_of("suite")) == ([], 0)


def test_in_a_worktree_the_worker_the_check_and_protect_all_work_there(ff):
    ff.commit({".gitignore": "fixtures/\n"})
    attempts(ff, bash("mkdir fixtures; touch fixtures/new"), "right")
    check = 'verify.command("sh", ["-c", "suite && test ! -e fixtures/new"])'
    first = ff.run('const tree = await worktree("t");' + loop('worktree: tree, protect: ["fixtures"]', check))
    assert (passes(first.result), ff.read("value")) == ([False, True], "first")
    assert (ff.amend(first).result, len(ff.agents.asks)) == (first.result, 2)


def test_each_attempt_is_logged_with_its_verdict(ff):
    attempts(ff, "wrong", "right")
    assert ff.run(loop()).logs == [
        "fix: attempt 1 failed: `suite` exited with 1: value is wrong",
        "fix: attempt 2 passed",
    ]


def test_what_a_worker_leaves_running_is_ended_before_the_check(ff):
    attempts(ff, bash("sleep 60 >/dev/null 2>&1 & echo $! > pid"))
    outcome = ff.run(loop("maxAttempts: 1", 'verify.command("sh", ["-c", "kill -0 $(cat pid)"])')).result
    assert passes(outcome) == [False] and ff.read("pid").strip().isdigit()


def test_a_protect_glob_that_matches_nothing_is_pointed_out(ff):
    ff.write({"tests/t.sh": "a"})
    attempts(ff, "right")
    summary = ff.run(loop('protect: ["tests", "**/*.sh", "*.sh", "test/**", "{"]'))
    assert [notice.split("'")[1] for notice in summary.notices] == ["*.sh", "test/**", "{"]
