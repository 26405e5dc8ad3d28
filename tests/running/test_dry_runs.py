"""Dry runs, and the values that they make from types."""

import json

import pytest

from fanfold.agents.answers import judge
from fanfold.models.samples import Samples

FORMATS = (
    *("date", "date-time", "time", "duration", "email", "idn-email", "hostname", "ipv4", "ipv6", "uuid", "regex"),
    *("uri", "uri-reference", "iri", "json-pointer", "relative-json-pointer"),
)
PATTERNS = (
    r"^[A-Z]{2,5}-\d+$",
    r"^src/",
    r"\.tsx?$",
    r"TODO",
    r"^fix\b",
    r"^[0-9a-f]{40}$",
    r"^v?\d+\.\d+\.\d+$",
    r"^(feat|fix)(\([a-z]+\))?: .+$",
    r"^[^/\s]+/[^/\s]+$",
    r"^(?<word>[a-z]+)=\1$",
    r"^(?!-)[\w-]+(?<!-)$",
    r"^\p{Lu}\p{Ll}+ \d+$",
)
STRINGS = [
    {},
    {"minLength": 80},
    {"maxLength": 5},
    {"pattern": "^[a-z]+$", "minLength": 12, "maxLength": 12},
    {"pattern": r"\.md$", "minLength": 30},
    *({"format": name} for name in FORMATS),
    *({"pattern": pattern} for pattern in PATTERNS),
]
KINDS = [f"K{n}" for n in range(14)]
ANY_KIND = " | ".join([*KINDS, "Leaf"])
BRANCHES = "\n".join(f"interface {k} {{ kind: '{k}'; left: {ANY_KIND}; right: {ANY_KIND} }}" for k in KINDS)
DECLARATIONS = f"""
interface Tree {{ name: string; kids: Tree[]; parent?: Tree }}
interface List {{ next: List | null }}
type Json = string | number | Json[] | {{ [key: string]: Json }};
enum Level {{ Low = 3, High }}
interface Bounds {{
  /** @minimum 5 @maximum 5 */ exact: number;
  /** @exclusiveMinimum 0 @exclusiveMaximum 1 */ share: number;
  /** @exclusiveMaximum -3 */ below: number;
  /** @minimum 0.2 @maximum 0.3 */ narrow: number | null;
  /** @minItems 5 @minimum 10 */ many: number[];
  /** @maxItems 0 */ none: string[];
  /** @pattern ^[a-z]+$
   * @maxLength 1 */ letter: string;
}}
{BRANCHES}
interface Leaf {{ kind: "leaf" }}
"""


@pytest.mark.parametrize("keywords", STRINGS, ids=json.dumps)
def test_strings_fit_and_are_never_alike(keywords):
    schema = {"type": "array", "items": {"type": "string", **keywords}}
    made = [text for ask in range(1, 1001) for text in Samples(ask, schema).value()]
    assert judge(schema, made)[1] == [] and len(set(made)) == 2000


@pytest.mark.parametrize(
    "written",
    [
        *("Tree", "List", "Json", "Level", "Bounds", "K0", "unknown[]", "boolean", "Partial<Tree>"),
        *("[string, number?, ...boolean[]]", "Record<string, Tree>", "Record<number, string>"),
        *("Record<`id-${string}`, 1>", "{ at: `${number}px`; name: `a${string}` }"),
    ],
)
def test_a_value_made_from_a_type_passes_that_type(warm_compiler, written):
    checked = warm_compiler.check(f'{DECLARATIONS} await agent().ask<{written}>("Go.");'.encode())
    assert checked.program, checked.diagnostics
    [schema] = checked.program.schemas
    value = Samples(40, schema).value()
    assert judge(schema, value) == (value, []) and value and len(json.dumps(value)) < 20_000


def test_a_dry_run_reads_and_changes_nothing(project):
    project.write({"notes": "real"})
    project.program("publish")
    script = """const { names } = await agent("lister").ask<{ names: string[] }>("List.");
    const replies = await Promise.all(names.map((name) => agent(name).ask("Go.")));
    await files.write("notes", "changed"); await files.write("new/file", ""); await sleep(1e9);
    await artifact.markdown("doc", replies.join());
    return [new Set([...names, ...replies, await askUser("Name?")]).size, await files.read("notes"),
      await world.run("publish"), await files.write("../out", "").catch((e) => e.code)];"""
    summary = project.run(script, dry_run=True, approve=lambda request: False)
    assert summary.result == [5, "real", {"exitCode": 0, "stdout": "", "stderr": ""}, "OutsideWorkspace"]
    assert summary.dry_run and summary.usage.cost_usd == 0 and [a.id for a in summary.artifacts] == ["doc"]
    assert not project.agents.asks and not project.runs_of("publish")
    assert [path.name for path in project.dir.iterdir()] == ["notes"]


@pytest.mark.parametrize(("rounds", "status", "reason"), [(500, "completed", None), (501, "stopped", "budget")])
def test_a_dry_run_stops_at_a_thousand_asks_and_commands(project, rounds, status, reason):
    script = f'for (let i = 0; i < {rounds}; i++) {{ await agent().ask("Go."); await world.run("true"); }}'
    summary = project.run(script, dry_run=True)
    assert (summary.status, summary.stop_reason) == (status, reason)


def test_a_script_that_trips_on_a_made_up_value_is_told_so(project):
    tripped = project.run('\nreturn JSON.parse((await world.run("lister")).stdout);', dry_run=True)
    assert "made-up value" in tripped.notices[0] and "last of run lister (line 2)" in tripped.notices[0]
    assert project.run('await files.glob("*"); return JSON.parse("");', dry_run=True).notices == []


BRANCHES = """interface Review { ok: boolean; safe: boolean; risk: "a" | "b" | "c"; notes: string[] }
const review = await agent("reviewer").ask<Review>("Review.");
if (!review.ok && !review.safe) await agent("both").ask("x");
if (review.risk === "c") await agent("risky").ask("x");
if (!review.notes.length) await agent("empty").ask("x");
while ((await world.run("make")).exitCode) {
  if (!(await agent(`fixer ${Math.random()}`).ask<boolean>("Fix."))) await agent("stuck").ask("x");
}
if (!(await verify.run("v", verify.command("test", [], { passOn: "regex:ok" }))).passed) throw new Error("It is red.");
if (args.never) await agent("never").ask("x");
return review.ok;"""


def test_the_branches_that_success_skips_are_rehearsed_too(project):
    summary = project.run(BRANCHES, dry_run=True)
    assert (summary.status, summary.result, len(summary.calls)) == ("completed", True, 3)
    fault, reached, missed = summary.notices
    assert (
        fault.startswith("If run make (line 6) fails and ask fixer")
        and "gives false, the script fails at line 7" in fault
    )
    assert all(f"{name} (line" in reached for name in ("both", "risky", "empty", "stuck")) and "5 asks" in reached
    assert missed == "No rehearsal reached the ask at line 10."
