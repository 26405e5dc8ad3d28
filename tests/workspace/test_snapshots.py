import os
import random
import shutil

import anyio
import pytest

from fanfold.contract.changes import HEAD, INDEX
from fanfold.contract.errors import FanfoldError
from fanfold.contract.limits import Limits
from fanfold.workspace import scratch
from fanfold.workspace.snapshots import Scanner, Store, objects, sightings, trees

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "state/snapshots")


@pytest.fixture(params=["sighted", "indexed"])
async def scanner(request, store, monkeypatch):
    """Makes scanners. Small workspaces would never reach git's index, so one variant puts every file there."""
    if request.param == "indexed":
        monkeypatch.setattr(sightings, "worth_folding", lambda baseline, seen: bool(seen))
    made = []

    def make(folder, limits=None, **options):
        made.append(Scanner(store, folder.root, limits or Limits(), **options))
        return made[-1]

    yield make
    for one in made:
        await one.aclose()


async def paths(store, tree):
    return sorted(await store.diff(trees.EMPTY, tree))


async def code(call):
    with pytest.raises(FanfoldError) as caught:
        await call
    return caught.value.code


async def test_a_snapshot_is_the_tree_that_git_would_write(folder, scanner):
    folder.write({"a/b": "1", "a.b": "2", "a0": "", "-\n\udcff": "3", "é/x": "4"})
    (folder.root / "a0").chmod(0o755)
    (folder.root / "link").symlink_to("a")
    expected = folder.commit().git("rev-parse", "HEAD^{tree}").strip()
    before = folder.git_files()
    assert await scanner(folder).start() == await scanner(folder).start() == expected
    assert folder.git_files() == before


@pytest.mark.parametrize("place", [".", "sub [dir]"])
async def test_what_is_in_and_out(folder, home, store, scanner, place):
    inner = (folder / place).write({"tracked.log": "", "crlf": "a\r\n$Id$"})
    (inner / "module").write({"m.log": ""}).commit()
    folder.commit().write({".gitignore": "*.log\n", ".git/info/exclude": "local\n", ".gitattributes": "* text ident"})
    (inner / "clone/inner").write({"i": ""}).commit()
    (inner / "clone").write({"c": "", ".gitignore": "*.o\n", "c.o": ""}).git("init", "-q")
    home.write({".config/git/ignore": "global\n", ".gitconfig": "[core]\nautocrlf = true\nfileMode = false\n"})
    inner.write(dict.fromkeys(["new", "x.log", "local", "global", "d/.fanfold-tmp-1", "state/db"], ""))
    os.mkfifo(inner.root / "pipe")
    for _ in range(2):
        one = scanner(inner, exclude=[inner.root / "state"])
        tree = await one.start()
        assert [path for path in await paths(store, tree) if not path.startswith(".git")] == [
            *("clone/.gitignore", "clone/c", "clone/inner/i", "crlf", "module/m.log", "new", "tracked.log")
        ]
        assert await one.scan() == {}
    assert await store.read((await store.lookup(tree, ["crlf"]))["crlf"]) == b"a\r\n$Id$"
    (inner.root / "tracked.log").unlink()
    assert list(await one.scan()) == ["tracked.log"]
    inner.write(dict.fromkeys(["tracked.log", "module/new", "clone/c", "x.log", "state/db"], "2"))
    assert list(await one.scan()) == ["clone/c", "module/new", "tracked.log"]


async def test_a_folder_that_its_repository_ignores_is_a_plain_one(folder, store, scanner):
    inner = (folder.write({".gitignore": "*\n"}).commit() / "sub").write({"a": ""})
    assert await paths(store, await scanner(inner).start()) == ["a"]


async def test_quick_edits_of_the_same_size_and_time_are_seen(folder, scanner):
    one = scanner(folder.write({"a": "0"}))
    await one.start()
    for digit in "12345":
        os.utime(folder.write({"a": digit}).root / "a", (1, 1))
        assert list(await one.scan()) == ["a"]
    folder.write({"a": "5"})
    assert await one.scan() == {}


async def test_settled_files_are_not_read_again(folder, store, scanner, monkeypatch):
    folder.write({f"d{n % 7}/{n}": "old" for n in range(200)})
    await anyio.sleep(1.1)  # git compares whole seconds
    tree = await scanner(folder).start()
    read, original = [], objects._read
    monkeypatch.setattr(objects, "_read", lambda path, status: read.append(path) or original(path, status))
    later = scanner(folder)
    assert await later.start() == tree and await later.scan() == {} and read == []
    folder.write({"d0/0": "new"})
    assert list(await later.scan()) == ["d0/0"]
    for cache in (store.folder / "baselines").iterdir():
        cache.write_bytes(cache.read_bytes()[:-9])
    assert await scanner(folder).start() == await later.tree()


async def test_changing_the_rules_changes_no_file(folder, store, scanner):
    one = scanner(folder.write({".gitignore": ".env\n", ".env": "secret", "notes": "1"}))
    await anyio.sleep(0.02)  # a tick of the clock that stamps files
    await one.start()
    folder.write({".gitignore": "notes\n", "new": ""})
    assert list(await one.scan()) == [".gitignore", "new"]
    folder.write({".env": "2", "notes": "2"})
    assert [all(pair) for pair in (await one.scan()).values()] == [True, True]
    later = scanner(folder)
    assert await paths(store, await later.start()) == [".env", ".gitignore", "new"]
    folder.write({"notes": "3"})
    assert await later.scan() == {}


