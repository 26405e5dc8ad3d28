"""Headers, and the arguments that they declare."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.compiler import bind_arguments, read_header, with_header
from fanfold.contract.errors import Refused
from fanfold.contract.program import Argument, Header


def headed(yaml, body="return 1;", dialect="workflow"):
    return f"/* {dialect}\n{yaml}\n*/\n{body}"


def test_values_are_plain_json():
    header, problems = read_header(
        headed("""description: >-
  Wrapped
  text.
whenToUse: 2024-01-01
args:
  on: { default: no }
  version: { type: string, default: 1.10 }
  items: { type: json, required: true, default: null }
  data: { type: json, default: [2024-01-01, 1:30, 1e3, "1", { 1: ~ }, .inf] }
  bare:""")
    )
    assert not problems
    assert header == Header(
        "Wrapped text.",
        "2024-01-01",
        {
            "on": Argument(default="no"),
            "version": Argument(default="1.10"),
            "items": Argument("json", required=True),
            "data": Argument("json", default=["2024-01-01", "1:30", 1000, "1", {"1": None}, ".inf"]),
            "bare": Argument(),
        },
    )


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(25))


@pytest.mark.parametrize(
    ("source", "line", "said"),
    [
        (headed("description: a\ndescription: b"), 3, "twice"),
        (headed("description: a: b"), 2, "quotes"),
        (headed("just prose"), 2, "key: value"),
        (headed("description: [a]"), 2, "text"),
        (headed("args: [a]"), 2, "key: value"),
        (headed("args:\n  a: { type: list }"), 3, "json"),
        (headed("args:\n  a:\n    type: number\n    default: x"), 5, "number"),
        (headed("args:\n  a: { required: maybe }"), 3, "true or false"),
        (headed("description: !!python/name:os.system x"), 2, "tags"),
        (headed("description: \x07"), 2, "control"),
        (headed("a: &a [*a]"), 2, "aliases"),
        (headed("a: " + "[" * 2000), 2, "nested"),
        (headed(BOMB), 2, "aliases"),
        ("/* workflow\ndescription: a */\nreturn 1;", 1, "line of its own"),
    ],
    ids=range(14),
)
def test_malformed_headers(compiler, source, line, said):
    checked = compiler.check(source)
    [problem] = checked.diagnostics
    assert (problem.code, problem.line, checked.program) == (9020, line, None) and said in problem.message


def test_an_unknown_key_is_a_warning(compiler):
    checked = compiler.check(headed("name: x\nargs:\n  a: { optional: true }"))
    assert [(d.severity, d.line, d.column) for d in checked.diagnostics] == [("warning", 2, 1), ("warning", 4, 8)]
    assert checked.program


def test_a_comment_that_begins_with_the_word_is_no_header():
    assert read_header("/* workflow for: releases: all\n*/") == (Header(), [])


@pytest.mark.parametrize(
    ("dialect", "body", "codes"),
    [
        ("workflow", 'const n: number = args.n, s: string | undefined = args["a b"];', []),
        ("workflow", 'args["a b"].length;', [2532]),
        ("workflow", "args.other;", [2339]),
        ("workflow", "const args = 1;", []),
        ("zcode-workflow", "args.other; const n: number = args.n;", [2322]),
    ],
)
def test_args_have_the_declared_types(compiler, dialect, body, codes):
    source = headed("args:\n  n: { type: number, default: 0 }\n  a b: {}", body, dialect)
    assert [d.code for d in compiler.check(source).diagnostics] == codes


TEXT = st.text() | st.sampled_from(["*/", "a\n*/\nb", "no", "null", "a: b", "a #b", "\x85\u2028", "😀"])
JSON = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner | st.none()) | st.dictionaries(TEXT, inner),
    max_leaves=5,
)
ARGUMENT = st.builds(Argument, st.just("json"), TEXT, st.booleans(), JSON) | st.builds(Argument, default=TEXT)


@settings(derandomize=True, database=None, deadline=None)
@given(st.builds(Header, TEXT, TEXT, st.none() | st.dictionaries(TEXT, ARGUMENT, max_size=3)))
def test_a_written_header_reads_back(header):
    source = with_header("return 1;", header)
    assert read_header(source) == (header, []) and source.count("*/") == 1


def test_a_header_is_replaced_in_its_own_dialect():
    source = "#!/bin/x\n" + headed("description: old", dialect="zcode-workflow")
    assert with_header(source, Header("new")) == source.replace("old", "new")
    assert with_header("```\nreturn 1;\n```", Header("new")) == f"```\n{headed('description: new')}\n```"


DECLARED = Header(
    args={
        "items": Argument("json", required=True),
        "cutoff": Argument("number", default=5.5),
        "loud": Argument("boolean"),
        "name": Argument(),
    }
)


def test_arguments_are_converted_and_defaulted():
    assert bind_arguments(DECLARED, {"items": None, "name": None}) == {"items": None, "cutoff": 5.5}
    typed = {"items": "[1]", "cutoff": "2", "loud": "False", "name": "007"}
    assert bind_arguments(DECLARED, {"cutoff": 1}, typed) == {"items": [1], "cutoff": 2, "loud": False, "name": "007"}
    assert bind_arguments(Header(), '{"a": [1]}', {"b": "2"}) == {"a": [1], "b": "2"}


@pytest.mark.parametrize(
    ("values", "typed", "said"),
    [
        ({"extra": 1, "cutoff": True}, {"loud": "?"}, ["`extra` is unknown", "`items` is req", "`cutoff`", "`loud`"]),
        ({}, {"items": "NaN", "cutoff": "inf"}, ["`items` must", "`cutoff` must"]),
        ({"items": {1}, "name": 1}, {}, ["`items` must", "`name` must"]),
        ("[1]", {}, ["an object"]),
        ("{", {}, ["not valid JSON"]),
    ],
)
def test_every_bad_argument_is_named(values, typed, said):
    with pytest.raises(Refused) as caught:
        bind_arguments(DECLARED, values, typed)
    assert caught.value.code == "InvalidArgument" and all(part in caught.value.message for part in said)


@pytest.mark.parametrize(
    "above", ["// A licence.\n", "/*\n * A licence.\n */\n\n", '"use strict";\n// @ts-check\n', "#!/bin/x\n/** a */ \n"]
)
def test_comments_may_stand_above_a_header(above):
    source = above + headed("description: Found")
    assert read_header(source) == (Header("Found"), [])
    assert with_header(source, Header("Other")) == above + headed("description: Other")


@pytest.mark.parametrize(
    "opening", ["/** workflow", "/* Workflow", "log('a');\n/* workflow", "/* a */ log('a'); /* b */\n/* workflow"]
)
def test_what_only_looks_like_a_header_gets_a_warning(opening):
    header, [problem] = read_header(f"{opening}\nargs: {{}}\n*/\nreturn 1;")
    assert (header, problem.code, problem.severity, problem.line) == (
        Header(),
        9020,
        "warning",
        opening.count("\n") + 1,
    )


def test_a_header_that_ends_its_first_line_with_an_odd_space_is_no_mere_comment():
    assert read_header(headed("description: Found", dialect="workflow\xa0")) == (Header("Found"), [])


def test_a_comment_about_a_workflow_is_no_header():
    assert read_header("/** Workflow\n * that counts.\n */\n// The end.") == (Header(), [])
