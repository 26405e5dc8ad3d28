"""Worktrees of projects that real package managers have installed, judged by real test runners."""

import json
import os
import subprocess
import sys

import pytest

from fanfold.testing import tool
from fanfold.workspace import enclosure
from worktrees.support import result

pytestmark = pytest.mark.real

NETWORK = {name: value for name, value in os.environ.items() if name == "HOME" or name.lower().endswith("_proxy")}
PYTHON = {
    ".gitignore": ".venv\n*.egg-info\n__pycache__\n",
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n',
    "src/calc/__init__.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n",
}
NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"type": "module", "workspaces": ["src/*"], "devDependencies": {"vitest": "^2"}}),
    "src/calc/package.json": json.dumps({"name": "calc", "version": "1.0.0", "type": "module"}),
    "src/calc/index.js": "export const add = (a, b) => a - b;\n",
    "tests/calc.test.js": """import { expect, test } from "vitest";
import { add } from "calc";
test("add", () => expect(add(1, 2)).toBe(3));""",
}
VENV = f"{sys.executable} -m venv"
UV = f"{VENV} ../own && ../own/bin/pip install -q uv && ln -s ../own/bin/uv ../bin/uv && uv venv -p {sys.executable}"
PROJECTS = {
    "pip, linked": (PYTHON, f"{VENV} .venv", ".venv/bin/pip install -e . pytest", ".venv/bin/pytest", [".venv"]),
    "pip, activated": (PYTHON, f"{VENV} ../env", "pip install -e . pytest", "pytest", []),
    "uv": (PYTHON, UV, "uv pip install -e . pytest", "uv run --no-sync pytest", [".venv"]),
    "npm": (NODE, "npm install", "npm ci", "npx vitest run", ["node_modules"]),
}
SCRIPT = """const { link, first, test } = args as { link: string[]; first: string; test: string };
const tree = await worktree("t", { link });
const prepared = await world.run("sh", ["-c", first], { worktree: tree });
if (prepared.exitCode) throw new Error(prepared.stderr);
const check = verify.command("sh", ["-c", test]);
const outcome = await verify.loop("t", { task: "edit", check, worktree: tree, protect: ["tests"], maxAttempts: 1 });
return outcome.passed ? (await tree.merge()).changed.length : outcome.best.verdict.output;"""


@pytest.mark.parametrize("namespaces", [True, False])
@pytest.mark.parametrize("name", PROJECTS)
def test_a_fix_passes_broken_work_fails_and_the_users_environment_keeps_working(project, monkeypatch, name, namespaces):
    if namespaces and not enclosure.has_namespaces():
        pytest.skip("this kernel gives no namespaces")
    files, set_up, install, test, link = PROJECTS[name]
    path = os.pathsep.join([str(project.base / "env/bin"), os.environ["PATH"]])
    for variable, value in (NETWORK | {"PATH": path, "UV_NATIVE_TLS": "1", "NO_COLOR": "1"}).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project.write(files)
    subprocess.run(f"{set_up} && {install}", shell=True, cwd=project.dir, check=True)
    project.commit()
    source = "src/calc/index.js" if files is NODE else "src/calc/__init__.py"
    # The first ask mends it. The others find it mended, and break it.
    project.agents.on("edit", tool("bash", command=f"sed -i.bak 'y/+-/-+/' {source} && rm {source}.bak"), "ok")

    def attempt(first):
        args = {"link": link, "first": first, "test": test}
        return result(project.run(SCRIPT, args=args, settings={"namespaces": namespaces}))

    assert attempt("true") == 1
    assert "1 failed" in attempt("true") and "1 failed" in attempt(install)
    subprocess.run(test, shell=True, cwd=project.dir, check=True)
