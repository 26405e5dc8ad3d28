"""Reads, writes and removes single files, and keeps every path inside the workspace."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from fanfold.contract.errors import CallFailed
from fanfold.contract.limits import size

TEMP_PREFIX = ".fanfold-tmp-"
_LONGEST_PATH = 4096


def resolve(root: Path, path: str) -> tuple[Path, str]:
    """The real path, symlinks resolved, and its workspace-relative form (`.` for the root). It need not exist."""
    relative = _relative(str(root), path)
    return root / relative, relative


def exists(root: Path, path: str) -> bool:
    """Whether a file or folder is there."""
    top = str(root)
    found = _walk(top, path) if len(path) <= _LONGEST_PATH else False
    return os.path.exists(f"{top}/{_relative(top, path)}") if found is None else found


def read_bytes(root: Path, path: str, cap: int) -> bytes:
    real, _ = resolve(root, path)
    try:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        descriptor = os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(descriptor)
            _require_file(path, status.st_mode)
            if status.st_size > cap:
                raise _too_large(path, status.st_size, cap)
            with open(descriptor, "rb", closefd=False) as file:
                data = file.read(status.st_size + 1)
                if len(data) > status.st_size:
                    data += file.read(cap + 1 - len(data))
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        raise CallFailed("NotFound", f"There is no file {path!r} in the workspace. Check the path.") from None
    except OSError as error:
        raise CallFailed("InvalidArgument", f"Cannot read {path!r}: {error.strerror}.") from None
    if len(data) > cap:
        raise _too_large(path, len(data), cap)
    return data


def read_text(root: Path, path: str, cap: int) -> str:
    return as_text(path, read_bytes(root, path, cap))


def as_text(path: str, data: bytes) -> str:
    """A file's text with its line endings as they are. A leading byte order mark is not part of the text."""
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        why = "it is UTF-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else f"see byte {error.start}"
        message = f"{path!r} is not UTF-8 text ({why}). Convert it, or read it with a command such as iconv or base64."
        raise CallFailed("NotText", message) from None


def write_bytes(root: Path, path: str, data: bytes, cap: int) -> None:
    """Replace the file in one step, keeping its mode, and create its folders."""
    real, relative = resolve(root, path)
    _require_changeable(path, relative)
    if len(data) > cap:
        raise CallFailed(
            "WorldReadCapExceeded",
            f"The content for {path!r} is {size(len(data))}, over the limit of {size(cap)} (file_bytes). "
            "Split it into several files, or have a command write it.",
        )
    try:
        try:
            mode = real.stat().st_mode
        except FileNotFoundError:
            mode = None
            real.parent.mkdir(parents=True, exist_ok=True)
        if mode is not None:
            _require_writable_file(path, real, mode)
        replace(real, data, None if mode is None else stat.S_IMODE(mode))
    except OSError as error:
        raise CallFailed("InvalidArgument", f"Cannot write {path!r}: {error.strerror}.") from None


def resolve_for_removal(root: Path, path: str) -> str:
    """The workspace-relative path, with the symlinks that lead to it resolved, but not itself if it is one."""
    folder, name = os.path.split(path)
    is_link = os.path.islink(root / path)
    relative = os.path.normpath(f"{resolve(root, folder or '.')[1]}/{name}") if is_link else resolve(root, path)[1]
    _require_changeable(path, relative)
    if name == "." or (not is_link and os.path.isdir(root / relative)):
        raise CallFailed("InvalidArgument", f"{path!r} names a folder. Remove its files one by one, or run rm -r.")
    return relative


def permissions(root: Path, path: str) -> int | None:
    """Of a regular file."""
    with suppress(OSError):
        if stat.S_ISREG(mode := (root / path).lstat().st_mode):
            return stat.S_IMODE(mode)
    return None


def remove(root: Path, path: str, cap: int) -> None:
    """Remove a file or a symlink, if there is one. A file of over `cap` bytes, or that cannot be read, must stay."""
    try:
        status = (real := root / path).lstat()
        if not stat.S_ISLNK(status.st_mode):
            _require_writable_file(path, real, status.st_mode)
            if status.st_size > cap or not os.access(real, os.R_OK):
                why = f"is over {size(cap)}" if status.st_size > cap else "cannot be read"
                advice = "If you are sure, remove it with a command such as rm."
                raise CallFailed("InvalidArgument", f"{path!r} {why}, so `undo` could not bring it back. {advice}")
        real.unlink()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise CallFailed("InvalidArgument", f"Cannot remove {path!r}: {error.strerror}.") from None


