"""What must hold of `setup` both on one machine and on a cluster. Each takes a repository and a run's options."""

from fanfold.testing import tool
from worktrees.support import result


def sees_no_worktrees_unmerged_work(ff, **options):
    ff.commit({"src/a.sh": "true\n", "deps.lock": "1\n"})
    ff.agents.on("work", tool("bash", command="echo '(' > src/a.sh; touch src/helper; echo 2 > deps.lock"), "done")
    script = """const setup = "sh -n src/*.sh && mkdir built && cp src/* deps.lock built";
    const [one, other] = [await worktree("one", { setup }), await worktree("other", { setup })];
    await agent("w", { worktree: one }).ask("work");
    const look = async (worktree: Worktree) =>
      (await world.run("sh", ["-c", "git clean -qxfd built"], { worktree })).stdout;
    await look(one);
    await askUser("Go on?");
    return [await look(one), await one.read("built/deps.lock"), await look(other), await other.read("built/deps.lock"),
      (await world.run("ls", ["built"], { worktree: one })).stdout];"""
    stopped = ff.run(script, **options)
    ff.cli("answer", stopped.run_id, "q1", "yes")
    assert result(ff.resume(stopped)) == ["", "2\n", "", "1\n", "a.sh\ndeps.lock\n"]


def is_guarded_by_protect(ff, **options):
    ff.commit({"tests/check.sh": "cmp a.txt tests/data/expected\n", ".gitignore": "tests/data/\n"})
    ff.agents.on("Fix it", tool("bash", command="echo wrong > a.txt; cp a.txt tests/data/expected"), "done")
    ff.agents.on("differ", tool("bash", command="echo right > a.txt"), "done")
    script = """const tree = await worktree("t", { setup: "mkdir tests/data; echo right > tests/data/expected" });
    const check = verify.command("sh", ["tests/check.sh"]);
    const outcome = await verify.loop("fix", { task: "Fix it", check, worktree: tree, protect: ["tests/**"] });
    return [outcome.passed, outcome.attempts.length, await tree.read("a.txt")];"""
    assert result(ff.run(script, **options)) == [True, 2, "right\n"]


def has_what_is_written_there_named_by_a_merge(ff, **options):
    change = "echo patched > gen/api.py; touch gen/extra.py; mkdir node_modules/added; echo work > a.txt"
    ff.agents.on("work", tool("bash", command=change), "done")
    script = """const setup = "mkdir -p gen node_modules/p; touch gen/api.py gen/same.py";
    const tree = await worktree("t", { setup });
    await agent("w", { worktree: tree }).ask("work");
    return (await tree.merge()).changed;"""
    done = ff.run(script, **options)
    wrote, installed = done.notices
    assert result(done) == ["a.txt"] and "installed added for itself" in installed
    assert "gen/api.py" in wrote and "gen/extra.py" in wrote and "same" not in wrote


ALL = [sees_no_worktrees_unmerged_work, is_guarded_by_protect, has_what_is_written_there_named_by_a_merge]


def run_after_changing_huge_files(ff, **options):
    """No snapshot has their bytes. The result is what the setup was given of them."""
    ff.write(dict.fromkeys(["cut.bin", "gone.bin", "same.bin"], b"y\n" * 35_000_000))
    ff.agents.on("work", tool("bash", command="rm gone.bin; echo work > cut.bin"), "done")
    script = """const setup = "mkdir deps; for f in *.bin; do echo $f $(wc -c < $f); done > deps/sizes";
    const tree = await worktree("t", { setup });
    await agent("w", { worktree: tree }).ask("work");
    await askUser("Go on?");
    await world.run("git", ["clean", "-qxfd", "deps"], { worktree: tree });
    await world.run("true", [], { worktree: tree });
    return tree.read("deps/sizes");"""
    stopped = ff.run(script, **options)
    ff.cli("answer", stopped.run_id, "q1", "yes")
    return ff.resume(stopped)
