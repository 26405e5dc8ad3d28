"""The examples in the guide, the README and the manual: scripts pass the check, and programs run."""

import json
import re
import runpy
import tomllib
from pathlib import Path

import pytest

from fanfold.frontends.tools import TOOLS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("runtime/fanfold/frontends/*.md"))]


def blocks(*languages):
    """A block that is only a fragment takes another info string, such as `d.ts` or `text`."""
    found = []
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"(?ms)^( *)```(\S*)\n(.*?)^\1```$", text):
            if block[2] in languages:
                line = text.count("\n", 0, block.start()) + 1
                found.append(pytest.param(re.sub(f"(?m)^{block[1]}", "", block[3]), id=f"{page.name}:{line}"))
    assert found
    return found


@pytest.mark.parametrize("script", blocks("ts", "typescript"))
def test_a_script_passes_the_check_with_no_warning(warm_compiler, script):
    checked = warm_compiler.check(script)
    assert checked.program and not checked.diagnostics


@pytest.mark.parametrize("program", blocks("python", "py"))
def test_a_program_runs_and_its_own_assertions_hold(project, monkeypatch, program):
    monkeypatch.chdir(project.dir)
    assert runpy.run_path(project.script(program, "example.py"), run_name="__main__")


@pytest.mark.parametrize("text", blocks("json"))
def test_json_parses(text):
    assert json.loads(text)


@pytest.mark.parametrize("text", blocks("toml"))
def test_toml_parses(text):
    assert tomllib.loads(text)


def test_the_manual_lists_every_tool():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/mcp.md").read_text().partition("## Approval")[0])
    assert listed == [tool.name for tool in TOOLS]
