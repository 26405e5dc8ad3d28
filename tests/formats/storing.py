"""Stores the runs that every later version must open, resume, amend, export and undo, and puts them back for a test.

To store a release's runs, install that release and run, in `tests/`: `python -m formats.storing formats/format-N`.
A released format's folder never changes afterwards.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import fanfold
from formats import story
from project import Project, eventually

NEUTRAL = "/stored"
# git will not track a repository inside its own, and would obey the ignore rules.
DISGUISES = {".git": "dot-git", ".gitignore": "dot-gitignore"}


def asked(project):
    project.json("run", project.script(story.SCRIPT), "--arg", "tag=stored", "--yes", status=3)


def answered(project):
    asked(project)
    project.cli("answer", "last", "q1", "true")


def resumed_until(project, name, condition):
    answered(project)
    story.hold(project, name)
    runner = project.spawn("resume", "last", "--yes")
    eventually(condition)
    return runner


def stopped_in_a_loop(project):
    runner = resumed_until(project, "fix", lambda: _is_paused(project, "pause fix"))
    project.cli("stop", "last")
    runner.wait()


def killed_in_a_shell(project):
    _kill(resumed_until(project, "ledger", (project.dir / "ledger").exists))


def killed_in_a_once_command(project):
    _kill(resumed_until(project, "deploy", lambda: project.runs_of("deploy")))


def completed(project):
    answered(project)
    project.json("resume", "last", "--yes")


def amended(project):
    completed(project)
    project.json("amend", "last", project.script(story.EDITED), "--yes")


def resumed_by_a_reworded_build(project):
    """Format 1 did not keep the prelude with a run, so this ended the run as `errored`."""
    stopped_in_a_loop(project)
    shutil.copytree(Path(fanfold.__file__).parent, build := project.base / "reworded/fanfold")
    prelude = build / "_bundle/prelude.js"
    prelude.write_text(prelude.read_text().replace("Do not change these", "Leave these alone"))
    project.env["PYTHONPATH"] = str(build.parent)
    assert project.json("resume", "last", "--yes", status=1)["error"]["code"] == "ReplayMismatch"
    del project.env["PYTHONPATH"]


def checked_by_hand(project):
    project.cli("verify", "declare", "--artifact", "value", "--cmd", "cmp value tests/expected")
    project.cli("verify", "accept", "--yes")
    project.cli("verify", "run", status=1)


CASES = [
    asked,
    stopped_in_a_loop,
    killed_in_a_shell,
    killed_in_a_once_command,
    completed,
    amended,
    resumed_by_a_reworded_build,
    checked_by_hand,
]


def _is_paused(project, command):
    [journal] = project.home.glob("runs/*/*/*.sqlite")
    with closing(sqlite3.connect(journal)) as db:
        return db.execute("SELECT 1 FROM events WHERE type = 'turn' AND instr(data, ?)", (command,)).fetchone()


def _kill(runner):
    runner.kill()
    runner.wait()


def _as_shown(project):
    """What the release said of its own runs, oldest first, and what the model was sent for them."""
    ids = [run["runId"] for run in reversed(project.json("runs")["runs"])]
    return {
        "runs": [{"summary": project.json("show", id), "diff": project.json("diff", id)["diff"]} for id in ids],
        "asks": project.claude.asks,
        "requests": len(project.claude.requests),
        "deploys": project.runs_of("deploy"),
    }


def move(base, old, new):
    """Replaces a folder's path wherever the state names it."""
    for path in base.glob("state/runs/*/*/*.sqlite"):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("UPDATE events SET data = replace(data, ?, ?)", (old, new))
            db.execute("VACUUM")
    for pattern in ("shown.json", "state/checks/*/task.json", "state/worktrees/*/*/*git/objects/info/alternates"):
        for path in base.glob(pattern):
            path.write_text(path.read_text().replace(old, new))


def _rename(base, names):
    for path in sorted(base.rglob("*"), reverse=True):
        if path.name in names:
            path.rename(path.with_name(names[path.name]))


def _rekey(base, key):
    """The state of a workspace is filed under a hash of its path."""
    [old] = {path.name for kind in ("runs", "snapshots", "checks") for path in base.glob(f"state/{kind}/*")}
    for path in list(base.glob(f"state/*/{old}")):
        path.rename(path.with_name(key))
    move(base, f"/{old}/", f"/{key}/")


def store(case, target):
    with tempfile.TemporaryDirectory() as scratch, closing(Project(Path(scratch).resolve())) as project:
        story.prepare(project)
        project.commit(story.FILES)
        case(project)
        assert not project.claude.objections
        (project.base / "shown.json").write_text(json.dumps(_as_shown(project), indent=1) + "\n")
        # Locks, stat caches and git's own clutter belong to one machine.
        clutter = shutil.ignore_patterns("*.lock", "baselines", "scans", "hooks", "logs", "description", "*.sample")
        for part in ("workspace", "state"):
            shutil.copytree(project.base / part, target / part, ignore=clutter)
        shutil.copy(project.base / "shown.json", target)
        move(target, str(project.base), NEUTRAL)
    _rekey(target, "WORKSPACE")
    _rename(target, DISGUISES)


def restore(stored, project):
    """Returns what the release showed of the runs."""
    from fanfold.journal import StateFolder

    shutil.copytree(stored, project.base, dirs_exist_ok=True)
    _rename(project.base, {disguise: name for name, disguise in DISGUISES.items()})
    move(project.base, NEUTRAL, str(project.base))
    _rekey(project.base, StateFolder(project.base / "elsewhere").of(project.dir, "runs").name)
    for journal in project.home.glob("runs/*/*/*.sqlite"):  # Its owner was alive until the files were as they are.
        journal.with_suffix(".lock").touch()
    story.prepare(project)
    return json.loads((project.base / "shown.json").read_text())


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "FANFOLD_", "XDG_", "GIT_"))]:
        del os.environ[name]
    for case in CASES:
        store(case, Path(sys.argv[1], case.__name__.replace("_", "-")))
