"""Scripts that import other files."""

from pathlib import Path

import anyio
import pytest

import fanfold
from fanfold.testing import submit
from project import ran_live

MAIN = Path("flows/main.ts")


def run(project, script, files=None, **options):
    project.write({str(MAIN): script, **(files or {})})
    return project.run(MAIN, **options)


def refusal(project, script, files=None):
    with pytest.raises(fanfold.Refused) as refused:
        run(project, script, files)
    return refused.value.diagnostics[0]


def test_every_form_of_import_and_export(project):
    files = {
        "flows/a.ts": 'export * from "../lib"; export { type Shape } from "./types.js";'
        " export default (n: number) => n + 1;",
        "flows/types.ts": 'import type add from "./a"; export interface Shape { n: ReturnType<typeof add> }',
        "lib/index.ts": "export let count = 0;\r\nexport const bump = () => ++count;\r\nexport enum E { A = 7 }".encode(
            "utf-16"
        ),
        "flows/slow.ts": 'await sleep(1); log("loaded"); const files = 1;',
    }
    script = """/* workflow
args: { n: { type: number, default: 1 } }
*/
const early: Shape = { n: add(args.n) };
import add, {
  bump, count, type Shape,
} from "./a.ts"
import * as lib from "../lib/index.ts";
import "./slow.ts";
[bump(), lib.bump()];
return [early.n, count, lib.E.A];"""
    summary = run(project, script, files)
    assert (summary.result, summary.logs) == ([2, 2, 7], ["loaded"])


@pytest.mark.parametrize("ending", ["async function () { return n; }", "async () => n;\n// The end.", "main;"])
def test_a_script_may_export_its_body(project, ending):
    assert run(project, f"const n = 1, main = () => n;\nexport default {ending}").result == 1


@pytest.mark.parametrize(
    ("specifier", "said"),
    [
        ("zod", "a package"),
        ("node:fs", "a package"),
        ("/etc/hosts", "not a relative path"),
        ("./absent.ts", "there is no file flows/absent.ts"),
        ("./data.json", "only a .ts file"),
        ("./main.ts", "the script itself"),
        ("./saved.ts", "workflow(name, args)"),
        ("./binary.ts", "flows/binary.ts has a NUL"),
        ("./link.ts", "a link to another kind of file"),
    ],
)
def test_what_cannot_be_imported(project, specifier, said):
    files = {"flows/data.json": "{}", "flows/saved.ts": "/* workflow\n*/\nreturn 1;", "flows/binary.ts": "\0"}
    project.write(files)
    (project.dir / "flows/link.ts").symlink_to("data.json")
    problem = refusal(project, f'\nimport "{specifier}";')
    assert (problem.code, problem.line, problem.column, problem.file) == (9026, 2, 8, "") and said in problem.message


def test_a_cycle_is_spelled_out(project):
    files = {"flows/a.ts": 'import "./b";', "flows/b.ts": 'import "./c";', "flows/c.ts": 'export * from "./a";'}
    problem = refusal(project, 'import "./a";', files)
    assert "flows/a.ts → flows/b.ts → flows/c.ts → flows/a.ts" in problem.message and problem.file == "flows/a.ts"


def test_a_problem_is_shown_in_its_own_file(project):
    problem = refusal(project, '\n\nimport { absent } from "./a";', {"flows/a.ts": "export const n = 1;"})
    assert (problem.code, problem.file, problem.line, problem.column) == (2305, "", 3, 10)
    project.write({str(MAIN): 'import "./a";', "flows/a.ts": '\nexport const n: number = "é";'})
    assert "flows/a.ts:2:14: error 2322" in (shown := project.cli("check", str(MAIN), status=2).stderr)
    assert '2 | export const n: number = "é";' in shown


@pytest.mark.parametrize("body", ['files.read("absent")', "(null as any).x"])
def test_a_failure_is_shown_in_its_own_file(project, body):
    files = {"flows/a.ts": f'import "./b";\nexport const f = () => {body};', "flows/b.ts": 'phase("b"); log("b");'}
    summary = run(project, 'import { f } from "./a";\nawait f();', files)
    assert (summary.error.file, summary.error.line) == ("flows/a.ts", 2) and body in summary.error.excerpt
    own = run(project, 'import { f } from "./a";\n\nf.name;\nthrow new Error("mine");')
    assert (own.error.file, own.error.line) == ("", 4)


