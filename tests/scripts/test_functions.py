"""The embedder's Python functions, as scripts call them."""

import asyncio
import dataclasses
import datetime
import enum
import threading
from typing import Annotated, Any, Literal

import anyio
import pydantic
import pytest

import fanfold
from fanfold.testing import tool
from project import ran_live


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Node(pydantic.BaseModel):
    """One of a tree. */ ends no comment."""

    full_name: str = pydantic.Field(alias="full-name")
    children: list["Node"] = []


@dataclasses.dataclass
class Record:
    colour: Colour
    day: datetime.date
    pair: tuple[int, str] | None = None


@pytest.fixture
def calls(project):
    made = []

    def ticket(id: int) -> dict[str, str]:
        """Looks a ticket up."""
        made.append(f"ticket {id}")
        return {"title": f"T{id}"}

    async def close(id: int, why: Literal["fixed", "stale"] = "fixed") -> bool:
        made.append(f"close {id}")
        return True

    project.functions = [fanfold.function(ticket, effect="read"), close]
    return made


def problems(project, script):
    with pytest.raises(fanfold.Refused) as refused:
        project.run(script)
    return [(one.code, one.line) for one in refused.value.diagnostics]


def test_types_go_both_ways(project):
    def delete(node: Node, json: Annotated[int, pydantic.Field(ge=1)] = 1, /, *, schema: Colour = Colour.RED) -> Record:
        return Record(schema, datetime.date(2000, 1, json), (len(node.children), node.full_name))

    def new(anything):
        return anything

    project.functions = [delete, new]
    script = """const node: host.Node = { "full-name": "a", children: [{ "full-name": "b" }] };
    const made = await host.delete({ node, json: 2, schema: "blue" });
    const colour: "red" | "blue" = made.colour;
    return [colour, made.day, made.pair?.[1].toUpperCase(), await host.new({ anything: [null] })];"""
    assert project.run(script).result == ["blue", "2000-01-02", "A", [None]]
    assert problems(project, script.replace('schema: "blue"', 'schema: "green"')) == [(2322, 2)]
    assert problems(project, "await host.delete({});") == [(2741, 1)]
    caught = 'return host.delete({ node: { "full-name": "" }, json: 0 }).catch((e) => e.code + ": " + e.message);'
    assert project.run(caught).result.startswith("InvalidArgument: The arguments of delete do not fit: json: ")


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (KeyError("gone"), "FunctionFailed"),
        (SystemExit(1), "FunctionFailed"),
        ("text", "ValidationFailed"),
        ([2**60], "ValidationFailed"),
        ([object()], "ValidationFailed"),
        (["x" * 2000], "WorldReadCapExceeded"),
    ],
)
def test_a_failure_can_be_caught(project, outcome, code):
    def f() -> list[Any]:
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    project.functions = [f]
    assert (
        project.run("return host.f().catch((e) => e.code);", settings={"limits": {"result_bytes": 1000}}).result == code
    )


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ([lambda: 1], "name="),
        ([len, len], "Two functions"),
        ([1], "takes functions"),
        (len, "a list"),
        ([fanfold.Runtime.create], "cannot be given to scripts"),
    ],
)
def test_what_cannot_be_a_function_is_refused_at_once(project, given, said):
    with pytest.raises((TypeError, ValueError), match=said):
        fanfold.Runtime(project.dir, functions=given)


def test_only_effects_need_approval_however_they_are_reached(project, calls):
    asked = []
    assert project.run("return host.ticket({ id: 1 });", approve=asked.append).result == {"title": "T1"} and not asked
    for script in (
        "await host.close({ id: 1 });",
        "const { close } = host; [{ id: 1 }].map(close);",
        "log(`${[host]}`);",
    ):
        with pytest.raises(fanfold.Refused, match=r"Functions  close \(with any"):
            project.run(script, approve=fanfold.allow_commands("close"))
    assert calls == ["ticket 1"]


def test_a_dry_run_reads_once_and_makes_up_the_rest(project, calls):
    script = "const t = await host.ticket({ id: 1 }); return (await host.close({ id: 1 })) && t.title;"
    assert project.run(script, dry_run=True).result == "T1" and calls == ["ticket 1"]


