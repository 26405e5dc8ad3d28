"""Workflows in Claude Code's dialect."""

import json
from pathlib import Path

import anyio
import pytest

import fanfold
from fake_claude import say
from fanfold.testing import submit, tool
from project import ran_live

META = """// About export const meta.
export const meta = { name: 'own-name', description: 'Does things', phases: ['A', { title: 'B' }] }
"""


@pytest.fixture
def run(project):
    project.agents.on("", lambda text: text.upper())
    return lambda body, **options: project.run(META + body, **options)


def test_parallel_and_pipeline_give_null_for_a_failure_and_the_summary_lists_it(project, run):
    project.agents.on("typed", submit("no number"))
    summary = run("""const rows = await pipeline(['a', 'b'],
  (item, same, i) => item === 'b' ? agent('typed', { schema: { type: 'integer' } }) : agent(`${item}${same}${i}`),
  (found) => found.toLowerCase())
return [rows, await parallel([() => { throw new Error('no') }, async () => 1, () => parallel([])]), meta.name]""")
    assert summary.result == [["aa0", None], [None, 1, []], "own-name"] and summary.failed_calls == 1
    assert sorted(summary.notices) == [
        "Branch 1 of parallel threw, and so gave null: Error: no (line 6)",
        "Item 2 of pipeline threw, and so gave null: TypeError: cannot read property 'toLowerCase' of null (line 5)",
    ]


def test_an_agent_is_known_by_its_label_and_prompt(project, run):
    body = "return parallel(args.map((text) => () => agent(text, { label: text === 'x' ? undefined : 'same' })))"
    first = run(body, args=["a", "a", "b", "x"])
    assert ran_live(first) == ["same", "same", "same", "x"]
    second = project.amend(first, args=["x", "new", "b", "a", "a", "a"])
    assert second.result == ["X", "NEW", "B", "A", "A", "A"] and len(ran_live(second)) == 2


def test_a_spent_budget_stops_the_run_and_what_was_spent_is_the_same_on_every_replay(project, run):
    body = """const seen = []
    while (budget.total && budget.remaining() > 250) { await agent(`round ${seen.length}`); seen.push(budget.spent()) }
    return [budget.total, seen, String(budget.remaining())]"""
    assert run(body).result == [None, [], "Infinity"]
    stopped = run(body, max_tokens=300, max_asks=1)
    done = project.resume(stopped, max_asks=9, max_tokens=10_000)
    assert stopped.stop_reason == "budget" and done.result == [300, [20, 40, 60], "240"]
    again = project.amend(done, max_tokens=300)
    assert again.result == done.result and ran_live(again) == []


@pytest.mark.parametrize(
    ("given", "seen"),
    [
        (None, "none"),
        ("free text", "free text"),
        ('"quoted"', "quoted"),
        ("[1]", [1]),
        ({}, {}),
        (0, 0),
        ('{"a": 1}', {"a": 1}),
    ],
)
def test_args_is_any_value(project, run, given, seen):
    first = run("return typeof args === 'undefined' ? 'none' : args", args=given)
    assert first.result == project.amend(first).result == seen
    assert project.amend(first, args={"b": 2}).result == (seen if isinstance(seen, dict) else {}) | {"b": 2}


@pytest.mark.parametrize(
    "body",
    [
        "return JSON.parse(args).n",
        "args = { n: args.n }; args.m = 1; return JSON.parse(JSON.stringify(args.n))",
        "const args = globalThis.args, files = [], report = 1, run = 2; args.m = 1; return args.n",
        "return later()\nfunction later() { return 1 < 2 > (0) ? args.n : 0 }",
        "try { await import('node:fs') } catch { return 1 }",
        """let id; const late = new Promise((resolve) => { id = setTimeout(resolve, 6e5) })
        const n = await Promise.race([agent('a').then(() => 1), late]); clearTimeout(id); return n""",
    ],
)
def test_what_public_scripts_do(run, body):
    assert run(body, args={"n": 1}).result == 1


def test_phases_are_global_unless_a_call_names_its_own(run):
    summary = run("phase('A'); log({ n: 1 })\n{ phase('B') }\nawait agent('x'); await agent('y', { phase: 'C' })")
    assert [(call.phase, call.line) for call in summary.calls] == [("B", 5), ("C", 5)] and summary.logs == ['{"n":1}']


