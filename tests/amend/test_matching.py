"""What an amend matches, inherits and says, where no file changes."""

import json

import anyio
import pytest

import fake_claude
import fanfold
from amend.support import after, live, named, never, stop_when, unchecked
from fanfold.testing import submit, tool
from fanfold.views import account

TWO = 'return [await agent("a").ask("one"), await agent("b").ask("two")];'


def test_position_phase_timeout_and_model_do_not_count(ff):
    moved = """phase("later"); const b = await agent("b").ask("two", { timeoutMs: 9000 });
    return [await agent("a").ask("one"), b];"""
    again = ff.amend(ff.run(TWO), moved, model="claude-opus-5-6")
    assert (again.result, live(again)) == (["re one", "re two"], [])
    assert "is kept" in again.notices[0]
    assert again.saved_usd == pytest.approx(0.0008) and again.usage.cost_usd == 0


@pytest.mark.parametrize(
    ("edited", "why"),
    [
        ('agent("c").ask("one")', "agent is new"),
        ('agent("a", "Be brief.").ask("one")', "persona"),
        ('agent("a", { tools: "none" }).ask("one")', "persona"),
        ('agent("a").ask("one more")', "text"),
        ('agent().ask("one")', "no name"),
    ],
)
def test_name_persona_and_text_count(ff, edited, why):
    again = ff.amend(ff.run(TWO), TWO.replace('agent("a").ask("one")', edited))
    assert [call.reused for call in again.calls] == [False, True]
    assert why in again.calls[0].reason


def test_once_an_ask_runs_live_the_rest_of_its_agent_do(ff):
    script = 'const a = agent("a"); await a.ask("1st"); await a.ask("2nd"); await a.ask("3rd");'
    first = ff.run(script)
    again = ff.amend(first, redo=[first.calls[1].id])
    assert [call.reused for call in again.calls] == [True, False, False]
    assert "earlier ask" in again.calls[2].reason
    assert live(ff.amend(again)) == []


def test_a_conversation_is_restored_across_three_runs(ff):
    ff.claude.on("word", lambda prompt: fake_claude.say(f"heard {prompt}"))
    lines = ['const a = agent("a"); await a.ask("word 1");', 'await a.ask("word 2");', 'await a.ask("word 3");']
    run = ff.run(lines[0], sdk=True)
    for count in (2, 3):
        run = ff.amend(run, "\n".join(lines[:count]), sdk=True)
    sent = json.dumps(ff.claude.requests[-1]["messages"])
    assert len(ff.claude.requests) == 3 and "heard word 1" in sent and "heard word 2" in sent


def test_equal_commands_match_in_order_and_a_nonzero_exit_is_reused(ff):
    ff.program("count", 'wc -c < "$0.runs"; exit 1')
    script = 'const r = []; for (let i = 0; i < 2; i++) r.push(+(await world.run("count")).stdout); return r;'
    again = ff.amend(ff.run(script), script.replace("< 2", "< 3").replace('"count"', '"count", [], {timeoutMs: 9e3}'))
    assert again.result == [1, 2, 3] and [call.reused for call in again.calls] == [True, True, False]


def test_failed_and_unnamed_asks_offer_nothing(ff):
    script = """await agent().ask("anon"); await agent("fine").ask("fine");
    return agent("typed").ask<number>("count").catch(() => -1);"""
    first = ff.run(script)
    ff.agents.on("count", submit(4))
    again = ff.amend(first)
    assert (first.result, again.result, live(again)) == (-1, 4, ["(agent 1)", "typed"])
    assert "ResultNotSubmitted" in named(again, "typed").reason


def test_the_whole_chain_is_on_offer(ff):
    first = ff.run(TWO)
    ff.amend(first, 'return agent("c").ask("three");')
    assert live(ff.amend(first, 'await agent("c").ask("three");' + TWO)) == []


