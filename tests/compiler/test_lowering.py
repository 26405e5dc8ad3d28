"""The emitted code as QuickJS runs it, and positions in files as people save them."""

import json
import re

import msgspec
import pytest
import quickjs

from fanfold.compiler import locate
from fanfold.contract.program import Program

HARNESS = """
let stamp, outcome;
const seen = [];
const take = (...values) => { seen.push([values, ...stamp]); stamp = undefined; };
const log = take, phase = (title) => title, console = { log: take }, git = { status: take };
const __host = { at: (site, phase) => { stamp = [site, phase ?? null]; return []; } };
"""


def execute(program):
    context = quickjs.Context()
    context.eval(HARNESS)
    context.set("main", context.eval(program.code))
    context.eval("main(__host).then((result) => outcome = { result }, (e) => outcome = { stack: e.stack })")
    while context.execute_pending_job():
        pass
    return json.loads(context.eval("JSON.stringify({ ...outcome, seen })"))


def test_calls_are_stamped_and_keep_their_arguments(compiled):
    program = compiled(
        'log("a",); git.status(/* none */);\nconst say = log; say(...["b"] as [string]); console.log(1, 2)'
    )
    calls = [(values, program.sites[site][:2]) for values, site, _ in execute(program)["seen"]]
    assert calls == [(["a"], [1, 1]), ([], [1, 12]), (["b"], [2, 18]), ([1, 2], [2, 45])]


def test_a_phase_governs_the_rest_of_its_block(compiled):
    program = compiled("""log("before")
    phase("A")
    { log("nested"); phase("B"); log("inner"); }
    [1].forEach(() => log("inline"));
    (() => log("at once"))();
    function declared() { log("declared"); phase("C"); log("own"); }
    const stored = () => log("stored");
    declared(); stored();
    if (declared.length) phase("bare");
    switch (1) { case 1: phase("D"); log("case"); default: log("next case"); }""")
    assert {values[0]: phase for values, _, phase in execute(program)["seen"]} == {
        "before": None,
        "nested": "A",
        "inner": "B",
        "inline": "A",
        "at once": "A",
        "declared": None,
        "own": "C",
        "stored": None,
        "case": "D",
        "next case": "A",
    }


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("1 + 1", 2),
        ("await 2; // two", 2),
        ('"text"', "text"),
        ("{ a: 1, b: [2] };", {"a": 1, "b": [2]}),
        ("{ const a = 1; return a; }", 1),
        ("const a = 3; return a", 3),
        ("1; 2", None),
        ("const enum E { A = 4 } return E.A", 4),
        ("(function (this: unknown) { return this === undefined; })()", True),
    ],
)
def test_snippet_results(compiled, source, result):
    assert execute(compiled(source, snippet=True)).get("result") == result


SCRIPT = "/* workflow\ndescription: all of **/*.ts\n*/\ninterface A {\n  n: number\n}\nenum E { X }\n%s\n"
FORMS = {
    "plain": (str.encode, 0),
    "windows": (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), 0),
    "utf16": (lambda text: text.encode("utf-16"), 0),
    "utf16be": (lambda text: f"\ufeff{text}".encode("utf-16-be"), 0),
    "shebang": (lambda text: f"#!/usr/bin/env fanfold\n{text}", 1),
    "fenced": (lambda text: f"\n```ts\n{text}```\n\n", 2),
    "both": (lambda text: f"~~~~\n#!/usr/bin/env fanfold\n{text}~~~~", 2),
}


def column_of(line, word):
    return len(line[: line.index(word)].encode("utf-16-le")) // 2 + 1


def thrown_at(program):
    line, column = re.search(r":(\d+):(\d+)", execute(program)["stack"]).groups()
    return locate(program, int(line), int(column))[:2]


@pytest.mark.parametrize(("save", "down"), FORMS.values(), ids=FORMS)
def test_files_as_people_save_them(compiler, compiled, save, down):
    assert execute(compiled(save(SCRIPT % "return `é\nx`")))["result"] == "é\nx"
    wrong = 'log("😀名" + ({} as A).missing);'
    [problem] = compiler.check(save(SCRIPT % wrong)).diagnostics
    assert (problem.code, problem.line, problem.column) == (2339, 8 + down, column_of(wrong, "missing"))
    throws = 'phase("😀"); log("😀😀名"); throw ["😀😀😀", new Error("x")][1];'
    assert thrown_at(compiled(save(SCRIPT % throws))) == (8 + down, column_of(throws, "Error"))


@pytest.mark.parametrize("lead", ["", 'log("\u2028"); log(`\u2029\u2028`); '])
@pytest.mark.parametrize("above", [0, 2])
def test_positions_on_the_first_line_and_past_unicode_separators(compiled, lead, above):
    line = f'{lead}throw new Error("x");'
    program = compiled(f"{lead}\n" * above + line)
    assert thrown_at(program) == (above + 1, column_of(line, "Error"))
    assert locate(program, 1, 1) is None and locate(program, 999, 1) is None


def test_a_program_survives_storage(compiled):
    program = compiled(SCRIPT % 'await agent("\\ud800\\0").ask<A>("x");')
    assert msgspec.convert(json.loads(json.dumps(msgspec.to_builtins(program))), Program) == program
    assert program.agents == ["\ud800\0"]


@pytest.mark.parametrize(
    ("script", "said", "position"),
    [
        (b"", "empty", (1, 1)),
        ("```\n```", "empty", (1, 1)),
        (b'log("a");\r\nlog("\xe9");', "UTF-8", (2, 6)),
        ("log(1)".encode("utf-16-le"), "NUL", (1, 2)),
        ("log(1)".encode("utf-16")[:-1], "UTF-16", (1, 6)),
        ('"\ud800"', "Unicode", (1, 2)),
        ("log('x');\n" * 300_000, "1 MiB", (1, 1)),
    ],
    ids=range(7),
)
def test_what_is_not_a_script(compiler, script, said, position):
    [problem] = compiler.check(script).diagnostics
    assert (problem.code, problem.line, problem.column) == (9020, *position) and said in problem.message
