"""A Python function as scripts and agents call it: with one JSON object, for one JSON value."""

from __future__ import annotations

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, update_wrapper
from typing import Any, Generic, Literal, ParamSpec, TypeAlias, TypeVar, overload

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from anyio.to_thread import run_sync

from fanfold.contract.errors import CallFailed, Halt
from fanfold.contract.limits import Limits, size
from fanfold.contract.values import json_size, parse_json, shorten

P = ParamSpec("P")
R = TypeVar("R")
Effect: TypeAlias = Literal["read", "write"]
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")
_EXACT = 2**53


class Function(Generic[P, R]):
    """What `function` gives. Python code calls it as it would the function itself."""

    def __init__(self, wrapped: Callable[P, R], effect: Effect, name: str | None) -> None:
        from fanfold.embedding.signatures import Signature  # Here, since most runs have no need of pydantic.

        if not callable(wrapped):
            raise TypeError(f"`functions` takes functions, and was given {shorten(repr(wrapped), 80)}.")
        if effect not in ("read", "write"):
            raise ValueError(f'`effect` must be "read" or "write", not {effect!r}.')
        inner = wrapped.func if isinstance(wrapped, partial) else wrapped
        update_wrapper(self, inner, updated=())
        self.name = name or str(getattr(inner, "__name__", ""))
        if not _NAME.fullmatch(self.name):
            advice = "Give it one of up to 48 ASCII letters, digits and underscores: fanfold.function(f, name=...)."
            raise ValueError(f"A script cannot call a function by the name {self.name!r}. {advice}")
        self.wrapped, self.acts = wrapped, effect == "write"
        self.description = inspect.getdoc(inner) or ""
        self.signature = Signature(self.name, wrapped)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.wrapped(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Function[..., R]:
        if instance is None or not inspect.isfunction(self.wrapped):
            return self
        return Function(self.wrapped.__get__(instance, owner), "write" if self.acts else "read", self.name)

    def bind(self, given: dict[str, Any], limits: Limits) -> Callable[[], Any]:
        """Raises CallFailed."""
        if (length := json_size(given)) > limits.result_bytes:
            over = f"come to {size(length)}, over {size(limits.result_bytes)} (result_bytes)"
            raise CallFailed("InvalidArgument", f"The arguments of {self.name} {over}. Pass the path of a file.")
        try:
            args, kwargs = self.signature.arguments(given)
        except ValueError as error:
            raise CallFailed("InvalidArgument", f"The arguments of {self.name} do not fit: {error}.") from None
        return partial(self.wrapped, *args, **kwargs)

    async def run(self, bound: Callable[[], Any], limits: Limits) -> Any:
        """Raises CallFailed or Halt."""
        in_thread = not inspect.iscoroutinefunction(bound)
        with anyio.move_on_after(limits.function_seconds):
            try:
                if not in_thread:
                    value = bound()
                else:  # No thread can be ended, so it is left behind at a stop.
                    value = await run_sync(bound, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
                in_thread = False
                value = await value if inspect.isawaitable(value) else value
            except BaseException as error:
                if not isinstance(error, Exception | SystemExit):
                    if isinstance(error, KeyboardInterrupt | GeneratorExit) or _is_task_cancelled():
                        raise
                    await checkpoint_if_cancelled()
                raise CallFailed("FunctionFailed", f"{self.name} raised {shorten(_worded(error), 4000)}") from error
            return self._as_json(value, limits)
        late = f"{self.name} took over {limits.function_seconds:g} s (function_seconds)."
        if in_thread and self.acts:  # It could write over whatever came next.
            advice = "Its thread cannot be ended, and may still take effect. When it is over, resume the run."
            raise Halt("needs-answer", f"{late} {advice}")
        raise CallFailed("Timeout", late)

    def _as_json(self, value: Any, limits: Limits) -> Any:
        try:
            result = parse_json(text := self.signature.result(value))
            json.loads(text, parse_int=_check_exact)
        except ValueError as error:
            what = f"{self.name} has run, but what it returned cannot be used: {error}."
            raise CallFailed("ValidationFailed", f"{what} Correct the function or its annotation.") from None
        if (length := json_size(result)) > limits.result_bytes:
            over = f"{size(length)}, over {size(limits.result_bytes)} (result_bytes)"
            raise CallFailed("WorldReadCapExceeded", f"{self.name} has run, but returned {over}. Have it return less.")
        return result


def _is_task_cancelled() -> bool:
    with suppress(RuntimeError):  # On trio.
        return bool((task := asyncio.current_task()) and task.cancelling())
    return False


def _worded(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_worded, error.exceptions))
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _check_exact(digits: str) -> None:
    if abs(int(digits)) > _EXACT:
        raise ValueError(f"a script's numbers cannot hold {shorten(digits, 40)} exactly, so it must be a string")


@overload
def function(f: Callable[P, R], /, *, effect: Effect = "write", name: str | None = None) -> Function[P, R]: ...
@overload
def function(*, effect: Effect = "write", name: str | None = None) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(f: Callable[..., Any] | None = None, /, *, effect: Effect = "write", name: str | None = None) -> Any:
    """Says more of one of a Runtime's `functions`. With no `f`, it is a decorator.

    With `effect="read"` it needs no approval, runs in a dry run, and is called again by an amend.
    """
    if f is None:
        return partial(function, effect=effect, name=name)
    if isinstance(f, Function):
        return Function(f.wrapped, effect, name or f.name)
    return Function(f, effect, name)


Functions: TypeAlias = dict[str, Function[..., Any]]


def by_name(given: Iterable[Callable[..., Any]]) -> Functions:
    """Raises TypeError or ValueError."""
    if callable(given) or isinstance(given, str | dict):
        raise TypeError("`functions` must be a list of functions.")
    found: Functions = {}
    for one in (f if isinstance(f, Function) else Function(f, "write", None) for f in given):
        if found.setdefault(one.name, one) is not one:
            raise ValueError(f"Two functions are named {one.name}. Rename one: fanfold.function(f, name=...).")
    return found
