"""A value made from any type passes that type's schema, and TypeScript takes it as that type."""

import json
import random

import pytest

from fanfold.agents import validator
from fanfold.models.patterns import matching
from fanfold.models.samples import Samples
from hardening.support import FULL_SIZE

LEAVES = [
    *("string", "number", "boolean", "null", "unknown", "object", "true", "-1.5", '"a"', '"a" | "b" | 3'),
    *("`v${number}`", "`${string}.md`", "Record<string, never>", "[]"),
]
TAGGED = [
    *(("@minimum 3 @maximum 3", "number"), ("@exclusiveMinimum 1e20", "number"), ("@maximum -0.5", "number | null")),
    *(("@exclusiveMinimum 0.1 @exclusiveMaximum 0.2", "number[]"), ("@minimum 1.7e308 @maximum 1.7e308", "number")),
    *(("@minLength 40", "string"), ("@maxLength 0", "string"), ("@minLength 2 @maxLength 2", "string[]")),
    *(("@format date", "string"), ("@pattern ^[A-F]{2}-\\d+$", "string | null"), ("@minItems 3", "boolean[]")),
]
KEYS = ["a", "b", "type", "$ref", "const", "a b", "é", "0", "properties", "anyOf", "else"]


def some_type(chance, depth, names):
    """`names` may be referred to wherever a value can do without them."""

    def inner():
        return some_type(chance, depth - 1, names)

    def field(key):
        if chance.random() < 0.3:
            tags, written = chance.choice(TAGGED)
            return f"\n/** {tags} */ {json.dumps(key)}: {written}"
        if chance.random() < 0.3:
            return json.dumps(key) + chance.choice(["?: %s", ": %s[]", ": %s | null"]) % chance.choice(names)
        return f"{json.dumps(key)}{chance.choice(['', '?'])}: {inner()}"

    def fields(*more):
        return f"{{ {'; '.join([*more, *map(field, chance.sample(KEYS, chance.randint(1, 3)))])} }}"

    forms = [
        fields,
        fields,
        lambda: f"({inner()})[]",
        lambda: f"({inner()}) | ({inner()})",
        lambda: f"[{inner()}, ({inner()})?, ...({inner()})[]]",
        lambda: f"{{ [key: {chance.choice(['string', 'number', '`k-${string}`'])}]: {inner()} }}",
        lambda: f"Partial<{fields()}>",
        lambda: " | ".join(fields(f"kind: {n}") for n in range(2)),
        lambda: f"{fields()} & {{ extra: {inner()} }}",
    ]
    return chance.choice(forms)() if depth and chance.random() < 0.85 else chance.choice(LEAVES)


@pytest.mark.parametrize("seed", range(150 if FULL_SIZE else 4))
def test_a_made_value_is_of_its_type(warm_compiler, seed):
    chance, names = random.Random(seed), [f"T{n}" for n in range(20)]
    types = "".join(
        f"interface {name} {{ value: {some_type(chance, 3, names[n - n % 2 :][:2])} }}\n"
        for n, name in enumerate(names)
    )
    checked = warm_compiler.check(types + "".join(f'await askUser<{name}>("x");\n' for name in names))
    assert checked.program, checked.diagnostics
    assigned = ""
    for ask, (name, site) in enumerate(zip(names, checked.program.sites, strict=True), 1):
        schema = checked.program.schemas[site[2]]
        value = Samples(ask, schema).value()
        as_the_script_sees_it = json.loads(json.dumps(value), parse_int=float)
        assert validator.problems(json.dumps([schema, as_the_script_sees_it])) == [], (name, types)
        assigned += f"const made{ask}: {name} = {json.dumps(value)};\n"
    assert warm_compiler.check(types + assigned).diagnostics == []


@pytest.mark.parametrize("pattern", ["^(?:){2000000000}$", r"^(a{9999})(\1{9999})\2{9999}$", "^((a{999}){999}){999}$"])
def test_a_pattern_that_explodes_is_given_up_on(pattern):
    assert matching(pattern, 1, 0, None) is None
