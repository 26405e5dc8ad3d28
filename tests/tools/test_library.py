"""Embedding: both event loops, events, closing, settings and fanfold.testing."""

import asyncio

import anyio
import pytest

import fanfold
from fake_claude import say
from fanfold import events
from fanfold.host.config import config_folder
from fanfold.testing import ScriptedAgents, run_workflow, submit, tool

both_loops = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
PAUSES = 'await agent("a").ask("job"); return askUser("Go?");'


async def until_asked(run):
    while not (await run.summary()).questions:
        await anyio.sleep(0.02)


@both_loops
async def test_events_with_an_injected_client(project, anyio_backend):
    project.claude.on("job", say("done"))
    script = """phase("Work"); log("hello"); report(await agent("a").ask("job"));
        await artifact.markdown("notes", "text"); return askUser<number>("How many?");"""
    async with project.runtime(sdk=True, wait_for_answers=True) as runtime:
        run, seen = await runtime.create(script), []
        async for event in run.events():
            seen.append(event)
            if isinstance(event, events.QuestionAsked):
                await run.answer(event.id, 3)
        assert (await run.wait()).result == 3 and await run.artifact("notes") == b"text"
        assert [event async for event in runtime.get(run.id).events()] == seen
        assert [info.run_id for info in await runtime.runs()] == [run.id]
    kinds = "PhaseEntered Logged CallStarted CallFinished Reported ArtifactPublished QuestionAsked RunEnded"
    assert list(dict.fromkeys(type(event).__name__ for event in seen)) == kinds.split()
    assert seen[-1].status == "completed" and len(project.claude.asks) == 1 and not project.claude.objections


@both_loops
@pytest.mark.parametrize("how", ["return", "exception", "cancellation"])
async def test_closing_stops_runs_resumably(project, anyio_backend, how):
    project.agents.on("job", "done")
    raised = None
    try:
        with anyio.CancelScope() as scope:
            async with project.runtime(wait_for_answers=True) as runtime:
                run = await runtime.create(PAUSES)
                await until_asked(run)
                if how == "exception":
                    raise KeyError("the caller's own")
                if how == "cancellation":
                    scope.cancel()
                    await anyio.sleep_forever()
    except KeyError as error:
        raised = error
    assert (bool(raised), scope.cancelled_caught) == (how == "exception", how == "cancellation")
    assert (await run.summary()).stop_reason == "interrupted"
    async with project.runtime(wait_for_answers=True) as runtime:
        resumed = await runtime.resume(run.id)
        async for event in resumed.events():
            if isinstance(event, events.QuestionAsked):
                await resumed.answer(event.id, "yes")
        assert (await resumed.wait()).result == "yes" and len(project.agents.asks) == 1


def test_asyncios_own_cancellation_stops_runs_resumably(project):
    project.agents.on("job", "done")
    runs = []

    async def embed():
        async with project.runtime(wait_for_answers=True) as runtime:
            runs.append(await runtime.create(PAUSES))
            await until_asked(runs[0])
            asyncio.current_task().cancel()
            await runs[0].wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(embed())
    assert anyio.run(runs[0].summary).stop_reason == "interrupted"


@both_loops
async def test_a_runaway_run_stalls_no_other(project, anyio_backend):
    async with project.runtime(settings={"limits": {"sandbox_cpu_seconds": 600}}) as runtime:
        spinning = await runtime.create("while (true) {}")
        chatty = await runtime.create('while (true) await files.exists("a");')
        with anyio.fail_after(60):
            assert (await (await runtime.create("await sleep(100); return 1")).wait()).result == 1
            for run in (spinning, chatty):
                await run.stop()
                assert (await run.wait()).stop_reason == "user"


def test_settings_come_from_the_user_the_workspace_the_environment_and_the_caller(project, monkeypatch):
    config_folder().mkdir(parents=True)
    (config_folder() / "config.toml").write_text('model = "mine"\nmax_asks = 1\nmax_tokens = 1\nmax_cost_usd = 1')
    project.write({".fanfold/config.toml": "max_asks = 2\nmax_tokens = 2\nmax_cost_usd = 2\n[limits]\nglob_paths = 1"})
    project.write({"a": "", "b": ""})
    monkeypatch.setenv("FANFOLD_MAX_TOKENS", "3")
    monkeypatch.setenv("FANFOLD_MAX_COST_USD", "3")
    asked = []
    summary = project.run(
        'await world.run("true"); await files.glob("*");',
        settings={"max_cost_usd": 4},
        approve=lambda request: asked.append(request) or True,
    )
    assert [(r.model, r.max_asks, r.max_tokens, r.max_cost_usd) for r in asked] == [("mine", 2, 3, 4)]
    assert summary.error.code == "WorldReadCapExceeded"


@pytest.mark.anyio
async def test_misuse_is_named(project):
    import anthropic

    with pytest.raises(TypeError, match="allow_all"):
        project.runtime(approve=True)
    with anthropic.Anthropic(api_key="dummy") as client, pytest.raises(TypeError, match="AsyncAnthropic"):
        project.runtime(client=client)
    with pytest.raises(RuntimeError, match="async with"):
        await project.runtime().create("return 1")
    async with project.runtime() as runtime:
        with pytest.raises(RuntimeError, match="already open"):
            await runtime.__aenter__()
        with pytest.raises(TypeError, match="max_cost"):
            await runtime.create("return 1", max_cost=1)
        with pytest.raises(fanfold.Refused) as refused:
            await runtime.create("nope")
        assert refused.value.diagnostics[0].line == 1 and (await runtime.check("nope")).status == "refused"


def test_run_workflow_plays_its_rules_and_stores_nothing(project):
    async def echo(text):
        return text.upper()

    agents = ScriptedAgents()
    agents.on("job", echo)
    agents.on("job", tool("write", path="a", content="x"), submit(2), agent="fix-*")
    script = (
        'return [await agent("a").ask("job"), await agent("fix-1").ask<number>("job"), await askUser("Go on?"), '
        "args.n];"
    )
    summary = run_workflow(script, project.dir, agents, args={"n": 1}, answers={"Go": "yes"})
    assert summary.result == ["JOB", 2, "yes", 1] and project.read("a") == "x" and not project.home.exists()


def test_run_workflow_never_hangs_or_reaches_for_a_model(project):
    assert "No rule matches" in run_workflow('await agent("a").ask("job")', project.dir).message
    assert run_workflow('await askUser("Go?")', project.dir).questions[0].question == "Go?"
    raced = 'return Promise.race([askUser("Go?"), sleep(1).then(() => "yes")]);'
    assert run_workflow(raced, project.dir, answers={"Go": "yes"}).result == "yes"
    with pytest.raises(fanfold.Refused, match="does not fit"):
        run_workflow('await askUser<number>("Go?")', project.dir, answers={"Go": "yes"})
