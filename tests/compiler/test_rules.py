"""What the check refuses, what it warns of, and what it says a script needs."""

import pytest

from fanfold.contract.program import Needs

TABLE = 'artifact.table("t", { columns: [] });'


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('const go = world.run; await go("ls");', ["E9001"]),
        ("const { run: go } = world;", ["E9001"]),
        ('const go = world["run"];', ["E9001"]),
        ('Promise.resolve("a").then(agent("a").ask);', ["E9001"]),
        ('const { ask } = agent("a");', ["E9001"]),
        ("const o = { askUser };", ["E9001"]),
        ('verify.command.call(null, "ls");', ["E9001"]),
        ('type R = typeof world.run; const w = world; await (w.run)("ls");', []),
        ('import fs from "fs";', ["E9026"]),
        ('await import("fs");', ["E9001"]),
        ("log(import.meta.url);", ["E9001"]),
        ("export const a = 1;", ["E9001"]),
        ("export default 1; log('a');", ["E9001"]),
        ("return 1 }\nasync function other() {", ["E9001"]),
        ("}; {", ["E9001"]),
        ("log('a') } /*", ["E9001"]),
        ("const \\u005f_ffx = 1;", ["E9001"]),
        ("const a = /* __ffx */ 1, /* b */ __ffy = 2;", ["E9001"]),
        ("const go = /* c */ world./* d */ r\\u0075n;", ["E9001"]),
        ('await world.run("npm test");', ["W9022"]),
        ('await world.run(args.a ? "npm" : "pnpm\\t");', ["W9022"]),
        ('await world.run("echo", ["two words"]);', []),
        ('interface F { a: 1; (): void } await askUser<F>("x");', ["E9002"]),
        ('interface F { a: 1 } interface F { new (): F } await askUser<F>("x");', ["E9002"]),
        ('interface G { (): void } interface F extends G { a: 1 } await askUser<F>("x");', ["E9002"]),
        ("if (1) {", ["E1005"]),
        ("const a = `x", ["E1160"]),
        ("await world.run(String(args.cmd));", ["E9003"]),
        ("verify.command(args.cmd as any);", ["E9003"]),
        ('const line: [string] = ["ls"]; await world.run(...line);', ["E9003"]),
        ('agent("a"); agent("a");', ["E9005"]),
        ('const N = "a"; agent(N); if (args.x) agent(`a`);', ["E9005"]),
        ('if (args.x) agent("a"); agent("a");', ["E9005"]),
        ('agent("a"); verify.loop("a", { task: "t", check: verify.all() });', ["E9005"]),
        ('if (args.x) agent("a"); else agent("a");', ["W9005"]),
        ('if (args.x) return agent("a").ask("x"); agent("a");', ["W9005"]),
        ('args.x ? agent("a") : agent("a");', ["W9005"]),
        ('switch (args.x) { case 1: agent("a"); break; default: agent("a"); }', ["W9005"]),
        ('const f = () => agent("a"); agent("a");', ["W9005"]),
        ("agent(); agent();", []),
        ('for (const x of [1]) agent("a");', ["W9006"]),
        ('[1].map(() => agent("a"));', ["W9006"]),
        ('for (const x of await agent("a").ask<number[]>("x")) agent(`b${x}`);', []),
        ('await artifact.markdown("my report", "x");', ["E9007"]),
        ('report(1, "nowhere");', ["E9007"]),
        ('await artifact.markdown("m", "x"); report(1, "m");', ["E9007"]),
        (f'report(1, "t"); {TABLE}', []),
        ('artifact.table(String(args.id), { columns: [] }); report(1, "t");', []),
        ('await hole("x");', []),
        ("return new Intl.NumberFormat().format(1);", ["W9025"]),
        ('const Intl = { n: 1 }; return [Intl.n, typeof Intl === "undefined"];', []),
        ('return typeof Intl === "undefined";', []),
        ('const hole = (s: string) => s; hole("x");', []),
        ('await world.run("git", ["-C", "site", "push", String(args.remote)]);', ["W9021"]),
        ('await world.run("sh", ["-c", "npm test && npm publish"]);', ["W9021"]),
        ('await world.run("git", ["push"], { once: "push" });', []),
        ('await world.run("git", ["stash", "push"]); await world.run("npm", ["publish", "--dry-run"]);', []),
        ("const unused = 1; if (args.x) return 1; const s = \"import x from 'y'; world.run(z)\";", []),
        ("try {} catch (e) { log(e.message); }", ["E18046"]),
        ("const world = { run: (s: string) => s }; const go = world.run; world.run(String(1));", []),
    ],
)
def test_rules(compiler, source, found):
    checked = compiler.check(source)
    assert [f"{d.severity[0].upper()}{d.code}" for d in checked.diagnostics] == found
    assert (checked.program is None) == any(code.startswith("E") for code in found)


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("setTimeout(() => {}, 1);", "sleep"),
        ('await fetch("x");', "world.run"),
        ('require("fs");', "files"),
        ("process.exit(1);", "args"),
        ("host.close({});", "--functions"),
        ("args.paths.length;", "as string[]"),
        ("try {} catch (e) { log(e.message); }", "String(error)"),
        ('await world.run("npm run test");', 'world.run("npm", ["run", "test"])'),
        ('verify.command("make | tail");', 'verify.command("sh", ["-c", "make | tail"])'),
    ],
)
def test_common_mistakes_get_a_hint(compiler, source, hint):
    [problem] = compiler.check(source).diagnostics
    assert hint in problem.message and "@types" not in problem.message