def test_an_amend_reads_again_and_repeats_no_effect(project, calls):
    project.agents.on("", "ok")
    script = """await host.close({ id: 1, why: "stale" }); await host.close({ why: "stale", id: 1 });
    await agent("a").ask((await host.ticket({ id: 1 })).title);"""
    first = project.run(script)
    assert calls == ["close 1", "close 1", "ticket 1"]
    calls.clear()
    assert [call.reused for call in project.plan(first).calls] == [True, True, False, True]
    second = project.amend(first, "await host.close({ id: 2 });" + script)
    assert calls == ["ticket 1", "close 2", "ticket 1"] and ran_live(second) == [] and not second.unchecked_calls
    calls.clear()
    project.amend(second, redo=[second.calls[0].id])
    assert calls == ["close 2", "ticket 1"]


def test_an_effect_that_took_a_retry_is_not_repeated(project):
    tries = []

    def flaky() -> int:
        tries.append(1)
        return 1 // (len(tries) - 1)

    project.functions = [flaky]
    first = project.run("return host.flaky().catch(() => host.flaky());")
    assert project.amend(first).result == first.result == 1 and len(tries) == 2


@pytest.mark.parametrize("ruling", ["redo", "assume_done"])
def test_one_that_was_cut_short_is_in_doubt(project, ruling):
    began, over = [], threading.Event()

    def slow() -> None:
        began.append(1)
        over.wait(60)

    project.functions = [slow]
    first = project.run("await host.slow().catch(() => {}); return 1;", settings={"limits": {"function_seconds": 0.2}})
    over.set()
    assert first.stop_reason == "needs-answer" and "may still take effect" in first.message
    stopped = project.resume(first) if ruling == "redo" else project.amend(first)
    assert (stopped.stop_reason, len(began)) == ("needs-answer", 1)
    assert "The call of slow() was cut short" in stopped.message
    assert project.resume(stopped, **{ruling: [stopped.calls[0].id]}).result == 1
    assert len(began) == 1 + (ruling == "redo")


def test_a_check_that_calls_one_speaks_for_the_files_as_they_are(project):
    def passes() -> bool:
        return project.read("state") == "good"

    project.functions = [passes]
    project.commit({"state": "bad"})
    project.agents.on("Mend", tool("write", path="state", content="better"), "Done.")
    project.agents.on("did not pass", tool("write", path="state", content="good"), "Done.")
    first = project.run("""const check = verify.custom(async () => ({ passed: await host.passes(), output: "" }));
    return [(await verify.loop("w", { task: "Mend it.", check })).summary, (await verify.run("end", check)).passed];""")
    second = project.amend(first)
    assert first.result == second.result == ["passed after 2 attempts", True] and ran_live(second) == []
    project.write({"state": "bad"})
    project.agents.on("", "Nothing to do.")
    third = project.amend(second)
    assert third.result[0].startswith("gave up") and third.result[1] is False


IN_WORKTREE = """const tree = await worktree("w");
await world.run("sh", ["-c", "echo bad > state"], { worktree: tree });
const check = verify.custom(async () => ({ passed: await host.passes(), output: "" }));
return [(await verify.run("there", check, { worktree: tree })).passed, (await verify.run("here", check)).passed];"""


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_check_of_a_worktree_is_given_its_folder(project, effect):
    def passes() -> bool:
        return (fanfold.folder() / "state").read_text() == "good"

    project.functions = [fanfold.function(passes, effect=effect)]
    project.commit({"state": "good"})
    first = project.run(IN_WORKTREE)
    assert first.result == project.amend(first).result == [False, True]
    assert project.run(IN_WORKTREE, dry_run=True).error is None
    with pytest.raises(RuntimeError, match="only in a function that a run has called"):
        passes()


def test_a_check_of_a_worktree_must_ask_for_its_folder(project):
    def passes() -> bool:
        return True

    project.functions = [passes]
    project.commit({"state": "good"})
    error = project.run(IN_WORKTREE).error
    assert error.code == "NotVerified" and "fanfold.folder()" in error.message