def replace(target: str | Path, data: bytes, mode: int | None = None, *, new_mode: int = 0o666) -> None:
    """Put `data` at `target` atomically, with exactly `mode`, or else with `new_mode` less the umask."""
    temporary = temporary_beside(target)
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, new_mode if mode is None else 0o600)
    try:
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            if mode is not None:
                os.fchmod(descriptor, mode)
        finally:
            os.close(descriptor)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def temporary_beside(target: str | Path) -> str:
    return f"{os.path.dirname(target)}/{TEMP_PREFIX}{os.urandom(8).hex()}"


class RealFolders:
    """Tells whether paths are reached through real folders alone, and remembers each folder's answer."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._known = {"": True}

    def lead_to(self, path: str) -> bool:
        folder = path.rpartition("/")[0]
        known = self._known.get(folder)
        if known is None:
            full = f"{self._root}/{folder}"
            known = self._known[folder] = self.lead_to(folder) and os.path.isdir(full) and not os.path.islink(full)
        return known


def _walk(top: str, path: str) -> bool | None:
    """Whether a plain relative path exists. None if it takes a full resolution to say."""
    names = path.split("/")
    if len(path) > _LONGEST_PATH or "" in names or "." in names or ".." in names or "\0" in path:
        return None
    try:
        os.fsencode(path)
        for name in names:
            top = f"{top}/{name}"
            if stat.S_ISLNK(os.lstat(top).st_mode):
                return None
    except OSError:
        return False
    except ValueError:
        return None
    return True


def _relative(top: str, path: str) -> str:
    if _walk(top, path) is not None:
        return path
    if len(path) > _LONGEST_PATH:
        message = f"The path {path[:60]!r}… has {len(path):,} characters. Give a file's path, not its contents."
        raise CallFailed("InvalidArgument", message)
    if not path:
        raise CallFailed("InvalidArgument", "The path is empty. Give one relative to the workspace.")
    try:
        os.fsencode(path)
        if "\0" in path:
            raise ValueError(path)
        # realpath gives up at a symlink loop and tidies the rest as text, which can leave a live link in it.
        real = os.path.realpath(os.path.join(top, path))
        if os.path.realpath(real) != real:
            raise CallFailed("InvalidArgument", f"{path!r} leads through a loop of symlinks. Fix the links.")
    except ValueError:
        raise CallFailed("InvalidArgument", f"{path!r} holds a character that no file name can.") from None
    if real == top:
        return "."
    inside = top.rstrip("/") + "/"
    if not real.startswith(inside):
        raise CallFailed(
            "OutsideWorkspace",
            f"{path!r} leads outside the workspace {top}. Use a path inside it, or reach the file with a command.",
        )
    return real[len(inside) :]


def _require_changeable(path: str, relative: str) -> None:
    if ".git" in relative.casefold().split("/"):
        raise CallFailed("InvalidArgument", f"{path!r} is inside .git, which only git may change. Run git instead.")
    if path.endswith("/"):
        raise CallFailed("InvalidArgument", f"{path!r} names a folder. Give the path of a file.")


def _require_writable_file(path: str, real: Path, mode: int) -> None:
    _require_file(path, mode)
    if not os.access(real, os.W_OK):
        raise CallFailed("InvalidArgument", f"{path!r} is read-only. Make it writable first.")


def _require_file(path: str, mode: int) -> None:
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a pipe, socket or device"
        raise CallFailed("InvalidArgument", f"{path!r} is {kind}. Give the path of a file.")


def _too_large(path: str, count: int, cap: int) -> CallFailed:
    return CallFailed(
        "WorldReadCapExceeded",
        f"{path!r} is {size(count)}, over the limit of {size(cap)} (file_bytes). "
        "Search it with grep, or read a part of it with a command such as head or tail.",
    )
