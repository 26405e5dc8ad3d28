import os

import pytest

from fanfold.contract.errors import CallFailed
from fanfold.workspace import files


def code(function, *args):
    with pytest.raises(CallFailed) as caught:
        function(*args)
    return caught.value.code


def test_paths_resolve_to_their_real_place(folder):
    root = folder.write({"d/a": ""}).root
    (root / "link").symlink_to("d")
    for path in ("d/a", "./d//a", "link/a", "x/../d/a", str(root / "d/a")):
        assert files.resolve(root, path) == (root / "d/a", "d/a")
        assert files.exists(root, path)
    assert files.resolve(root, ".") == (root, ".")
    assert not any(files.exists(root, path) for path in ("no", "d/a/b", "link/no", "x" * 5000))


@pytest.mark.parametrize("path", ["../home/s", "out/s", "out/new", "dangling", "../work space2/a", "/"])
def test_nothing_leads_outside(folder, home, path):
    home.write({"s": "secret"})
    (folder.root / "out").symlink_to(home.root)
    (folder.root / "dangling").symlink_to(home.root / "new")
    assert code(files.exists, folder.root, path) == "OutsideWorkspace"
    assert code(files.read_text, folder.root, path, 99) == "OutsideWorkspace"
    assert code(files.write_bytes, folder.root, path, b"", 99) == "OutsideWorkspace"


def test_a_symlink_loop_is_no_way_out(folder, home):
    (folder.root / "out").symlink_to(home.write({"s": "secret"}).root)
    (folder.root / "loop").symlink_to("loop")
    assert code(files.read_text, folder.root, "loop/../out/s", 99) in ("InvalidArgument", "OutsideWorkspace")


def test_reads(folder):
    root = folder.write({"bom": "\ufeffé\r\n", "latin": b"\xe9", "big": "12345", "\udcff -\n": "odd"}).root
    os.mkfifo(root / "pipe")
    assert files.read_text(root, "bom", 99) == "é\r\n"
    assert files.read_bytes(root, "big", 5) == b"12345"
    assert files.read_text(root, "\udcff -\n", 9) == "odd"
    assert [code(files.read_text, root, path, 4) for path in ("latin", "big", "no", "big/no")] == [
        *("NotText", "WorldReadCapExceeded", "NotFound", "NotFound")
    ]
    assert {code(files.read_text, root, path, 4) for path in ("pipe", ".", "", "a\0", "no/\ud800")} == {
        "InvalidArgument"
    }


def test_writes(folder):
    root = folder.write({"run.sh": "old"}).root
    (root / "run.sh").chmod(0o750)
    (root / "link").symlink_to("run.sh")
    files.write_bytes(root, "link", b"new", 9)
    files.write_bytes(root, "a/b/c", b"deep", 9)
    assert ((root / "run.sh").read_text(), (root / "run.sh").stat().st_mode & 0o777) == ("new", 0o750)
    assert (root / "a/b/c").read_text() == "deep" and (root / "link").is_symlink()
    assert code(files.write_bytes, root, "big", b"12", 1) == "WorldReadCapExceeded"
    (root / "hooks").symlink_to(".git/hooks")
    for path in (".git/hooks/x", "sub/.GIT/config", "hooks/x", ".git", "a", "new/", "run.sh/x"):
        assert code(files.write_bytes, root, path, b"", 9) == "InvalidArgument"
    assert sorted(os.listdir(root)) == ["a", "hooks", "link", "run.sh"]