def test_one_that_can_be_ended_or_only_reads_times_out(project):
    over = threading.Event()

    async def waits() -> None:
        await anyio.sleep_forever()

    project.functions = [waits, fanfold.function(lambda: over.wait(60), effect="read", name="looks")]
    script = "return Promise.all([host.waits(), host.looks()].map((call) => call.catch((e) => e.code)));"
    summary = project.run(script, settings={"limits": {"function_seconds": 0.1}})
    over.set()
    assert summary.result == ["Timeout", "Timeout"]


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (asyncio.CancelledError(), "CancelledError"),
        (BaseException("odd"), "BaseException: odd"),
        (ExceptionGroup("", [ExceptionGroup("", [OSError("a")]), ValueError("b")]), "OSError: a; ValueError: b"),
    ],
)
def test_whatever_it_raises_is_its_own_failure(project, error, said):
    def plain() -> None:
        raise error

    async def awaited() -> None:
        raise error

    project.functions = [plain, awaited]
    script = "return Promise.all([host.plain(), host.awaited()].map((call) => call.catch((e) => e.message)));"
    assert project.run(script).result == [f"plain raised {said}", f"awaited raised {said}"]


def test_redo_takes_its_bare_name(project, calls):
    project.amend(project.run("await host.close({ id: 1 });"), redo=["close"])
    assert calls == ["close 1"] * 2


def test_a_resume_needs_the_same_functions_and_calls_none_again(project, calls):
    stopped = project.run('await host.ticket({ id: 1 }); await host.close({ id: 1 }); await askUser("Go?");')
    read, close = project.functions
    project.functions = [close]
    with pytest.raises(fanfold.Refused, match="not here: ticket"):
        project.resume(stopped)
    project.functions = [read.wrapped, close]
    with pytest.raises(fanfold.Refused, match="`effect` of ticket has changed"):
        project.amend(stopped)
    project.functions = [read, close]
    assert project.resume(stopped).stop_reason == "needs-answer" and calls == ["ticket 1", "close 1"]


def test_a_model_is_told_of_them(project, calls):
    async def main():
        async with project.runtime(settings={"mcp_servers": {"wiki": {"command": "wiki"}}}) as runtime:
            guide = await runtime.call_tool("GetWorkflowGuide", {"topic": "api"})
            snippet = await runtime.call_tool("EvalWorkflowSnippet", {"code": "await host.ticket({ id: 3 })"})
            return runtime.tools()[0]["description"], guide["response"], snippet["result"]

    description, guide, result = anyio.run(main)
    for text in (description, guide):
        assert "/** Looks a ticket up. Only reads. */" in text and "ticket(args: { id: number })" in text
        assert "mcp:wiki" in text
    assert result == {"title": "T3"}


def test_a_script_may_have_the_new_names_for_its_own(project, calls):
    script = """interface Schema { n: number } interface HostFunctions { n: 1 }
    const host = { close: () => 1 }, hole = 2, schemaOf = (s: Schema) => s.n;
    function workflow(name: string) { return name; }
    return [host.close(), hole, [{ n: 3 }].map(schemaOf)[0], workflow(String(4))];"""
    assert project.run(script, approve=lambda _: False).result == [1, 2, 3, "4"]


FILE = """from __future__ import annotations
import dataclasses, fanfold
from os.path import join
from beside import FACTOR
print("loading")
@dataclasses.dataclass
class Sum:
    n: int
@fanfold.function(effect="read")
def times(n: int) -> Sum:
    print("working")
    return Sum(n * FACTOR)
def ship() -> None: ...
def _private(): ...
"""


def test_the_command_line_takes_a_file_and_names_it_in_the_next_step(project):
    project.write({"tools/f.py": FILE.replace("\n", "\r\n").encode("utf-8-sig"), "tools/beside.py": "FACTOR = 3"})
    script = project.script('const { n } = await host.times({ n: 2 }); await askUser("Go?"); return n;')
    types = project.cli("types", "--functions", "tools/f.py").stdout
    assert "times(args" in types and "ship(args" in types and "join(" not in types and "_private" not in types
    done = project.cli("run", script, "--functions", "tools/f.py", status=3)
    assert done.stdout == "" and "working" in done.stderr and done.stderr.rstrip().endswith("--functions=tools/f.py")
    assert "--functions" in project.cli("check", script, status=2).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [("def f(:", "SyntaxError"), ("\nimport absent_module", "at line 2.*fanfold's own Python"), ("", "no function")],
)
def test_a_bad_file_gets_a_clear_error(project, text, said):
    from fanfold.embedding.loading import load

    with pytest.raises(fanfold.Refused, match=said):
        load(project.script(text, "bad_functions.py"))
