"""Asks git which paths may differ from a baseline, through a private repository that holds only an index."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from fanfold.contract.errors import FanfoldError
from fanfold.workspace import children, files, repository
from fanfold.workspace.scratch import Scratch

if TYPE_CHECKING:
    from collections.abc import Sequence

    from fanfold.workspace.repository import Repository
    from fanfold.workspace.snapshots.baseline import Baseline

_SETTINGS = (
    *("core.bare=false", "core.fileMode=true", "core.symlinks=true", "core.trustCtime=true", "core.checkStat=default"),
    *("core.ignoreStat=false", "core.preloadIndex=true", "core.untrackedCache=false", "core.sparseCheckout=false"),
    "core.precomposeUnicode=false",
)

STALE = ("diff-files", "-z", "--name-only", "--relative", "--no-renames", "--ignore-submodules=dirty")
UNKNOWN = ("ls-files", "-z", "--others", "--exclude-standard")
IGNORED = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
LEFT_OUT = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


class Lister:
    """`rules` is the repository whose ignore rules apply. `excluded` are folders within the root."""

    def __init__(
        self, scans: Path, root: Path, rules: Repository | None, excludes_file: str | None, excluded: Sequence[str]
    ) -> None:
        self.prefix = rules.prefix if rules else ""
        self._root = root
        self._indexed: Baseline | None = None
        self._scratch = Scratch(scans)
        self._folder = self._scratch.folder
        repository.make_stand_in(self._folder)
        config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
        top = rules.top if rules else root
        self.rule_files = [top / excludes_file if excludes_file else config / "git/ignore"]
        """The files outside the root whose rules apply in it."""
        if rules:
            (self._folder / "info/exclude").symlink_to(rules.common_dir / "info/exclude")
            self.rule_files.append(rules.common_dir / "info/exclude")
            self.rule_files += [folder / ".gitignore" for folder in root.parents if folder.is_relative_to(top)]
        self._env = {"GIT_DIR": str(self._folder), "GIT_WORK_TREE": str(top)}
        self._settings = children.settings(
            *_SETTINGS, f"core.excludesFile={self.rule_files[0]}", f"core.ignoreCase={_ignores_case(root)}"
        )
        anchored = (repository.rule_for(self.prefix + path) for path in excluded)
        self._excludes = [f"--exclude={pattern}" for pattern in (f"{files.TEMP_PREFIX}*", *anchored)]

    async def ask(self, baseline: Baseline, *questions: tuple[str, ...]) -> list[list[str]]:
        """The paths that answer each question. Asked side by side, STALE and UNKNOWN beat one `git status`."""
        if baseline is not self._indexed:
            self._indexed = None
            await run_sync(baseline.write_index, self._folder / "index", self.prefix)
            self._indexed = baseline
        results: dict[tuple[str, ...], children.Exit] = {}

        async def put(question: tuple[str, ...]) -> None:
            extra = self._excludes if question[0] == "ls-files" else []
            try:
                results[question] = await children.git(self._root, *self._settings, *question, *extra, env=self._env)
            except OSError as error:
                results[question] = children.Exit(1, b"", str(error))

        async with anyio.create_task_group() as tasks:
            for question in questions:
                tasks.start_soon(put, question)
        for done in results.values():
            if done.code:
                raise FanfoldError("SnapshotUnavailable", f"git could not scan {self._root}: {done.complaint}")
        return [results[question].paths for question in questions]

    def close(self) -> None:
        self._scratch.close()


def _ignores_case(root: Path) -> bool:
    try:
        return root.name.swapcase() != root.name and root.samefile(root.with_name(root.name.swapcase()))
    except OSError:
        return False
