"""Measures fanfold beside its peers in one run, and prints a Markdown table of ratios.

Usage: measure.py PEERS_ENVIRONMENT [ROW...]
"""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any

import mcp_start

HERE = Path(__file__).resolve().parent
PEERS = {"langgraph-tasks": "LangGraph tasks", "langgraph-graph": "LangGraph graph", "dbos": "DBOS"}
ROUNDS = 3
RELEASE_PAIRS = 60
Row = tuple[str, str, str, str, str]

# One of these to each ten lines makes the script that is checked.
STAGE = """interface Finding{n} {{
  /** Where it is. */
  path: string;
  severity: "low" | "high";
  lines: number[];
}}
phase("Stage {n}");
const found{n} = await Promise.all(paths.map((p) => agent(`stage{n}-${{p}}`).ask<Finding{n}[]>(`Look at ${{p}}.`)));
for (const finding of found{n}.flat().filter((f) => f.severity === "high")) report({{ ...finding, stage: {n} }});
if ((await world.run("npm", ["test"])).exitCode !== 0) log(`stage {n}: ${{found{n}.length}} files, red`);
"""


class Bench:
    def __init__(self, peers: Path, scratch: Path) -> None:
        self._peers = peers
        self._scratch = scratch

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def ours(self, name: str, *arguments: object) -> Any:
        return _printed(sys.executable, HERE / "workloads.py", name, self.folder(), *arguments)

    def calls(self) -> Iterator[Row]:
        python, script = self._peers / "bin/python", HERE / "peers.py"
        for shape, title, target in (("sequence", "in sequence", 4), ("fan", "fanned out", 15)):
            ours, synced, *theirs = _medians(
                [self.ours("no_op", shape, 1000, durability) for durability in ("default", "sync")]
                + [_printed(python, script, peer, shape, 1000, self.folder()) for peer in PEERS]
                for _ in range(ROUNDS)
            )
            listed = ", ".join(f"{name} {_ms(seconds)}" for name, seconds in zip(PEERS.values(), theirs, strict=True))
            work = f"A journaled no-op call, 1,000 {title}"
            yield work, _ms(ours), listed, f"{min(theirs) / ours:.1f}× faster", f"{target}× faster"
            yield "The same, syncing each commit", _ms(synced), "the same", f"{min(theirs) / synced:.1f}× faster", ""

    def release(self) -> Iterator[Row]:
        """Two processes take turns, a run at a time, since the difference is less than the machine's own swings."""
        pythons = (sys.executable, self._peers.with_name("release") / "bin/python")
        with ExitStack() as stack:
            sides = [
                stack.enter_context(
                    subprocess.Popen(
                        [python, HERE / "workloads.py", "no_op_in_turns", self.folder()],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        text=True,
                    )
                )
                for python in pythons
            ]
            for shape, title in (("sequence", "in sequence"), ("fan", "fanned out")):
                pairs = [[float(_reply(side, shape)) for side in sides] for _ in range(RELEASE_PAIRS + 1)][1:]
                (ours, theirs), ratio = _medians(pairs), statistics.median(now / then for now, then in pairs)
                work = f"A no-op call beside the first release, 1,000 {title}"
                yield work, _ms(ours), f"f93f376 {_ms(theirs)}", f"{ratio:.2f}× the time", "1.2×"
            for side in sides:
                side.communicate()

    def check(self) -> Iterator[Row]:
        folder, fanfold = self.folder(), Path(sys.executable).with_name("fanfold")
        body = 'const paths = await files.glob("src/**");\n' + "".join(STAGE.format(n=n) for n in range(20))
        (folder / "script.ts").write_text(body)
        (folder / "wrapped.ts").write_text(f"async function script() {{\n{body}}}\n")
        (folder / "workflow.d.ts").write_bytes(subprocess.check_output([fanfold, "types"]))
        options = {
            "strict": True,
            "noEmit": True,
            "target": "es2024",
            "lib": ["es2024"],
            "types": [],
            "skipLibCheck": True,
        }
        (folder / "tsconfig.json").write_text(
            json.dumps({"compilerOptions": options, "files": ["wrapped.ts", "workflow.d.ts"]})
        )
        commands = ([fanfold, "check", "script.ts"], ["node", self._peers / "node_modules/typescript/bin/tsc"])
        ours, theirs = _medians([_timed(command, folder) for command in commands] for _ in range(9))
        yield (
            "`fanfold check`, 200 lines, cold process",
            _ms(ours),
            f"TypeScript 5.9 {_ms(theirs)}",
            f"{ours / theirs:.2f} of the time",
            "0.5",
        )
        warm = self.ours("snippet")
        yield "A one-line snippet, warm Runtime", _ms(warm), "the same", f"1/{theirs / warm:.0f} of the time", "1/30"

    def _agents_once(self) -> tuple[float, float]:
        from fake_claude import FakeClaude, submit, tool

        with FakeClaude() as claude:
            claude.on("Count", tool("read", path="notes.txt"), tool("read", path="notes.txt"), submit({"n": 2}))
            ours = self.ours("agents", claude.url, 1000)
            (request := self.folder() / "request.json").write_text(json.dumps(claude.requests[0]))
            theirs = self.ours("bare_agents", claude.url, 1000, request)
            assert len(claude.requests) == 6000 and not claude.objections
            claude.shutdown()
        return ours, theirs

    def agents(self) -> Iterator[Row]:
        sys.path.insert(0, str(HERE.parent / "tests"))
        ours, theirs = _medians(self._agents_once() for _ in range(ROUNDS))
        yield (
            "1,000 agents of three turns",
            f"{ours:.1f} s of CPU",
            f"bare SDK {theirs:.1f} s",
            f"{ours / theirs:.2f}× the CPU",
            "1.3×",
        )

    def cache(self) -> Iterator[Row]:
        sys.path.insert(0, str(HERE.parent / "tests"))
        from caching_claude import CachingClaude
        from fake_claude import say

        for where in ("persona", "task"):
            with CachingClaude() as claude:
                claude.on("Job", say("Done."), delay=0.5)
                self.ours("shared_opening", claude.url, where)
                claude.shutdown()
            ours, theirs = claude.dollars(), claude.dollars(cached=False)
            work = f"16 agents that share 20,000 tokens of their {where}"
            yield work, f"${ours:.3f}", f"uncached ${theirs:.3f}", f"{ours / theirs:.2f} of the cost", "0.25"

    def mcp(self) -> Iterator[Row]:
        sides = ([Path(sys.executable).with_name("fanfold"), "mcp"], [sys.executable, "-c", mcp_start.BARE])
        folder = self.folder()
        rounds = [[took for command in sides for took in mcp_start.timed(command, folder)] for _ in range(22)]
        times = _medians(rounds[1:])  # The first writes the bytecode.
        for what, ours, theirs in zip(("first reply", "list of tools"), times[:2], times[2:], strict=True):
            ratio = f"{ours / theirs:.2f}× the time"
            yield f"`fanfold mcp`, to its {what}", _ms(ours), f"a bare SDK server {_ms(theirs)}", ratio, "1×"

    def amend(self) -> Iterator[Row]:
        for kind, what in (
            ("asks", "asks"),
            ("sequence", "no-op calls in sequence"),
            ("fan", "no-op calls fanned out"),
        ):
            took = self.ours("amend", kind, 10_000)
            ratio = f"{took['amend'] / took['first']:.2f} of the time"
            yield (
                f"An unchanged amend of 10,000 {what}",
                _ms(took["amend"]),
                f"first run {_ms(took['first'])}",
                ratio,
                "1",
            )

    def chain(self) -> Iterator[Row]:
        took = self.ours("chain")
        ratio = f"{took['fiftieth'] / took['first']:.1f}× the time"
        yield "The 50th amend of 101 asks", _ms(took["fiftieth"]), f"the first {_ms(took['first'])}", ratio, "3×"

    def oracle(self) -> Iterator[Row]:
        release = self._peers.with_name("release") / "bin/python"
        theirs = _scored(_printed(release, HERE / "workloads.py", "oracle", self.folder(), 1))
        for namespaces, title in ((1, "with namespaces"), (0, "without")):
            counts = self.ours("oracle", namespaces)
            assert not counts.get("files differ"), "an amend left other files than a new run"
            yield (
                f"{counts['amends']} amends against new runs, {title}",
                _scored(counts),
                f"f93f376: {theirs}" if namespaces else "the same",
                f"rechecks take {_ms(counts['recheck ms'] / 1000 / counts['amends'])} an amend",
                "2%; 2%, none unmarked; 5%",
            )

    def command(self) -> Iterator[Row]:
        took = self.ours("command", 50_000)
        ours = f"adds {_ms(took['added'])} (the first snapshot: {took['first']:.1f} s)"
        yield (
            "A command among 50,000 files",
            ours,
            f"`git status` {_ms(took['status'])}",
            f"{took['added'] / took['status']:.1f}× its time",
            "2×",
        )

    def worktrees(self) -> Iterator[Row]:
        rounds = (self.ours("worktrees", 10_000, 12) for _ in range(ROUNDS))
        git, first, run, amend = _medians(map(itemgetter("git", "first", "run", "amend"), rounds))
        yield (
            "12 worktrees in turn, among 10,000 files",
            f"{_ms(run)} (the first snapshot: {first:.1f} s)",
            f"`git worktree add` and `remove` {_ms(git)}",
            f"{run / git:.2f} of the time",
            "0.5",
        )
        yield "An unchanged amend of that", _ms(amend), f"first run {_ms(run)}", f"{amend / run:.2f} of the time", "0.2"

    def cluster(self) -> Iterator[Row]:
        rig = HERE.parent / "tests/cluster/rig.py"
        found = _printed(sys.executable, rig, sys.executable, HERE / "cluster_rows.py", self.folder())
        one, four = found["one"], found["four"]
        assert one["merged"] == four["merged"] == 200, "the fleet left work undone"
        ratio = f"{one['seconds'] / four['seconds']:.2f}× faster"
        yield "200 worktrees on four nodes", _ms(four["seconds"]), f"on one {_ms(one['seconds'])}", ratio, "3.5× faster"
        for kind, (here, there) in found["commands"].items():
            yield (
                f"A command on a node, {kind}",
                f"{there:g} ms",
                f"here {here:g} ms",
                f"adds {there - here:g} ms",
                "50 ms",
            )
        sent = f"{four['sendings']:,} sent, {four['bytes'] / 1e6:.0f} MB in all"
        ratio = f"{four['sendings'] / four['objects']:.2f} times each"
        yield "Objects and packs, by node", sent, f"{four['objects']:,} different", ratio, "once"
        cpu = (
            f"{four['cpu'] / four['merged']:.2f} s of CPU for each worktree, and {four['children'] / 200:.2f} s in git"
        )
        yield "The coordinator", f"{max(one['megabytes'], four['megabytes']):.0f} MB; {cpu}", "", "", "500 MB"

    def scale(self) -> Iterator[Row]:
        for kind, count, what in (
            ("sequence", 100_000, "calls in sequence"),
            ("fan", 100_000, "calls fanned out"),
            ("turns", 100, "turns in one conversation"),
        ):
            pairs = [[self.ours("scale", kind, size) for size in (count, count // 10)] for _ in range(ROUNDS)]
            whole, tenth = (sorted(side, key=itemgetter("seconds"))[ROUNDS // 2] for side in zip(*pairs, strict=True))
            ours, theirs = (
                f"{_ms(side['seconds'])}, journal {side['journal'] / 1e6:.2f} MB" for side in (whole, tenth)
            )
            ratios = (
                f"{whole['seconds'] / tenth['seconds']:.1f}× the time, {whole['journal'] / tenth['journal']:.1f}× the "
                "journal"
            )
            yield (
                f"{count:,} {what}",
                ours,
                f"a tenth: {theirs}",
                f"{ratios}, host {whole['memory'] / 1e6:.0f} MB",
                "12×, 12×, 500 MB",
            )


def _scored(counts: dict[str, int]) -> str:
    def share(part: str, whole: str) -> str:
        some, every = (sum(n for key, n in counts.items() if re.fullmatch(pattern, key)) for pattern in (part, whole))
        return f"{some:,} of {every:,}"

    return (
        f"paid again for {share('holds, paid', 'holds, .*')} asks that held; reused "
        f"{share('stale, (un)?marked', 'stale, .*')} stale ones, {counts.get('stale, unmarked', 0)} unmarked; "
        f"marked {share('.*, marked', '.*, .*')}"
    )


def _medians(rounds: Iterable[Sequence[float]]) -> list[float]:
    """Each side's median. The sides take turns, so that a slow spell of the machine falls on them all."""
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def _printed(*command: object) -> Any:
    return json.loads(subprocess.check_output(list(map(str, command))).splitlines()[-1])


def _reply(process: subprocess.Popen[str], line: str) -> str:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


def _timed(command: list[Any], folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def _ms(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def main(peers: str, *wanted: str) -> None:
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "FANFOLD_"))]:
        del os.environ[name]
    # Beside the environments, since /tmp may be in memory, where syncing costs nothing.
    with tempfile.TemporaryDirectory(dir=Path(peers).parent) as scratch:
        os.environ |= {"GIT_CEILING_DIRECTORIES": scratch, "XDG_CONFIG_HOME": scratch}
        bench = Bench(Path(peers), Path(scratch))
        rows: list[Callable[[], Iterator[Row]]] = [
            bench.calls,
            bench.release,
            bench.check,
            bench.agents,
            bench.cache,
            bench.mcp,
            bench.amend,
            bench.chain,
            bench.oracle,
            bench.command,
            bench.worktrees,
            bench.scale,
            bench.cluster,
        ]
        if unknown := set(wanted) - {row.__name__ for row in rows}:
            sys.exit(f"There is no row {min(unknown)}. Choose from: {', '.join(row.__name__ for row in rows)}.")
        print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
        print("| Work | fanfold | Baseline | Ratio | Target |\n|---|---|---|---|---|")
        for measure in rows:
            for row in measure() if measure.__name__ in wanted or not wanted else ():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
