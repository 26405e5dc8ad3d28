"""Review, fix and review again, and a migration, in projects with real environments and test runners."""

import json
import subprocess
import sys

import pytest

from evidence.support import agents, outcome
from worktrees.test_real_projects import NETWORK

pytestmark = pytest.mark.real

PYTHON = {
    ".gitignore": ".venv\n*.egg-info\n__pycache__\n",
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n',
    "src/calc/__init__.py": "",
    **{f"src/calc/{name}.py": "# old style\ndef value():\n    return 1\n" for name in "abc"},
    **{f"tests/test_{n}.py": f"from calc.{n} import value\n\ndef test():\n    assert value() == 1\n" for n in "abc"},
}
NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"type": "module", "workspaces": ["src/*"], "devDependencies": {"vitest": "^2"}}),
    "src/calc/package.json": json.dumps({"name": "calc", "version": "1.0.0", "type": "module"}),
    **{f"src/calc/{name}.js": "// old style\nexport const value = () =>\n    1;\n" for name in "abc"},
    **{
        f"tests/test_{name}.test.js": f"""import {{ expect, test }} from "vitest";
import {{ value }} from "calc/{name}.js";
test("value", () => expect(value()).toBe(1));"""
        for name in "abc"
    },
}
PROJECTS = {
    "python": (
        PYTHON,
        f"{sys.executable} -m venv .venv && .venv/bin/pip install -e . pytest",
        ".venv/bin/pytest",
        "py",
    ),
    "node": (NODE, "npm install", "npx vitest run", "js"),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_only_the_agents_that_a_change_reaches_are_paid_again(ff, either_way, monkeypatch, name):
    files, install, test, extension = PROJECTS[name]
    for variable, value in (NETWORK | {"NO_COLOR": "1"}).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    ff.write(files)
    subprocess.run(install, shell=True, cwd=ff.dir, check=True)
    ff.commit()
    port = "sed -i 's/old style/new style/' src/calc/{}." + extension
    migration = agents(ff, **{f"port_{n}": ["grep -rl 'old style' src", port.format(n)] for n in "ab"})
    review = agents(ff, **{f"review_{n}": ["git status --short src/calc/a*", f"{test} tests/test_{n}*"] for n in "bc"})
    run = ff.run(migration + review)
    ff.write({"README.md": "a typo is mended\n"})
    assert outcome(run := ff.amend(run)) == ([], [])
    source = f"src/calc/c.{extension}"
    ff.write({source: files[source].replace(" 1", " 22")})
    assert outcome(run := ff.amend(run)) == (["review_c"], [])
    ff.write({source: files[source]})
    assert outcome(run := ff.amend(run)) == (["review_c"], [])
    ff.git("checkout", "src")
    assert outcome(ff.amend(run, rewind=True)) == ([], []) and "new style" in ff.read(f"src/calc/a.{extension}")
