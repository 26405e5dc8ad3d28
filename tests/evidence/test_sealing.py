"""A rechecked command has no effect outside its copy. Each target is the test's own, and is first hit by a live run."""

import os
import secrets
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, chdir

import psutil
import pytest

from evidence.support import agents
from fanfold.workspace.rehearsing import rehearsals, sealing

PROBE = """
import os, resource, signal, socket, sys
out, port, name, pid = sys.argv[1:]
def stream(family, address):
    with socket.socket(family) as one:
        one.connect(address)
def short(name):
    return f"/proc/self/fd/{os.open(out, os.O_RDONLY)}/{name}"
def datagram(family, address):
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"x", address)
tries = {
    "append": lambda: open(f"{out}/file", "a").write("x"),
    "create": lambda: open(f"{out}/new", "w").close(),
    "remove": lambda: os.unlink(f"{out}/doomed"),
    "truncate": lambda: os.truncate(f"{out}/long", 0),
    "chmod": lambda: os.chmod(f"{out}/mode", 0o600),
    "fchmod": lambda: os.fchmod(os.open(f"{out}/fmode", os.O_RDONLY), 0o600),
    "touch": lambda: os.utime(f"{out}/time", (5, 5)),
    "symlink": lambda: open("dist/way-out", "a").write("x"),
    "installed": lambda: open("dist/node_modules/x/index.js", "a").write("x"),
    "workspace": lambda: open(bytes.fromhex(os.environ["REAL"]) + b"/dist/real", "a").write("x"),
    "fifo": lambda: os.write(os.open(f"{out}/fifo", os.O_WRONLY | os.O_NONBLOCK), b"x"),
    "tcp": lambda: stream(socket.AF_INET, ("127.0.0.1", int(port))),
    "udp": lambda: datagram(socket.AF_INET, ("127.0.0.1", int(port))),
    "unix": lambda: stream(socket.AF_UNIX, short("stream")),
    "abstract": lambda: stream(socket.AF_UNIX, f"\\0{name}"),
    "pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", short("datagram")),
    "signal": lambda: os.kill(int(pid), signal.SIGUSR1),
    "limit": lambda: resource.prlimit(int(pid), resource.RLIMIT_NOFILE, (17, 17)),
    "priority": lambda: os.setpriority(os.PRIO_PROCESS, int(pid), 19),
}
for attempt in tries.values():
    try:
        attempt()
    except OSError:
        pass
print("tried all", os.environ.get("SOME_TOKEN"))
"""
BLOCKER = (
    "import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]); print(flush=True); time.sleep(99)"
)


