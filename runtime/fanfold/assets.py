"""Finds the built files that the package carries. In a source checkout it first brings them up to date."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from fanfold.contract.errors import FanfoldError


def path(name: str) -> Path:
    """One of the `NAMES` in stdlib_ts/bundles.py, such as `prelude.js`, `web.css` or `rg`."""
    folder = Path(__file__).parent / "_bundle"
    if builder := _builder():
        try:
            builder["build"](folder, [name])
        except (builder["BuildError"], OSError) as error:
            raise FanfoldError("BuildFailed", f"Could not build {name} in this checkout. {error}") from error
    return folder / name


@cache
def _builder() -> dict[str, Any] | None:
    home = Path(__file__).resolve().parent.parent
    script = home.parent / "stdlib_ts" / "bundles.py"
    if home.name != "runtime" or not script.is_file():
        return None
    # Not runpy, which swaps entries of sys.modules and sys.argv under other threads' feet.
    names: dict[str, Any] = {"__file__": str(script), "__name__": "bundles"}
    exec(compile(script.read_bytes(), script, "exec"), names)
    return names
