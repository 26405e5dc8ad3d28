"""A real model on llama.cpp. It runs only with FANFOLD_TEST_LOCAL_MODEL=1, since it downloads about 1 GB.

It needs micromamba. The server and fanfold share a network namespace that has only loopback.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from clients import loopback

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not os.environ.get("FANFOLD_TEST_LOCAL_MODEL"), reason="FANFOLD_TEST_LOCAL_MODEL is not set"),
]

SCRIPT = r"""
const capital = await agent("geographer", { tools: "none" }).ask<{ city: string }>("What is the capital of France?");
const check = verify.command("python", ["-B", "-c", "from sums import add; assert add(2, 3) == 5"]);
const before = await verify.run("before", check);
const [{ text }] = await files.grep("return", "sums.py");
const fix = await agent("mender", { tools: "none" }).ask<{ operator: "-" | "*" | "+" | "/" }>(
  `Which Python operator should replace the minus in \`${text.trim()}\`, so that it gives the sum?`);
await files.write("sums.py", (await files.read("sums.py")).replace("-", fix.operator));
return [capital.city, before.passed, (await verify.run("after", check)).passed];
"""
BOTH = """"$1" --model "$2" --port 8080 --ctx-size 4096 --temp 0 --predict 200 --offline --no-ui 2> "$3" &
until "$4" -c 'import urllib.request as u; u.urlopen("http://127.0.0.1:8080/health")' 2> /dev/null; do sleep 1; done
"$4" -m fanfold run "$5" --model local:small --yes --json"""


@pytest.fixture(scope="module")
def llama(pytestconfig):
    """The server's program, and the model's file."""
    if reason := loopback.why_not():
        pytest.skip(f"there is no network namespace to run a server in: {reason}")
    folder = pytestconfig.cache.mkdir("local-model")
    if not (weights := folder / "model.gguf").exists():
        python, partial = folder / "venv/bin/python", folder / "partial"
        for command in (
            ["micromamba", "create", "--yes", "--prefix", folder / "llama", "-c", "conda-forge", "llama.cpp=*=cpu*"],
            [sys.executable, "-m", "venv", folder / "venv"],
            [python, "-m", "pip", "install", "--quiet", "gguf", "huggingface_hub"],
            [python, Path(__file__).with_name("to_gguf.py"), "HuggingFaceTB/SmolLM2-360M-Instruct", partial],
        ):
            subprocess.run(command, check=True)
        partial.rename(weights)
    return folder / "llama/bin/llama-server", weights


def test_it_gives_a_typed_answer_and_mends_a_line(llama, lab):
    project = lab.project
    project.commit({"sums.py": "def add(a, b):\n    return a - b\n"})
    lab.settings["providers"] = {"local": {"api": "openai-chat", "base_url": "http://127.0.0.1:8080/v1"}}
    lab.configure()
    command = ["sh", "-c", BOTH, "sh", *llama, project.base / "server.log", sys.executable, project.script(SCRIPT)]
    with loopback.started(command, [], cwd=project.dir, env=project.env, stdout=subprocess.PIPE) as process:
        summary = json.loads(process.stdout.readline())
    assert summary["result"] == ["Paris", False, True], summary
    assert summary["usage"]["outputTokens"] > 0