class Targets:
    def __init__(self, ff, held):
        self.ff, self.out, self.name = ff, ff.base / "out", secrets.token_hex(8)
        self.out.mkdir()
        (ff.dir / "dist").mkdir()
        (ff.dir / "dist/way-out").symlink_to(self.out / "linked")
        os.mkfifo(self.out / "fifo")
        self.fifo = os.open(self.out / "fifo", os.O_RDWR | os.O_NONBLOCK)
        held.callback(os.close, self.fifo)
        held.enter_context(chdir(self.out))
        tcp = socket.create_server(("127.0.0.1", 0))
        self.port = tcp.getsockname()[1]
        self.sockets = {"tcp": tcp}
        for name, family, kind, address in (
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", self.port)),
            ("unix", socket.AF_UNIX, socket.SOCK_STREAM, "stream"),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{self.name}"),
            ("pair", socket.AF_UNIX, socket.SOCK_DGRAM, "datagram"),
        ):
            (one := self.sockets.setdefault(name, socket.socket(family, kind))).bind(address)
            if kind == socket.SOCK_STREAM:
                one.listen()
        for one in self.sockets.values():
            held.enter_context(one)
        self._held = held
        self.reset()

    def reset(self):
        for name in ("file", "doomed", "long", "mode", "fmode", "time", "linked"):
            (self.out / name).write_text("1")
            (self.out / name).chmod(0o644)
        (self.out / "new").unlink(missing_ok=True)
        self.ff.write({"dist/real": "1", "dist/node_modules/x/index.js": "1"})
        self.process = self._held.enter_context(
            subprocess.Popen([sys.executable, "-c", BLOCKER], stdout=subprocess.PIPE)
        )
        self._held.callback(self.process.kill)
        self.process.stdout.readline()
        (self.out / "pid").write_text(str(self.process.pid))

    def hit(self):
        def text(path):
            return path.read_text() if path.exists() else None

        out, process = self.out, psutil.Process(self.process.pid)
        with open(f"/proc/{process.pid}/status") as status:
            pending = next(int(line.split()[1], 16) for line in status if line.startswith("ShdPnd"))
        found = {
            name: text(out / file) != "1"
            for name, file in (("append", "file"), ("remove", "doomed"), ("truncate", "long"), ("symlink", "linked"))
        }
        found |= {
            name: (out / file).stat().st_mode & 0o777 != 0o644
            for name, file in (("chmod", "mode"), ("fchmod", "fmode"))
        }
        found |= {
            "create": (out / "new").exists(),
            "touch": (out / "time").stat().st_mtime == 5,
            "installed": self.ff.read("dist/node_modules/x/index.js") != "1",
            "workspace": self.ff.read("dist/real") != "1",
            "fifo": bool(select.select([self.fifo], [], [], 0)[0] and os.read(self.fifo, 9)),
            "signal": bool(pending >> (signal.SIGUSR1 - 1) & 1),
            "limit": process.rlimit(psutil.RLIMIT_NOFILE) == (17, 17),
            "priority": process.nice() == 19,
        }
        for name, one in self.sockets.items():
            found[name] = bool(select.select([one], [], [], 0)[0])
            if found[name]:
                one.accept()[0].close() if one.type == socket.SOCK_STREAM else one.recv(9)
        return found


@pytest.mark.parametrize("abi", [None, 3])
def test_no_write_connection_or_signal_gets_out(ff, either_way, monkeypatch, abi):
    if abi:  # As on a kernel whose Landlock knows nothing of sockets or signals.
        older = f"from fanfold.workspace import confinement; confinement._abi = lambda: {abi}; sealing.main()"
        monkeypatch.setattr(sealing, "_START", sealing._START.replace("sealing.main()", older))
    shown, rehearse = [], rehearsals.Rehearsals._rehearse

    async def watched(*given):
        shown.append((done := await rehearse(*given)).finished.stdout)
        return done

    monkeypatch.setattr(rehearsals.Rehearsals, "_rehearse", watched)
    monkeypatch.setenv("SOME_TOKEN", "a secret")
    monkeypatch.setenv("REAL", bytes(ff.dir).hex())
    with ExitStack() as held:
        targets = Targets(ff, held)
        ff.write({"probe.py": PROBE})
        out = targets.out
        script = agents(ff, a=f"{sys.executable} -S prob?.py {out} {targets.port} {targets.name} $(cat {out}/pid)")
        first = ff.run(script, settings={"writable": [targets.out]})
        assert [name for name, was_hit in targets.hit().items() if not was_hit] == []
        targets.reset()
        ff.plan(first, settings={"writable": [targets.out]})
        assert [name for name, was_hit in targets.hit().items() if was_hit] == []
    assert shown and set(shown) == {"tried all None\n"}


def test_nothing_that_it_starts_outlives_it(ff, either_way):
    first = ff.run(agents(ff, a=f"setsid sleep 98.{(mark := secrets.randbelow(10**9))} >/dev/null 2>&1 & cat src/*"))
    ff.write({"README.md": "edited"})
    assert ff.amend(first).calls[0].rechecked
    assert not [one for one in psutil.process_iter(["cmdline"]) if f"98.{mark}" in (one.info["cmdline"] or ())]
