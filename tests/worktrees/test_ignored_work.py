"""What is merged is what passed, even where git ignores it."""

import re
from pathlib import Path

import pytest

from fanfold.testing import tool
from worktrees.support import TREE, kept, result

WORK = 'await agent("a", { worktree: tree }).ask("work");'
MERGE = "return (await tree.merge()).changed;"


@pytest.fixture
def ff(project):
    ignored = "lib/\nbuild/\n__pycache__/\n*.log\n*.db\n*.js\n.env\n"
    project.commit({".gitignore": ignored, "helpers/data.json": "{}", "a.ts": ""})
    return project


def bash(line):
    return tool("bash", command=line)


@pytest.mark.parametrize(
    ("step", "merged"),
    [
        (tool("write", path="src/lib/util.py", content="x"), ["src/lib/util.py"]),
        (tool("write", path="build/rules.json", content="x"), ["build/rules.json"]),
        (bash("mkdir lib; echo x > lib/util.py; echo y > lib/table.csv"), ["lib/table.csv", "lib/util.py"]),
        (bash("mkdir -p src/build; cat > src/build/plan.py <<< x"), ["src/build/plan.py"]),
        (bash("d=li; mkdir ${d}b; echo x > ${d}b/util.py"), ["lib/util.py"]),
        (bash("cd helpers && mkdir build && echo x > build/a.json"), ["helpers/build/a.json"]),
        (bash("D=build; mkdir $D; echo x > $D/core.py"), ["build/core.py"]),
        (bash("mkdir build; cp a.ts build/b.ts"), ["build/b.ts"]),
        (bash("d=helpers/bu; mkdir ${d}ild; cd ${d}ild; touch co''re.py"), ["helpers/build/core.py"]),
        (bash("git mv helpers build; git reset -q"), ["build/data.json", "helpers/data.json"]),
        (bash("echo x > new.py; echo new.py >> .gitignore"), [".gitignore", "new.py"]),
        (bash("mkdir build __pycache__; cd build; touch out.js ../__pycache__/a.pyc; echo x > ../run.log"), []),
        (bash("for source in *.ts; do touch ${source%.ts}.js; done"), []),
    ],
)
def test_new_work_is_merged_and_products_are_not(ff, step, merged):
    ff.agents.on("work", step, "ok")
    done = ff.run(TREE + WORK + MERGE)
    assert result(done) == merged and all((ff.dir / path).exists() for path in merged if path != "helpers/data.json")
    assert any("git add -f" in notice for notice in done.notices) == bool(merged)


def test_what_a_check_makes_is_not_merged(ff):
    check = 'await verify.run("v", verify.command("sh", ["-c", "mkdir lib; touch lib/out.js"]), { worktree: tree });'
    done = ff.run(TREE + check + MERGE)
    assert result(done) == [] and done.notices == []


@pytest.mark.parametrize("path", ["app.db", "sample.log", "build/table.json"])
def test_what_is_left_behind_is_named_and_kept(ff, path):
    ff.program("migrate", f"mkdir -p $(dirname {path}); echo rows > {path}")
    ff.agents.on("work", bash("migrate"), "ok")
    (notice,) = ff.run(TREE + WORK + MERGE).notices
    assert path.split("/")[0] in notice and (Path(re.search(r"from (/.*)\.", notice)[1]) / path).read_text() == "rows\n"


def test_the_users_own_ignored_files_are_never_overwritten(ff):
    ff.write({"lib/util.py": "the user's", ".env": "secret"})
    ff.agents.on("work", *(tool("write", path=path, content="x") for path in ("lib/util.py", ".env")), "ok")
    done = ff.run(TREE + WORK + "return tree.merge();")
    assert result(done)["conflicts"] == ["lib/util.py"] and (kept(done)["t"] / "lib/util.py").read_text() == "x"
    assert (ff.read("lib/util.py"), ff.read(".env")) == ("the user's", "secret")


def test_a_later_worktree_has_it_in_this_run_and_in_an_amend(ff):
    ff.agents.on("work", tool("write", path="lib/util.py", content="x"), "ok")
    script = TREE + WORK + 'await tree.merge(); return sh("cat lib/util.py", await worktree("%s"));'
    first = ff.run(script % "second")
    assert (result(first), result(ff.amend(first, script % "third")), len(ff.agents.asks)) == ("x", "x", 1)


@pytest.mark.parametrize("verb", ["resume", "amend"])
def test_it_is_still_work_after_a_stop(ff, verb):
    ff.agents.on("work", tool("write", path="lib/util.py", content="x"), "ok")
    first = ff.run(TREE + WORK + 'await askUser("Merge?");' + MERGE)
    ff.cli("answer", first.run_id, "q1", "yes")
    assert result(getattr(ff, verb)(first)) == ["lib/util.py"] and len(ff.agents.asks) == 1


@pytest.mark.parametrize("between_scans", [-1, 60])
def test_only_keeps_ignored_leftovers_from_the_check_and_the_checks_files_from_the_merge(
    ff, monkeypatch, between_scans
):
    monkeypatch.setattr("fanfold.workspace.tracked_place._JUST_SCANNED", between_scans)
    ff.write({".env": "secret"})
    ff.agents.on("work", bash("echo x > a.ts; echo x > .env"), "ok")
    check = 'verify.command("sh", ["-c", "test ! -e .env && date +%N > report.xml"])'
    loop = (
        f'verify.require(await verify.loop("a", {{ task: "work", check: {check}, only: ["a.ts"], worktree: tree }}));'
    )
    first = ff.run(TREE + loop + MERGE)
    assert result(first) == ["a.ts"] and ff.amend(first).status == "completed" and len(ff.agents.asks) == 1
    assert not (ff.dir / "report.xml").exists()
