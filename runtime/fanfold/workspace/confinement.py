"""Says where a confined command may write and read, as Landlock rulesets that the warden applies.

These leave the network, modes and times alone, and before Linux 6.2 also `truncate`.
"""

from __future__ import annotations

import os
import shutil
import stat
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_MAKE_DEVICE = 1 << 6 | 1 << 11
_REFER = 1 << 13  # from ABI 2
_TRUNCATE = 1 << 14  # from ABI 3
_REACH_SOCKETS = 1 << 16  # from ABI 9
_SCOPE_SOCKETS, _SCOPE_SIGNALS = 1 << 0, 1 << 1  # from ABI 6

_DEVICES = ("null", "zero", "full", "random", "urandom")
_TERMINALS = ("tty", "ptmx", "pts")


def can_confine(*, moves: bool = False) -> bool:
    """With `moves`, in a way that lets files move between folders, as `git mv` needs. ABI 1 forbids every such move."""
    return _abi() > moves


def holds() -> set[str]:
    """What this kernel's Landlock can keep a sealed command from."""
    abi = _abi()
    return {name for name, first in (("writes", 2), ("truncation", 3), ("signals", 6), ("sockets", 9)) if abi >= first}


def ruleset(writable: Sequence[Path], *, may_signal: bool = True, sealed: bool = False) -> int:
    """A descriptor for the rule "write only beneath these". Missing folders are made, since a rule needs one.

    A `sealed` command also reaches no terminal, and no local socket but its own.
    """
    abi = _abi()
    handled = _WRITE_FILE | _REMOVE_AND_MAKE | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
    handled |= _REACH_SOCKETS if sealed and abi >= 9 else 0
    for_files = handled & (_WRITE_FILE | _TRUNCATE)
    for path in writable:
        with suppress(OSError):
            path.mkdir(parents=True)
    grants = [(f"/dev/{device}", for_files, for_files) for device in (*_DEVICES, *(() if sealed else _TERMINALS))]
    grants += [(str(path), handled & ~_MAKE_DEVICE, for_files) for path in writable]
    scopes = (0 if may_signal else _SCOPE_SIGNALS) | (_SCOPE_SOCKETS if sealed else 0)
    return _rules(handled, grants, scopes if abi >= 6 else 0)


def restrict(rules: int) -> None:
    """Holds this process, which must have given up new privileges, to a ruleset."""
    _syscall(_RESTRICT_SELF, rules, 0)


def hiding(folder: Path, but: Sequence[Path]) -> int:
    """A descriptor for the rule "read no file beneath `folder`, but for these". It takes `can_confine(moves=True)`.

    Landlock can only grant, so this grants all that now lies beside the way to `folder`.
    """
    readable = list(map(str, but))
    for step in (folder, *folder.parents[:-1]):
        with suppress(OSError), os.scandir(step.parent) as beside:
            readable += [entry.path for entry in beside if entry.name != step.name and not entry.is_symlink()]
    return _rules(_READ_FILE | _REFER, [("/", _REFER, 0), *((path, _READ_FILE, _READ_FILE) for path in readable)])


def _rules(handled: int, grants: Sequence[tuple[str, int, int]], scopes: int = 0) -> int:
    attributes = struct.pack("=QQQ", handled, 0, scopes)  # An older kernel takes this if the last two are 0.
    rules = _syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for grant in grants:
            _allow(rules, *grant)
    except BaseException:
        os.close(rules)
        raise
    return rules


def package_caches() -> list[Path]:
    """The download and build caches that exist, or whose package manager is installed."""
    import platformdirs

    home = Path.home()

    def place(variable: str, default: Path) -> Path:
        return Path(value) if os.path.isabs(value := os.environ.get(variable, "")) else default

    xdg = place("XDG_CACHE_HOME", home / ".cache")
    cache = home / "Library/Caches" if sys.platform == "darwin" else xdg
    data = place("XDG_DATA_HOME", home / ".local/share")
    cargo, gradle = place("CARGO_HOME", home / ".cargo"), place("GRADLE_USER_HOME", home / ".gradle")
    go = Path(str(place("GOPATH", home / "go")).split(os.pathsep)[0])
    by_program = {
        "npm": [place("npm_config_cache", place("NPM_CONFIG_CACHE", home / ".npm")), cache / "node-gyp"],
        "pnpm": [data / "pnpm/store", cache / "pnpm"],
        "yarn": [place("YARN_CACHE_FOLDER", cache / "yarn"), home / ".yarn/berry/cache"],
        "bun": [home / ".bun/install/cache"],
        "deno": [place("DENO_DIR", cache / "deno")],
        "pip": [place("PIP_CACHE_DIR", cache / "pip")],
        "uv": [place("UV_CACHE_DIR", xdg / "uv")],
        "poetry": [cache / "pypoetry/cache", cache / "pypoetry/artifacts"],
        "cargo": [cargo / "registry", cargo / "git"],
        "go": [place("GOCACHE", cache / "go-build"), place("GOMODCACHE", go / "pkg/mod"), go / "pkg/sumdb"],
        "gradle": [gradle / name for name in ("caches", "daemon", "native", "wrapper", ".tmp")],
        "mvn": [home / ".m2/repository"],
        "dotnet": [place("NUGET_PACKAGES", home / ".nuget/packages")],
        "composer": [place("COMPOSER_CACHE_DIR", cache / "composer")],
        "ccache": [place("CCACHE_DIR", cache / "ccache")],
    }
    found = [path for name, paths in by_program.items() for path in paths if path.exists() or shutil.which(name)]
    locks = (cargo / name for name in (".package-cache", ".package-cache-mutate", ".global-cache"))
    found += [path for path in locks if path.exists()]
    state = place("FANFOLD_HOME", platformdirs.user_state_path("fanfold")).resolve()
    guarded = [state, *(Path(path).resolve() for path in (str(home), sys.prefix, *os.get_exec_path()))]
    return [
        path
        for path in dict.fromkeys(path.resolve() for path in found)
        if not path.is_relative_to(state) and not any(other.is_relative_to(path) for other in guarded)
    ]


def _allow(rules: int, path: str, for_folders: int, for_files: int) -> None:
    try:
        target = os.open(path, getattr(os, "O_PATH", os.O_RDONLY))
    except OSError:
        return
    try:
        rights = for_folders if stat.S_ISDIR(os.fstat(target).st_mode) else for_files
        _syscall(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)


def _abi() -> int:
    try:
        return _syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def _syscall(*arguments: int | bytes) -> int:
    import ctypes

    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
