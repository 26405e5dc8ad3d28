"""Unpacking where the chain already is, or is in another workspace."""

from pathlib import Path

import pytest

import fanfold
from amend.support import live, runs, stored
from fanfold.host import control
from fanfold.host.archive import Archive
from fanfold.journal import StoredRun
from packs.support import STORY, answer, carry, copy_files, pack, shown, stored_files, unpack


@pytest.fixture
def first(here, there):
    stopped = here.run(STORY)
    copy_files(here, there)
    carry(here, there)
    return stopped


def folder(project, run):
    return Path(shown(project, run).worktrees[0].path)


def test_unpacking_again_changes_nothing_even_after_an_edit_or_a_resume(here, there, first):
    file = here.base / "run.fanfold"
    (folder(there, first) / "b.txt").write_text("mine")
    journal = stored(there, first).path.read_bytes()
    assert unpack(there, file, overwrite=True).added == [] and unpack(here, file).added == []
    assert ((folder(there, first) / "b.txt").read_text(), stored(there, first).path.read_bytes()) == ("mine", journal)
    answer(there, first)
    there.resume(first)
    info = unpack(there, file)
    assert (info.added, shown(there, first).status) == ([], "completed") and "the pack lacks" in info.notices[0]
    assert there.amend(first, approve=lambda _: False).status == "completed"


def test_a_chain_goes_there_and_on_and_back(here, there, first):
    old = folder(here, first)
    answer(here, first)
    answer(there, first)
    again = there.amend(there.resume(first))
    info = carry(there, here)
    assert (info.added, info.missing) == ([first.run_id, again.run_id], ["b.txt"]) and not old.exists()
    with pytest.raises(fanfold.Refused, match="not approved"):
        here.amend(again, rewind=True, approve=lambda _: False)
    back = here.amend(again, rewind=True)
    assert (back.result, here.read("b.txt"), len(here.agents.asks)) == ("re sign it", "b", 3)
    assert carry(here, there).added == [back.run_id]


def test_an_answer_and_an_edit_by_hand_come_back_alone(here, there, first):
    answer(there, first)
    (folder(there, first) / "b.txt").write_text("theirs")
    assert carry(there, here).added == [first.run_id]
    assert here.resume(first).status == "completed" and here.read("b.txt") == "theirs"


def test_a_worktree_that_was_edited_here_gives_way_only_when_told_and_is_kept(here, there, first):
    (folder(here, first) / "b.txt").write_text("mine")
    answer(there, first)
    there.resume(first)
    with pytest.raises(fanfold.Refused, match=r"has been edited here: b\.txt"):
        carry(there, here)
    assert shown(here, first).status == "stopped"
    [notice] = unpack(here, there.base / "run.fanfold", overwrite=True).notices
    assert Path(notice.rpartition(" ")[2][:-1], "b.txt").read_text() == "mine"


def test_a_run_that_went_on_in_both_places_is_refused_until_it_is_removed(here, there, first):
    for side in (here, there):
        answer(side, first)
        side.resume(first)
    file, journal = pack(there), stored(here, first).path.read_bytes()
    with pytest.raises(fanfold.Refused, match="has gone on both here and where"):
        unpack(here, file)
    assert stored(here, first).path.read_bytes() == journal
    control.remove(stored(here, first))
    assert unpack(here, file).added == [first.run_id]


def test_amends_from_both_places_join_and_a_once_command_from_either_holds(here, there):
    here.program("deploy")
    first = here.run("return 1;")
    carry(here, there)
    mine = here.amend(first, 'await agent("w").ask("mine");')
    there.amend(first, 'await world.run("deploy", [], { once: "prod" });')
    assert "may have run in both" in carry(there, here).notices[0]
    both = here.amend(mine, 'await agent("w").ask("mine"); await world.run("deploy", [], { once: "prod" });')
    assert (live(both), here.runs_of("deploy")) == ([], 1)


def test_a_removed_run_comes_back_with_its_worktree(here, there, first):
    there.amend(first)
    control.remove(stored(there, first))
    assert carry(here, there).added == [first.run_id] and (folder(there, first) / "b.txt").exists()


def test_two_workspaces_on_one_machine_each_have_their_own_copy(here, there):
    first, there.home = here.run(STORY), here.home
    copy_files(here, there)
    carry(here, there)
    assert folder(here, first) != folder(there, first)
    with pytest.raises(fanfold.Refused, match=r"has a copy in each of .* -C"):
        Archive(here.base, here.home).find(first.run_id)
    assert Archive(there.dir / "src", here.home).find(first.run_id) == stored(there, first)
    (folder(there, first) / "b.txt").write_text("theirs")
    answer(there, first)
    assert live(there.plan(first), "worktree.merge") == ["t"]
    there.amend(first)
    assert there.read("b.txt") == "theirs" and not (here.dir / "b.txt").exists()
    for run in runs(there):
        control.remove(stored(there, run))
    answer(here, first)
    assert here.resume(first).status == "completed" and here.read("b.txt") == "b"


def test_a_failure_on_the_way_leaves_nothing(here, there, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    here.run(STORY)
    monkeypatch.setattr("fanfold.host.packs.unpacking.Journal", full)
    with pytest.raises(fanfold.FanfoldError, match=r"No space left.* unpack it again"):
        carry(here, there)
    assert stored_files(there) == {}


def test_an_unpacking_that_is_cut_short_between_two_runs_is_finished_by_the_next(here, there, monkeypatch):
    first = here.run(STORY)
    second = here.amend(first)
    copy_files(here, there)
    set_last_active = StoredRun.set_last_active

    def failing(run, moment):
        if run.id == second.run_id:
            raise OSError(5, "Input/output error")
        set_last_active(run, moment)

    with monkeypatch.context() as patch, pytest.raises(fanfold.FanfoldError, match="unpack it again"):
        patch.setattr(StoredRun, "set_last_active", failing)
        carry(here, there)
    assert carry(here, there).added == [second.run_id]
    answer(there, second)
    assert there.resume(second).status == "completed" and there.read("b.txt") == "b"