def test_approval_covers_the_files_and_the_run_keeps_them(project):
    asked = []
    files = {"flows/a.ts": 'export const f = async () => (await world.run("echo", ["old"])).stdout;'}
    first = run(project, 'import { f } from "./a"; return f();', files, approve=lambda r: not asked.append(r))
    assert (asked[0].commands, asked[0].files) == (("echo",), files) and "Includes   flows/a.ts" in str(asked[0])
    project.write({"flows/a.ts": files["flows/a.ts"].replace("old", "new")})
    second = project.amend(first)
    assert second.result == "old\n" and "flows/a.ts, which has been edited" in second.notices[0]
    assert project.amend(second, project.read(MAIN)).result == "new\n"


def test_moving_an_ask_into_a_generic_helper_costs_nothing(project):
    project.agents.on("count", submit({"n": "x"}), submit({"n": 2, "word": "a"}))
    project.agents.on("say", "plain")
    types = "/** @minLength 1 */\nexport type Word = string;\nexport interface Count { n: number; word: Word }\n"
    asks = 'return [await agent("a").ask<Count>("count"), await agent("b").ask("say")];'
    first = project.run(types.replace("export ", "") + asks)
    helper = (
        "export const put = <T>(name: string, text: string, schema: Schema<T>) => agent(name).ask(text, { schema });"
    )
    project.write({"lib.ts": types + helper})
    second = project.amend(
        first,
        """import { put, type Count, type Word } from "./lib.ts";
        return [await put("a", "count", schemaOf<Count>()), await put("b", "say", schemaOf<string>())];""",
    )
    assert second.result == first.result == [{"n": 2, "word": "a"}, "plain"] and ran_live(second) == []


def test_a_saved_script_still_finds_its_imports(project):
    project.write(
        {
            str(MAIN): "import { n } from './a'; import '../é.ts';\nreturn n;",
            "flows/a.ts": "export const n = 1;",
            "é.ts": "",
        }
    )

    async def main():
        async with project.runtime() as runtime:
            await runtime.call_tool("SaveWorkflow", {"name": "s", "description": "d", "script_path": str(MAIN)})
            return await runtime.call_tool("CreateWorkflow", {"saved": "s", "wait_seconds": 60})

    assert anyio.run(main)["result"] == 1


def test_a_linked_helper_imports_from_its_real_place(project):
    project.write(
        {"shared/a.ts": 'export { n as default } from "./b";', "shared/b.ts": "export const n = 1;", str(MAIN): ""}
    )
    (project.dir / "flows/a.ts").symlink_to("../shared/a.ts")
    assert run(project, 'import n from "./a"; return n;', {"flows/b.ts": "export const n = 2;"}).result == 1


@pytest.mark.parametrize("specifier, advice", [("j.ts", '"./"'), ("./j.js", "plain .ts"), ("./t.d.ts", "plain .ts")])
def test_a_near_miss_gets_its_own_advice(project, specifier, advice):
    assert advice in refusal(project, f'import "{specifier}";', {"flows/j.js": "", "flows/t.d.ts": ""}).message


def test_a_save_that_loses_an_inner_workflow_writes_nothing(project):
    saved = ".fanfold/workflows/out.dwf.ts"
    project.write({saved: "return 1;", "flows/in.dwf.ts": "return 2;", str(MAIN): 'return workflow("in");'})

    async def main():
        async with project.runtime() as runtime:
            return await runtime.call_tool(
                "SaveWorkflow", {"name": "out", "script_path": str(MAIN), "description": "d", "scope": "project"}
            )

    assert "save that one first" in anyio.run(main)["response"] and project.read(saved) == "return 1;"


def test_an_objects_own_uses_and_schema_are_ignored(project):
    project.agents.on("", lambda text: submit({"n": 1}))
    script = 'const p = { system: "x", uses: "pytest" }, o = { timeoutMs: 5000, schema: "public" };\n'
    assert run(project, script + 'return agent("a", p).ask<{ n: number }>("hi", o);').result == {"n": 1}
    assert refusal(project, 'agent("a", { system: "x", uses: 3 });').code == 2322
    assert refusal(project, 'await agent("a").ask("hi", { timeoutMs: 1, schema: "public" });').code == 2322


def test_a_plain_file_beside_the_script_is_no_workflow(project):
    assert "plain.dwf.ts" in refusal(project, 'return workflow("plain");', {"flows/plain.ts": "return 1;"}).message


@pytest.mark.parametrize(
    "words, advice",
    [("run w hello", "--args"), ("run latin", "not valid UTF-8"), ("init typo", "not a folder")],
)
def test_a_slip_at_the_command_line_is_explained(project, words, advice):
    project.write({".claude/workflows/latin.js": b'export const meta = { name: "latin" }; return "\xe9";'})
    assert advice in project.cli(*words.split(), status=2).stderr
