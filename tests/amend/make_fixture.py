"""Writes the stored-format fixture that later versions must still open, resume and amend.

Run `python tests/amend/make_fixture.py` when the format's number is raised. Keep the fixtures of earlier formats.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import anyio

import fanfold
from fanfold.contract.entries import FORMAT
from fanfold.testing import ScriptedAgents, submit, tool

NEUTRAL = "/workspace"
SCRIPT = """const paths = await files.glob("src/*.txt");
const notes = await Promise.all(paths.map((path) => agent(path).ask<{ words: number }>(`Count ${path}`)));
report(notes);
const writer = agent("writer");
await writer.ask("Plan");
const said = await writer.ask("Write");
const check = await world.run("cat", ["out.txt"]);
await artifact.markdown("note", `# ${said}`);
return [args.tag, notes, said, check.stdout];
"""
AMENDED = SCRIPT.replace("return [", 'await writer.ask("Sign");\nreturn [')


def scripted(last_turn="written"):
    agents = ScriptedAgents()
    agents.on("", "ok")
    agents.on("Count", lambda text: tool("read", path=text.split()[1]), submit({"words": 2}))
    agents.on("Write", tool("write", path="out.txt", content="done\n"), last_turn)
    return agents


async def record(workspace, home):
    reached = anyio.Event()

    async def hang(_):
        reached.set()
        await anyio.sleep_forever()

    async with fanfold.Runtime(workspace, approve=fanfold.allow_all, client=scripted(), home=home) as runtime:
        first = await (await runtime.create(SCRIPT, args={"tag": "chain"})).wait()
        second = await (await runtime.amend(first.run_id, AMENDED)).wait()
    (workspace / "out.txt").unlink()
    async with fanfold.Runtime(workspace, approve=fanfold.allow_all, client=scripted(hang), home=home) as runtime:
        stopped = await runtime.create(SCRIPT, args={"tag": "stopped"})
        await reached.wait()
        await stopped.stop()
    return {"first": first.run_id, "second": second.run_id, "stopped": stopped.id}


def rebind(home, old, new):
    """Replaces the workspace's path in every journal."""
    for path in home.glob("runs/*/*/*.sqlite"):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("UPDATE events SET data = replace(data, ?, ?)", (json.dumps(old)[1:-1], json.dumps(new)[1:-1]))
            db.execute("VACUUM")


def main(target):
    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch).resolve() / "fixture"
        workspace, home = base / "workspace", base / "state"
        (workspace / "src").mkdir(parents=True)
        for name in "ab":
            (workspace / f"src/{name}.txt").write_text(f"file {name}\n")
        (base / "runs.json").write_text(json.dumps(anyio.run(record, workspace, home), indent=2) + "\n")
        rebind(home, str(workspace), NEUTRAL)
        for path in [*home.glob("runs/*/*/*.lock"), *home.glob("snapshots/*/*")]:
            if path.name != "objects":  # Locks and stat caches belong to one machine.
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(base, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / f"format-{FORMAT}")
