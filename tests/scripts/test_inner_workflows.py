"""`workflow(name, args)`."""

import json

import pytest

import fanfold
from fanfold.testing import tool
from project import ran_live

REVIEW = """/* workflow
args:
  path: { required: true }
  depth: { type: number, default: 1 }
*/
import { next } from "./counter.ts";
phase("Inner");
return `${await agent("reviewer").ask(`review ${args.path}`)} ${args.depth} ${next()}`;"""


@pytest.fixture
def saved(project):
    def saved(**scripts):
        project.write({f".fanfold/workflows/{name}.dwf.ts": text for name, text in scripts.items()})

    project.write({".fanfold/workflows/counter.ts": "let n = 0; export const next = () => ++n;"})
    project.agents.on("", lambda text: text)
    saved(review=REVIEW)
    return saved


def test_names_are_kept_apart_and_work_is_found_again_in_any_order(project, saved):
    script = """await agent("reviewer").ask("outer");
    return Promise.all((args.paths as string[]).map((path) => workflow("review", { path, depth: args.depth })));"""
    first = project.run(script, args={"paths": ["a", "b"]})
    assert first.result == ["review a 1 1", "review b 1 1"]
    assert [(c.name, c.file, c.line, c.phase) for c in first.calls[:4]] == [
        ("reviewer", "", 1, None),
        *[("review", "", 2, None)] * 2,
        ("review/reviewer", ".fanfold/workflows/review.dwf.ts", 8, "Inner"),
    ]
    second = project.amend(first, args={"paths": ["c", "b", "a"], "depth": 2})
    assert second.result == ["review c 2 1", "review b 2 1", "review a 2 1"] and len(ran_live(second)) == 1


def test_loops_and_worktrees_of_several_invocations_do_not_meet(project, saved):
    saved(
        mend="""const path = args.path as string, tree = await worktree("t");
        const check = verify.command("test", ["-f", path]);
        verify.require(await verify.loop("fixer", { task: `make ${path}`, check, worktree: tree }));
        return (await tree.merge()).changed;"""
    )
    project.commit()
    for name in "abc":
        project.agents.on(f"make {name}", tool("write", path=name, content=name), "Done.")
    script = 'return Promise.all((args.paths as string[]).map((path) => workflow("mend", { path })));'
    first = project.run(script, args={"paths": ["a", "b"]})
    assert first.result == [["a"], ["b"]] and len({one.name for one in first.verifications}) == 2
    second = project.amend(first, args={"paths": ["c", "a", "b"]})
    assert second.result == [["c"], ["a"], ["b"]] and ran_live(second) == ["mend/fixer"]


def test_one_that_runs_one_time_keeps_its_worktrees_when_its_arguments_change(project, saved):
    saved(each='for (const n of args.names as string[]) await agent(n, { worktree: await worktree(n) }).ask("job");')
    first = project.run('await workflow("each", args);', args={"names": ["a"]})
    assert ran_live(project.amend(first, args={"names": ["b", "a"]})) == ["each/b"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "`path` is required"),
        ({"path": 1}, "must be a string"),
        ({"path": "a", "x": 1}, "`x` is unknown"),
        (3, "object"),
    ],
)
def test_its_header_is_held_to(project, saved, given, said):
    summary = project.run(f'\nreturn workflow("review", {json.dumps(given)});')
    assert (summary.error.code, summary.error.line) == ("InvalidArgument", 2) and said in summary.error.message


def test_it_is_checked_approved_and_stored_with_the_script(project, saved):
    saved(outer='return workflow("inner");', inner='await askUser("Go?");\nreturn (await world.run("true")).exitCode;')
    with pytest.raises(fanfold.Refused, match="Commands   true"):
        project.run('return workflow("outer");', approve=lambda _: False)
    first = project.run('return workflow("outer");')
    saved(inner="\nreturn absent;")
    assert project.amend(first).stop_reason == "needs-answer"
    with pytest.raises(fanfold.Refused, match=r"Line 2 of \.fanfold/workflows/inner\.dwf\.ts: Cannot find name"):
        project.run('return workflow("outer");')


@pytest.mark.parametrize(("name", "code"), [('"absent"', 9028), ("String(args.name)", 9003)])
def test_its_name_must_be_known(project, saved, name, code):
    with pytest.raises(fanfold.Refused) as refused:
        project.run(f"return workflow({name});")
    assert [one.code for one in refused.value.diagnostics] == [code]


def test_one_that_runs_itself_comes_to_an_end(project, saved):
    saved(again='return workflow("again");')
    assert "nested more than 16 deep" in project.run('return workflow("again");').error.message
