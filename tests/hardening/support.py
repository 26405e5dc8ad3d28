"""Finds a test's own processes, and says how large its trials are."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

FULL_SIZE = bool(os.environ.get("FANFOLD_TEST_FULL_SIZE"))
full_size_only = pytest.mark.skipif(not FULL_SIZE, reason="slow: set FANFOLD_TEST_FULL_SIZE=1")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def children(pid):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(name))
    return found


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def started_by(pid, word):
    """The children of a process that have this in their command line."""
    found = []
    for child in children(pid):
        with suppress(OSError):
            if word.encode() in Path("/proc", str(child), "cmdline").read_bytes():
                found.append(child)
    return found


def is_running(pid):
    try:
        return Path("/proc", str(pid), "stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False


def resident_mib(pid):
    return int(Path("/proc", str(pid), "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
