"""What must hold of every kind of call that has an effect. A new one fails here until it has an example."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest

import fanfold
from amend.support import runs, stored
from fanfold.contract.entries import Wrote
from fanfold.contract.kinds import KINDS
from fanfold.contract.kinds.traits import Reach
from fanfold.host import control
from fanfold.host.reader import read_past
from kinds.examples import EXAMPLES, FILES, WIRE, forge, functions, play

every_kind = pytest.mark.parametrize("kind", [k.name for k in KINDS.values() if k.effect.reach is not Reach.NOTHING])


@pytest.fixture
def ff(project):
    project.commit(FILES)
    play(project.agents)
    project.functions = functions(project.dir)
    return project


def contents(ff):
    return {path.name: path.read_text() for path in ff.dir.iterdir() if path.is_file()}


def is_untouched(ff):
    return contents(ff) == FILES and not ff.agents.asks and not list(ff.home.glob("worktrees/*"))


def refuse(request):
    return False


@every_kind
def test_it_is_refused_without_approval(ff, kind):
    with pytest.raises(fanfold.Refused, match="not approved"):
        ff.run(EXAMPLES[kind].script, approve=refuse)
    assert is_untouched(ff)


@every_kind
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_cast_does_not_get_it_past_approval(ff, kind, dry_run):
    run = ff.run(WIRE + EXAMPLES[kind].forged, approve=refuse, dry_run=dry_run)
    assert (run.status, run.error.code) == ("errored", "CommandNotApproved")
    assert is_untouched(ff)


@every_kind
def test_a_dry_run_makes_it_and_changes_nothing(ff, kind):
    run = ff.run(EXAMPLES[kind].script, dry_run=True, approve=refuse)
    assert run.status == "completed" and [call.state for call in run.calls if call.kind == kind] == ["done"]
    assert is_untouched(ff)


def kill_under(ff, kind, script):
    command, tests = [sys.executable, "-m", "kinds.dying", kind, script], str(Path(__file__).parents[1])
    died = subprocess.run(command, cwd=ff.dir, env=ff.env | {"PYTHONPATH": tests}, capture_output=True, text=True)
    assert died.returncode == -signal.SIGKILL, died.stdout + died.stderr
    time.sleep(0.7)  # Past the slack that the last heartbeat is given.
    ff.write({"bystander": "by hand\n", "unrelated": "by hand\n"})
    return runs(ff)[0]


@every_kind
def test_after_a_kill_it_is_blamed_for_what_it_changed_and_no_more(ff, kind):
    killed = kill_under(ff, kind, EXAMPLES[kind].script)
    rulings = {"assume_done": ["change()"]} if kind == "function" else {}
    assert ff.resume(killed, **rulings).status == "completed"
    place = stored(ff, killed)
    [n] = [n for n, past in read_past(place).calls.items() if past.call.kind.name == kind]
    with place.open() as journal:
        writes = [entry.fact for entry in journal.read(only=[Wrote]) if n in entry.fact.calls]
    changed = [path for wrote in writes for path, (before, after) in wrote.changes.items() if before != after]
    assert changed == EXAMPLES[kind].changes
    anyio.run(control.undo, place)
    assert contents(ff) == FILES | {"bystander": "by hand\n", "unrelated": "by hand\n"}


def test_a_removal_through_a_linked_folder_is_blamed_on_the_real_path(ff):
    ff.write({"real/file": "kept\n"})
    (ff.dir / "link").symlink_to("real")
    killed = kill_under(ff, "remove", 'await files.remove("link/file");')
    ff.resume(killed)
    assert anyio.run(control.undo, stored(ff, killed)) == ["real/file"] and ff.read("real/file") == "kept\n"


def test_undo_finds_a_killed_runs_last_removal_with_no_resume(ff):
    killed = kill_under(ff, "remove", EXAMPLES["remove"].script)
    assert ff.amend(killed).status == "completed"
    assert "-as it was" in ff.cli("diff", killed.run_id).stdout
    assert anyio.run(control.undo, stored(ff, killed)) == ["ignored"] and ff.read("ignored") == FILES["ignored"]


def test_a_cast_cannot_restore_a_file_that_no_call_wrote(ff):
    run = ff.run(WIRE + 'await world.run("true");' + forge("verify.restore", versions={"target": None}))
    assert (run.status, run.error.code) == ("errored", "CommandNotApproved") and contents(ff) == FILES


def test_restore_best_needs_nothing_of_a_worker_that_cannot_write(ff):
    ff.agents.on("", "Done.")
    run = ff.run(
        """let score = 1;
        const check = verify.custom(async () => ({ passed: false, output: "", score: score /= 2 }));
        const loop = { task: "Try.", check, persona: { tools: "none" as const }, restoreBest: true };
        return (await verify.loop("w", loop)).best.attempt;""",
        approve=refuse,
    )
    assert (run.status, run.result) == ("completed", 1)