def test_time_and_randomness_repeat_and_reports_are_published_afresh(ff):
    script = """const seen = [Date.now(), Math.random()]; await agent("a").ask("one"); report(seen);
    await artifact.markdown("note", "hello"); return [...seen, Date.now()];"""
    first = ff.run(script)
    again = ff.amend(first)
    assert (again.result, again.reports) == (first.result, first.reports)
    assert live(again) == ["note"] and again.artifacts[0].version == 1


@pytest.mark.parametrize("aside", ['artifact.markdown(`m${i}`, "x")', "files.read(`none${i}`).catch(() => 0)"])
def test_a_call_that_is_always_live_does_not_make_a_pool_deal_its_work_anew(ff, aside):
    ff.agents.on("item 0", after(0.1, "slow"))
    script = f"""const queue = [0, 1, 2, 3];
    await Promise.all(["x", "y"].map(async (name) => {{
      const worker = agent(name);
      for (let i; (i = queue.shift()) !== undefined; ) {{ await worker.ask(`item ${{i}}`); if (i) await {aside}; }}
    }}));"""
    assert live(ff.amend(ff.run(script)), "ask") == []


def test_an_artifacts_versions_stay_in_order_when_one_is_edited(ff):
    script = 'await Promise.all(["one", "two"].map((text) => artifact.markdown("m", text))).then(report);'
    again = ff.amend(ff.run(script), script.replace("one", "ONE"))
    assert [ref["version"] for ref in again.reports[0]] == [1, 2]


def test_a_sleep_is_reused_unless_a_live_call_is_in_flight(ff):
    script = 'return Promise.race([agent("a").ask("one"), sleep(150).then(() => "late")]);'
    ff.agents.on("one", never)
    first = ff.run("await sleep(20);" + script)
    ff.agents.on("one", "in time")
    assert live(ff.amend(first, "await sleep(20);")) == []
    again = ff.amend(first, script.replace('"one"', '"one!"'))
    assert (first.result, again.result) == ("late", "in time")


def test_a_cancelled_loser_costs_nothing_and_raises_no_doubt(ff):
    ff.agents.on("slow", tool("write", path="draft", content="x"), never)
    ff.program("wait-for", 'until [ -e "$1" ]; do sleep 0.01; done')
    script = """await files.exists("draft"); const slow = agent("slow");
    await Promise.race([slow.ask("slow"), world.run("wait-for", ["draft"])]); slow.cancel();"""
    again = ff.amend(ff.run(script))
    assert (len(ff.agents.asks), unchecked(again), again.notices) == (1, [], [])


def test_arguments_and_settings_are_inherited_one_by_one(ff):
    script = 'for (let i = 0; i < Number(args.n); i++) await agent(`a${i}`).ask("job"); return args;'
    first = ff.run(script, args={"n": 1, "base": "main"}, max_asks=2)
    second = ff.amend(first, args={"n": 2}, redo=["a0"])
    assert second.result == {"n": 2, "base": "main"}
    third = ff.amend(second, args={"n": 5}, concurrency=3)
    assert third.stop_reason == "budget" and named(third, "a0").reused
    assert ff.resume(third, max_asks=9).result == {"n": 5, "base": "main"}


def test_a_dry_run_is_not_inherited_and_hides_no_real_work(ff):
    dry = ff.amend(ff.run(TWO), TWO.replace("two", "new"), dry_run=True)
    again = ff.amend(dry)
    assert (again.dry_run, again.result, live(again)) == (False, ["re one", "re new"], ["b"])


def test_redo_takes_globs_that_cross_slashes_and_refuses_a_typo(ff):
    first = ff.run('await Promise.all(["r/a/x", "r/b", "s"].map((name) => agent(name).ask("job")));')
    assert live(ff.amend(first, redo=["r*"])) == ["r/a/x", "r/b"]
    with pytest.raises(fanfold.Refused, match="matches no call"):
        ff.amend(first, keep=["nobody"])


