"""Two folders that exchange their ledgers' edits stay the same."""

import os
import random
import shutil
import stat

from fanfold.workspace import copies
from fanfold.workspace.copying.ledger import Ledger
from fanfold.workspace.snapshots.objects import Objects

NAMES = ["a", "b", "caf\udce9", "é x"]


def pair(tmp_path):
    objects, tops = Objects(tmp_path / "objects"), [tmp_path / "one", tmp_path / "two"]
    for top in tops:
        top.mkdir()
    return [(top, Ledger(top, objects)) for top in tops]


def edits(ledger):
    return ledger.account(ledger.walk(lambda *_: False))


def picture(top):
    found = {}
    for folder, folders, names in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + names):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, top)] = mode, file.read()
            else:
                found[os.path.relpath(path, top)] = stat.S_ISLNK(mode) and os.readlink(path)
    return found


def change(top, outside, chance):
    path = top
    for name in chance.choices(NAMES, k=chance.randint(1, 3)):
        if path.is_symlink() or not path.is_dir():
            copies.clear(path)
            path.mkdir()
        path /= name
    kind = chance.choice(["write", "write", "remove", "folder", "link"])
    if kind != "write" or path.is_symlink() or path.is_dir():
        copies.clear(path)
    if kind == "write":
        path.write_bytes(chance.randbytes(4))
        path.chmod(chance.choice([0o600, 0o644, 0o755]))
    elif kind == "folder":
        path.mkdir()
    elif kind == "link":
        path.symlink_to(outside)


def test_any_changes_on_either_side_reach_the_other_and_nothing_else(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("untouched")
    sides, chance = pair(tmp_path), random.Random(1)
    for _ in range(200):
        (top, ours), (other, theirs) = chance.sample(sides, 2)
        for _ in range(chance.randint(1, 4)):
            change(top, outside, chance)
        theirs.apply(edits(ours))
        assert picture(top) == picture(other) and edits(theirs) == {}
    assert os.listdir(outside) == ["a"] and (outside / "a").read_text() == "untouched"


def test_a_recycled_folder_has_nothing_of_its_last_use(tmp_path):
    ((top, ours), (other, theirs)), chance = pair(tmp_path), random.Random(2)
    for number in range(60):
        for _ in range(4):
            change(top, top / "a", chance)
            change(other, tmp_path, chance)
        edits(ours)
        theirs.recycle(other := tmp_path / f"use-{number}", dict(ours.held))
        assert picture(other) == {p: str(other / "a") if v == str(top / "a") else v for p, v in picture(top).items()}


def test_a_build_finds_the_files_in_the_order_that_they_were_written(tmp_path):
    (top, ours), (other, theirs) = pair(tmp_path)
    for time, name in enumerate(["z.c", "a.o", "m.c"]):
        (top / name).touch()
        os.utime(top / name, (time, time))
    theirs.apply(edits(ours))
    assert sorted(os.listdir(other), key=lambda name: (other / name).stat().st_mtime_ns) == ["z.c", "a.o", "m.c"]


def test_a_write_that_was_taken_back_shows_and_a_path_cannot_lead_out(tmp_path):
    (top, ours), (other, theirs) = pair(tmp_path)
    (top / "test.py").write_text("x")
    first = edits(ours)
    shutil.copy(top / "test.py", top / "copy")
    (top / "copy").rename(top / "test.py")
    assert edits(ours) == first

    theirs.apply({"../escaped": first["test.py"], str(tmp_path / "escaped"): first["test.py"]})
    assert not (tmp_path / "escaped").exists() and os.listdir(other) == []
