"""The compiler as the rest of fanfold sees it: checks a script, and each workflow that it runs."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from fanfold.compiler import units
from fanfold.compiler.checker_replies import GaveUp, Mention, Reply
from fanfold.compiler.linking import Inner, linked
from fanfold.compiler.pool import Pool
from fanfold.compiler.source import lay_out, read_script
from fanfold.compiler.surroundings import SAVED, Surroundings
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import Refused
from fanfold.contract.limits import Limits
from fanfold.contract.program import Checked
from fanfold.contract.values import shorten

NO_WORKFLOW = 9028
_SCRIPT_PATH = re.compile(r"(?:(?<=}/)|(?<=['\"`]))[\w./~-]{1,300}\.m?js\b")


class Compiler:
    """Checks scripts, from any number of threads. What it returns may be shared between callers: do not change it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._pool = Pool(limits)

    def check(
        self,
        script: str | bytes,
        around: Surroundings | None = None,
        *,
        path: Path | None = None,
        folder: Path | None = None,
        snippet: bool = False,
    ) -> Checked:
        """Whatever is wrong with the script is a diagnostic. Raises `FanfoldError` only if no checker can run.

        Its imports start from `folder`, or else from that of its file at `path`, or else from the workspace.
        """
        try:
            source = read_script(script, self._limits.script_bytes)
        except Refused as refusal:
            return Checked("", refusal.diagnostics, None)
        around = around or Surroundings(Path.cwd(), self._limits)
        folder = folder or (path.parent if path else around.workspace)
        reply, files = units.check(self._pool, around, source, folder, path, snippet=snippet)
        build = _Build(self._pool, around, source, folder, list(reply.diagnostics), dict(files))
        if program := reply.program:
            build.follow(reply, "")
            program = linked(program, build.inners.values()) if build.inners else program
            program = replace(program, files=build.files, folder=around.name(folder))
        diagnostics = sorted(dict.fromkeys(build.diagnostics), key=lambda one: (one.file, one.line, one.column))
        has_error = any(one.severity == "error" for one in diagnostics)
        return Checked(source, diagnostics, None if has_error else program, build.files)

    def outline(self, source: str) -> Reply:
        """The `imports` of a decoded script, and whether it `returns` at its top level."""
        try:
            return self._pool.ask({"outline": lay_out(source).body})
        except GaveUp as error:
            raise Refused("CheckFailed", str(error)) from None

    def close(self) -> None:
        """Ends every checker. Checks that are under way raise `FanfoldError`."""
        self._pool.close()


@dataclass
class _Build:
    """Gathers the workflows that a script runs. `_source` and `_folder` are the script's."""

    _pool: Pool
    _around: Surroundings
    _source: str
    _folder: Path
    diagnostics: list[Diagnostic]
    files: dict[str, str]
    inners: dict[Path, Inner] = field(default_factory=dict)

    def follow(self, reply: Reply, file: str) -> None:
        """`reply` is on the workflow in `file`."""
        assert reply.program
        for mention in reply.workflows:
            if mention.name is None and mention.path is None:
                self._add_all(self.files.get(file, self._source))
                continue
            try:
                inner = self._add(self._find(mention), is_needed=True)
            except Refused as refused:
                # In Claude Code that throws where it is reached, and scripts catch it.
                is_fatal, where = reply.program.dialect == "fanfold", (mention.line, mention.column)
                problem = Diagnostic(NO_WORKFLOW, "error" if is_fatal else "warning", *where, refused.message)
                self.diagnostics.append(replace(problem, file=mention.file or file))
            else:
                if inner and mention.path is not None:
                    inner.paths.add(mention.path.removeprefix("./"))
                elif inner:
                    inner.names.add(mention.name or "")

    def _find(self, mention: Mention) -> Path:
        if mention.path is not None:
            return Path(os.path.normpath(self._around.workspace / os.path.expanduser(mention.path.replace("\0", ""))))
        beside = (path for path, names in self._around.workflows_in(self._folder) if mention.name in names)
        if found := self._around.named(mention.name or "") or list(beside):
            return found[0]
        advice = "Save it with `fanfold save`, or check the name with `fanfold saved`."
        if os.path.isfile(self._folder / f"{mention.name}.ts"):
            advice = f"To run {mention.name}.ts, which is beside the script, name it {mention.name}{SAVED}."
        raise Refused("NotFound", f"No workflow is saved as {shorten(mention.name or '', 100)!r}. {advice}")

    def _add_all(self, source: str) -> None:
        """For one that only the run will tell: the sound ones in this dialect that are saved, near or spelled out."""
        around = self._around
        below = (inner for folder in around.saved for inner in sorted(folder.glob("*/")))
        spelled = (around.workspace / os.path.expanduser(text) for text in _SCRIPT_PATH.findall(source))
        folders = dict.fromkeys([*around.saved, self._folder, *below, *(path.parent for path in spelled)])
        for path, names in (found for folder in folders for found in around.workflows_in(folder)):
            if not path.name.endswith(SAVED) and (inner := self._add(path, is_needed=False)):
                inner.names.update(names)
                inner.paths.update((str(path), self._around.name(path)))

    def _add(self, path: Path, *, is_needed: bool) -> Inner | None:
        """None if it has an error. Raises Refused."""
        if inner := self.inners.get(path):
            return inner
        file, source = self._around.name(path), self._around.read(path)
        reply, imported = units.check(self._pool, self._around, source, path.parent, path)
        if reply.program or is_needed:
            self.files |= {file: source} | imported
        if is_needed:
            self.diagnostics += [replace(problem, file=problem.file or file) for problem in reply.diagnostics]
        if reply.program is None:
            return None
        inner = self.inners[path] = Inner(file, _stem(path), reply.program)
        self.follow(reply, file)
        return inner


def _stem(path: Path) -> str:
    return path.name.removesuffix(SAVED) if path.name.endswith(SAVED) else path.stem
