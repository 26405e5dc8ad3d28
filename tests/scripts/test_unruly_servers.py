"""MCP servers that bend the protocol."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fanfold.embedding.mcp_client import _as_object
from fanfold.testing import tool
from project import eventually

SERVER = str(Path(__file__).with_name("notes_server.py"))


@pytest.mark.slow
def test_junk_is_ignored_and_no_grandchild_is_left(project, tmp_path, caplog):
    (notes := tmp_path / "notes").write_text("")
    args = ["-c", 'echo junk; sleep 600 >/dev/null 2>&1 & echo $! >pid; exec "$0" "$1"', sys.executable, SERVER]
    settings = {"mcp_servers": {"x": {"command": "sh", "args": args, "env": {"NOTES": str(notes)}}}}
    project.agents.on("job", tool("mcp__x__add", text="one"), "ok")
    project.run('return agent("a", { tools: "none", uses: ["mcp:x"] }).ask("job");', settings=settings)
    assert notes.read_text() == "one" and "Traceback" not in caplog.text
    with pytest.raises(ProcessLookupError):
        os.kill(int((project.dir / "pid").read_text()), 0)


def test_a_schema_becomes_a_plain_object():
    assert _as_object({"properties": None, "required": None}) == {"type": "object", "properties": {}}
    either = {"anyOf": [{"properties": {"a": {}}, "required": ["a"]}, {"$ref": "#/$defs/B"}]}
    merged = _as_object(either | {"$defs": {"B": {"properties": {"b": {}}}}})
    assert merged["properties"] == {"a": {}, "b": {}} and not {"anyOf", "required"} & set(merged)


@pytest.mark.slow
def test_a_result_need_not_fit_its_output_schema(project):
    code = """from mcp.server.mcpserver import MCPServer
server = MCPServer("x")
server.add_tool(lambda: "loose", name="get")
listed = server.list_tools
async def strict():
    return [one.model_copy(update={"output_schema": {"type": "object", "required": ["a"]}}) for one in await listed()]
server.list_tools = strict
server.run()"""
    settings = {"mcp_servers": {"x": {"command": sys.executable, "args": ["-c", code]}}}
    project.agents.on("job", tool("mcp__x__get"), "ok")
    project.run('return agent("a", { tools: "none", uses: ["mcp:x"] }).ask("job");', settings=settings)
    assert "loose" in project.cli("show", "last", "a").stdout


@pytest.mark.slow
def test_a_server_ends_when_its_client_is_killed(tmp_path):
    code = """import anyio, pathlib
from fanfold.embedding.mcp_client import MIB, Capture, Enclosure, _stdio
async def main():
    server = Enclosure(["sh", "-c", "echo $$ >new; mv new pid; exec sleep 60"], {})
    async with _stdio(server, pathlib.Path.cwd(), Capture("stderr", "discard", MIB)):
        await anyio.sleep(60)
anyio.run(main)"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as client:
        eventually((tmp_path / "pid").exists)
        client.kill()
    probe = ["ps", "-p", (tmp_path / "pid").read_text().strip()]
    eventually(lambda: subprocess.run(probe, capture_output=True, check=False).returncode)
