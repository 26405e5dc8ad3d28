"""What the cluster tests see of the nodes. A command there leaves a mark by writing to /tmp/mark-NAME."""

import os
from contextlib import suppress

import psutil

from project import eventually


def marks(cluster, name):
    """The workers, each as often as a line was added to that mark on it."""
    files = ((worker, worker.files / f"mark-{name}") for worker in cluster.workers)
    return [worker for worker, file in files if file.exists() for _ in file.read_text().splitlines()]


def leftovers(cluster):
    """The folders and processes of any run, on any node or here."""
    found = [str(folder) for worker in cluster.workers for folder in worker.files.glob("fanfold-*")]
    on_nodes = {process for worker in cluster.workers for process in worker.processes()}
    for process in cluster.processes():
        with suppress(psutil.Error):
            if process not in on_nodes and process.environ().get("FANFOLD_HOME") != os.environ["FANFOLD_HOME"]:
                continue  # It may be another test's.
            line = " ".join(process.cmdline())
            found += [line] * any(word in line for word in ("warden.py", "cluster.bridge", "ray::Actor", "sleep 9"))
    return found


def assert_nothing_is_left(cluster):
    with suppress(AssertionError):
        eventually(lambda: not leftovers(cluster), 30)
    assert leftovers(cluster) == []
