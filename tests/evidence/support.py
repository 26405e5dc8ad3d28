"""Small pieces that the tests of rechecks and rewinds share."""

from amend.support import live, stored, unchecked
from fanfold.host.reader import Reader
from fanfold.testing import tool

LINES = "".join(f"line {n}\n" for n in range(20))


def bash(command):
    return tool("bash", command=command)


def agents(ff, **doing):
    """Scripts one agent for each name, and returns a script that asks them all at once. A string is a shell line."""
    for name, steps in doing.items():
        steps = steps if isinstance(steps, list) else [steps]
        ff.agents.on("", *(bash(step) if isinstance(step, str) else step for step in steps), "done", agent=name)
    return f'await Promise.all({list(doing)}.map((name) => agent(name).ask("Go.")));'


def outcome(summary):
    """The asks that were paid for, and the calls that are unchecked."""
    assert summary.status in ("completed", "planned"), summary.error or summary.message
    return live(summary, "ask"), unchecked(summary)


def transcript(ff, summary, name):
    with Reader(stored(ff, summary)) as reader:
        return reader.detail(next(call for call in reader.refresh().calls.values() if call.name == name))["steps"]


def turns(summary):
    return summary.usage.output_tokens // 20
