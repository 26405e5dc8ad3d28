"""`fanfold init`, as TypeScript's language server sees its work."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from fanfold import assets

MODULES = Path(__file__).parents[2] / "stdlib_ts/node_modules"
HEADER = "/* workflow\nargs:\n  %s\n*/\n"
FILES = {
    "returns.ts": HEADER % "base: { default: main }" + "const n = args.base.length;\nreturn files.glob(`${n}`);",
    "sub/exports.ts": HEADER % "limit: { type: number, default: 1 }"
    + 'import { twice } from "../helper.ts";\n'
    + "export default async function () {\n  return twice(args.limit) + (await host.count());\n}",
    "wrong.ts": HEADER % "limit: { type: number, default: 1 }" + "log(args.limit);",
    "helper.ts": "export const twice = (n: number) => 2 * n;",
}


class Editor:
    def __init__(self, process, folder):
        self._process, self._folder, self._sent = process, folder, 0
        self.ask("initialize", processId=None, rootUri=folder.as_uri(), capabilities={})
        self._send(method="initialized", params={})

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def ask(self, method, **params):
        self._sent += 1
        self._send(id=self._sent, method=method, params=params)
        while True:
            length = int(self._process.stdout.readline().split(b":")[1])
            message = json.loads(self._process.stdout.read(2 + length))
            if "method" not in message:
                return message["result"]
            if "id" in message:
                self._send(id=message["id"], result=None)

    def open(self, name):
        path = self._folder / name
        document = {"uri": path.as_uri(), "languageId": "typescript", "version": 1, "text": path.read_text()}
        self._send(method="textDocument/didOpen", params={"textDocument": document})
        return {"uri": document["uri"]}

    def errors(self, name):
        found = self.ask("textDocument/diagnostic", textDocument=self.open(name))["items"]
        return [one["code"] for one in found if one["severity"] == 1]

    def completions(self, name, after):
        before = (self._folder / name).read_text().partition(after)[0] + after
        position = {"line": before.count("\n"), "character": len(before.rpartition("\n")[2])}
        found = self.ask("textDocument/completion", textDocument=self.open(name), position=position)
        return {one["label"] for one in found["items"]}


@contextmanager
def editor(folder):
    assets.path("tsc")
    command = [next(MODULES.glob("@typescript/typescript-*/lib/tsc")), "--lsp", "--stdio"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder) as process:
        try:
            yield Editor(process, folder)
        finally:
            process.kill()


@pytest.mark.slow
def test_an_editor_has_completion_and_only_true_errors(project):
    project.write({f"flows/{name}": text for name, text in FILES.items()} | {"f.py": "def count() -> int: ..."})
    project.write({"tsconfig.json": "{}", "app.ts": "const files = 1;"})
    assert project.json("init", "flows", "--functions", "f.py")["completionOnly"] == ["returns.ts"]
    project.write({"flows/later.ts": "return git.status();"})
    with editor(project.dir) as one:
        errors = {name: one.errors(f"flows/{name}") for name in (*FILES, "later.ts")}
        assert errors == {name: [] for name in errors} | {"wrong.ts": [2345]}
        assert one.completions("flows/returns.ts", "args.") == {"base"}
        assert one.completions("flows/sub/exports.ts", "args.") == {"limit"}
        assert one.completions("flows/sub/exports.ts", "host.") == {"count"}
        assert "grep" in one.completions("flows/returns.ts", "return files.")
        assert "changedFiles" in one.completions("flows/later.ts", "git.")


def test_a_projects_own_config_is_left_alone(project):
    project.write({"tsconfig.json": "{}"})
    assert "init .fanfold/workflows" in project.cli("init", status=2).stderr
    assert project.read("tsconfig.json") == "{}" and not (project.dir / ".fanfold-editor").exists()
