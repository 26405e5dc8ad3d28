"""Tells apart the files that git ignores: those that tools make and can make again, and those that may be work."""

from __future__ import annotations

import re
from collections.abc import Callable

_CACHES = re.compile(
    r"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff|dmypy)_cache|\.(?:hypothesis|cache|parcel-cache|turbo|vite(?:st|-temp)?)"
    r"|\.nyc_output|htmlcov|\.ipynb_checkpoints|\.eslintcache|\.coverage(?:\.[^/]*)?|\.DS_Store"
    r"|[^/]*\.(?:py[co]|tsbuildinfo))(?:/|\Z)"
)
_INSTALLED = re.compile(
    r"(?:^|/)(?:node_modules|bower_components|\.?venv|site-packages|__pypackages__|\.(?:tox|nox|eggs|yarn|pnpm-store)"
    r"|\.(?:gradle|bundle|terraform|pixi|direnv)|\.fanfold-env|\.pnp\.[^/]*|[^/]*\.(?:egg|dist)-info)(?:/|\Z)"
)
_OUTPUTS = re.compile(
    r"(?:^|/)(?:_?build|dist|out|target|obj|coverage|_site|\.(?:next|nuxt|svelte-kit|output)|cmake-build-[^/]*)/"
)
_PRODUCTS = re.compile(r"(?:\.(?:o|a|so|dylib|dll|exe|class|jar|whl|map|log|tmp|temp|bak|orig|rej|swp|pid|out)|~)\Z")
_SOURCES = re.compile(
    r"\.(?:pyi?|pyx|[cm]?[jt]sx?|vue|svelte|(?:ba|z)?sh|rb|go|rs|java|kts?|scala|swift|[ch](?:c|pp|xx)?|cs|php|pl|pm"
    r"|lua|exs?|erl|hs|ml|dart|r|jl|sql|proto|s?css)\Z",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(?:\.(?:ini|toml|cfg|conf|pth|ya?ml|env)|(?:config|package)[\w.]*\.json|(?:^|/)\.\w+rc[\w.]*)\Z"
)
_MANIFESTS = (
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts"),
    *("CMakeLists.txt", "Makefile", "meson.build", "conf.py"),
)
_COMPILED = ("ts", "tsx", "mts", "cts", "jsx", "coffee", "res", "pyx", "scss", "less", "y", "l")


def is_cache(path: str) -> bool:
    return _CACHES.search(path) is not None


def is_remade(path: str) -> bool:
    """Whether it is a cache, or something that a package manager installs."""
    return is_cache(path) or _INSTALLED.search(path) is not None


def is_output(path: str) -> bool:
    """Whether it is what builds and test runs usually leave."""
    return _OUTPUTS.search(path) is not None or is_product(path)


def is_product(path: str) -> bool:
    return _PRODUCTS.search(path) is not None


def is_in_build(path: str, is_recorded: Callable[[str], bool]) -> bool:
    """Whether it is in a build's folder at the top of a project. One of that name further down may be a package."""
    above = (path[: found.start()] for found in re.finditer(f"(?={_OUTPUTS.pattern})", path))
    return any(not folder or any(is_recorded(f"{folder}/{name}") for name in _MANIFESTS) for folder in above)


def is_code(path: str) -> bool:
    return _SOURCES.search(path) is not None


def is_settings(path: str) -> bool:
    return _SETTINGS.search(path) is not None and not is_output(path)


def is_source(path: str) -> bool:
    """Whether its name is that of a program's text, somewhere that no tool usually fills."""
    return is_code(path) and not is_remade(path) and not is_output(path)


def is_derived(path: str, is_recorded: Callable[[str], bool]) -> bool:
    """Whether a compiler is likely to have made it from the file beside it."""
    stem = re.sub(r"(?:\.d)?\.\w+\Z", "", path)
    return any(is_recorded(f"{stem}.{kind}") for kind in _COMPILED if f"{stem}.{kind}" != path)
