"""`hole()` and FillWorkflowHole."""

import anyio
import pytest

from project import ran_live


@pytest.fixture
def tools(project):
    def call(name, **given):
        async def main():
            async with project.runtime() as runtime:
                return await runtime.call_tool(name, given)

        return anyio.run(main)

    project.agents.on("", lambda text: text)
    return call


def fill(tools, run, hole, script):
    return tools("FillWorkflowHole", run_id=run, hole_id=hole, script=script, wait_seconds=60)


def test_a_script_grows_hole_by_hole_and_pays_once(project, tools):
    script = 'const found = await agent("a").ask("😀 first");\n'
    script += '  return "😀" + await hole<string>(\n  "next", `Saw ${found}.`,\n);'
    first = tools("CreateWorkflow", script=script, wait_seconds=60)
    [question] = first["questions"]
    assert question["hole"] == "next" and question["question"].endswith("at line 2 is open. Saw 😀 first.")
    assert "Next: call FillWorkflowHole" in first["response"]
    wrong = fill(tools, first["runId"], question["id"], "return 1;")
    assert not wrong["ok"] and wrong["diagnostics"]
    second = fill(
        tools, first["runId"], question["id"], '```ts\nawait agent("b").ask(`x\ny`);\nreturn hole("last"); // more\n```'
    )
    assert "has been amended" in fill(tools, first["runId"], "next", "return found;")["response"]
    assert "Open: " in fill(tools, "last", "other", "return found;")["response"]
    assert fill(tools, second["runId"], "last", "return found;")["result"] == "😀😀 first"
    assert [ask.text for ask in project.agents.asks] == ["😀 first", "x\ny"]


def test_a_hole_in_another_file_is_filled_in_the_stored_copy(project, tools):
    project.write({"lib.ts": (text := "export const pick = (n: number) => hole<number>(`pick ${n}`);")})
    first = project.run('import { pick } from "./lib"; return [await pick(1), await pick(2)];')
    second = fill(tools, first.run_id, "q1", "return n * 2;")
    assert fill(tools, second["runId"], "pick 2", "return n * 3;")["result"] == [2, 6]
    assert project.read("lib.ts") == text


def test_only_the_named_hole_of_a_call_is_filled(project, tools):
    first = project.run('const step = (n: string) => hole<string>(n, "Go."); return Promise.all(["a", "b"].map(step));')
    second = fill(tools, first.run_id, "b", 'return "B";')
    [question] = second["questions"]
    assert question["hole"] == "a" and question["question"].endswith("Go.")
    assert fill(tools, second["runId"], "a", 'return "A";')["result"] == ["A", "B"]


def test_other_branches_go_on_and_a_value_will_do(project, tools):
    first = project.run('return Promise.all([hole<number>("n"), agent("a").ask("job"), hole("done", async () => 2)]);')
    assert first.stop_reason == "needs-answer" and ran_live(first) == ["a"]
    assert not tools("ResolveWorkflowQuestion", question_id=first.questions[0].id, answer="one")["ok"]
    assert tools("ResolveWorkflowQuestion", question_id=first.questions[0].id, answer=1)["ok"]
    assert project.resume(first).result == [1, "job", 2]


def test_a_type_that_json_cannot_carry_needs_code(project, tools):
    first = project.run('await hole<void>("a", async () => {}); return (await hole<() => number>("f"))();')
    assert (
        "FillWorkflowHole" in tools("ResolveWorkflowQuestion", question_id=first.questions[0].id, answer=1)["response"]
    )
    assert fill(tools, first.run_id, "f", "return () => 3;")["result"] == 3


def test_what_a_body_needs_is_approved_anew(project):
    first = project.run('return hole<number>("n");')

    async def main():
        async with project.runtime(approve=lambda _: False) as runtime:
            body = 'return (await world.run("rm")).exitCode;'
            return await runtime.call_tool("FillWorkflowHole", {"run_id": first.run_id, "hole_id": "n", "script": body})

    assert anyio.run(main)["error"]["code"] == "NotApproved"


def test_a_fill_can_be_replaced_and_its_loss_is_noted(project, tools):
    project.write({"lib.ts": 'export const pick = () => hole<number>("n");'})
    first = project.run(script := 'import { pick } from "./lib"; return pick();')
    assert "must `return`" in fill(tools, first.run_id, "n", "log('x');")["response"]
    broken = fill(tools, first.run_id, "n", 'throw new Error("no");')
    assert broken["status"] == "errored"
    mended = fill(tools, broken["runId"], "n", "return 2;")
    assert mended["result"] == 2 and not mended.get("notices")
    amended = tools("AmendWorkflow", run_id=mended["runId"], script=script, wait_seconds=60)
    assert 'filled in for "n"' in amended["response"]


def test_a_fill_does_not_cut_a_once_command_short(project):
    wait = 'world.run("sh", ["-c", "touch began; until [ -e go ]; do sleep 0.02; done"], { once: "deploy" })'

    async def main():
        async with project.runtime() as runtime:
            script = f'return Promise.all([hole("x"), {wait}]);'
            run = (await runtime.call_tool("CreateWorkflow", {"script": script, "wait_seconds": 0}))["runId"]
            while not (project.dir / "began").exists():
                await anyio.sleep(0.02)
            reply = await runtime.call_tool("FillWorkflowHole", {"run_id": run, "hole_id": "x", "script": 'return "";'})
            project.write({"go": ""})
            return reply

    assert "must not be cut short" in anyio.run(main)["response"]


def test_a_dry_run_says_that_a_hole_needs_code(project):
    assert "Give the hole a body" in project.run('await hole<Map<string, number>>("h");', dry_run=True).error.message
