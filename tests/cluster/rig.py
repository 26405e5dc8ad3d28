"""A real Ray cluster on one machine, whose nodes share no files and cannot reach the network.

It starts only under this file's command, which runs another in namespaces of its own:

    python tests/cluster/rig.py python -m pytest -m cluster
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

TESTS = Path(__file__).resolve().parents[1]
if __name__ == "__main__":
    sys.path[0] = str(TESTS)

from cluster.rig_namespace import MARKER, NO_TOKEN, QUIET, enter, inside, make_home, why_not  # noqa: E402

__all__ = ["Cluster", "Node", "enter", "inside", "why_not"]

START_SECONDS, END_SECONDS = 120, 20
LAUNCH = f"import sys; sys.path[0] = {str(TESTS)!r}; from cluster.rig_node import main; del sys.path[0]; main()"
NO_IDLE_WORKERS = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
XDG = {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}


class Cluster:
    """A head with no CPUs, and workers. `memory` is the bytes that each worker offers to Ray's scheduler.

    No node sees /tmp or the paths in `hide`. `env` is added to each node's environment, `system_config` holds Ray's
    settings for the whole cluster, and `token` turns on authentication.
    """

    def __init__(self, workers=2, *, cpus=2, memory=None, hide=(), env=None, token=None, system_config=None):
        if not inside():
            raise RuntimeError("Ray would reach for the network. Run this as: python tests/cluster/rig.py COMMAND...")
        self.env = QUIET | ({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token} if token else NO_TOKEN)
        self.workers = []
        self.head = self.address = None
        self._count, self._cpus, self._memory = workers, cpus, memory
        self._hide = [Path(path).resolve() for path in hide]
        self._node_env = self.env | (env or {})
        self._system_config = NO_IDLE_WORKERS | (system_config or {})

    def __enter__(self):
        for path in self._hide:
            if not path.exists():
                path.mkdir(parents=True)  # What does not exist cannot be covered.
        self._root = Path(tempfile.mkdtemp(prefix="", dir=os.environ[MARKER]))
        port = _free_port()
        self.address = f"127.0.0.1:{port}"
        options = ["--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false"]
        options.append(f"--system-config={json.dumps(self._system_config)}")
        if find_spec("grpc"):  # Then the head also serves Ray Client, by default on a fixed port.
            options.append(f"--ray-client-server-port={_free_port()}")
        try:
            # A driver prefers the head's raylet to any other on its machine, and finds its socket in this folder.
            self.head = Node(self._root / "head", "127.0.0.1", options, self._hide, self._node_env, self._root / "ray")
            nodes = [self.head, *(self._new_worker() for _ in range(self._count))]
            for node in nodes:
                node._spawn()
            _join([self.head])
            _join(self.workers)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for node in filter(None, [*self.workers, self.head]):
            node._close()
        shutil.rmtree(self._root, ignore_errors=True)

    def add_worker(self, *, cpus=None, memory=None, env=None):
        """Starts one more worker, and returns it once it has joined."""
        worker = self._new_worker(cpus, memory, env)
        worker.start()
        return worker

    def kill_head(self):
        self.head.kill(everything=True)

    @staticmethod
    def processes():
        """All that runs in the pid namespace, this process and other clusters included."""
        return [process for process in psutil.process_iter() if _runs(process)]

    def _new_worker(self, cpus=None, memory=None, env=None):
        number = len(self.workers) + 1
        options = [f"--address={self.address}", f"--num-cpus={self._cpus if cpus is None else cpus}"]
        if memory := memory or self._memory:
            options.append(f"--memory={memory}")
        env = self._node_env | (env or {})
        self.workers.append(Node(self._root / f"worker{number}", f"127.0.0.{number + 1}", options, self._hide, env))
        return self.workers[-1]


class Node:
    """One machine. `files` is what it sees as /tmp, and holds its home, `home`. `id` is Ray's, new at each start."""

    def __init__(self, files, ip, options, hide, env, shared=None):
        self.files, self.home, self.ip = files, make_home(files / "home"), ip
        self.log = files.with_suffix(".log")
        self.ray_files = shared or files / "ray"
        self.ray_files.mkdir()
        self.id = self._process = None
        self._namespaces = []  # Held open, so that the kernel cannot give their numbers to another node.
        self._plan = {
            "binds": {"/tmp": str(files), **{str(path): str(path) for path in [*_software(), shared] if path}},
            "hide": ["/var/tmp", "/dev/shm", *map(str, hide)],
        }
        self._options = [
            *("--block", "--disable-usage-stats", "--object-store-memory=200000000"),
            *(f"--node-ip-address={ip}", f"--temp-dir={shared or '/tmp/ray'}"),
            # Nodes share the network, so none may have a fixed port.
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
            *options,
        ]
        self._env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "LANG": "C.UTF-8",
            "HOME": "/tmp/home",
            "TMPDIR": "/tmp",
            **{f"XDG_{kind}_HOME": f"/tmp/home/{folder}" for kind, folder in XDG.items()},
            MARKER: os.environ[MARKER],
            **env,
        }
        if self._env["HOME"] != "/tmp/home":
            raise ValueError("A node's HOME holds the file that keeps Ray from cloud metadata addresses.")

    @property
    def pid(self):
        """That of `ray start`."""
        return self._process.pid

    @property
    def pids(self):
        """Those of Ray's own processes: `ray start`, what it started, and the raylet's agents and workers."""
        return [process.pid for process in self._ray_processes()]

    def processes(self):
        """All that runs on the node, with what its actors started and what survived a kill."""
        ours = {os.fstat(namespace).st_ino for namespace in self._namespaces}
        found = {}
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if process.pid not in found and os.stat(f"/proc/{process.pid}/ns/mnt").st_ino in ours:
                    found |= {each.pid: each for each in [process, *process.children(recursive=True)]}
        return [process for process in found.values() if _runs(process)]

    def start(self):
        """Starts the node on the files that it had, and waits until it has joined."""
        self._spawn()
        _join([self])

    def kill(self, everything=False):
        """Kills Ray's processes, before any can clean up. `everything` adds what actors started, as a power cut."""
        find = self.processes if everything else self._ray_processes
        doomed = {}
        while new := [process for process in find() if process.pid not in doomed]:
            for process in new:
                doomed[process.pid] = process
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
        # Children first: the kernel hangs up on a whole group that is orphaned while one member is stopped.
        for process in reversed(doomed.values()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if not _until(lambda: not any(map(_runs, doomed.values())), END_SECONDS):
            raise TimeoutError(f"{self.files.name} outlived SIGKILL")
        if self._process:
            self._process.stdin.close()
            self._process.wait()

    def _ray_processes(self):
        if not self._process or self._process.poll() is not None:
            return []
        launcher = psutil.Process(self.pid)
        children = launcher.children()
        found = [launcher, *children]
        for child in children:
            with suppress(psutil.NoSuchProcess):
                found += child.children()
        return [process for process in found if _runs(process)]

    def _spawn(self):
        """Lets the launcher import Ray, which it can do while the head starts."""
        if self._process and self._process.poll() is None:
            raise RuntimeError(f"{self.files.name} is already running")
        self._joined_file.unlink(missing_ok=True)
        command = ["unshare", "-m", sys.executable, "-c", LAUNCH, json.dumps(self._plan), "start", *self._options]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command, env=self._env, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0, start_new_session=True
            )
        path, ours = f"/proc/{self.pid}/ns/mnt", os.readlink("/proc/self/ns/mnt")
        with suppress(FileNotFoundError):  # It has ended already, which joining reports.
            if _until(lambda: os.readlink(path) != ours, START_SECONDS):
                self._namespaces.append(os.open(path, os.O_RDONLY))

    @property
    def _joined_file(self):
        """`ray start` writes it once the head lists the node."""
        return self.ray_files / "ray_current_cluster"

    def _wait(self):
        _until(lambda: self._joined_file.exists() or self._process.poll() is not None, START_SECONDS)
        raylets = [process for process in self._ray_processes() if process.name() == "raylet"]
        if not (raylets and self._joined_file.exists()):
            raise RuntimeError(f"{self.files.name} did not join:\n{self.log.read_text(errors='replace')}")
        self.id = next(word for word in raylets[0].cmdline() if word.startswith("--node_id=")).partition("=")[2]

    def _close(self):
        self.kill(everything=True)
        while self._namespaces:
            os.close(self._namespaces.pop())


def _join(nodes):
    for node in nodes:
        with suppress(BrokenPipeError):
            node._process.stdin.write(b"\n")
    for node in nodes:
        node._wait()


def _software():
    """What a node must see even under a covered folder: Python, its packages, fanfold and the tests."""
    paths = [Path(sys.prefix), Path(sys.base_prefix), TESTS.parent, Path(find_spec("fanfold").origin).parent]
    return {*paths, *(path.resolve() for path in paths)}


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


if __name__ == "__main__":
    sys.exit(enter(sys.argv[1:]) if sys.argv[1:] else __doc__)
