"""Each kind of check, and each way for one to be unable to run."""

import base64
import json

import fake_claude
from fanfold.testing import tool
from verify.support import CRITIC, asked, attempts, judgement, loop

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def verdicts(project, *checks, **options):
    runs = ", ".join(f'await verify.run("v{n}", {check})' for n, check in enumerate(checks))
    summary = project.run(f"return [{runs}];", **options)
    assert summary.status == "completed", summary.error
    assert [v.passed for v in summary.verifications] == [v["passed"] for v in summary.result]
    return summary.result


def printing(text, pass_on, status=0):
    argv = json.dumps(["-c", f'printf %s "$0"; echo noise >&2; exit {status}', text])
    return f'verify.command("sh", {argv}, {{ passOn: {json.dumps(pass_on)} }})'


def custom(fields):
    return f"verify.custom(async () => ({{ {fields} }}))"


def test_a_command_goes_by_its_exit_code_and_not_its_words(ff):
    green, red = verdicts(ff, printing("FAILED", "exit-zero"), printing("Success", "exit-zero", 3))
    assert green == {"passed": True, "score": 1, "issues": [], "output": "FAILED\nnoise\n"}
    assert (red["passed"], red["score"], red["output"]) == (False, 0, "Success\nnoise\n")
    assert red["issues"][0]["message"].endswith("' Success` exited with 3")


def test_a_command_takes_the_options_of_any_other(ff):
    ff.write({"sub/here": ""})
    options = '{ cwd: "sub", env: { WORD: "env" }, stdin: "input" }'
    (verdict,) = verdicts(ff, f'verify.command("sh", ["-c", "ls; echo $WORD; cat"], {options})')
    assert verdict["output"] == "here\nenv\ninput"


def test_a_regex_looks_at_each_line_of_stdout_only(ff):
    cases = [("a\nok 3\nb", r"^ok \d$", 1), ("not ok", "^ok", 0), ("", "noise", 0)]
    found = verdicts(ff, *(printing(text, f"regex:{pattern}", status) for text, pattern, status in cases))
    assert [verdict["passed"] for verdict in found] == [True, False, False]
    assert "nothing that matches /^ok/" in found[1]["issues"][0]["message"]


def test_jq_is_real_and_its_last_value_decides(ff):
    cases = [
        ('\ufeff{"runs": [{"ms": 4}, {"ms": 5}]}', "[.runs[].ms] | add < 10", True),
        ('{"n": 0}', ".n", True),
        ("{}", ".absent", False),
        ("[true, false]", ".[]", False),
        ("", "true", False),
    ]
    found = verdicts(ff, *(printing(text, f"jq:{rule}", 1) for text, rule, _ in cases))
    assert [verdict["passed"] for verdict in found] == [passed for *_, passed in cases]
    assert "`.absent` gave null" in found[2]["issues"][0]["message"]


def test_a_check_that_cannot_run_fails_with_its_cause(ff, monkeypatch):
    monkeypatch.setattr("fanfold.workspace.predicates.CPU_SECONDS", 1)
    ff.agents.on("rubric", "It looks lovely.")
    causes = {
        'verify.command("no-such-program")': "SpawnFailed",
        'verify.command("sleep", ["60"], { timeoutMs: 30 })': "Timeout",
        'verify.command("true", [], { cwd: ".." })': "OutsideWorkspace",
        printing("(", "regex:("): "SyntaxError",
        printing("x", "regex:"): "passOn must be",
        printing("1", "jq: "): "passOn must be",
        printing("1", "jq:.["): "syntax error",
        printing("<html>", "jq:true"): "parse error",
        printing("1", 'jq:error("my own")'): "my own",
        printing("1", "jq:until(false; .)"): "within 1 s",
        'verify.custom(async () => { throw new RangeError("out of range"); })': "RangeError: out of range",
        custom('passed: true, output: await files.read("absent")'): "NotFound",
        "verify.custom(async () => undefined as any)": "TypeError",
        CRITIC: "ResultNotSubmitted",
        'verify.critic({ rubric: "r", files: ["absent.png"] })': "absent.png does not exist",
        'verify.critic({ rubric: "r", files: [] })': "at least one file",
        'verify.critic({ rubric: " ", files: ["value"] })': "needs a rubric",
        "verify.all()": "no checks",
        "{} as any": "not made by verify.command",
    }
    for (source, cause), verdict in zip(causes.items(), verdicts(ff, *causes), strict=True):
        assert (verdict["passed"], verdict["score"]) == (False, 0), source
        assert cause in verdict["issues"][0]["message"], source
    assert len(ff.agents.asks) == 1


