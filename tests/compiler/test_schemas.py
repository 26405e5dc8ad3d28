"""The table from result types to JSON Schemas."""

import json

import jsonschema_rs
import pytest

STRING, NUMBER, BOOLEAN, NULL = ({"type": name} for name in ("string", "number", "boolean", "null"))


def record(optional=(), **properties):
    required = sorted(set(properties) - set(optional))
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def array(items):
    return {"type": "array", "items": items}


@pytest.fixture
def schema_of(compiled):
    def schema_of(source):
        program = compiled(f"const a = agent();\n{source}")
        [index] = {site[2] for site in program.sites} - {None} or {None}
        if index is None:
            return None
        jsonschema_rs.meta.validate(program.schemas[index])
        return program.schemas[index]

    return schema_of


@pytest.mark.parametrize(
    ("declared", "schema"),
    [
        ("type T = string", None),
        ("type T = number", NUMBER),
        ("type T = boolean", BOOLEAN),
        ("type T = unknown", {}),
        ("type T = object", {"type": "object"}),
        ("type T = true", {**BOOLEAN, "const": True}),
        ('type T = "b" | "a"', {**STRING, "enum": ["a", "b"]}),
        ("type T = 10 | 9 | -1", {**NUMBER, "enum": [-1, 9, 10]}),
        ("type T = string | null", {"anyOf": [NULL, STRING]}),
        ("type T = boolean | number[]", {"anyOf": [array(NUMBER), BOOLEAN]}),
        ('enum T { B = "b", A = "a" }', {**STRING, "enum": ["a", "b"]}),
        ("enum T { /** First. */ A, B }", {"anyOf": [{"description": "First.", "const": 0}, {**NUMBER, "const": 1}]}),
        ("type T = readonly string[]", array(STRING)),
        (
            "type T = [string, number?]",
            {"type": "array", "prefixItems": [STRING, NUMBER], "minItems": 1, "maxItems": 2},
        ),
        ("type T = [string, ...number[]]", {**array(NUMBER), "prefixItems": [STRING], "minItems": 1}),
        ("type T = `v${string}.`", {**STRING, "pattern": r"^v[\s\S]*\.$"}),
        ("type T = { id: number & { brand: 1 } }", record(id=NUMBER)),
        ("interface T { a?: boolean; b: string | undefined; c?: never }", record("ab", a=BOOLEAN, b=STRING)),
        ("interface B { b: string } interface T extends B { a: number }", record(a=NUMBER, b=STRING)),
        ("type T = { a: number } & { b: string }", record(a=NUMBER, b=STRING)),
        ("interface G<X> { x: X[] } type T = G<number>", record(x=array(NUMBER))),
        ("type T = Record<string, number>", {"type": "object", "additionalProperties": NUMBER}),
        ('type T = Record<"a" | "b", number>', record(a=NUMBER, b=NUMBER)),
        ("type T = { __proto__: number; '名': string }", record(__proto__=NUMBER, 名=STRING)),
        (
            'type T = Partial<Omit<{ /** Kept. */ a: number; b: Date }, "b">>',
            record("a", a={**NUMBER, "description": "Kept."}),
        ),
        ("type T = GrepMatch", record(path=STRING, line=NUMBER, text=STRING)),
        (
            "interface T { kids: T[] }",
            {"$ref": "#/$defs/T", "$defs": {"T": record(kids=array({"$ref": "#/$defs/T"}))}},
        ),
        (
            "/** Whole. */\ninterface T {\n/**\n * One a@b.c\n * two.\n"
            " * @minimum 0 @exclusiveMaximum 1.5\n */\nn: number }",
            {
                "description": "Whole.",
                **record(n={**NUMBER, "description": "One a@b.c\ntwo.", "minimum": 0, "exclusiveMaximum": 1.5}),
            },
        ),
        (
            'type T = { /** @pattern ^a{2} @?$\n@format date\n@default "aa" */ s: string }',
            record(s={**STRING, "pattern": "^a{2} @?$", "format": "date", "default": "aa"}),
        ),
        (
            "type T = { /** @maxItems 2 @minLength 1 */ s: string[] }",
            record(s={**array({**STRING, "minLength": 1}), "maxItems": 2}),
        ),
        ("/** @maximum 9 */\ntype S = number; type T = { s: S }", record(s={**NUMBER, "maximum": 9})),
        ("/** @maxLength 9 */\ntype T = string", {**STRING, "maxLength": 9}),
    ],
)
def test_written_types(schema_of, declared, schema):
    assert schema_of(f'{declared}\nawait a.ask<T>("x"); await askUser<T>("x");') == schema