LOOP = 'verify.loop("w", { task: "t", check: verify.all()%s });'


@pytest.mark.parametrize(
    ("source", "needs"),
    [
        ('await files.read("a"); const { glob } = files; await files["exists"]("a");', Needs()),
        ('const C = "b"; await world.run(args.x ? C : "a"); verify.command("c");', Needs(commands=["a", "b", "c"])),
        ('const f = <C extends "a" | "b">(c: C) => world.run(c);', Needs(commands=["a", "b"])),
        ('enum C { A = "a" } await world.run(C.A);', Needs(commands=["a"])),
        ('await files.write("a", "b");', Needs(writes=True)),
        ("const { write: save } = files;", Needs(writes=True)),
        ("const { ...rest } = files;", Needs(writes=True)),
        ("((f: unknown) => f)(files);", Needs(writes=True)),
        ("const o = { files };", Needs(writes=True)),
        ('(files as any).write("a", "b");', Needs(writes=True)),
        ('const files = { write() {} }; files.write(); log("files.write");', Needs()),
        ('await worktree("w");', Needs(worktrees=True)),
        ('agent("a", { tools: "none" });', Needs()),
        (
            'const p = { tools: "readonly" } as const; agent("a", p); agent("b", { tools: "none" });',
            Needs(tools="readonly"),
        ),
        ('const p: AgentPersona = { tools: "none" }; agent("a", p);', Needs(tools="full")),
        ('agent("a", args.x ? { tools: "none" } : "system");', Needs(tools="full")),
        ('agent("a");', Needs(tools="full")),
        ('["a"].map((n) => n).forEach(agent as any);', Needs(tools="full")),
        ('verify.critic({ rubric: "r", files: [] });', Needs(tools="readonly")),
        (LOOP % "", Needs(tools="full")),
        (LOOP % ', persona: { tools: "none" }', Needs()),
    ],
)
def test_needs(compiled, source, needs):
    assert compiled(source).needs == needs


def test_outline(compiled):
    program = compiled(
        'const T = "Scan"; phase(T); for (const i of [1, 2]) { phase(`Round ${i}`); agent("judge-" + i); }'
        f"phase(T); agent(); {LOOP % ''}"
    )
    assert (program.phases, program.agents) == (["Scan", "Round ${…}"], ["judge-${…}", "(unnamed)", "w"])


@pytest.mark.parametrize(
    "source",
    ['await agent("a").ask("x")', "report(1)", 'phase("p")', "run.id", "verify.all()", "const a = artifact;"],
)
def test_snippets_are_sent_to_workflows(compiler, source):
    [problem] = compiler.check(source, snippet=True).diagnostics
    assert problem.severity == "error" and "Use a workflow instead" in problem.message


def test_snippets_have_the_rest(compiled):
    source = """const q = channel<number>(), run = 1; q.send(run); console.log(structuredClone(args)); log("x");
    await future(() => sleep(1)); await git.log(); await files.write("a", "b"); await world.run("ls");"""
    assert compiled(source, snippet=True).needs == Needs(commands=["ls"], writes=True)
