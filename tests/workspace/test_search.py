import os

import pytest

from fanfold import assets
from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import Limits
from fanfold.workspace import search

pytestmark = pytest.mark.anyio
LIMITS = Limits()
VISIBLE = ["-", "-x y\n.md", ".dot/a.md", "a.md", "src/a.ts", "src/deep/b.md", "\udcff.md"]
HIDDEN = [".env", "dist/a.js", "node_modules/p/dist/i.js", "out/a.js", "src/x.log"]


@pytest.fixture(params=["repository", "plain", "subfolder", "disowned"])
def project(request, folder):
    if request.param != "plain":
        folder.write({".gitignore": "*\n"} if request.param == "disowned" else {}).commit()
    if request.param in ("subfolder", "disowned"):
        folder /= "sub"
    folder.write({".gitignore": ".env\ndist\nnode_modules/\nout/*\n*.log\n", ".ignore": "*.md\n"})
    return folder.write(dict.fromkeys(VISIBLE + HIDDEN, "no\nhit\n"))


async def test_globs_skip_what_git_ignores_unless_they_name_it(project):
    for pattern, expected in {
        "**": sorted([*VISIBLE, ".gitignore", ".ignore"]),
        "*.md": ["-x y\n.md", "a.md", "\udcff.md"],
        "./src/**": ["src/a.ts", "src/deep/b.md"],
        "**/*.js": [],
        "{dist,out,src}/*.[jt]s": ["dist/a.js", "out/a.js", "src/a.ts"],
        "node_modules/p/**": ["node_modules/p/dist/i.js"],
        "{.env,src/x.log,absent}": [".env", "src/x.log"],
        ".git/*": [],
        "src": [],
    }.items():
        assert await search.glob(project.root, pattern, LIMITS) == expected, pattern


@pytest.mark.parametrize("glob", [None, "*.md", "src/*", "dist/**", ".env", "!*.md"])
async def test_only_gives_the_full_searchs_results(folder, glob):
    folder.write({".gitignore": ".env\ndist\n*.log\n"} | dict.fromkeys(VISIBLE + HIDDEN, "no\nhit\n"))
    only = {"-", "a.md", "src/a.ts", "src/x.log", "dist/a.js", ".env", "gone.md", ".git/HEAD"}
    full = await search.grep(folder.root, "hit", glob, LIMITS)
    assert full and await search.grep(folder.root, "hit", glob, LIMITS, only=only) == [
        m for m in full if m["path"] in only
    ]
    paths = await search.glob(folder.root, glob or "**", LIMITS)
    assert await search.glob(folder.root, glob or "**", LIMITS, only=only) == [p for p in paths if p in only]


async def test_tracked_files_and_nested_repositories_are_searched(folder):
    (folder / "module").write({"src/m": "", ".gitignore": "*.o\n", "m.o": ""}).commit()
    folder.write({"kept.log": "", "gone": ""}).commit().write({".gitignore": "*.log\n", "new.log": ""})
    (folder / "clone").write({"c": ""}).commit()
    (folder.root / "gone").unlink()
    assert await search.glob(folder.root, "**/[!.]*", LIMITS) == ["clone/c", "kept.log", "module/src/m"]
    for pattern in ("module/src/*", "module/**/m*"):
        assert await search.glob(folder.root, pattern, LIMITS) == ["module/src/m"]


async def test_grep_reads_text_as_people_save_it(folder, home, monkeypatch):
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(home.write({"rg": "--ignore-case", "s": "-hit"}).root / "rg"))
    folder.write({"crlf": "-HIT\r\n-hit\r\n", "bom": "\ufeff-hit", "latin": b"\xe9-hit\n", "\udcff": "-hit"})
    folder.write({"binary": b"-hit\n" * 30_000 + b"\0"})
    (folder.root / "link").symlink_to(home.root / "s")
    (folder.root / "out").symlink_to(home.root)
    os.mkfifo(folder.root / "pipe")
    found = await search.grep(folder.root, "-hit$", None, Limits(grep_matches=50_000))
    assert [tuple(match.values()) for match in found] == [
        *(("bom", 1, "-hit"), ("crlf", 2, "-hit"), ("latin", 1, "\ufffd-hit"), ("\udcff", 1, "-hit"))
    ]
    assert await search.grep(folder.root, "hit", "{link,pipe,out/s,out/*}", LIMITS) == []
    assert await search.glob(folder.root, "{link,pipe,out/s,out/*}", LIMITS) == []


async def test_caps_and_bad_patterns(folder):
    root = folder.write({"a": "hit\n" * 3, "b": "", "c": ""}).root
    assert len(await search.grep(root, "hit", None, Limits(grep_matches=3))) == 3
    assert len(await search.glob(root, "*", Limits(glob_paths=3))) == 3
    for call, code, word in [
        (search.glob(root, "*", Limits(glob_paths=2)), "WorldReadCapExceeded", "glob_paths"),
        (search.grep(root, "hit", None, Limits(grep_matches=2)), "WorldReadCapExceeded", "grep_matches"),
        (search.grep(root, "hit", None, Limits(grep_bytes=8)), "WorldReadCapExceeded", "grep_bytes"),
        (search.grep(root, "(", "nothing", LIMITS), "InvalidArgument", "unclosed"),
        (search.grep(root, "\0", None, LIMITS), "InvalidArgument", "NUL"),
        (search.glob(root, "{a,..}/*", LIMITS), "OutsideWorkspace", ".."),
        (search.glob(root, f"{root}/*.md", LIMITS), "InvalidArgument", "'*.md'"),
    ]:
        with pytest.raises(CallFailed) as caught:
            await call
        assert caught.value.code == code and word in caught.value.message


async def test_search_works_without_git(folder, home, monkeypatch):
    folder.write({".gitignore": "*.log\n", "d/a": "hit", "b.log": "hit"})
    (home.root / "rg").symlink_to(assets.path("rg"))
    monkeypatch.setenv("PATH", str(home.root))
    assert await search.grep(folder.root, "hit", None, LIMITS) == [{"path": "d/a", "line": 1, "text": "hit"}]
