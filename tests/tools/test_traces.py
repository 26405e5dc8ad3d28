"""OpenTelemetry spans, through the SDK's in-memory exporter, and the events that carry the same counts."""

import json
from collections import Counter

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import fake_claude
from fanfold import events
from fanfold.testing import submit, tool

SCRIPT = """
phase("Work");
await Promise.all(["a", "b"].map((name) => agent(name, "SECRET persona").ask("SECRET job")));
phase("Check");
await verify.run("tests", verify.command("sh", ["-c", "echo SECRET; exit 2"]));
await agent("typed").ask<number>("SECRET number").catch(() => 0);
if (args.fail) throw new Error("SECRET error");
"""


@pytest.fixture
def spans(monkeypatch):
    """The global provider can be set only once in a process, so this one is put in its place."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    return exporter.get_finished_spans


@pytest.fixture
def agents(project):
    project.agents.on("job", tool("bash", command="echo SECRET; exit 3"), tool("read", path="SECRET"), "SECRET reply")
    project.agents.on("number", submit("SECRET draft"))


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        name = "chat" if span.name.startswith("chat ") else span.name
        return f"{path(by_id[span.parent.span_id])} > {name}" if span.parent else name

    return Counter(map(path, spans))


def test_spans_nest_carry_usage_and_failures_and_hold_no_text(project, spans, agents):
    with trace.get_tracer_provider().get_tracer("embedder").start_as_current_span("outer"):
        summary = project.run(SCRIPT, name="flow", args={"fail": True}, settings={"limits": {"ask_repairs": 0}})
    run, expected = "outer > invoke_workflow flow", {}
    for name in "ab":
        ask = f"{run} > phase Work > invoke_agent {name}"
        expected |= {ask: 1, f"{ask} > chat": 3, f"{ask} > execute_tool bash": 1, f"{ask} > execute_tool read": 1}
    typed = f"{run} > phase Check > invoke_agent typed"
    expected |= dict.fromkeys([typed, f"{typed} > chat", f"{typed} > execute_tool submit_result"], 1)
    expected |= dict.fromkeys(["outer", run, f"{run} > phase Work", f"{run} > phase Check"], 1)
    assert paths(spans()) == expected | {f"{run} > phase Check > command sh": 1}

    named = {span.name: span for span in spans()}
    assert named["phase Work"].end_time <= named["command sh"].start_time
    for kind in ("input", "output"):
        total = sum(span.attributes.get(f"gen_ai.usage.{kind}_tokens", 0) for span in spans())
        assert total == getattr(summary.usage, f"{kind}_tokens")
    assert {name: span.attributes["error.type"] for name, span in named.items() if not span.status.is_ok} == {
        "execute_tool bash": "NonzeroExit",
        "execute_tool read": "ToolError",
        "execute_tool submit_result": "ToolError",
        "command sh": "NonzeroExit",
        "invoke_agent typed": "ValidationFailed",
        "invoke_workflow flow": summary.error.code,
    }
    assert named["command sh"].attributes["process.exit.code"] == 2
    assert named["invoke_workflow flow"].attributes["fanfold.run.failed_verifications"] == 1
    assert [event.attributes["fanfold.verification.passed"] for event in named["invoke_workflow flow"].events] == [
        False
    ]
    assert "SECRET" not in "".join(span.to_json() for span in spans())


def test_text_is_there_when_it_is_asked_for(project, spans, agents, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    project.run(r'await agent("a\ud800").ask("SECRET job"); await world.run("echo", ["SECRET"]);')
    named = {span.name.split()[0]: span.attributes for span in spans()}
    assert json.loads(named["invoke_agent"]["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "SECRET reply"}], "finish_reason": "stop"}
    ]
    parts = [
        part["type"] for message in json.loads(named["chat"]["gen_ai.input.messages"]) for part in message["parts"]
    ]
    assert parts == ["text", *["tool_call", "tool_call_response"] * 2]
    assert json.loads(named["execute_tool"]["gen_ai.tool.call.arguments"]) == {"path": "SECRET"}
    assert named["command"]["process.command_args"] == ("echo", "SECRET")
    assert named["invoke_agent"]["gen_ai.agent.name"] == "a\ufffd"


def test_a_resume_and_an_amend_trace_only_what_they_do(project, spans):
    project.agents.on("", "Done.")
    script = 'phase("One"); await agent("a").ask("1"); phase("Two"); await agent("b").ask("2");'
    stopped = project.run(script, name="w", max_asks=1)
    assert spans()[-1].attributes["fanfold.run.stop_reason"] == "budget" and spans()[-1].status.is_ok
    first = len(spans())
    project.resume(stopped, max_asks=5)
    assert max(paths(spans()[first:])) == "invoke_workflow w > phase Two > invoke_agent b > chat"
    assert len(spans()) == first + 4 and spans()[-1].attributes["fanfold.run.resumed"]
    project.plan(stopped)
    project.amend(stopped)
    assert [span.name for span in spans()[first + 4 :]] == ["phase One", "phase Two", "invoke_workflow w"]


@pytest.mark.slow
def test_each_try_of_a_request_to_claude_has_one_span(project, spans):
    project.claude.on("job", fake_claude.say("ok"))
    project.claude.faults = [500]
    summary = project.run('await agent("a").ask("job");', sdk=True)
    failed, good = [span for span in spans() if span.kind is trace.SpanKind.CLIENT]
    assert failed.attributes["error.type"] == "500" and good.attributes["gen_ai.provider.name"] == "anthropic"
    assert good.attributes["gen_ai.usage.output_tokens"] == summary.usage.output_tokens
    assert good.attributes["gen_ai.response.finish_reasons"] == ("end_turn",)
    project.claude.faults = [401]
    project.run('await agent("a").ask("job");', sdk=True)
    assert [span.attributes["error.type"] for span in spans()[-3:-1]] == ["401", "401"]


def test_events_carry_usage_turns_and_tool_calls(project):
    project.agents.on("job", tool("bash", command="exit 3"), tool("escalate", question="Well?"), "Done.")

    async def heard():
        async with project.runtime(wait_for_answers=True) as runtime:
            run, seen = await runtime.create('await agent("a").ask("job");'), []
            async for event in run.events(turns=True):
                seen.append(event)
                if isinstance(event, events.QuestionAsked):
                    await run.answer(event.id, event.agent)
            return seen, [event async for event in run.events()]

    seen, brief = anyio.run(heard)
    assert [type(event).__name__ for event in brief] == ["CallStarted", "QuestionAsked", "CallFinished", "RunEnded"]
    assert (brief[1].agent, brief[2].turns, brief[2].tool_calls, brief[2].usage.output_tokens) == ("a", 3, 2, 60)
    assert brief[3].usage == brief[2].usage and brief[3].usage.cost_usd > 0
    turns = [(event.turn, event.usage.output_tokens) for event in seen if isinstance(event, events.TurnTaken)]
    assert turns == [(1, 20), (2, 20), (3, 20)]
    assert [(e.tool, e.failed) for e in seen if isinstance(e, events.ToolUsed)] == [("bash", True), ("escalate", False)]


@pytest.mark.parametrize(("own", "inherited"), [("", "unset"), (":/own", "/own")])
def test_commands_do_not_inherit_the_launchers_path(project, monkeypatch, own, inherited):
    monkeypatch.chdir(project.dir)
    monkeypatch.setenv("PYTHONPATH", f"/lib/opentelemetry/instrumentation/auto_instrumentation:{project.dir}{own}")
    assert project.run('return world.run("sh", ["-c", "printf %s ${PYTHONPATH-unset}"]);').result["stdout"] == inherited
