"""The compiler as the rest of fanfold sees it: a cache and a small pool of checkers behind one method."""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from dataclasses import replace
from typing import Any

from fanfold.compiler.arguments import type_of_args
from fanfold.compiler.checker import Checker
from fanfold.compiler.checker_replies import Died, GaveUp, Reply
from fanfold.compiler.header import parse_header
from fanfold.compiler.source import MALFORMED, decode, lay_out
from fanfold.contract.diagnostics import Diagnostic
from fanfold.contract.errors import FanfoldError, Refused
from fanfold.contract.limits import MIB, Limits, size
from fanfold.contract.program import Checked, Program

_CHECKERS = 4
_IDLE_BYTES = 256 * MIB
_CACHED_SCRIPTS = 32
_CACHED_CHARACTERS = 4 * MIB


class Compiler:
    """Checks scripts, from any number of threads. What it returns may be shared between callers: do not change it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(_CHECKERS)
        self._idle: list[Checker] = []
        self._busy: set[Checker] = set()
        self._closed = False
        self._cache: OrderedDict[tuple[str, bool], Checked] = OrderedDict()

    def check(self, script: str | bytes, *, snippet: bool = False) -> Checked:
        """Whatever is wrong with the script is a diagnostic. Raises `FanfoldError` only if no checker can run."""
        limit = self._limits.script_bytes
        try:
            # The limit is on the decoded text, so that it does not depend on how the file was saved.
            source = decode(script) if len(script) <= 8 * limit + 4 else None
        except Refused as refusal:
            return Checked("", refusal.diagnostics, None)
        if source is None or len(source.encode()) > limit:
            advice = "Keep data in files and read it with files.read, or split the script."
            return _failed("", f"The script is over {size(limit)} (the limit script_bytes). {advice}")
        key = (source, snippet)
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        try:
            checked = self._compile(source, snippet)
        except GaveUp as error:  # not cached: a busy machine may be the cause
            return _failed(source, str(error))
        with self._lock:
            self._cache[key] = checked
            while len(self._cache) > _CACHED_SCRIPTS or sum(len(text) for text, _ in self._cache) > _CACHED_CHARACTERS:
                self._cache.popitem(last=False)
        return checked

    def close(self) -> None:
        """Ends every checker. Checks that are under way raise `FanfoldError`."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
            for checker in self._busy:
                checker.kill()
        for checker in idle:
            checker.close()

    def _compile(self, source: str, snippet: bool) -> Checked:
        layout = lay_out(source)
        header, diagnostics = parse_header(layout)
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            return Checked(source, diagnostics, None)
        body = layout.body
        if not body.strip():
            return _failed(source, 'The script is empty. Write its code, such as `return await files.glob("*");`.')
        args_type = type_of_args(header) if layout.dialect == "workflow" else None
        reply = self._ask({"body": body, "argsType": args_type, "snippet": snippet})
        diagnostics += reply.diagnostics
        program = replace(reply.program, header=header) if reply.program else None
        if program and (bad := _bad_patterns(program)):
            diagnostics, program = diagnostics + bad, None
        return Checked(source, sorted(dict.fromkeys(diagnostics), key=lambda each: (each.line, each.column)), program)

    def _ask(self, request: dict[str, Any]) -> Reply:
        with self._slots:
            try:
                return self._ask_one(request, fresh=False)
            except Died:
                return self._ask_one(request, fresh=True)

    def _ask_one(self, request: dict[str, Any], *, fresh: bool) -> Reply:
        with self._lock:
            if self._closed:
                raise FanfoldError("Cancelled", "The compiler has been closed.")
            checker = self._idle.pop() if self._idle and not fresh else None
        checker = checker or Checker(self._limits)
        keep = False
        try:
            with self._lock:
                self._busy.add(checker)
                if self._closed:
                    checker.kill()
            reply = checker.compile(request)
            # What a large script left behind must not count against the next one.
            keep = checker.memory() < min(_IDLE_BYTES, self._limits.check_memory_bytes // 2)
            return reply
        finally:
            with self._lock:
                self._busy.discard(checker)
                if keep := keep and not self._closed and len(self._idle) < _CHECKERS:
                    self._idle.append(checker)
            if not keep:
                checker.close()


def _failed(source: str, message: str) -> Checked:
    return Checked(source, [Diagnostic(MALFORMED, "error", 1, 1, message)], None)


def _bad_patterns(program: Program) -> list[Diagnostic]:
    """Only the validator knows which regular expressions it takes, and a run should not be the first to find out."""
    diagnostics = []
    for index, schema in enumerate(program.schemas):
        if '"pattern": "' not in json.dumps(schema):
            continue
        import jsonschema_rs  # here, since it is slow to import and seldom needed

        try:
            jsonschema_rs.Draft202012Validator(schema)
        except ValueError as error:
            line, column, _ = next(site for site in program.sites if site[2] == index)
            message = f"A @pattern in the result type is not valid: {str(error).splitlines()[0]}. Correct the pattern."
            diagnostics.append(Diagnostic(9002, "error", line, column, message))
    return diagnostics
