"""Small pieces that the worktree and confinement tests share."""

from pathlib import Path

import pytest

from fanfold.workspace.confinement import can_confine

needs_landlock = pytest.mark.skipif(not can_confine(), reason="this kernel has no Landlock")

TREE = """const sh = (line: string, worktree?: Worktree) => world.run("sh", ["-ec", line], { worktree }).then((ran) => {
  if (ran.exitCode) throw new Error(ran.stderr);
  return ran.stdout;
});
const code = (call: Promise<unknown>) => call.then(() => "ok", (error) => (error as WorkflowError).code);
const tree = await worktree("t");
"""
"""The opening of a script: a worktree, a shell, and the code of a call's failure."""


def result(summary):
    assert summary.status == "completed", summary.error or summary.message
    return summary.result


def kept(summary):
    return {tree.name: Path(tree.path) for tree in summary.worktrees}


def folders(project):
    return sorted(project.home.glob("worktrees/*/*"))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
