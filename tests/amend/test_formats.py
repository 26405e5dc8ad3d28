"""Three small runs in format 1, outside a repository and with scripted agents. `tests/formats` has the full set."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from amend.support import live, runs, stored, unchecked
from fanfold.host import diffs
from fanfold.journal import StateFolder
from fanfold.testing import submit, tool
from formats.storing import move

SCRIPT = """const paths = await files.glob("src/*.txt");
const notes = await Promise.all(paths.map((path) => agent(path).ask<{ words: number }>(`Count ${path}`)));
report(notes);
const writer = agent("writer");
await writer.ask("Plan");
const said = await writer.ask("Write");
const check = await world.run("cat", ["out.txt"]);
await artifact.markdown("note", `# ${said}`);
return [args.tag, notes, said, check.stdout];
"""
AMENDED = SCRIPT.replace("return [", 'await writer.ask("Sign");\nreturn [')


@pytest.fixture
def old(project):
    fixture = Path(__file__).parent / "format-1"
    shutil.copytree(fixture / "workspace", project.dir, dirs_exist_ok=True)
    for kind in ("runs", "snapshots"):
        [folder] = (fixture / "state" / kind).iterdir()
        shutil.copytree(folder, StateFolder(project.home).of(project.dir, kind), dirs_exist_ok=True)
    move(project.base, "/workspace", str(project.dir))
    project.agents.on("", "ok")
    project.agents.on("Count", lambda text: tool("read", path=text.split()[1]), submit({"words": 2}))
    project.agents.on("Write", tool("write", path="out.txt", content="done\n"), "written")
    ids = json.loads((fixture / "runs.json").read_text())
    return SimpleNamespace(**{name: SimpleNamespace(run_id=id) for name, id in ids.items()})


def result(tag):
    return [tag, [{"words": 2}] * 2, "written", "done\n"]


def test_they_open(project, old):
    assert [run.status for run in runs(project)] == ["stopped", "completed", "completed"]
    assert project.json("show", old.second.run_id)["result"] == result("chain")
    assert "+done" in anyio.run(diffs.own(stored(project, old.first)).patch)


@pytest.mark.parametrize("verb", ["resume", "amend"])
def test_the_interrupted_ask_goes_on(project, old, verb):
    done = getattr(project, verb)(old.stopped)
    assert (done.result, len(done.reports), project.agents.asks) == (result("stopped"), 1, [])


def test_the_chain_is_reused_by_todays_compiler_and_its_snapshots_still_tell(project, old):
    same = project.amend(old.second, AMENDED.replace("Sign", "Date"))
    assert (same.result, live(same), unchecked(same)) == (result("chain"), ["note", "writer"], [])
    assert [ask.text for ask in project.agents.asks] == ["Date"]
    project.write({"src/b.txt": "edited\n"})
    assert live(project.amend(old.second), "ask", "run") == ["cat out.txt", "src/b.txt"]