async def test_head_and_index(folder, scanner):
    one = scanner(folder.write({"a": "1"}))
    await one.start()
    assert one.git_state() == {HEAD: None, INDEX: None}
    for command, expected in [
        ("init -qb main", [HEAD, INDEX]),
        ("add a", [INDEX]),
        ("commit -qm one", [HEAD]),
        ("pack-refs --all", []),
        ("update-index --index-version 4", []),
        ("commit -q --allow-empty -m two", [HEAD]),
        ("checkout -qb other", [HEAD]),
    ]:
        folder.git(*command.split())
        assert list(await one.scan()) == expected, command


async def test_a_cancelled_scan_loses_nothing(folder, scanner):
    one = scanner(folder.write({"a": "1"}))
    await one.start()
    for step in range(12):
        folder.write({"a": f"step {step}"})
        changes = None
        with anyio.move_on_after(step / 1000):
            changes = await one.scan()
        assert list(changes or await one.scan()) == ["a"]


@pytest.mark.parametrize("seed", range(3))
async def test_random_edits_scan_patch_and_restore(folder, home, store, scanner, seed):
    chance = random.Random(seed)
    one = scanner(folder)
    tree = await one.start()
    for step in range(10):
        for _ in range(4):
            path = folder.root.joinpath(*chance.choices(["a", "b c", "\udcff"], k=chance.randint(1, 3)))
            for place in [*reversed(path.parents), path]:
                if place.is_symlink() or place.is_file():
                    place.unlink()
            shutil.rmtree(path, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            if (kind := chance.random()) < 0.2:
                path.symlink_to(home.root)
            elif kind < 0.8:
                path.write_bytes(chance.choice([b"", b"x\r\n", b"\0\1", b"\xe9\n", b"%d" % step]))
                path.chmod(chance.choice([0o644, 0o755]))
        changes, before, tree = await one.scan(), tree, await one.tree()
        assert changes == await store.diff(before, tree) and tree == await scanner(folder).start()
        after = {path: pair[1] for path, pair in changes.items()}
        assert after == {path: store.peek(folder.root, path) for path in changes} == await store.lookup(tree, changes)
        await store.restore(folder.root, {path: pair[0] for path, pair in changes.items()})
        assert await one.scan() == {path: pair[::-1] for path, pair in changes.items()}
        if any(pair[0] and pair[1] is None for pair in changes.values()):
            await store.restore(folder.root, after)  # git apply cannot swap a symlink for a folder
        elif changes:
            for place, _, _ in os.walk(folder.root, topdown=False):
                if place != str(folder.root) and not os.listdir(place):
                    os.rmdir(place)
            folder.git("apply", "--whitespace=nowarn", stdin=os.fsencode(await store.patch(changes)))
        assert await one.scan() == changes
    assert os.listdir(home.root) == []


async def test_restore_is_all_or_nothing(folder, home, store):
    root = folder.write({"a": "1", "d/b": "2", "e/f/g": "3"}).root
    old = {path: store.version(root, path) for path in ("a", "d/b")}
    shutil.rmtree(root / "d")
    (root / "d").symlink_to(home.write({"b": "theirs"}).root)
    folder.write({"a": "new"})
    assert await code(store.restore(root, old)) == "RestoreFailed"
    assert await code(store.restore(root, {"e/f/g": None, "x": store.peek(root, "a")})) == "SnapshotMissing"
    assert await code(store.restore(root, {"../home/b": None})) == "OutsideWorkspace"
    assert (root / "a").read_text() == "new" and (root / "e/f/g").exists()
    await store.restore(root, {"d/b": None, "e/f/g": None, HEAD: None})
    assert sorted(os.listdir(root)) == ["a", "d"] and (home.root / "b").read_text() == "theirs"


async def test_huge_files_get_a_version_but_no_copy(folder, store, scanner, monkeypatch):
    monkeypatch.setattr(objects, "KEPT_BYTES", 10)
    one = scanner(folder.write({"big": "x" * 11}))
    await one.start()
    folder.write({"big": "y" * 11, "small": "s\n"})
    changes = await one.scan()
    assert changes["big"][1] == store.version(folder.root, "big")
    assert await code(store.read(changes["big"][1])) == "SnapshotMissing"
    patch = await store.patch(changes)
    assert patch.startswith("# 'big'") and patch.endswith("+s\n")


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
async def test_unreadable_files_do_not_fail_a_scan(folder, store, scanner):
    root = folder.write({"a": "1", "d/b": "2"}).root
    (root / "a").chmod(0)
    (root / "d").chmod(0)
    try:
        assert await paths(store, await scanner(folder).start()) == ["a"]
    finally:
        (root / "d").chmod(0o700)


async def test_failures_have_codes(folder, store, scanner, monkeypatch):
    tree = await scanner(folder.write({"a": "1"})).start()
    (store.objects.folder / tree[:2] / tree[2:]).write_bytes(b"damaged")
    assert await code(store.lookup(tree, ["a"])) == await code(store.diff("0" * 40, tree)) == "SnapshotMissing"
    assert await code(scanner(folder, Limits(snapshot_seconds=0)).start()) == "SnapshotUnavailable"
    monkeypatch.setenv("PATH", str(folder.root))
    assert await code(scanner(folder).start()) == "SnapshotUnavailable"


async def test_only_abandoned_private_indexes_are_swept(folder, store, scanner, monkeypatch):
    monkeypatch.setattr(scratch, "_ABANDONED_SECONDS", -1)
    live = scanner(folder)
    await live.start()
    (store.folder / "scans/abandoned").mkdir()
    await scanner(folder).start()
    assert len(os.listdir(store.folder / "scans")) == 2 and await live.scan() == {}
