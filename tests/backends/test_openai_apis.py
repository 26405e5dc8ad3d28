"""Chat Completions and Responses, through the real SDK."""

import json

import pytest

from backends.any_model import bash, chunk, events, fault, once, read, reply, say, submit

HELLO = 'return agent("w").ask("Hello.");'
PNG = bytes.fromhex("89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489")

both = pytest.mark.parametrize("name", ["chat:small", "responses:small"])


@both
def test_reasoning_and_images_go_back_and_cached_tokens_are_counted_apart(lab, model, name):
    lab.project.write({"dot.png": PNG})
    lab.settings["prices"] = {name: {"input": 10, "output": 100, "cache_read": 1}}
    model.on("Hello", read("dot.png"), submit({"wide": 1}))
    done = lab.run('return agent("w").ask<{ wide: number }>("Hello.");', model=name, effort="low")
    assert done.result == {"wide": 1} and done.usage.cost_usd == pytest.approx(2 * (1000 + 2000 + 1000) / 1e6)
    sent = model.requests[1]
    assert all(part in json.dumps(sent.body) for part in ("sealed-1", "data:image/png;base64,", '"low"'))
    assert sent.headers["authorization"] == "Bearer dummy-lab-key" and sent.body["model"] == "small"
    assert name.startswith("responses") or [one["role"] for one in sent.body["messages"][-2:]] == ["tool", "user"]


@both
@pytest.mark.parametrize("trouble", [fault(429, "rate_limit_exceeded"), fault(500), events(chunk(content="Cut"))])
def test_a_passing_fault_is_tried_again(lab, model, name, trouble):
    if trouble[0] == "events" and name.startswith("responses"):
        trouble = events({"type": "response.output_text.delta", "delta": "Cut"})
    model.on("Hello", once(trouble, say("Whole.")))
    assert lab.run(HELLO, model=name).result == "Whole."


@both
@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (fault(429, "insufficient_quota"), "account"),
        (fault(401), "LAB_KEY"),
        (fault(404), "'small'"),
    ],
)
def test_a_fault_of_the_account_stops_the_run(lab, model, name, trouble, words):
    model.on("Hello", trouble)
    stopped = lab.run(HELLO, model=name)
    assert stopped.stop_reason == "provider" and words in stopped.message and len(model.requests) == 1


@both
@pytest.mark.parametrize("kind", ["context_length_exceeded", "exceed_context_size_error"])
def test_an_overflow_is_compacted(lab, model, name, kind):
    model.on("Hello", once(bash("echo big"), say("Hi.")), fault(400, kind))
    model.on("Write that account", say("I ran ECHO."))
    assert lab.run(HELLO, model=name).result == "Hi." and "I ran ECHO." in model.requests[-1].text


def test_a_conversation_is_compacted_by_the_size_that_its_server_tells(lab, model):
    model.listed = [{"id": "any.gguf", "meta": {"n_ctx": 1400}}]
    model.on("Hello", once(bash("true"), say("Hi.")))
    model.on("Write that account", say("I ran TRUE."))
    assert lab.run(HELLO, model="chat:small").result == "Hi." and "I ran TRUE." in model.requests[-1].text


@both
def test_a_model_that_answers_in_prose_is_held_to_the_schema(lab, model, name):
    model.on("Count", say("About three."))
    model.on("You have not called", say('{"result": {"n": 3}}'))
    assert lab.run('return agent("w").ask<{ n: number }>("Count.");', model=name).result == {"n": 3}
    assert ["json_schema" in json.dumps(one.body) for one in model.requests] == [False, True]


def test_a_parameter_that_a_server_refuses_is_left_out_from_then_on(lab, model):
    refusal = fault(400, "invalid_request_error", "Unknown parameter: reasoning_effort")
    model.on("Hello", lambda asked: refusal if "reasoning_effort" in asked.body else bash("true"), say("Hi."))
    assert lab.run(HELLO, model="chat:small", effort="low").result == "Hi."
    assert ["reasoning_effort" in one.body for one in model.requests] == [True, False, False]


def test_calls_with_one_index_no_id_or_broken_arguments_are_each_answered(lab, model):
    calls = [
        {"index": 0, "id": "a", "function": {"name": "read", "arguments": '{"path": "a.txt"}'}},
        {"index": 0, "id": "b", "function": {"name": "read", "arguments": '{"path": "b.t'}},
        {"index": 1, "function": {"name": "read", "arguments": {"path": "b.txt"}}},
    ]
    model.on("Hello", events(*(chunk(tool_calls=[call]) for call in calls), chunk("stop")))
    assert lab.run(HELLO, model="chat:small").result == "Done."
    first, second, third = model.requests[1].results
    assert "one" in first and "`path` must be a string" in second and "two" in third


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"code": 400, "message": "API key not valid: dummy-lab-key"}}],
        {"error": "API key not valid"},
        {"detail": "API key not valid"},
        "API key not valid",
    ],
)
def test_a_complaint_is_read_in_any_shape_and_its_key_is_not_shown(lab, model, body):
    model.on("Hello", reply(400, body))
    stopped = lab.run(HELLO, model="chat:small")
    assert stopped.stop_reason == "provider" and "API key not valid" in stopped.message
    assert "dummy" not in stopped.message


@both
def test_a_reply_that_is_no_stream_stops_the_run_at_once(lab, model, name):
    model.on("Hello", reply(200, "<html></html>"))
    assert "`base_url`" in lab.run(HELLO, model=name).message and len(model.requests) == 1


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        (events(chunk(content="I will. "), chunk("filter: MALFORMED_FUNCTION_CALL")), "I will. Went on."),
        (fault(400, "tool_use_failed"), "Went on."),
        (events(chunk(content="Part"), chunk("content_filter: RECITATION")), "Refusal"),
        (events(chunk(content=[{"type": "text", "text": "It "}]), chunk(content="is."), chunk("STOP")), "It is."),
        (events(chunk(content="<think>Hm.</think>\n"), chunk(content="So."), chunk("eos")), "So."),
    ],
)
def test_only_a_reply_that_its_server_calls_finished_is_an_answer(lab, model, step, outcome):
    model.on("Hello", step)
    model.on("was cut off", say("Went on."))
    assert lab.run('return agent("w").ask("Hello.").catch((e) => e.code);', model="chat:small").result == outcome


@pytest.mark.parametrize(("usage", "output"), [((10, 5, 1015), 1005), ((0, 0, 0), 2), ((None, None, None), 2)])
def test_thinking_that_only_the_total_has_is_counted_and_no_usage_is_estimated(lab, model, usage, output):
    counts = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), usage, strict=True))
    model.on("Hello", events(chunk(content="12345678"), chunk("stop") | {"usage": counts}))
    assert lab.run(HELLO, model="chat:small").usage.output_tokens == output