def test_a_plan_runs_and_stores_nothing(ff):
    ff.program("make")
    first = ff.run(TWO)
    edited = """await agent("a").ask("one"); await artifact.markdown("m", "new");
    await Promise.all([agent("b").ask("2"), world.run("make"), files.write("f", "x")]); await agent("c").ask("3");"""
    journals = sorted(ff.home.glob("runs/*/*/*.sqlite"))
    plan = ff.plan(first, edited)
    assert (plan.status, plan.run_id, live(plan)) == ("planned", None, ["b", "f", "m", "make"])
    assert all(call.reason for call in plan.calls if not call.reused)
    assert (len(ff.agents.asks), ff.runs_of("make"), list(ff.dir.iterdir())) == (2, 0, [])
    assert sorted(ff.home.glob("runs/*/*/*.sqlite")) == journals


def test_a_plan_leaves_a_live_read_unanswered(ff):
    ff.write({"f": "1"})
    first = ff.run('await Promise.any([files.read("f"), files.read("none")]);' + TWO)
    ff.write({"f": "2"})
    assert [(call.name, call.state) for call in ff.plan(first).calls] == [("f", "running"), ("none", "running")]


def test_the_closing_summary_says_what_was_reused_run_and_saved(ff):
    text = "\n".join(account.sections(ff.amend(ff.run(TWO), TWO.replace("two", "2")).model_dump(), None, ""))
    assert "Reused 1 ask, saving $0.0004" in text and "ask b: it is new, or its text" in text


def test_an_amend_supersedes_only_once_it_is_approved(ff):
    ff.agents.on("two", never)

    async def main():
        async with ff.runtime() as runtime:
            first = await runtime.create(TWO)
            while len(ff.agents.asks) < 2:
                await anyio.sleep(0.005)
            with pytest.raises(fanfold.Refused):
                await runtime.amend(first.id, 'await world.run("true");', approve=lambda _: False)
            await runtime.plan(first.id)
            assert (await first.summary()).status == "running"
            second = await runtime.amend(first.id, 'return agent("a").ask("one");')
            return await first.wait(), await second.wait()

    first, second = anyio.run(main)
    assert (first.stop_reason, second.result, live(second)) == ("superseded", "re one", [])
    with pytest.raises(fanfold.Refused, match="superseded"):
        ff.resume(first)


STEPS = tool("bash", command="echo x >> tally"), tool("write", path="out", content="y")
WORKER = 'await files.exists("out"); return agent("w").ask("work");'


def interrupted(ff, method, *given, turn):
    reached = []
    ff.agents.on("work", *STEPS[:turn], lambda text: reached.append(text) or never(text))
    stopped = stop_when(ff, lambda: reached, method, *given)
    ff.agents.on("work", *STEPS, "done")
    return stopped


def test_an_interrupted_ask_goes_on_through_two_amends(ff):
    second = interrupted(ff, "amend", interrupted(ff, "create", WORKER, turn=1).run_id, turn=2)
    third = ff.amend(second)
    assert (third.result, ff.read("tally"), len(ff.agents.asks)) == ("done", "x\n", 1)
    assert third.usage.output_tokens == 20 and "goes on" in named(third, "w").reason
    assert (unchecked(third), third.notices) == ([], [])
    (ff.dir / "tally").unlink()  # What it wrote in the first run is still its work.
    assert live(ff.amend(third)) == ["w"]


def test_an_interrupted_ask_that_is_stale_starts_again(ff):
    first = interrupted(ff, "create", WORKER, turn=1)
    (ff.dir / "tally").unlink()
    assert "tally" in named(ff.amend(first), "w").reason and len(ff.agents.asks) == 2


def test_an_interrupted_ask_that_goes_on_with_no_recheck_is_unchecked(ff):
    first = interrupted(ff, "create", WORKER, turn=1)
    ff.write({"elsewhere": "1"})
    second = ff.amend(first, recheck=False)
    assert "w" in unchecked(second) and "w" in unchecked(ff.amend(second)) and len(ff.agents.asks) == 1
