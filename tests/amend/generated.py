"""Seeded scripts whose results depend on the order in which their asks finish, and agents to play them."""

import re

import anyio

from fanfold.testing import tool

# Each block is given a unique name as `@`, and a size as `#`. Asks begin with their own unique name.
BLOCKS = {
    "sequence": """{ const a = agent("@");
      for (const p of [...Array(#).keys()].map((i) => a.ask(`@.${i} tools`))) keep(await p);
      keep((await world.run("tally", ["@"])).exitCode); }""",
    "fan-out": """await Promise.all([...Array(#).keys()].map(async (i) => {
      keep(await agent(`@.${i}`).ask(`@.${i} after ${out.length}`)); }));""",
    "race": """{ const racers = [...Array(#).keys()].map((i) => agent(`@.${i}`));
      keep(await Promise.race(racers.map((a, i) => a.ask(`@.${i} race`))));
      if (Math.random() < 0.5) racers.forEach((a) => a.cancel()); }""",
    "pool": """{ const queue = [...Array(# + 1).keys()];
      await Promise.all([0, 1].map(async (w) => { const a = agent(`@ worker ${w}`);
        for (let i; (i = queue.shift()) !== undefined; ) keep([w, await a.ask(`@.${i} item`)]); })); }""",
    "loop": """for (let i = 0; i < #; i++) {
      await files.write("@.txt", String(i)); keep(await agent(`@.${i}`).ask(`@.${i} round ${out.length}`)); }""",
    "failures": """{ keep(await files.read("@.missing").catch((e) => e.code));
      await Promise.all([0, 1].map(async (i) => { try {
        keep(i ? await agent("@.1").ask("@.1 fine") : await agent("@.0").ask<number>("@.0 typed"));
      } catch (e) { keep((e as WorkflowError).code); } })); }""",
}
_OPENING = 'const out: unknown[] = []; const keep = (v: unknown) => { out.push(v); report(v); log("kept"); };'


def script(kinds, size):
    blocks = [BLOCKS[kind].replace("@", f"{kind}{i}").replace("#", str(size())) for i, kind in enumerate(kinds)]
    return "\n".join([_OPENING, *blocks, "return out;"])


def name_of(text):
    return text.split()[0]


def play(agents, finish, typed="no answer"):
    """Each ask awaits `finish(name)` in its last turn. Returns a list that grows by each request's name and turn."""
    requests = []

    def step(turn, reply, last):
        async def take(text):
            requests.append((name_of(text), turn))
            if last:
                await finish(name_of(text))
            return reply or f"re {text}"

        return take

    agents.on("", step(0, None, True))
    agents.on(" tools", step(0, tool("glob", pattern="none"), False), step(1, None, True))
    agents.on(" typed", step(0, "thinking", False), step(1, typed, True))
    return requests


def shuffled(rng):
    async def finish(_):
        await anyio.sleep(rng.choice([0, 0, 0.002, 0.005, 0.01]))

    return finish


def in_order(names):
    """Finishes these asks in this order. Of each race only the winner counts, and the losers never finish."""
    winners = {re.sub(r"\.\d+", "", name): name for name in reversed(names) if name.startswith("race")}
    left = [name for name in names if not name.startswith("race") or name in winners.values()]

    async def finish(name):
        while left[:1] != [name]:
            await anyio.sleep(0.001)
        left.pop(0)

    return finish
