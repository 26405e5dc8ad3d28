"""For each kind of call that has an effect: a script that makes it, and what it changes."""

import json
from typing import NamedTuple

from fanfold.testing import tool

FILES = {"target": "as it was\n", "ignored": "as it was\n", ".gitignore": "ignored\n", "bystander": "as it was\n"}

# A cast reaches the wire that the script API itself uses, and so can make any call with any arguments.
WIRE = """let wire: any;
await verify.run("cast", new (verify.Check as any)(async (trial: any) => {
  wire = trial.wire;
  return { passed: true, score: 1, issues: [], output: "" };
}));
"""
_WORKER = 'wire.note("agent", { name: "w", tools: "full" }, wire.here());'
_ASKED = 'await agent("w").ask("Change the target.");'
_TREE = 'const tree = await worktree("t"); await world.run("sh", ["-c", "echo new > target"], { worktree: tree });'


class Example(NamedTuple):
    script: str
    """Approved for all that it does."""
    forged: str
    """Shows the checker nothing that needs approval."""
    changes: list[str]


def forge(kind, **args):
    return f"await wire.call({json.dumps(kind)}, {json.dumps(args)});"


EXAMPLES = {
    "write": Example('await files.write("ignored", "new");', forge("write", path="target", content="x"), ["ignored"]),
    "remove": Example('await files.remove("ignored");', forge("remove", path="target"), ["ignored"]),
    "run": Example(
        'await world.run("sh", ["-c", "echo new > tar$0", "get"]);', forge("run", cmd="rm", args=["target"]), ["target"]
    ),
    "function": Example("await host.change();", forge("function", name="change", given={}), ["target"]),
    "ask": Example(_ASKED, _WORKER + forge("ask", agent=0, text="Change the target."), ["target"]),
    "worktree": Example('await worktree("t");', forge("worktree", name="t", link=[]), []),
    "worktree.merge": Example(f"{_TREE} await tree.merge();", forge("worktree.merge", name="t"), ["target"]),
    "worktree.discard": Example(f"{_TREE} await tree.discard();", forge("worktree.discard", name="t"), []),
    "verify.account": Example(
        WIRE + _ASKED + forge("verify.account", agent=0, protect=["target"]),
        _WORKER + forge("verify.account", agent=0, protect=["target"]),
        ["target"],
    ),
    "verify.restore": Example(
        WIRE + _ASKED + forge("verify.restore", versions={"target": None}),
        forge("verify.restore", versions={"target": None}),
        ["target"],
    ),
}


def functions(workspace):
    def change() -> None:
        (workspace / "target").write_text("new\n")

    return [change]


def play(agents):
    agents.on("Change the target", tool("write", path="target", content="new\n"), "Done.")
