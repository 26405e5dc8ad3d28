"""What happens inside the sandbox: time, randomness, channels, phases, and errors with their positions."""

import time

import pytest


def test_the_clock_moves_only_when_a_result_arrives(project):
    before = time.time() * 1000
    start, spun, later, *same, offset = project.run("""const start = Date.now();
    for (let i = 0; i < 3e5; i++) await 0;
    const spun = Date.now();
    await sleep(30);
    class Mine extends Date {}
    const Other = new Date(0).constructor as DateConstructor;
    return [start, spun, Date.now(), +new Date(), +new Mine(), +new Other(), Other.now(),
      +Reflect.construct(Date, []), new Date(2020, 5, 1).getTimezoneOffset()];""").result
    assert before - 1 <= start == spun <= later - 29 and same == [later] * 5 and offset == 0


def test_nothing_else_tells_the_time_or_reaches_the_host(result):
    names = "performance WeakRef FinalizationRegistry Atomics setTimeout Intl Temporal std os process __ffEmit __ffBoot"
    assert result(f'return "{names}".split(" ").filter((name) => name in globalThis);') == []


def test_randomness_and_the_first_time_belong_to_the_chain(project):
    script = "return [Date.now(), ...Array.from({ length: 2000 }, Math.random)];"
    first = project.run(script)
    numbers = first.result[1:]
    assert project.amend(first).result == first.result and project.run(script).result[1:] != numbers
    assert len(set(numbers)) == 2000 and all(0 <= n < 1 for n in numbers) and 0.4 < sum(numbers) / 2000 < 0.6


def test_structured_clone(result):
    assert result("""const source: any = { at: new Date(5), seen: new Map([[1, new Set([2])]]),
      error: new TypeError("bad", { cause: [1] }) };
    source.self = source;
    const copy = structuredClone(source);
    source.seen.get(1).clear();
    return [copy.self === copy, +copy.at, [...copy.seen.get(1)], String(copy.error), copy.error.cause];""") == [
        True,
        5,
        [2],
        "TypeError: bad",
        [1],
    ]


def test_an_item_goes_to_the_longest_waiting_receiver(result):
    assert result("""const jobs = channel<string>(), taken: string[] = [];
    const workers = ["a", "b"].map((name) =>
      future(async () => { for await (const job of jobs) taken.push(name + job); }));
    for (const job of "123") { jobs.send(job); await sleep(0); }
    jobs.send("4"); jobs.send("5"); jobs.send("6");
    jobs.close(); jobs.close();
    await Promise.all(workers);
    return [taken, await code(future(async () => jobs.send("late")))];""") == [
        ["a1", "b2", "a3", "b4", "a5", "b6"],
        "ChannelClosed",
    ]


def test_leaving_a_loop_keeps_the_rest_of_a_long_queue(result):
    assert (
        result("""const queue = channel<number>();
    for (let i = 0; i < 150_000; i++) queue.send(i);
    queue.close();
    for await (const n of queue) if (n === 9) break;
    let next = 10;
    for await (const n of queue) if (n === next) next++;
    return next;""")
        == 150_000
    )


def test_a_deadlock_names_only_the_channels_that_are_waited_on(fault):
    error = fault("""const [ping, pong, idle] = ["ping", "pong", "idle"].map((name) => channel<number>(name));
    future(async () => { for await (const n of ping) pong.send(n); });
    await sleep(1);
    for await (const n of pong) ping.send(n);""")
    assert error.code == "Deadlock" and '"ping", "pong"' in error.message and "idle" not in error.message
    assert fault("await Promise.race([]);").code == "Deadlock"


def test_a_phase_titles_the_calls_after_it_in_its_block(project):
    summary = project.run("""await files.exists("none");
    phase("Outer");
    await Promise.all([
      future(async () => { phase("Left"); await sleep(5); await files.exists("left"); }),
      future(async () => { phase("Right"); await files.exists("right"); }),
    ]);
    for (const round of [1, 2, 3]) { phase("Round"); await files.exists(`round${round}`); }
    await files.exists("outer");""")
    assert {call.name: call.phase for call in summary.calls if call.kind == "exists"} == {
        "none": None,
        "left": "Left",
        "right": "Right",
        **{f"round{n}": "Round" for n in (1, 2, 3)},
        "outer": "Outer",
    }
    assert [(p.name, p.rounds, p.calls) for p in summary.phases] == [
        ("Outer", 1, 1),
        ("Left", 1, 2),
        ("Right", 1, 1),
        ("Round", 3, 3),
    ]


@pytest.mark.parametrize(
    ("script", "code", "line", "words"),
    [
        ('type A = {\n n: 1 };\nawait sleep(0);\nthrow new RangeError("far");', "ScriptError", 4, "RangeError: far"),
        ("async function f(a: any) {\n await 0;\n return a.b.c;\n}\nawait f({});", "ScriptError", 3, "'c'"),
        ('log("a");\nJSON.parse("{");', "ScriptError", 2, "SyntaxError"),
        ('const load = () =>\n files.read("none");\nawait Promise.all([load()]);', "NotFound", 2, "none"),
        ('const c = channel("c"); c.close();\nc.send(1);', "ChannelClosed", 2, '"c"'),
        ("const a: any = {}; a.a = a;\nreport(a);", "ScriptError", 2, "circular"),
        ("\nconst down = (n: number): number => down(n + 1) + 1;\ndown(0);", "ScriptError", 2, "stack"),
        ('```ts\r\n/* workflow\r\ndescription: x\r\n*/\r\nthrow Error("up");\r\n```\r\n', "ScriptError", 5, "up"),
        ("throw { reason: 7 };", "ScriptError", None, '{"reason":7}'),
        ("throw undefined;", "ScriptError", None, "undefined"),
        ("return { n: 1n };", "ScriptError", None, "JSON"),
        ("let a: unknown = 0; for (let i = 0; i < 500; i++) a = [a]; return a;", "ScriptError", None, "deep"),
    ],
)
def test_an_error_keeps_its_code_and_the_authors_line(fault, script, code, line, words):
    error = fault(script)
    assert (error.code, error.line) == (code, line) and words in error.message


@pytest.mark.parametrize("failing", ['new Error("up")', 'await files.read("none")'])
def test_columns_count_utf16_units(fault, failing):
    plain, wide = (fault(f'const s: string = "{text}"; throw {failing};') for text in ("abc", "🐦é"))
    assert plain.column == wide.column > len('const s: string = "abc"; ')