def test_an_outage_under_a_critic_stops_the_run_and_is_no_verdict(ff):
    stopped = ff.run(f'return verify.run("v", {CRITIC});')
    assert (stopped.stop_reason, stopped.verifications[0].summary) == ("provider", "not finished")
    ff.agents.on("rubric", judgement(True))
    assert ff.resume(stopped).result["passed"]


def test_a_custom_check_passes_only_on_true_and_its_score_is_held_in_range(ff):
    found = verdicts(
        ff,
        custom('passed: true, output: "fine"'),
        custom('passed: false, output: "too slow\\nby far", score: 0.4'),
        custom('passed: "yes" as any, output: "", score: 7'),
        custom('passed: false, output: "", score: NaN'),
    )
    assert [(v["passed"], v["score"]) for v in found] == [(True, 1), (False, 0.4), (False, 1), (False, 0)]
    assert found[1]["issues"] == [{"severity": "blocker", "message": "too slow"}]


def test_all_stops_at_the_first_failure_and_scores_how_far_it_got(ff):
    ff.program("later")
    (verdict,) = verdicts(ff, 'verify.all(verify.command("true"), verify.command("suite"), verify.command("later"))')
    assert (verdict["score"], verdict["output"], ff.runs_of("later")) == (1 / 3, "value is first\n", 0)


def test_a_critics_issues_come_worst_first_and_a_blocker_overrules_its_pass(ff):
    ff.agents.on("", judgement(True, 0.8, minor="pale", blocker="no title", major="tiny"), agent="v0/*")
    ff.agents.on("", judgement(True, 0.9, minor="pale"), agent="v1/*")
    ff.agents.on("", judgement(False), agent="v2/*")
    overruled, passed, silent = verdicts(ff, CRITIC, CRITIC, CRITIC)
    assert (overruled["passed"], overruled["output"]) == (False, "blocker: no title\nmajor: tiny\nminor: pale")
    assert (passed["passed"], passed["score"]) == (True, 0.9)
    assert not silent["passed"] and "not met" in silent["issues"][0]["message"]


def test_a_critic_cannot_write(ff):
    ff.agents.on("rubric", tool("write", path="value", content="right"), judgement(False))
    assert not verdicts(ff, CRITIC)[0]["passed"] and ff.read("value") == "first"


def test_a_run_and_a_loop_can_share_a_name(ff):
    attempts(ff, "second")
    ff.agents.on("rubric", judgement(True))
    assert ff.run(f'await verify.run("fix", {CRITIC});' + loop(check=CRITIC)).result["passed"]
    assert asked(ff) == ["fix/critic#1", "fix", "fix/critic#2"]


def test_each_critic_is_fresh_sees_images_and_never_the_workers_words(ff):
    ff.write({"chart.png": PNG})
    refusal = {"passed": False, "score": 0.5, "issues": [{"severity": "major", "message": "The axis is bare."}]}
    ff.claude.on("Mend it.", fake_claude.say("Trust me."))
    ff.claude.on("The axis is bare.", fake_claude.say("Trust me."))
    ff.claude.on("Has axes.", fake_claude.tool("read", path="chart.png"), fake_claude.submit(refusal))
    critic = 'verify.critic({ rubric: "Has axes.", files: ["chart.png"], model: model("the-judge") })'
    assert ff.run(loop(check=critic), sdk=True).result["stopReason"] == "fixpoint"
    judged = [request for request in ff.claude.requests if request["model"] == "the-judge"]
    assert [len(request["messages"]) for request in judged] == [1, 3, 1, 3]
    assert "Trust me" not in json.dumps(judged) and "Mend it" not in json.dumps(judged)
    assert base64.b64encode(PNG).decode() in json.dumps(judged[1])
    assert not {"write", "edit"} & {offered["name"] for offered in judged[0]["tools"]}
