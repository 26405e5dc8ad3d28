"""The measurements on a cluster. Run it under tests/cluster/rig.py, which keeps Ray off the network. It prints JSON.

Usage: cluster_rows.py FOLDER
"""

import hashlib
import json
import pickle
import statistics
import subprocess
import sys
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import psutil
from workloads import finished, open_runtime

from fanfold.cluster.bridge_line import BridgeLine
from fanfold.testing import ScriptedAgents, tool

CHECKOUT = Path(__file__).resolve().parents[1]
WORKTREES = 200
CPUS, WAIT_SECONDS, COMMANDS = 2, 8, 50
FILES = {"commands": 2000, "fleet": 1000}
IN_TURN = """const tree = await worktree("t");
const took: number[] = [];
for (let i = 0; i <= %d; i++) {
  const began = Date.now();
  await world.run("sh", ["-c", %s], { worktree: tree });
  took.push(Date.now() - began);
}
await tree.discard();
return took.slice(1);"""


def repository(folder: Path, files: int) -> None:
    workspace = folder / "workspace"
    for n in range(files):
        path = workspace / (f"src/m{n}.py" if n < WORKTREES else f"lib/p{n % 40}/m{n}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def half_{n}(n):\n    return n // 2\n" + f"# Line of module {n}.\n" * 100)
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run(["git", "-c", "user.name=b", "-c", "user.email=b@localhost", *words], cwd=workspace, check=True)


async def fleet(folder: Path, address: str) -> dict[str, Any]:
    """Runs in a process of its own, which with its children is the coordinator."""
    agents, sent, sizes, peak = ScriptedAgents(), Counter[tuple[int, str]](), Counter[int](), 0
    agents.on("Change", lambda text: tool("bash", command=f"sed -i 's|//|/|' {text.split()[1][:-1]}"), "Done.")
    ask = BridgeLine.ask

    async def counting(line: BridgeLine, name: str, *given: Any) -> Any:
        if name == "call":
            request, (first, *_) = pickle.loads(given[1])
            sizes[given[0]] += len(given[1])
            if request == "put":
                sent.update((given[0], hashlib.sha1(zlib.decompress(one)).hexdigest()) for one in first)
            elif request == "history":
                sent[given[0], hashlib.sha1(first).hexdigest()] += 1
        return await ask(line, name, *given)

    async def watch() -> None:
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in (me, *me.children(recursive=True))))
            await anyio.sleep(1)

    BridgeLine.ask, me = counting, psutil.Process()
    test = f"sleep {WAIT_SECONDS}; ! grep -q // $FILE"
    args = {"glob": "src/*.py", "change": "Divide exactly.", "test": test, "suite": "true", "protect": "lib/p1/**"}
    async with open_runtime(folder, agents) as runtime, anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        seconds, summary = await finished(runtime.create(CHECKOUT / "examples/fleet.ts", args=args, cluster=address))
        tasks.cancel_scope.cancel()
    cpu = me.cpu_times()
    return {
        "seconds": seconds,
        "merged": len(summary.result["merged"]),
        "megabytes": peak / 1e6,
        "cpu": cpu.user + cpu.system,
        "children": cpu.children_user + cpu.children_system,
        "objects": len(sent),
        "sendings": sum(sent.values()),
        "bytes": sum(sizes.values()),
    }


async def commands(folder: Path, address: str) -> dict[str, list[float]]:
    """The median milliseconds of a command here, and on a node."""
    found = {}
    async with open_runtime(folder) as runtime:
        for name, line in (("idle", '"true"'), ("writing", "`echo ${i} >> src/m0.py`")):
            took: dict[str, list[int]] = {"none": [], address: []}
            for where in [*took] * 3:
                took[where] += (await finished(runtime.create(IN_TURN % (COMMANDS, line), cluster=where)))[1].result
            found[name] = [statistics.median(times) for times in took.values()]
    return found


def main(folder: Path) -> dict[str, Any]:
    sys.path.insert(0, str(CHECKOUT / "tests"))
    from cluster.rig import Cluster

    def measured(name: str, label: str) -> Any:
        repository(folder / label, FILES[name])
        command = [sys.executable, __file__, str(folder / label), name, cluster.address]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    with Cluster(1, cpus=CPUS, hide=[folder]) as cluster:
        found = {"commands": measured("commands", "commands"), "one": measured("fleet", "one")}
        for _ in range(3):
            cluster.add_worker()
        return found | {"four": measured("fleet", "four")}


if __name__ == "__main__":
    if len(sys.argv) == 4:
        workload = {"fleet": fleet, "commands": commands}[sys.argv[2]]
        print(json.dumps(anyio.run(workload, Path(sys.argv[1]), sys.argv[3])))
    else:
        print(json.dumps(main(Path(sys.argv[1]))))
