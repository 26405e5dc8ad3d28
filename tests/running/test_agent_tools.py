"""An agent's file and shell tools, as the model sees them."""

import base64

import pytest

from fake_claude import tool
from fanfold.workspace.confinement import can_confine
from running.stand_in import Reply

needs_landlock = pytest.mark.skipif(not can_confine(), reason="the kernel cannot confine a shell")


@pytest.fixture
def use(claude, result):
    def use(*calls, tools="full", limits=None):
        claude.play(Reply(*calls), "done")
        result(f'await agent("a", {{ tools: "{tools}" }}).ask("Work.");', limits, sdk=True)
        return claude.results()

    return use


def test_read_numbers_lines_however_the_file_was_saved(project, use):
    text = "één\r\ntwo\r\n"
    saved = {"crlf": text, "bom": text.encode("utf-8-sig"), "le": text.encode("utf-16"), "bare": "één\ntwo"}
    project.write(saved | {"be": ("\ufeff" + text).encode("utf-16-be"), "latin": b"caf\xe9", "empty": ""})
    *same, latin, empty = use(*(tool("read", path=name) for name in (*saved, "be", "latin", "empty")))
    assert same == ["1\téén\n2\ttwo"] * 5 and latin == "1\tcaf\ufffd" and "0 lines" in empty


def test_long_output_is_bounded_and_says_so(project, use):
    project.write({"long": "a line of text\n" * 1500, "wide": "x" * 50_000})
    project.write({f"many/{'n' * 60}{i}": "" for i in range(100)})
    whole, part, wide, names, hits, shell = outputs = use(
        tool("read", path="long"),
        tool("read", path="long", offset=1499, limit=5),
        tool("read", path="wide"),
        tool("glob", pattern="many/*"),
        tool("grep", pattern="line", glob="long"),
        tool("bash", command="cat long; echo last >&2; exit 7"),
        limits={"tool_output_bytes": 3000},
    )
    assert all(len(output) < 3300 for output in outputs)
    assert f"offset {len(whole.splitlines())}" in whole and part == "1499\ta line of text\n1500\ta line of text"
    assert "50,000 characters" in wide and "more are left out" in names and "more are left out" in hits
    assert "bytes are left out" in shell and shell.endswith("last\n[exit code 7]")


def test_images_are_known_by_their_bytes(project, use):
    images = {"png": b"\x89PNG\r\n\x1a\n\0", "jpeg": b"\xff\xd8\xff\0", "gif": b"GIF89a\0", "webp": b"RIFF\0\0\0\0WEBP"}
    project.write(images | {"huge": images["png"] + bytes(4_000_000), "blob": b"\0\1\2"})
    *shown, huge, blob = use(*(tool("read", path=name) for name in (*images, "huge", "blob")))
    assert [(b["source"]["media_type"], base64.b64decode(b["source"]["data"])) for [b] in shown] == [
        (f"image/{kind}", content) for kind, content in images.items()
    ]
    assert "smaller copy" in huge and "neither text nor an image" in blob


def test_edit_keeps_the_encoding_and_the_line_endings(project, use):
    encodings = ("utf-8", "utf-8-sig", "utf-16")
    cases = {
        f"{name}": ("a\r\nb\r\nc\r\n".encode(name), "a\nb", "é\nx\ny", "é\r\nx\r\ny\r\nc\r\n".encode(name))
        for name in encodings
    }
    cases |= {
        "one line": (b"a\r\nb\r\n", "a", "a\nz", b"a\r\nz\r\nb\r\n"),
        "from a line's end": (b"a\r\nb\r\nc\r\n", "\nb", "", b"a\r\nc\r\n"),
        "mostly lf": (b"a\nb\nc\r\n", "a", "a\nz", b"a\nz\nb\nc\r\n"),
        "mostly crlf": (b"a\r\nb\r\nc\nd", "c\nd", "e\nf", b"a\r\nb\r\ne\nf"),
        "latin": (b"caf\xe9 au lait", "lait", "$& \\1", b"caf\xe9 au $& \\1"),
    }
    project.write({name: case[0] for name, case in cases.items()})
    use(*(tool("edit", path=name, old=old, new=new) for name, (_, old, new, _) in cases.items()))
    assert {name: (project.dir / name).read_bytes() for name in cases} == {n: case[3] for n, case in cases.items()}


def test_a_mistake_is_explained_to_the_agent_and_changes_nothing(project, use):
    project.write({"twice": "ab ab"})
    (project.base / "private").write_text("mine")
    (project.dir / "link").symlink_to(project.base / "private")
    mistakes = [
        (tool("edit", path="twice", old="ab", new="c"), "2 times"),
        (tool("edit", path="twice", old="zz", new="c"), "does not occur"),
        (tool("edit", path="twice", old="", new="c"), "does not occur"),
        (tool("edit", path="absent", old="a", new="c"), "no file"),
        (tool("read", path="."), "a folder"),
        (tool("read", path="link"), "outside the workspace"),
        (tool("write", path="link", content=""), "outside the workspace"),
        (tool("write", path="../private", content=""), "outside the workspace"),
        (tool("write", path="twice"), "`content` must be a string"),
        (tool("read", path="twice", offset="2"), "`offset` must be a whole number"),
        (tool("grep", pattern="("), "("),
        (tool("glob", pattern="../*"), "workspace"),
        (tool("bash", command="echo \0"), "NUL"),
        (tool("paint", colour="red"), "no tool 'paint'"),
    ]
    for output, (_, words) in zip(use(*(call for call, _ in mistakes)), mistakes, strict=True):
        assert output.startswith("!") and words in output
    assert project.read("twice") == "ab ab" and (project.base / "private").read_text() == "mine"


def test_paths_may_be_absolute_and_folders_are_made(project, use):
    assert use(
        tool("write", path=f"{project.dir}/new/deep/a.txt", content="hit\r\n"),
        tool("glob", pattern=f"{project.dir}/**/*.txt"),
        tool("grep", pattern="hit", glob=f"{project.dir}/new/**"),
        tool("grep", pattern="miss", glob=None),
    )[1:] == ["new/deep/a.txt", "new/deep/a.txt:1:hit", "(nothing found)"]


def test_the_shell_has_no_input_no_credentials_and_a_time_limit(project, use, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-dummy")
    plain, slow = use(
        tool("bash", command='cat; echo "[$ANTHROPIC_API_KEY] $PWD"'),
        tool("bash", command="echo started; sleep 600", timeout_seconds=1),
    )
    assert plain == f"[] {project.dir}\n[exit code 0]"
    assert slow.startswith("!") and "timeout_seconds" in slow and "timeoutMs" not in slow


@needs_landlock
@pytest.mark.parametrize(("tools", "made"), [("full", ["inside"]), ("readonly", [])])
def test_the_shell_writes_only_where_its_persona_allows(project, use, tools, made):
    [output] = use(tool("bash", command="touch inside ../outside; echo ok > $TMPDIR/t; cat $TMPDIR/t"), tools=tools)
    assert output.endswith("ok\n[exit code 0]")
    assert [path.name for path in project.dir.iterdir()] == made and not (project.base / "outside").exists()


@pytest.mark.parametrize(("tools", "reads"), [("readonly", True), ("none", False)])
def test_tools_that_were_not_offered_do_not_run(project, use, tools, reads):
    project.write({"a": "1"})
    read, write = use(tool("read", path="a"), tool("write", path="a", content="2"), tools=tools)
    assert (read == "1\t1") == reads and write.startswith("!You have no tool") and project.read("a") == "1"