@pytest.mark.parametrize(
    ("source", "schema"),
    [
        ('await a.ask("x");', None),
        ('return a.ask("x");', None),
        ('const [x] = await Promise.all([a.ask("x")]);', None),
        ('report(await a.ask("x")); JSON.stringify(await a.ask("x")); log(await a.ask("x"));', None),
        ('const f = async (): Promise<string> => a.ask("x");', None),
        ('const f = async (): Promise<void> => a.ask("x");', None),
        ('let s: string | undefined = await a.ask("x");', None),
        ('new RegExp(await a.ask("x")); agent("b", await a.ask("x"));', None),
        ('const v: {} = await a.ask("x");', None),
        ('await a.ask("x").then(() => a.ask("y")); await future(() => a.ask("z"));', None),
        ('const n: number = await a.ask("x");', NUMBER),
        ('let v: { n: number } | undefined = await a.ask("x");', record(n=NUMBER)),
        ('const v = (await a.ask("x")) as { n: number };', record(n=NUMBER)),
        ('const v: string | null = await a.ask("x");', {"anyOf": [NULL, STRING]}),
        ('async function f(): Promise<number[]> { return a.ask("x"); }', array(NUMBER)),
        ('const all: number[] = await Promise.all([1].map(() => a.ask<number>("x")));', NUMBER),
        ('const maybe = args.x ? a : undefined; await maybe?.ask<number>("x");', NUMBER),
        ('const b: Pick<Agent, "ask"> = a; await b["ask"]<number>("x");', NUMBER),
    ],
)
def test_inferred_types(schema_of, source, schema):
    assert schema_of(source) == schema


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("{ list: { at: Date }[] }", "`list[].at` in the result type is `Date`"),
        ("Map<string, number>", "a Record"),
        ("{ f(): void }", "function"),
        ("bigint", "a number or a string"),
        ("symbol", "JSON cannot carry"),
        ("void", "JSON cannot carry"),
        ("never", "JSON cannot carry"),
        ("Promise<number>", "resolves to"),
        ("K", "an interface"),
        ("X", "schemaOf"),
        ("{ items: X[] }", "schemaOf"),
        ("[...string[], number]", "rest"),
        ("{ /** @minimum low */ n: number }", "@minimum low"),
        ("{ /** @pattern ( */ s: string }", "@pattern"),
        ("Grow<number>", "without end"),
        ("Twice<Twice<Twice<Twice<Twice<Twice<Twice<Twice<1>>>>>>>>", "too large"),
    ],
)
def test_types_that_json_cannot_carry(compiler, written, said):
    [problem] = compiler.check(
        "class K { n = 1 } interface Grow<A> { next: Grow<A[]> } type Twice<A> = [[A, A], [A, A]];\n"
        f'const f = <X,>() => agent().ask<{written}>("x");'
    ).diagnostics
    assert (problem.code, problem.line) == (9002, 2) and said in problem.message


def test_an_inferred_type_parameter_is_refused(compiler):
    checked = compiler.check('async function f<X>(): Promise<X> { return agent().ask("x"); }')
    assert [d.code for d in checked.diagnostics] == [9002]


def test_recursive_schemas_validate(schema_of):
    schema = schema_of('type J = null | number | J[] | { [key: string]: J }; await a.ask<{ j?: J }>("x");')
    assert jsonschema_rs.is_valid(schema, {"j": [1, {"a": [None]}]})
    assert not jsonschema_rs.is_valid(schema, {"j": [1, {"a": ["text"]}]})


def test_a_schema_depends_on_the_type_alone(schema_of):
    parts = [
        "interface Base {\n  /** Two\n   * lines. */\n  z: 2 | 1 }",
        'interface Leaf extends Base { kind: "leaf"; tag: "y" | "x" }',
        'type Pair = { kind: "pair"; sides: Tree[] }',
        'type One = { kind: "one"; inner: Tree }',
        'type Tree = Pair | Leaf | One | { up: Tree; k: "a" } | { up: Tree; k: "b" }',
    ]
    ask = '\nawait a.ask<Tree>("x");'
    first = schema_of("\n".join(parts) + ask)
    moved = schema_of('const early: "x" | 1 = "x";\r\n' + "\n".join(reversed(parts)).replace("\n", "\r\n") + ask)
    assert json.dumps(first) == json.dumps(moved)
