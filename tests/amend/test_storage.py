"""diff, undo and rm, and journals that cannot be written or read."""

import anyio
import pytest

import fanfold
from amend.support import live, runs, sql, stored
from fanfold.host import control
from fanfold.journal import Journal

EDITS = """await files.write("old", "changed\\n"); await files.write("deep/new", "made\\n");
await world.run("rm", ["gone"]);"""
ASK = 'return agent("a").ask("one");'


def contents(ff):
    return {str(path.relative_to(ff.dir)): path.read_text() for path in ff.dir.rglob("*") if path.is_file()}


@pytest.fixture
def edited(ff):
    ff.write({"old": "as it was\n", "gone": "here\n"})
    return ff.run(EDITS)


def test_diff_and_undo_cover_only_the_runs_own_changes(ff, edited):
    ff.write({"mine": "by hand\n"})
    patch = ff.cli("diff", "last").stdout
    assert all(line in patch for line in ("-as it was", "+changed", "+made", "-here")) and "mine" not in patch
    assert ff.json("undo", "last", "--yes")["restored"] == ["deep/new", "gone", "old"]
    assert contents(ff) == {"old": "as it was\n", "gone": "here\n", "mine": "by hand\n"}
    assert anyio.run(control.undo, stored(ff, edited)) == []
    assert live(ff.amend(edited)) == ["deep/new", "old", "rm gone"]


def test_undo_changes_nothing_on_a_conflict(ff, edited):
    ff.write({"old": "by hand\n"})
    before = contents(ff)
    with pytest.raises(fanfold.Refused, match="others have also changed: old"):
        anyio.run(control.undo, stored(ff, edited))
    assert contents(ff) == before


def test_undo_spares_a_hand_edit_made_between_a_stop_and_a_resume(ff):
    script = 'await files.write("f", "1"); await agent("a").ask("one"); await world.run("sh", ["-c", "echo 2 >> f"]);'
    first = ff.run(script, max_asks=0)
    ff.write({"f": "by hand"})
    ff.resume(first, max_asks=1)
    with pytest.raises(fanfold.Refused, match="Nothing was undone"):
        anyio.run(control.undo, stored(ff, first))


def test_rm_keeps_what_later_runs_need_until_they_go_too(ff):
    script = 'const a = agent("a"); await a.ask("one");'
    first = ff.run(script)
    second = ff.amend(first)
    assert ff.json("rm", first.run_id)["keptForChain"] and [run.run_id for run in runs(ff)] == [second.run_id]
    third = ff.amend(second, script + 'return a.ask("two");')
    assert (third.result, len(ff.agents.asks)) == ("re two", 2)
    for run in (third, second):
        control.remove(stored(ff, run))
    assert [path for path in ff.home.rglob("*") if path.is_file()] == []


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(ff, monkeypatch):
    other = ff.run(ASK)
    ff.agents.on("big", "x" * 500_000)
    prepare = Journal._prepare

    def cramped(journal, create):
        prepare(journal, create)
        journal._db.execute("PRAGMA max_page_count = 160")  # SQLite then fails as it does on a full disk.

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "_prepare", cramped)
        full = ff.run('await agent("a").ask("one"); return (await agent("b").ask("big").catch(() => "")).length;')
    assert (full.status, full.error.code) == ("stopped", "JournalFailed")
    assert "disk is full" in full.message and "Free some disk space" in full.message
    assert ff.resume(full).result == 500_000 and [ask.text for ask in ff.agents.asks] == ["one", "one", "big", "big"]
    assert live(ff.amend(other)) == []


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 500),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "unparsable": lambda path: sql(path, "UPDATE events SET data = '{' WHERE type = 'outcome'"),
    "mistyped": lambda path: sql(path, "UPDATE events SET data = json_set(data, '$.key', 7) WHERE type = 'call'"),
    "no value": lambda path: sql(path, "UPDATE events SET data = json_remove(data, '$.value') WHERE type = 'outcome'"),
    "no table": lambda path: sql(path, "DROP TABLE events"),
    "not text": lambda path: sql(path, "UPDATE events SET data = x'ff' WHERE type = 'outcome'"),
    "no call": lambda path: sql(path, "DELETE FROM events WHERE type = 'call'"),
    "no start": lambda path: sql(path, "DELETE FROM events WHERE type = 'started'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_is_named_and_harms_no_other_run(ff, damage):
    first = ff.run(ASK)
    second = ff.amend(first, 'await agent("b").ask("two");' + ASK)
    DAMAGE[damage](stored(ff, first).path)
    for verb in (ff.resume, ff.amend, ff.plan):
        with pytest.raises(fanfold.FanfoldError, match=f"{first.run_id}.sqlite is damaged"):
            verb(first)
    assert [run.run_id for run in runs(ff)] == [second.run_id, first.run_id]
    third = ff.amend(second)
    assert (third.result, live(third)) == ("re one", ["a"]) and first.run_id in third.notices[0]
    assert control.remove(stored(ff, first)) is False


@pytest.mark.parametrize("lost_from", ["call", "turn"])
def test_a_journal_restored_from_an_old_backup_costs_only_what_it_lacks(ff, lost_from):
    first = ff.run(ASK)
    second = ff.amend(first)
    sql(stored(ff, first).path, f"DELETE FROM events WHERE seq >= (SELECT seq FROM events WHERE type = '{lost_from}')")
    third = ff.amend(second)
    assert (third.result, live(third)) == ("re one", ["a"])


def test_a_newer_format_is_refused_and_left_untouched(ff):
    other, newer = ff.run(ASK), ff.run(ASK, max_asks=0)
    path = stored(ff, newer).path
    sql(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    for verb in (ff.resume, ff.amend):
        with pytest.raises(fanfold.FanfoldError, match="Upgrade fanfold"):
            verb(newer)
    assert "format 99" in ff.cli("show", newer.run_id, status=2).stderr
    assert runs(ff)[0].error.code == "NewerFormat" and path.read_bytes() == before
    assert live(ff.amend(other)) == []
