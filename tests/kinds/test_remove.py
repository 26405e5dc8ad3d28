"""`files.remove`."""

import json
import os

import anyio
import pytest

import fanfold
from amend.support import live, stored, unchecked
from fanfold.host import control
from fanfold.workspace.snapshots.objects import KEPT_BYTES

REMOVE = 'await files.remove("old"); return files.exists("old");'


def outcome(project, path, **options):
    return project.run(f'return files.remove({json.dumps(path)}).then(() => "ok", (e) => e.code);', **options).result


@pytest.mark.parametrize("path", ["a/b.txt", "./a/../a/b.txt", "a b/ü*.txt", "ignored/x", "absolute"])
def test_it_removes_one_file_and_undo_brings_it_back(project, path):
    project.commit({"a/b.txt": "b\n", "a b/ü*.txt": "u\n", "a b/üx.txt": "x\n", ".gitignore": "ignored\n"})
    project.write({"ignored/x": b"\0\xff", "absolute": "here\n"})
    real = os.path.normpath(path)
    before = (project.dir / real).read_bytes()
    run = project.run(f"await files.remove({json.dumps(str(project.dir / path) if path == 'absolute' else path)});")
    assert not (project.dir / real).exists() and (project.dir / real).parent.is_dir()
    assert anyio.run(control.undo, stored(project, run)) == [real]
    assert (project.dir / real).read_bytes() == before


@pytest.mark.parametrize("target", ["file", "folder", "nowhere", "../outside", "link"])
def test_a_symlink_goes_and_what_it_leads_to_stays(project, target):
    project.write({"file": "kept", "folder/file": "kept", "../outside": "kept"})
    (link := project.dir / "link").symlink_to(target)
    run = project.run('await files.remove("link");')
    assert run.status == "completed" and not link.is_symlink()
    assert {project.read(path) for path in ("file", "folder/file", "../outside")} == {"kept"}
    anyio.run(control.undo, stored(project, run))
    assert os.readlink(link) == target


@pytest.mark.parametrize("path", ["missing", "missing/inner", "file/inner"])
def test_what_is_not_there_is_no_error(project, path):
    project.write({"file": "kept"})
    assert outcome(project, path) == "ok" and project.read("file") == "kept"


REFUSED = {
    "../outside": "OutsideWorkspace",
    "out/outside": "OutsideWorkspace",
    "out/far-link": "OutsideWorkspace",
    ".git/HEAD": "InvalidArgument",
    "file/": "InvalidArgument",
    "file/.": "InvalidArgument",
    "out/.": "OutsideWorkspace",
    ".": "InvalidArgument",
    "": "InvalidArgument",
    "a\0b": "InvalidArgument",
}


@pytest.mark.parametrize("dry_run", [False, True])
def test_paths_that_it_may_not_touch(project, dry_run):
    project.commit({"file": "kept"})
    project.write({"../outside": "kept"})
    (project.dir / "out").symlink_to("..")
    (project.base / "far-link").symlink_to(project.dir / "file")
    assert {path: outcome(project, path, dry_run=dry_run) for path in REFUSED} == REFUSED
    assert project.read("../outside") == project.read("../far-link") == "kept" and project.read(".git/HEAD")


def test_it_keeps_what_undo_could_not_bring_back(project):
    project.write({"folder/file": "kept", "huge": ""})
    os.truncate(project.dir / "huge", KEPT_BYTES + 1)
    os.mkfifo(project.dir / "pipe")
    assert {outcome(project, path) for path in (".", "folder", "huge", "pipe")} == {"InvalidArgument"}
    assert sorted(path.name for path in project.dir.iterdir()) == ["folder", "huge", "pipe"]
    assert "`undo` could not bring it back" in project.run('await files.remove("huge");').error.message


@pytest.mark.parametrize("mode", [0o600, 0o750])
def test_undo_brings_back_its_permissions(project, mode):
    project.write({"old": "a secret\n"})
    (project.dir / "old").chmod(mode)
    anyio.run(control.undo, stored(project, project.run(REMOVE)))
    assert (project.dir / "old").stat().st_mode & 0o777 == mode


def test_approval_says_so_however_the_script_reaches_it(project):
    for script in (REMOVE, 'await Promise.all(["old"].map(files.remove));', 'const { remove } = files; remove("old");'):
        with pytest.raises(fanfold.Refused, match="removes them"):
            project.run(script, approve=lambda request: False)


def test_an_amend_reuses_it_until_the_file_is_back_as_it_was(project):
    project.commit({"old": "one\n"})
    first = project.run(REMOVE)
    assert first.result is False and live(project.amend(first)) == []
    project.git("checkout", "old")
    again = project.amend(first)
    assert live(again, "remove") == ["old"] and not (project.dir / "old").exists()


def test_an_amend_spares_a_new_file_of_that_name_and_says_so(project):
    project.commit({"old": "one\n"})
    first = project.run(REMOVE)
    project.write({"old": "the user's own\n"})
    again = project.amend(first)
    assert (again.result, unchecked(again), project.read("old")) == (True, ["old"], "the user's own\n")


def test_a_new_removal_outdates_what_saw_the_file(project):
    project.commit({"old": "one\n", "other": "two\n"})
    look = 'return [await files.glob("*"), await files.read("other")];'
    again = project.amend(project.run(look), 'await files.remove("old");' + look)
    assert again.result == [["other"], "two\n"] and live(again) == ["*", "old"]
