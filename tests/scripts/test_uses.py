"""Functions and MCP servers as agents' tools."""

import itertools
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import fanfold
from fanfold.contract.values import digest
from fanfold.testing import tool
from project import eventually, ran_live


class Desk:
    def __init__(self, project):
        self.title, self.closed, self.looks = "first", [], 0
        project.functions = [fanfold.function(self.ticket, effect="read"), self.close]

    def ticket(self, id: int) -> str:
        self.looks += 1
        return self.title if isinstance(self.title, str) else next(self.title)

    def close(self, id: int) -> str:
        self.closed.append(id)
        return "closed"


@pytest.fixture
def desk(project):
    return Desk(project)


def asking(tools="none", uses='"ticket", "close"', text="job"):
    return f'return agent("a", {{ tools: "{tools}", uses: [{uses}] }}).ask("{text}");'


def shown(project):
    return project.cli("show", "last", "a").stdout


def test_approval_lists_them_and_an_unknown_one_is_an_error(project, desk):
    with pytest.raises(fanfold.Refused, match="Agents use close, ticket"):
        project.run(asking(), approve=fanfold.allow_commands())
    with pytest.raises(fanfold.Refused, match=r"cannot use \"mcp:x\".*\[mcp_servers.x\].*On offer: ticket, close"):
        project.run(asking(uses='"mcp:x"'))
    project.agents.on("", "ok")
    assert project.run('const uses = ["close"]; await agent("a", { tools: "none", uses }).ask("job");').error is None
    hidden = project.run('agent("a", { tools: "none", uses: ["clo" + "se"] });', approve=lambda _: False)
    assert hidden.error.code == "CommandNotApproved"


def test_a_read_only_agent_gets_none_that_has_effects(project, desk):
    project.agents.on("job", tool("close", id=1), tool("ticket", id="x"), tool("ticket", id=1), "ok")
    summary = project.run(asking("readonly"))
    assert (desk.closed, desk.looks) == ([], 1) and "not given what has effects: close" in summary.notices[0]


def test_a_function_does_not_take_a_tools_name(project):
    project.functions = [fanfold.function(lambda: "mine", effect="read", name="read")]
    project.write({"a": "the file's"})
    project.agents.on("job", tool("host_read"), tool("read", path="a"), "ok")
    project.run(asking("readonly", '"read"'))
    assert "→ mine" in (text := shown(project)) and "the file's" in text


def test_an_amend_looks_again_and_goes_on_from_what_differs(project, desk):
    project.agents.on("job", tool("ticket", id=1), lambda _: desk.title)
    second = project.amend(project.run(asking()))
    assert (ran_live(second), second.calls[0].rechecked, desk.looks) == ([], True, 2)
    desk.title = "second"
    third = project.amend(second)
    assert third.result == "second" and "it goes on from there" in third.calls[0].reason
    assert ran_live(project.amend(third)) == []


@pytest.mark.parametrize("why", ["own doing", "each time", "--no-recheck"])
def test_a_look_that_cannot_be_confirmed_is_unchecked_and_not_paid_for(project, desk, why):
    project.agents.on("job", tool("ticket", id=1), *[tool("close", id=1)] * (why == "own doing"), "ok")
    first = project.run(asking())
    desk.title = map(str, itertools.count()) if why == "each time" else "closed"
    second = project.amend(first, recheck=why != "--no-recheck")
    assert ran_live(second) == [] and why in second.calls[0].doubt and len(desk.closed) <= 1
    desk.title = "first"
    assert not project.amend(second).unchecked_calls


def test_a_recheck_over_a_changed_file_repeats_no_effect(project, desk):
    project.commit({"a": "1"})
    project.agents.on("job", tool("read", path="a"), tool("close", id=1), "ok")
    first = project.run(asking("full"))
    project.write({"a": "2"})
    assert "asked to revise" in project.amend(first).calls[0].reason and desk.closed == [1]


def test_an_agent_that_starts_afresh_is_told_of_an_earlier_effect_and_may_insist(project, desk):
    project.agents.on("job", tool("close", id=1), "ok")
    second = project.amend(project.run(asking()), asking(text="job, reworded"))
    assert desk.closed == [1] and "Not repeated" in shown(project) and "was not repeated" in second.notices[0]
    project.agents.on("job", tool("close", id=1), tool("close", id=1), "ok")
    project.amend(second, asking(text="job, twice"))
    assert desk.closed == [1, 1]


@pytest.fixture
def made(project):
    made = []

    def make() -> None:
        made.append(path := fanfold.folder() / "made")
        path.write_text("A")

    def look() -> str:
        return (fanfold.folder() / "a").read_text()

    project.functions = [make, fanfold.function(look, effect="read")]
    project.commit({"a": "1"})
    return made


