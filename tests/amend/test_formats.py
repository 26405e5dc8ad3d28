"""Runs that earlier versions stored can still be opened, resumed and amended."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from amend import make_fixture
from amend.support import live, runs, stored, unchecked
from fanfold.contract.entries import FORMAT
from fanfold.host import control
from fanfold.journal import StateFolder


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, project):
    fixture = Path(__file__).parent / f"format-{request.param}"
    shutil.copytree(fixture / "workspace", project.dir, dirs_exist_ok=True)
    for kind in ("runs", "snapshots"):
        [folder] = (fixture / "state" / kind).iterdir()
        shutil.copytree(folder, StateFolder(project.home).of(project.dir, kind), dirs_exist_ok=True)
    make_fixture.rebind(project.home, make_fixture.NEUTRAL, str(project.dir))
    project.agents = make_fixture.scripted()
    ids = json.loads((fixture / "runs.json").read_text())
    return SimpleNamespace(**{name: SimpleNamespace(run_id=id) for name, id in ids.items()})


def result(tag):
    return [tag, [{"words": 2}] * 2, "written", "done\n"]


def test_they_open(project, old):
    assert [run.status for run in runs(project)] == ["stopped", "completed", "completed"]
    assert project.json("show", old.second.run_id)["result"] == result("chain")
    assert "+done" in anyio.run(control.diff, stored(project, old.first))


@pytest.mark.parametrize("verb", ["resume", "amend"])
def test_the_interrupted_ask_goes_on(project, old, verb):
    done = getattr(project, verb)(old.stopped)
    assert (done.result, len(done.reports), project.agents.asks) == (result("stopped"), 1, [])


def test_the_chain_is_reused_by_todays_compiler_and_its_snapshots_still_tell(project, old):
    same = project.amend(old.second, make_fixture.AMENDED.replace("Sign", "Date"))
    assert (same.result, live(same), unchecked(same)) == (result("chain"), ["note", "writer"], [])
    assert [ask.text for ask in project.agents.asks] == ["Date"]
    project.write({"src/b.txt": "edited\n"})
    assert live(project.amend(old.second), "ask", "run") == ["cat out.txt", "src/b.txt"]
