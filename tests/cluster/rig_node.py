"""Becomes one node: covers what the node must not see, waits for a line of input, and runs `ray start`.

Its arguments are a plan of the mounts, as JSON, and those of `ray`. It must have a mount namespace of its own.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from cluster.rig_namespace import inside, mount


def _arrange(binds, hide):
    """`binds` maps paths in the node to paths outside. Outer folders go first, so that either may hold the other."""
    sources = {target: f"/proc/self/fd/{os.open(source, os.O_PATH)}" for target, source in binds.items()}
    for target in sorted({*binds, *hide}, key=lambda path: Path(path).parts):
        if target in sources:
            os.makedirs(target, exist_ok=True)
            mount(sources[target], target)
        elif os.path.isdir(target):
            mount("tmpfs", target, "tmpfs")
        elif os.path.exists(target):
            mount(os.devnull, target)
    for source in sources.values():
        os.close(int(Path(source).name))


def main():
    if not inside() or os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        sys.exit("A node starts only in the rig's namespaces.")
    _arrange(**json.loads(sys.argv.pop(1)))
    os.chdir(os.environ["HOME"])

    from ray.scripts import scripts

    # The switch that stops the probe for a public address also makes `ray start` turn a worker down, and a worker
    # with the switch on probes whatever address it is given. So it is on for the command line's own check alone.
    scripts.ray_constants = SimpleNamespace(**{**vars(scripts.ray_constants), "ENABLE_RAY_CLUSTER": True})
    if sys.stdin.readline():
        scripts.main()
