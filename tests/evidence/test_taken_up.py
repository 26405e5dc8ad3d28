"""An ask that was taken up by one amend is judged by the next on all that its agent now believes."""

from amend.support import named
from evidence.support import agents, bash, outcome, transcript, turns
from fanfold.testing import tool


def read(path):
    return tool("read", path=path)


def told(ff, summary):
    return "\n".join(step["text"] for step in transcript(ff, summary, "a"))


def test_a_file_that_is_changed_back_is_news_to_an_agent_that_revised(ff):
    first = ff.run(agents(ff, a=[read("README.md"), "echo done > out"]))
    ff.agents.on("Go", "Revised.")
    ff.write({"README.md": "hullo\n"})
    second = ff.amend(first)
    ff.write({"README.md": "hello\n"})
    assert outcome(third := ff.amend(second)) == (["a"], []) and "-hullo\n+hello" in told(ff, third)


def test_going_on_never_drops_what_it_was_told_of_an_earlier_step(ff):
    first = ff.run(agents(ff, a=[read("README.md"), "echo done > out", read("src/a.txt")]))
    ff.agents.on("Go", "Revised.")
    ff.write({"README.md": "first change\n"})
    second = ff.amend(first)
    ff.write({"src/a.txt": "second change\n"})
    text = told(ff, ff.amend(second))
    assert "first change" in text and "second change" in text


def test_one_that_revises_hears_of_the_commands_that_were_not_rechecked(ff):
    first = ff.run(agents(ff, a=["cat src/*", read("README.md"), "echo done > out"]))
    ff.agents.on("Go", "Revised.")
    ff.write({"README.md": "hullo\n", "src/a.txt": "new\n"})
    assert "bash cat src/*\nThis now cannot be rechecked" in told(ff, ff.amend(first, recheck=False))


def test_changes_add_up_across_cuts(ff):
    ff.commit(dict.fromkeys("abpq", "0\n"))
    run = ff.run(agents(ff, a=["test $(cat a)$(cat b) != 11", read("p"), read("q")]))
    for changed, paid in (("aq", 1), ("p", 2), ("b", 3)):
        ff.write(dict.fromkeys(changed, "1\n"))
        assert turns(run := ff.amend(run)) == paid
    assert "`test" in named(run, "a").reason


def test_a_rewind_puts_back_what_was_written_and_then_revised_where_shells_overlapped(ff):
    ff.commit({"a.md": "v1\n", "b.md": "v1\n", "out/a": "", "out/b": ""})
    first = ff.run(agents(ff, **{name: f"sleep .3; cat {name}.md >> out/{name}; sleep .3" for name in "ab"}))
    ff.agents.on("Go", bash("echo revised >> out/a"), "Revised.", agent="a")
    ff.write({"a.md": "v2\n"})
    assert outcome(ff.amend(ff.amend(first), rewind=True)) == ([], [])
    assert ff.read("out/a") == "v1\nrevised\n"
