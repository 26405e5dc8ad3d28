"""The namespaces in which Ray may run: only loopback, no route, no resolver, and processes that end together.

This file is also their first process. It sets them up, runs a command, and reaps orphans until that command ends.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

MARKER = "CLUSTER_RIG"  # Names the folder for all that the rig writes.
QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Otherwise Ray probes a public address to learn its own.
    "RAY_USE_TLS": "0",  # Making a certificate probes it too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1/",  # A head reports even that reporting is off.
}
NO_TOKEN = {"RAY_AUTH_MODE": "disabled"}  # Ray asks for one by default.
SIOCSIFFLAGS, IFF_UP, MS_BIND, MS_REC, PR_SET_PDEATHSIG = 0x8914, 1, 0x1000, 0x4000, 1


def why_not():
    """The reason that this system cannot make the namespaces, or nothing."""
    if sys.platform != "linux":
        return "only Linux has network namespaces"
    try:
        done = subprocess.run([*_unshare(), "true"], capture_output=True, text=True)
    except FileNotFoundError:
        return "unshare is not installed"
    return (done.stderr.strip() or "unshare failed") if done.returncode else ""


def inside():
    """Whether this process is in the namespaces, by what the kernel says as well as by the marker."""
    if sys.platform != "linux" or MARKER not in os.environ:
        return False
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and not routes()
        and Path(__file__).name.encode() in Path("/proc/1/cmdline").read_bytes()
        and not _text("/etc/resolv.conf")
        and all(os.environ.get(name) == value for name, value in QUIET.items())
    )


def routes():
    """The kernel's routes, other than those that IPv6 always has on loopback."""
    ipv6 = [line for line in _text("/proc/net/ipv6_route").splitlines() if line.split()[-1] != "lo"]
    return _text("/proc/net/route").splitlines()[1:] + ipv6


def enter(argv):
    """Runs a command in new namespaces, and returns its exit status once all that it started has ended."""
    if reason := why_not():
        raise RuntimeError(f"Ray cannot be kept off the network here: {reason}")
    # Not in TMPDIR: each node covers /tmp, and the path of a unix socket must be short.
    with tempfile.TemporaryDirectory(prefix="rig-", dir="/tmp", ignore_cleanup_errors=True) as root:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RAY_", "XDG_")) and not name.lower().endswith("_proxy")
        }
        env |= {**QUIET, **NO_TOKEN, MARKER: root, "HOME": str(make_home(Path(root, "home")))}
        command = [*_unshare(), sys.executable, "-I", __file__, *argv]
        with subprocess.Popen(command, env=env, preexec_fn=_die_with_parent) as process:
            # A terminal sends its interrupt to the command too. unshare ignores SIGTERM.
            handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: process.kill()}
            before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
            try:
                return _status(process.wait())
            finally:
                process.kill()
                for number, handler in before.items():
                    signal.signal(number, handler)


def make_home(path):
    """Makes a home folder with the file without which a head asks cloud metadata addresses where it runs."""
    path.mkdir(parents=True, exist_ok=True)
    (path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return path


def mount(source, target, kind=None):
    """Mounts a new file system of that kind or, with no kind, binds `source`."""
    flags = ctypes.c_ulong(0 if kind else MS_BIND | MS_REC)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(os.fsencode(source), os.fsencode(target), kind and kind.encode(), flags, None):
        raise OSError(ctypes.get_errno(), f"mount: {os.strerror(ctypes.get_errno())}", str(target))


def _unshare():
    as_root = ["--user", "--map-root-user"] if os.geteuid() else []
    return ["unshare", *as_root, "-n", "-m", "--pid", "--fork", "--kill-child", "--mount-proc"]


def _die_with_parent():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _text(path):
    return Path(path).read_text() if os.path.exists(path) else ""


def _status(code):
    return code if code >= 0 else 128 - code


def _init(argv):
    if os.getpid() != 1:
        sys.exit("Run rig.py instead.")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # Other sources of host names ask a daemon through a unix socket, which a network namespace does not stop.
    for name, text in (("resolv.conf", ""), ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")):
        if Path("/etc", name).exists():
            private = Path(os.environ[MARKER], name)
            private.write_text(text)
            mount(private, Path("/etc", name))
    if os.path.isdir("/var/run/nscd"):  # Its cache is asked whatever the sources are.
        mount("tmpfs", "/var/run/nscd", "tmpfs")
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        command = subprocess.Popen(argv)
    except OSError as error:
        sys.exit(f"{argv[0]}: {error.strerror}")
    while True:
        pid, status = os.wait()
        if pid == command.pid:
            sys.exit(_status(os.waitstatus_to_exitcode(status)))


if __name__ == "__main__":
    _init(sys.argv[1:])
