"""The two examples of verification, run for real with scripted agents."""

from pathlib import Path

import pytest

from fanfold.testing import tool
from verify.support import asked, in_turn, judgement, write

EXAMPLES = Path(__file__).parents[2] / "examples"
GATE = {"task": "Set the value", "command": "sh tests/suite.sh", "attempts": 2}
PICTURE = {"render": "grep -q svg picture.svg && cp picture.svg picture.png", "attempts": 3}


@pytest.fixture
def repo(ff):
    ff.commit({"tests/suite.sh": "suite"})
    ff.git("init", "-q", "--bare", str(ff.base / "remote"))
    ff.git("remote", "add", "origin", str(ff.base / "remote"))
    ff.git("config", "user.name", "tests")
    ff.git("config", "user.email", "tests@example.com")
    ff.program("gh", 'cat > "$0.body"; echo https://example.com/pull/1')
    return ff


def test_the_gate_opens_one_pull_request_on_green(repo):
    repo.agents.on("", in_turn(write("wrong"), write("right")), "I set it.")
    first = repo.run(EXAMPLES / "gate.ts", args=GATE)
    assert first.result == "https://example.com/pull/1"
    assert repo.git("show", f"origin/fanfold/{first.run_id}:value") == "right"
    assert (repo.bin / "gh.body").read_text() == "I set it.\n\n`sh tests/suite.sh` passed after 2 attempts."
    assert (repo.amend(first).result, repo.runs_of("gh"), len(repo.agents.asks)) == (first.result, 1, 2)


@pytest.mark.parametrize("meanwhile", ["status", "switch main"])
def test_the_gate_amended_with_a_new_task_pushes_the_new_commit_to_the_same_pull_request(repo, meanwhile):
    repo.agents.on("Set the value", write("right"), "I set it.")
    repo.agents.on("Add notes", write("notes", "NOTES"), "I added them.")
    first = repo.run(EXAMPLES / "gate.ts", args=GATE)
    repo.git(*meanwhile.split())
    second = repo.amend(first, args={"task": "Add notes"})
    assert (second.result, repo.runs_of("gh")) == (first.result, 1)
    pushed = repo.git("log", "--format=%s", f"origin/fanfold/{first.run_id}")
    assert pushed == "Add notes\nSet the value\nA commit\n"
    assert repo.amend(second).result == first.result and repo.git("log", "--format=%s") == pushed


@pytest.mark.parametrize(
    ("step", "shown"), [(write("broken"), "value is broken"), (write("true", "tests/suite.sh"), "protected files")]
)
def test_a_change_that_breaks_a_test_never_reaches_the_gate(repo, step, shown):
    repo.agents.on("", step, "All green!")
    summary = repo.run(EXAMPLES / "gate.ts", args=GATE)
    assert summary.error.code == "NotVerified" and shown in summary.error.message
    assert (repo.runs_of("gh"), repo.git("branch", "--all")) == (0, "* main\n")


def draw(project, *drawings):
    project.agents.on("", in_turn(*(write(text, "picture.svg") for text in drawings)), "Drawn.", agent="artist")


def test_a_picture_is_rendered_judged_and_redrawn(project):
    draw(project, "scribble", "svg one", "svg two")
    verdicts = in_turn(judgement(False, 0.5, blocker="Two slices only."), judgement(True))
    project.agents.on("three slices", tool("read", path="picture.png"), verdicts, agent="*critic*")
    summary = project.run(EXAMPLES / "picture.ts", args=PICTURE)
    assert summary.result == "passed after 3 attempts" and "Two slices only." in project.agents.asks[3].text
    assert asked(project) == ["artist", "artist", "artist/critic#1", "artist", "artist/critic#2"]
    assert {artifact.id for artifact in summary.artifacts} == {"picture", "scores"}


def test_a_picture_that_never_passes_is_left_at_its_best(project):
    draw(project, "svg one", "svg two", "svg three")
    verdicts = in_turn(*(judgement(False, score, major=f"Only {score}.") for score in (0.2, 0.8, 0.4)))
    project.agents.on("", verdicts, agent="*critic*")
    summary = project.run(EXAMPLES / "picture.ts", args=PICTURE)
    assert summary.error.code == "NotVerified" and "Only 0.4." in summary.error.message
    assert project.read("picture.svg") == project.read("picture.png") == "svg two"
    assert "Best so far" in [artifact.title for artifact in summary.artifacts]