def test_agent_types_models_and_effort(project):
    project.write(
        {
            ".claude/agents/team/file.md": (
                "---\r\nname: critic\r\ndescription: Use when: asked\r\n"
                "tools:\r\n  - Read\r\n  - Grep\r\nmodel: haiku\r\n---\r\nBE STRICT"
            ).encode("utf-8-sig"),
            ".claude/agents/runner.md": "---\ntools: Read, Bash(git:*)\nmodel: inherit\n---\nRUN",
        }
    )
    project.claude.on("job", say("ok"))
    body = """for (const agentType of ['critic', 'runner', 'Explore']) await agent('job', { agentType })
    await agent('job', { agentType: 'a:b', model: 'opus[1m]', effort: 'low' })"""
    summary = project.run(META + body, sdk=True)
    sent = project.claude.requests
    assert [one["model"].split("-")[1] for one in sent] == ["haiku", "sonnet", "sonnet", "opus"]
    assert ["write" in [tool["name"] for tool in one["tools"]] for one in sent] == [False, True, False, True]
    assert "BE STRICT" in json.dumps(sent[0]["system"]) and "Do not create or edit" in json.dumps(sent[1]["system"])
    assert [one.code for one in summary.diagnostics] == [9027] and '"a:b" is defined' in summary.notices[0]
    assert summary.web_search is False and project.run(META + "await agent('Use WebSearch.')", dry_run=True).web_search


def test_a_worktree_is_kept_if_it_changed(project, run):
    project.commit()
    project.agents.on("edit", tool("write", path="new", content="x"), "Done.")
    first = run(
        "await parallel(['edit', 'look', 'look'].map((t) => () => agent(t, { label: 'w', isolation: 'worktree' })))"
    )
    assert [Path(tree.path, "new").exists() for tree in first.worktrees] == [True] and not (
        project.dir / "new"
    ).exists()
    assert ran_live(project.amend(first)) == []


def test_workflows_run_each_other_by_name_or_path(project, run):
    project.write(
        {
            ".claude/workflows/file.js": META + "return agent(`inner ${args}`, { label: 'w' })",
            "blocks/b.js": META + "return args === undefined",
            ".fanfold/workflows/typed.dwf.ts": 'return [args.n, await workflow("own-name", "t")];',
        }
    )
    summary = run("""return [await workflow('file', 1), await workflow('own-name', 2),
    await workflow('typed', { n: 3 }),
    await workflow({ scriptPath: './blocks/b.js' }), await workflow('absent').catch((e) => e.code)]""")
    assert summary.result == ["INNER 1", "INNER 2", [3, "INNER T"], True, "NotFound"]
    assert ran_live(summary) == ["file/w", "file/w", "typed/file/w"]
    computed = "return [await workflow(args.name, 1), await workflow({ scriptPath: `${args.root}/blocks/b.js` })]"
    assert run(computed, args={"name": "file", "root": str(project.dir)}).result == ["INNER 1", True]


@pytest.mark.parametrize("schema", ["{ type: 'text' }", "{ $ref: 'http://127.0.0.1:9/s' }", "'object'"])
def test_a_bad_schema_costs_nothing(project, run, schema):
    summary = run(f"return agent('a', {{ schema: {schema} }})")
    assert (summary.result, summary.calls[0].error.code, project.agents.asks) == (None, "InvalidArgument", [])


def test_a_dry_run_makes_values_of_a_scripts_own_schemas(run):
    schema = """{ properties: { a: { enum: ['x'] }, c: { allOf: [{ type: 'boolean' }] },
    b: { oneOf: [{ type: 'null' }, { items: { type: ['integer', 'null'] } }] } } }"""
    assert run(f"return agent('a', {{ schema: {schema} }})", dry_run=True).result == {"a": "x", "b": [1, 1], "c": True}


@pytest.mark.parametrize(
    ("source", "line", "said"),
    [
        (META + "const n: number = 1", 3, "TypeScript files"),
        (META + "const a = 1\nconst a = 2", 3, "redeclare"),
        (META + "export default 1", 3, "only `meta`"),
        ("const a = 1\n" + META, 3, "begins with"),
    ],
)
def test_what_could_not_run_is_refused(project, source, line, said):
    with pytest.raises(fanfold.Refused) as refused:
        project.run(source)
    assert refused.value.diagnostics[0].line == line and said in refused.value.diagnostics[0].message


def test_the_tools_list_save_and_run_them(project):
    (home := project.base / "home/.claude/workflows").mkdir(parents=True)
    (home / "mine.js").write_text(META + "return args")
    (home / "helper.js").write_text("module.exports = 1")

    async def main():
        async with project.runtime() as runtime:
            await runtime.call_tool("SaveWorkflow", {"name": "copy", "description": "d", "script": META + "return 1"})
            listed = await runtime.call_tool("ListSavedWorkflows")
            ways = (
                {"saved": {"name": "own-name"}},
                {"saved": "mine", "args": "text"},
                {"path": str(home / "mine.js"), "args": [1]},
            )
            return listed, [
                (await runtime.call_tool("CreateWorkflow", way | {"wait_seconds": 60}))["result"] for way in ways
            ]

    listed, results = anyio.run(main)
    assert listed["response"] == "copy (project): Does things\nmine (global): Does things" and results == [
        1,
        "text",
        [1],
    ]
