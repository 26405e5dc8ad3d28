"""`--functions FILE`."""

from __future__ import annotations

import ctypes
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType

from fanfold.contract.errors import Refused
from fanfold.contract.values import shorten
from fanfold.embedding.python_functions import Function, Functions, by_name


@contextmanager
def off_stdout() -> Iterator[None]:
    """Sends to stderr all that is printed, by child processes and C code too."""
    _flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush()
        os.dup2(kept, 1)
        os.close(kept)


def _flush() -> None:
    sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)


@cache
def load(file: str) -> Functions:
    """Runs the file. Gives its list `functions`, or else all that it defines with no leading underscore."""
    path = Path(file).expanduser().absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise Refused("NotFound", f"--functions {file} cannot be read: {error.strerror}. Check the path.") from error
    module = ModuleType(path.stem if path.stem not in sys.modules else f"{path.stem}_functions")
    module.__file__, sys.modules[module.__name__] = str(path), module
    sys.path.append(str(path.parent))
    try:
        with off_stdout():
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        found = by_name(_listed(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        advice = "Correct it, and try again."
        if isinstance(error, ImportError):
            advice = f"It runs in fanfold's own Python, {sys.executable}, so install what it needs there."
        what = shorten(f"{type(error).__name__}: {error}", 1000).removesuffix(".")
        raise Refused("InvalidArgument", f"--functions {file} failed{where}: {what}. {advice}") from error
    if not found:
        raise Refused(
            "InvalidArgument", f"--functions {file} defines no function. Define one, or list it in `functions`."
        )
    return found


def _is_function(value: object) -> bool:
    """Also under a decorator that gives an object, as `functools.cache` does."""
    is_wrapper = callable(value) and callable(inspect.getattr_static(value, "__wrapped__", None))
    return inspect.isfunction(value) or (is_wrapper and not isinstance(value, Function | type))


def _listed(module: ModuleType) -> list[Callable[..., object]]:
    names = vars(module)
    if lists := [names[key] for key in ("functions", "FUNCTIONS") if isinstance(names.get(key), list | tuple)]:
        return list(lists[0])
    public = [value for name, value in names.items() if not name.startswith("_")]
    marked = list(dict.fromkeys(value for value in public if isinstance(value, Function)))
    plain = (value for value in public if _is_function(value) and value.__module__ == module.__name__)
    return [*marked, *(value for value in dict.fromkeys(plain) if all(one.wrapped is not value for one in marked))]
