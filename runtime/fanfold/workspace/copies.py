"""Makes and removes the folders of worktrees. Each is a git repository of its own, so the user's is never involved."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from anyio.to_thread import run_sync

from fanfold.contract.changes import Version
from fanfold.contract.errors import CallFailed, FanfoldError
from fanfold.workspace import children, repository
from fanfold.workspace.snapshots import Store
from fanfold.workspace.snapshots.trees import EMPTY

_FIXED_DATE = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")
_CONFIG = "[user]\n\tname = fanfold\n\temail = fanfold@localhost\n[commit]\n\tgpgSign = false\n[gc]\n\tauto = 0\n"
# Snapshots hold a file's bytes as they are, so any conversion would make it look changed.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


async def listing(store: Store, tree: str) -> dict[str, Version]:
    return {path: version for path, (_, version) in (await store.diff(EMPTY, tree)).items()}


async def build(
    folder: Path, store: Store, base: str, contents: Mapping[str, Version], workspace: Path, links: Sequence[str]
) -> None:
    """The folder appears whole or not at all. Its one commit is the tree `base`, so `git diff` shows the work."""
    with _explained():
        draft = await _fresh_draft(folder)
        await _fill(draft, store, contents, workspace)
        await _git(draft, "init", "-q", "--template=", "--object-format=sha1")
        (info := draft / ".git/info").mkdir(exist_ok=True)
        _append(draft / ".git/objects/info/alternates", f"{store.objects.folder}\n")
        _append(draft / ".git/config", _CONFIG)
        _append(info / "attributes", _ATTRIBUTES)
        _append(info / "exclude", "".join(f"{rule}\n" for rule in await _outer_rules(workspace)))
        message = "The workspace, as this worktree found it"
        await _git(draft, "reset", "-q", await _git(draft, "commit-tree", "--no-gpg-sign", "-m", message, base))
        for link in links:
            _append(info / "exclude", "/" + re.sub(r"([\\*?\[ ])", r"\\\1", link) + "\n")
            (draft / link).parent.mkdir(parents=True, exist_ok=True)
            (draft / link).symlink_to(workspace / link)
        draft.rename(folder)


async def _fill(draft: Path, store: Store, contents: Mapping[str, Version], workspace: Path) -> None:
    try:
        await store.restore(draft, contents)
    except FanfoldError:  # The store keeps no bytes of a huge file, so those come from the workspace.
        huge = await run_sync(lambda: [p for p, v in contents.items() if v and store.objects.contents(v) is None])
        await store.restore(draft, {path: contents[path] for path in contents.keys() - set(huge)})
        for path in huge:
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            await run_sync(shutil.copy2, workspace / path, draft / path)


async def _outer_rules(workspace: Path) -> list[str]:
    """The ignore rules that hold in the workspace but are written outside it, weakest first."""
    found = await repository.locate(workspace)
    if found is None or await repository.disowns(found):
        return []
    excludes = (await children.git(workspace, "config", "--local", "--path", "core.excludesFile")).line
    sources = [(found.top, found.top / excludes), (found.top, found.common_dir / "info/exclude")]
    sources += [(up, up / ".gitignore") for up in reversed(workspace.parents) if up.is_relative_to(found.top)]
    rules = []
    for folder, source in sources:
        with suppress(OSError):
            for rule in re.split("\r?\n", os.fsdecode(source.read_bytes()).removeprefix("\ufeff")):
                rules += _lowered(rule, workspace.relative_to(folder).parts)
    return rules


def _lowered(rule: str, steps: Sequence[str]) -> list[str]:
    """An ignore rule, as it must be written in a folder that is these steps further down."""
    sign, pattern = ("!", rule[1:]) if rule.startswith("!") else ("", rule)
    if rule.startswith("#") or "/" not in pattern.rstrip("/ "):
        return [rule]

    def rests(names: Sequence[str], steps: Sequence[str]) -> Iterator[str]:
        if not steps:
            yield "/".join(names)
        elif names and names[0] == "**":
            yield from rests(names, steps[1:])
            yield from rests(names[1:], steps)
        elif names and fnmatchcase(steps[0], names[0]):
            yield from rests(names[1:], steps[1:])

    return [f"{sign}/{rest}" for rest in rests(pattern.removeprefix("/").split("/"), steps) if rest]


async def is_ignored(workspace: Path, path: str) -> bool:
    """Whether the workspace's ignore rules cover a path that exists. A plain folder's .gitignore files count."""
    question, asked = ("check-ignore", "-z", "--stdin", "--no-index"), os.fsencode(f"./{path}\0")
    if (found := await repository.locate(workspace)) and not await repository.disowns(found):
        return (await children.git(workspace, *question, stdin=asked)).code == 0
    with tempfile.TemporaryDirectory(prefix="fanfold-") as stand_in:
        repository.make_stand_in(Path(stand_in))
        env = {"GIT_DIR": stand_in, "GIT_WORK_TREE": str(workspace)}
        return (await children.git(workspace, *question, env=env, stdin=asked)).code == 0


async def duplicate(source: Path, folder: Path) -> None:
    """Copies a worktree with all that git ignores in it, such as what a reused command installed."""

    def special(parent: str, names: list[str]) -> list[str]:
        kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        return [name for name in names if stat.S_IFMT(os.lstat(f"{parent}/{name}").st_mode) not in kinds]

    with _explained():
        draft = await _fresh_draft(folder)
        await run_sync(lambda: shutil.copytree(source, draft, symlinks=True, ignore=special, dirs_exist_ok=True))
        draft.rename(folder)


async def holds_ignored(folder: Path, links: Sequence[str]) -> bool:
    """Whether it has files that no snapshot records."""
    found = await children.git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    # A folder that holds nothing but a link is listed too.
    return any(all(not f"{link}/".startswith(f"{path.rstrip('/')}/") for link in links) for path in found.paths)


async def remove(folder: Path) -> None:
    """A crash part of the way through must not leave what looks like a worktree with files deleted."""
    draft = _draft_of(folder)
    await run_sync(delete, draft)
    with suppress(FileNotFoundError):
        folder.rename(draft)
    await run_sync(delete, draft)


def delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Some tools leave folders read-only.
        for parent, inner, _ in os.walk(folder):
            for name in inner:
                if not os.path.islink(path := f"{parent}/{name}"):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Make room in the state folder, or make that file readable or ignored."
        raise CallFailed("GitFailed", f"The worktree could not be copied: {str(error)[:500]}. {advice}") from None


def _append(path: Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(os.fsencode(text))


def _draft_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.draft")


async def _fresh_draft(folder: Path) -> Path:
    await remove(folder)
    for parent in (folder.parent.parent, folder.parent):
        parent.mkdir(0o700, parents=True, exist_ok=True)
    (draft := _draft_of(folder)).mkdir()
    return draft


async def _git(folder: Path, *words: str) -> str:
    done = await children.git(folder, *words, env=_FIXED_DATE)
    if done.code:
        raise CallFailed("GitFailed", f"git could not set up the worktree: {done.complaint}")
    return done.line
