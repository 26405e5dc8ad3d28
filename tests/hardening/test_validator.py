"""Schemas and answers that would take the validator for ever."""

import os

import anyio
import pytest

import fanfold
from fanfold.agents import answers
from fanfold.testing import submit
from hardening.support import needs_proc, started_by

UNTAGGED = "type T = { a: T; x?: 1[] } | { a: T; y?: 1[] } | { a: T; z?: 1[] } | null;"
SLOW_PATTERN = "interface T { /** @pattern (?=.*x)a */ text: string }"
KINDS = [f"K{n}" for n in range(12)]
TREE = f"type T = {' | '.join(KINDS)} | {{ kind: 'leaf'; size: number }};" + "".join(
    f"interface {kind} {{ a: T; kind: '{kind}' }}" for kind in KINDS
)


def nested(depth, leaf, **beside):
    for _ in range(depth):
        leaf = {"a": leaf, **beside}
    return leaf


@pytest.fixture
def schema_of(warm_compiler):
    return lambda types: warm_compiler.check(f'{types} await agent().ask<T>("x");').program.schemas[0]


def test_a_costly_answer_goes_back_to_the_agent(project, monkeypatch):
    monkeypatch.setattr(answers, "CPU_SECONDS", 1)
    project.agents.on("job", submit({"text": "a" * 400_000}), submit({"text": "ax"}))
    assert project.run(f'{SLOW_PATTERN} return agent().ask<T>("job");').result == {"text": "ax"}


def test_a_costly_answer_to_a_question_is_refused(project, monkeypatch):
    monkeypatch.setattr(answers, "CPU_SECONDS", 1)
    stopped = project.run(f'{UNTAGGED} return askUser<T>("Which?");')

    async def answer(value):
        async with project.runtime() as runtime:
            await runtime.get(stopped.run_id).answer(stopped.questions[0].id, value)

    with pytest.raises(fanfold.Refused, match="could not be checked within 1 s"):
        anyio.run(answer, nested(40, 1))
    anyio.run(answer, nested(2, None))
    assert project.resume(stopped).result == nested(2, None)


@needs_proc
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_other_runs_go_on_during_a_check_and_a_stop_ends_it(project, monkeypatch, backend):
    monkeypatch.setattr(answers, "CPU_SECONDS", 100)
    project.agents.on("job", submit(nested(40, 1)))

    async def main():
        async with project.runtime() as runtime:
            with anyio.fail_after(60):
                run = await runtime.create(f'{UNTAGGED} return agent().ask<T>("job");')
                while not (checking := started_by(os.getpid(), "validator.py")):
                    await anyio.sleep(0.01)
                assert (await runtime.eval("6 * 7")).result == 42
                assert started_by(os.getpid(), "validator.py") == checking
                await run.stop()
            assert not started_by(os.getpid(), "validator.py")

    anyio.run(main, backend=backend)


@pytest.mark.parametrize(
    ("leaf", "problems"),
    [
        ({"kind": "leaf", "size": 1}, []),
        ({"kind": "leaf", "size": "1"}, ['.size: "1" is not of type "number"']),
        ({"kind": "leaf"}, [': "size" is a required property']),
    ],
)
def test_a_deep_tree_of_tagged_members_gets_an_exact_verdict(schema_of, leaf, problems):
    found = answers.judge(schema_of(TREE), nested(30, leaf, kind="K7"))[1]
    assert found == [f"result{'.a' * 30}{problem}" for problem in problems]


def test_an_unknown_tag_is_named(schema_of):
    [problem] = answers.judge(schema_of(TREE), {"kind": "K1", "a": {"kind": "twig"}})[1]
    assert problem.startswith("result.a.kind: ")


@pytest.mark.parametrize(
    ("value", "word"), [(nested(101, 1), "nested"), (nested(5000, 1), "nested"), ([float("nan")], "number")]
)
def test_what_no_script_could_be_given_fits_no_type(value, word):
    assert word in answers.judge({}, value)[1][0]
    assert answers.judge({}, nested(100, 1))[1] == []
