import os

import pytest

from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import Limits
from fanfold.workspace import git

pytestmark = pytest.mark.anyio
LIMITS = Limits()
CONFIG = """[color]\nui = always\ndiff = always\n[diff]\nexternal = false\nnoprefix = true\ncontext = 0
autoRefreshIndex = false\n[status]\nshowUntrackedFiles = no\n[log]\nshowSignature = true\ndate = relative\n"""


@pytest.mark.parametrize("place", [".", "sub dir"])
async def test_answers_ignore_settings_and_write_nothing(folder, home, place, monkeypatch):
    inner = (folder / place).write({"é a": "1\n2\n", "-staged": "s", "touched": b"\0"})
    folder.commit("first").commit("second ü")
    inner.write({"é a": "1\n3\n", "-staged": "t", "new/\udcff\n": ""}).git("add", "--", "-staged")
    if place != ".":
        folder.write({"elsewhere": ""})
    os.utime(inner.root / "touched", (1, 1))
    head = folder.git("rev-parse", "HEAD").strip()
    home.write({".gitconfig": CONFIG})
    monkeypatch.setenv("GIT_DIR", str(home.root))
    before = folder.git_files()
    assert await git.changed_files(inner.root, None) == ["-staged", "new/\udcff\n", "é a"]
    assert await git.changed_files(inner.root, "HEAD~1") == ["-staged", "é a"]
    assert await git.changed_files(inner.root, "HEAD~1...HEAD") == []
    patch = await git.diff(inner.root, None, "é a", LIMITS)
    assert patch.startswith("diff --git a/é a b/é a\n") and patch.endswith(" 1\n-2\n+3\n")
    assert await git.status(inner.root) == {
        "branch": "main",
        "clean": False,
        "staged": ["-staged"],
        "unstaged": ["é a"],
        "untracked": ["new/\udcff\n"],
    }
    [commit] = await git.log(inner.root, 1, LIMITS)
    assert (commit["hash"], commit["subject"], commit["author"], commit["date"][10]) == (head, "second ü", "test", "T")
    assert folder.git_files() == before


async def test_unborn_and_detached_heads(folder):
    folder.write({"a": "x\n", "b": ""}).git("init", "-qb", "main")
    assert await git.changed_files(folder.root, None) == ["a", "b"]
    folder.git("add", "a")
    assert "+x" in await git.diff(folder.root, None, None, LIMITS)
    assert await git.log(folder.root, None, LIMITS) == []
    folder.commit().git("checkout", "-q", "--detach")
    assert await git.status(folder.root) == {"clean": True, "staged": [], "unstaged": [], "untracked": []}


async def test_failures(folder, home):
    root = folder.write({"a": "1"}).commit().write({"a": "2"}).root
    for call, code, word in [
        (git.status(home.root), "GitFailed", "git init"),
        (git.diff(home.root, None, None, LIMITS), "GitFailed", "git init"),
        (git.changed_files(root, "nope"), "GitFailed", "nope"),
        (git.diff(root, "--output=x", None, LIMITS), "InvalidArgument", "revision"),
        (git.diff(root, None, "../home", LIMITS), "OutsideWorkspace", "outside"),
        (git.diff(root, None, None, Limits(git_diff_bytes=9)), "WorldReadCapExceeded", "git_diff_bytes"),
        (git.log(root, 101, LIMITS), "WorldReadCapExceeded", "git_log_commits"),
        (git.log(root, 1.5, LIMITS), "InvalidArgument", "whole"),
    ]:
        with pytest.raises(CallFailed) as caught:
            await call
        assert caught.value.code == code and word in caught.value.message