@pytest.mark.parametrize("how", ["undo", "rewind", "kept"])
def test_a_call_is_repeated_only_if_what_it_wrote_is_gone(project, made, how):
    project.agents.on("job", tool("make"), "ok")
    first = project.run(asking(uses='"make"'))
    if how == "undo":
        project.cli("undo", "last", "--yes")
        assert not made[0].exists()
    project.amend(first, asking(uses='"make"', text="job, reworded"), rewind=how == "rewind")
    assert made[0].exists() and len(made) == 1 + (how != "kept")


def test_an_ask_that_had_effects_is_unchecked_once_files_change(project, made):
    project.agents.on("job", tool("make"), "ok")
    second = project.amend(project.run(asking(uses='"make"')))
    assert not second.unchecked_calls
    project.write({"a": "2"})
    third = project.amend(second)
    assert ran_live(third) == [] and "use of make has effects" in third.calls[0].doubt


def test_a_look_that_the_chains_own_write_outdated_is_not_paid_for(project, made):
    project.agents.on("job", tool("look"), "ok")
    project.agents.on("mend", tool("write", path="a", content="2"), "ok")
    script = 'await agent("a", { tools: "none", uses: ["look"] }).ask("job"); await agent("b").ask("mend");'
    second = project.amend(project.run(script))
    assert ran_live(second) == [] and "own doing" in second.calls[0].doubt


def test_an_agent_in_a_worktree_calls_them_for_that(project, made):
    project.agents.on("job", tool("write", path="a", content="2"), tool("make"), tool("look"), "ok")
    first = project.run('await agent("a", { uses: ["make", "look"], worktree: await worktree("w") }).ask("job");')
    assert "→ 2" in shown(project) and made[0].with_name("a").read_text() == "2" and project.read("a") == "1"
    second = project.amend(first)
    assert ran_live(second) == [] and not second.unchecked_calls


SERVER = str(Path(__file__).with_name("notes_server.py"))
READ = f"mcp__notes__notes_read_{digest('mcp__notes__notes.read')[:6]}"


@pytest.fixture
def notes(project):
    (path := project.base / "notes").write_text("one")
    return path


@pytest.mark.slow
def test_a_servers_tools_are_used_rechecked_and_restarted(project, notes, monkeypatch):
    monkeypatch.setenv("NOTES", str(notes))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    settings = {"mcp_servers": {"notes": {"command": sys.executable, "args": [SERVER], "env_vars": ["NOTES"]}}}
    adding = [tool("mcp__notes__add", text=text) for text in ("die", " two")]
    project.agents.on("job", *adding, tool(READ), "ok")
    first = project.run(asking(uses='"mcp:notes"'), settings=settings)
    assert "broke off" in (text := shown(project)) and "one two key=None" in text
    second = project.amend(first, settings=settings)
    assert ran_live(second) == [] and second.calls[0].rechecked and notes.read_text() == "one two"
    project.run(asking("readonly", '"mcp:notes"'), settings=settings)
    assert notes.read_text() == "one two"
    with pytest.raises(fanfold.Refused, match="it is not defined"):
        project.amend(first)


@pytest.mark.slow
def test_a_server_can_be_reached_over_http(project, notes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"mcp_servers": {"notes": {"url": f"http://127.0.0.1:{port}/mcp"}}}
    project.agents.on("job", tool("mcp__notes__add", text=" two"), "ok")
    stopped = project.run(asking(uses='"mcp:notes"'), settings=settings)
    assert stopped.stop_reason == "provider" and "MCP server notes cannot be used" in stopped.message

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([sys.executable, SERVER, str(port)], env={"NOTES": str(notes)}) as server:
        try:
            eventually(listens)
            assert project.resume(stopped, settings=settings).result == "ok" and notes.read_text() == "one two"
        finally:
            server.kill()


def test_a_server_that_does_not_start_stops_the_run_before_it_pays(project):
    broken = {"command": "sh", "args": ["-c", "echo no token >&2"]}
    stopped = project.run(asking(uses='"mcp:x"'), settings={"mcp_servers": {"x": broken}})
    assert stopped.stop_reason == "provider" and "last printed: no token" in stopped.message
    assert not project.agents.asks
    with pytest.raises(fanfold.Refused, match="its program absent was not found"):
        project.run(asking(uses='"mcp:x"'), settings={"mcp_servers": {"x": {"command": "absent"}}})


@pytest.mark.parametrize(
    ("config", "said"),
    [('[mcp_servers.x]\ncommand = "sh"', "cannot be set by a workspace"), ('functions = "f.py"', "is not a setting")],
)
def test_a_workspace_can_add_neither(project, config, said):
    project.write({".fanfold/config.toml": config})
    with pytest.raises(fanfold.Refused, match=said):
        project.run("return 1;")


@pytest.mark.parametrize(
    "table",
    [{}, {"command": ["a"]}, {"command": "./a"}, {"url": "x"}, {"command": "a", "env": {"A": 1}}, {"url": 1, "b": 1}],
)
def test_a_bad_table_is_refused(project, table):
    with pytest.raises(fanfold.Refused, match=r"\[mcp_servers.x\]"):
        project.run("return 1;", settings={"mcp_servers": {"x": table}})
