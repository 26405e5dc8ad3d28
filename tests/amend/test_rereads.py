"""Reads whose answer can change without any snapshot showing it."""

import pytest

from amend.support import live, named, unchecked

BUILD = """await world.run("build", ["%s"]);
return [await files.glob("dist/*.js"), (await files.grep("v", "dist/**")).map((hit) => hit.text),
  await files.glob("src/*")];"""


@pytest.mark.parametrize("repository", [False, True])
def test_a_search_of_ignored_files_is_made_again_after_a_live_command(ff, repository):
    (ff.commit if repository else ff.write)({".gitignore": "dist/\n", "src/a": "a"})
    ff.program("build", 'rm -rf dist; mkdir dist; echo "$1" > "dist/$1.js"')
    first = ff.amend(ff.run(BUILD % "v1"))
    assert (first.result, live(first)) == ([["dist/v1.js"], ["v1"], ["src/a"]], [])
    second = ff.amend(first, BUILD % "v2")
    assert (second.result, live(second, "glob")) == ([["dist/v2.js"], ["v2"], ["src/a"]], ["dist/*.js"])
    assert "git ignores" in named(second, "dist/*.js").reason
    kept = ff.amend(second, BUILD % "v3", keep=["dist/*"])
    assert (kept.result[0], unchecked(kept)) == (["dist/v2.js"], ["dist/*.js"])


@pytest.mark.parametrize("read", ['git.changedFiles("base")', 'git.diff("base")', 'git.diff("base...HEAD")'])
def test_a_git_read_is_made_again_when_its_base_has_moved(ff, read):
    ff.commit({"a": "a"})
    ff.git("branch", "base")
    ff.commit({"new": "n"})
    first = ff.amend(ff.run(f"return (await {read}).length;"))
    assert first.result and not live(first)
    ff.git("branch", "-f", "base", "HEAD")
    second = ff.amend(first)
    assert second.result == 0 and second.calls[0].reason.endswith("has moved")
    assert not live(ff.amend(second))
    ff.git("branch", "-f", "base", "HEAD~1")
    assert ff.amend(second).result == first.result


@pytest.mark.parametrize("move", ["commit -qam Edit", "tag -f reviewed"])
def test_a_base_that_the_run_itself_moved_costs_nothing(ff, move):
    ff.commit({"a": "a"})
    ff.git("tag", "reviewed")
    ff.commit({"a": "b"})
    ff.write({"a": "c"})
    ff.program("move", f"git -c user.name=tests -c user.email=tests@example.com {move}")
    script = 'const seen = [await git.diff("main"), await git.diff("reviewed")]; await world.run("move"); return seen;'
    latest = first = ff.run(script)
    for _ in range(2):
        latest = ff.amend(latest)
        assert (latest.result, live(latest), unchecked(latest)) == (first.result, [], [])


def test_a_check_that_only_confirms_leaves_a_search_of_ignored_files_alone(ff):
    ff.write({".gitignore": "out/\n"})
    first = ff.run("""await verify.run("v", verify.command("true"));
      const found = await files.glob("out/*"); await files.write("out/new", ""); return found;""")
    assert (first.result, ff.amend(first).result) == ([], [])
