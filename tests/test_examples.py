"""Every example is checked, dry-run, and run for real with scripted agents."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import fake_claude
from fanfold.testing import submit, tool

EXAMPLES = Path(__file__).parent.parent / "examples"
NOTE = "TODO: name it"
RENAME = {"pattern": r"old\(", "change": "Call new() in its place."}
REQUIRED = {
    "fix-until-green.ts": {"command": "false"},
    "migrate.ts": RENAME,
    "fleet.ts": {"glob": "*.py", "change": "c", "test": "false", "suite": "false"},
}


def items(summary, name):
    return next(artifact.items for artifact in summary.artifacts if artifact.id == name)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ts")), ids=lambda path: path.name)
def test_it_passes_its_check_and_a_dry_run(project, path):
    project.commit({"a.py": "old()\n"})
    project.write({"a.py": "old(1)\n"})
    summary = project.run(path, args=REQUIRED.get(path.name), dry_run=True)
    assert (summary.status, summary.error, summary.diagnostics) == ("completed", None, [])
    assert summary.calls and not project.agents.asks
    assert project.git("status", "--short") == " M a.py\n"


def test_survey_needs_no_repository_key_or_approval(project):
    project.write(
        {
            "src/a.py": f"x = 1\r\n# {NOTE}\r\ny = 'a TODO in a string'\r\n",
            "src/b.py": "pass",
            "Makefile": "all:\n\ttrue\n",
            "node_modules/x/index.js": "skipped\n",
            "logo.png": b"\x89PNG",
            f"objects/{'4f' * 19}": b"x\x01\xff",
            "data.bin": b"\xff\xfe\xfd",
        }
    )
    done = project.json("run", str(EXAMPLES / "survey.ts"))
    assert {artifact["id"]: artifact["items"] for artifact in done["artifacts"]} == {
        "totals": [{"files": 3, "lines": 6, "notes": 1}],
        "types": [{"type": ".py", "files": 2, "lines": 4}, {"type": "(none)", "files": 1, "lines": 2}],
    }
    assert done["result"].startswith("6 lines in 3 text files, with 1 note.")
    assert f"src/a.py:2  {NOTE}" in done["result"]
    assert done["result"].endswith("Not counted\n  data.bin (NotText)")


def test_survey_lists_a_tree_over_the_glob_cap_and_says_what_it_left_out(project):
    project.write(dict.fromkeys(["a.c", "d/B.c", "d/_c.c", "Z.c", "t1.c", "t2.c", "t3.c"], "x\n"))
    summary = project.run(EXAMPLES / "survey.ts", settings={"limits": {"glob_paths": 2}})
    assert items(summary, "totals") == [{"files": 4, "lines": 4, "notes": 0}]
    assert "**/t* (too many files" in summary.result


def test_survey_of_one_folder(project):
    project.write({"a.c": "x\n", "d/b.c": "x\ny\n"})
    assert project.run(EXAMPLES / "survey.ts", args={"folder": "d/"}).result.startswith("2 lines in 1 text file,")
    assert project.run(EXAMPLES / "survey.ts", args={"folder": "e"}).result == "There are no text files in e/."


def test_review_keeps_only_confirmed_findings(project):
    project.commit({"mean.py": "def mean(xs): ...\n", "same.py": "\n"})
    project.write({"mean.py": "def mean(xs): return sum(xs) / len(xs)\n", "new.py": "pass\n"})
    findings = [
        {"line": 1, "severity": "low", "claim": "It overflows."},
        {"line": 1, "severity": "high", "claim": "It divides by zero."},
    ]
    project.agents.on("+def mean(xs): return", submit(findings))
    project.agents.on("The file is new", "I will not submit anything.")
    project.agents.on("It overflows.", submit({"holds": False, "evidence": "Integers grow."}))
    project.agents.on("by zero.", tool("read", path="mean.py"), submit({"holds": True, "evidence": "mean([])"}))
    summary = project.run(EXAMPLES / "review.ts")
    assert summary.result == (
        "# Review: 1 of 2 findings confirmed\n\n## mean.py:1 (high)\n\nIt divides by zero.\n\nmean([])\n\n"
        "## Not checked\n\n- new.py (ResultNotSubmitted)"
    )
    assert [card["status"] for card in items(summary, "findings")] == ["dismissed", "confirmed"]
    assert {ask.agent for ask in project.agents.asks} == {
        "review mean.py",
        "review new.py",
        "confirm mean.py#1",
        "confirm mean.py#2",
    }


def test_review_of_a_branch(project):
    project.commit({"a.py": "one\n"})
    project.commit({"a.py": "two\n"})
    assert project.run(EXAMPLES / "review.ts").result.startswith("Nothing has changed.")
    project.agents.on("-one\n+two", submit([]))
    assert project.run(EXAMPLES / "review.ts", args={"base": "HEAD~"}).result == "# Review: 0 of 0 findings confirmed"


def test_fix_until_green_goes_by_the_command(project):
    project.write({"value": "first\n"})
    project.agents.on("found first", tool("write", path="value", content="second\n"), "It passes now.")
    project.agents.on("found second", tool("write", path="value", content="right\n"), "Corrected the value.")
    args = {"command": 'echo "found $(cat value)"; grep -q right value'}
    summary = project.run(EXAMPLES / "fix-until-green.ts", args=args)
    assert summary.result == "Green after round 2."
    assert [row["green"] for row in items(summary, "rounds")] == [False, True]
    assert project.run(EXAMPLES / "fix-until-green.ts", args=args).result.startswith("It already passes")


@pytest.mark.parametrize(
    ("command", "message", "asks"), [("false", "still fails after round 2", 2), ("./absent", "could not run", 0)]
)
def test_fix_until_green_gives_up(project, command, message, asks):
    project.agents.on("fails", "All fixed.")
    summary = project.run(EXAMPLES / "fix-until-green.ts", args={"command": command, "rounds": 2})
    assert summary.status == "errored" and message in summary.error.message
    assert len(project.agents.asks) == asks


@pytest.mark.parametrize(("check", "status"), [("grep -q new src/a.py", "completed"), ("false", "errored")])
def test_migrate_goes_by_a_second_search(project, check, status):
    project.commit({"src/a.py": "old(1)\n", "src/b.py": "old(2)\nold(3)\n", "src/c.py": "\n", "notes.md": "old()\n"})
    project.agents.on("src/a.py", tool("edit", path="src/a.py", old="old(", new="new("), submit({"note": "Renamed."}))
    project.agents.on("src/b.py", submit({"note": "All done."}))
    summary = project.run(EXAMPLES / "migrate.ts", args={**RENAME, "glob": "src/**", "check": check})
    assert summary.status == status
    assert items(summary, "files") == [
        {"path": "src/a.py", "uses": 1, "left": 0, "status": "migrated", "note": "Renamed."},
        {"path": "src/b.py", "uses": 2, "left": 2, "status": "unfinished", "note": "All done."},
    ]
    assert summary.result == ({"migrated": ["src/a.py"], "unfinished": ["src/b.py"]} if status == "completed" else None)
    assert project.read("src/a.py") == "new(1)\n"


def test_second_opinion_counts_votes_through_its_helper(project):
    project.commit({"a.py": "1\n", "b.py": "1\n"})
    project.write({"a.py": "2\n", "b.py": "2\n"})
    project.agents.on("How risky", submit("low"))
    project.agents.on("How risky", submit("high"), agent="rate-b.py-[12]")
    summary = project.run(EXAMPLES / "second-opinion.ts")
    assert summary.result == {"risks": {"a.py": "low", "b.py": "high"}, "disputed": ["b.py"]}


def test_the_help_desk_rehearses_by_itself_and_routes_its_tickets_from_the_command_line(project):
    service, script = (str(EXAMPLES / "helpdesk" / name) for name in ("service.py", "triage.ts"))
    where = {"cwd": project.dir, "env": project.env, "capture_output": True, "text": True}
    rehearsed = subprocess.run([sys.executable, service, "--dry-run"], **where)
    assert rehearsed.stdout == "[{'id': 2, 'team': 'billing'}, {'id': 3, 'team': 'billing'}]\n", rehearsed.stderr
    assert not (project.dir / "helpdesk.json").exists()
    project.claude.on("invoice", fake_claude.tool("similar", words="charged"), fake_claude.submit("billing"))
    project.claude.on("Uploads", fake_claude.submit("platform"))
    assert project.json("run", script, "--functions", service, "--yes")["status"] == "completed"
    assert [one["team"] for one in json.loads(project.read("helpdesk.json"))] == ["billing", "billing", "platform"]
    assert "charged twice in March" in project.cli("show", "last", "route-2").stdout
