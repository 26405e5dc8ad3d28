"""The file tools are rechecked through links, ignore rules, caps and files too large to keep."""

import pytest

from amend.support import named
from evidence.support import agents, outcome
from fanfold.testing import tool
from fanfold.workspace.snapshots import objects


def test_a_read_follows_links_as_they_were(ff):
    (ff.dir / "near").symlink_to("src")
    (ff.dir / "far").symlink_to("near/a.txt")
    ff.commit({"other/a.txt": "other\n"})
    first = ff.run(agents(ff, a=tool("read", path="far")) + 'await world.run("ln", ["-sfn", "README.md", "far"]);')
    ff.write({"README.md": "not what it read\n"})
    assert outcome(second := ff.amend(first)) == ([], [])
    (ff.dir / "near").unlink()
    (ff.dir / "near").symlink_to("other")
    assert outcome(ff.amend(second)) == (["a"], [])


def test_a_file_that_git_begins_to_ignore_leaves_searches_and_nothing_else(ff):
    ff.write({"notes.txt": "x\n"})
    first = ff.run(agents(ff, glob=tool("glob", pattern="*.txt"), shell="cat *.txt"))
    ff.write({".gitignore": ff.read(".gitignore") + "notes.txt\n"})
    assert outcome(ff.amend(first)) == (["glob"], [])


def test_a_search_that_was_refused_holds_while_it_would_be(ff):
    ff.write({"many": "hit\n" * 2001})
    refused = [tool("glob", pattern="a\0"), tool("grep", pattern="o", glob="\ud800"), tool("grep", pattern="(")]
    first = ff.run(agents(ff, refused=[*refused, tool("glob", pattern="*")], capped=tool("grep", pattern="hit")))
    ff.write({"many": "hit\n" * 2002})
    assert outcome(second := ff.amend(first)) == ([], [])
    ff.write({"many": "hit\n"})
    assert outcome(ff.amend(second)) == (["capped"], [])


@pytest.mark.parametrize(("added", "paid"), [("needle\n", ["a"]), ("hay\n", [])])
def test_a_file_too_large_to_keep_is_searched_on_disk(ff, monkeypatch, added, paid):
    monkeypatch.setattr(objects, "KEPT_BYTES", 1000)
    ff.write({"big.csv": "hay\n" * 1000})
    first = ff.run(agents(ff, a=tool("grep", pattern="needle")))
    ff.write({"big.csv": "hay\n" * 1000 + added})
    assert outcome(ff.amend(first)) == (paid, [])


def test_a_command_that_reads_such_a_file_goes_on(ff, monkeypatch):
    monkeypatch.setattr(objects, "KEPT_BYTES", 1000)
    ff.write({"big.csv": "hay\n" * 1000})
    first = ff.run(agents(ff, size="wc -c big.csv", other="cat README.md"))
    ff.write({"big.csv": "hay\n" * 1001})
    assert outcome(ff.amend(first)) == (["size"], [])


def test_a_tests_expected_output_is_work_and_a_log_is_not(ff):
    first = ff.run(agents(ff, a="echo 1 | tee case.sql case.out try.log"))
    (ff.dir / "try.log").unlink()
    assert outcome(second := ff.amend(first)) == ([], [])
    (ff.dir / "case.out").unlink()
    assert outcome(ff.amend(second)) == (["a"], [])


def test_a_search_that_met_an_edit_made_during_the_run_differs_once_that_is_taken_back(ff):
    def edit_by_hand(_):
        ff.write({"README.md": "needle\n"})
        return tool("read", path="README.md", offset=9)  # This shows the same either way.

    first = ff.run(agents(ff, a=[tool("read", path="README.md"), edit_by_hand, tool("grep", pattern="needle")]))
    ff.write({"README.md": "hello\n"})
    assert "`grep needle`" in (named(ff.amend(first), "a").reason or "")
