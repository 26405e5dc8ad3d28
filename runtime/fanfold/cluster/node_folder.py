"""The folder in which a node keeps all that it has of one run, and which does not outlast the run."""

from __future__ import annotations

import fcntl
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from fanfold.workspace import copies
from fanfold.workspace.environment import inherited

PREFIX = "fanfold-node-"
_NEW_SECONDS = 10
# It waits for the end of its input, which comes however the service dies, and gives the commands time to be ended.
_JANITOR = 'exec 3<&0; { read -r _ <&3; test -d "$1" && sleep 2 && chmod -R u+rwX "$1"; rm -rf "$1"; } &'


class NodeFolder:
    def __init__(self) -> None:
        _sweep()
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        theirs, self._lifeline = os.pipe()
        quiet = subprocess.DEVNULL
        argv = ["/bin/sh", "-c", _JANITOR, "fanfold", str(self.path)]
        subprocess.run(argv, stdin=theirs, stdout=quiet, stderr=quiet, env=inherited(), start_new_session=True)
        os.close(theirs)

    def remove(self) -> None:
        copies.delete(self.path)
        os.close(self._lifeline)
        os.close(self._lock)


def _sweep() -> None:
    """Removes those of runs during which the machine went down."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(descriptor)
                is_being_made = not os.listdir(descriptor) and time.time() - status.st_mtime < _NEW_SECONDS
                if status.st_uid == os.getuid() and not is_being_made:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    copies.delete(folder)
            finally:
                os.close(descriptor)
