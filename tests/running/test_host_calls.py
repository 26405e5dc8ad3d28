"""Files, git, commands and logs, as a script sees them."""

import os

import pytest

import fanfold
from project import eventually


def test_files(project, result):
    project.commit({".gitignore": "out/\n", "b.md": "x\r\nmark é\r\n", "a dir/a.md": "\ufeffmark", "out/c.md": "mark"})
    assert result("""const nothing = await files.write("new/deep/n.txt", "one\\r\\ntwo");
    return [nothing === undefined, await files.read("new/deep/n.txt"), await files.read("a dir/a.md"),
      await files.glob("**/*.md"), await files.glob("out/*"), await files.grep("mark .", "*.md"),
      await Promise.all(["b.md", "a dir", "none", "b.md/x"].map((path) => files.exists(path)))];""") == [
        True,
        "one\r\ntwo",
        "mark",
        ["a dir/a.md", "b.md"],
        ["out/c.md"],
        [{"path": "b.md", "line": 2, "text": "mark é"}],
        [True, True, False, False],
    ]


def test_git(project, result):
    project.commit({"kept": "1\n", "edited": "1\n"})
    project.write({"edited": "2\n", "fresh": ""})
    changed, since, diff, none, status, log = (
        result("""return Promise.all([git.changedFiles(), git.changedFiles("main"),
      git.diff(), git.diff("HEAD", "kept"), git.status(), git.log()]);""")
    )
    assert (changed, since, none) == (["edited", "fresh"], ["edited"], "") and "-1\n+2\n" in diff
    assert status == {"branch": "main", "clean": False, "staged": [], "unstaged": ["edited"], "untracked": ["fresh"]}
    assert [(commit["subject"], commit["author"]) for commit in log] == [("A commit", "tests")]


def test_commands(project, result, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-dummy")
    project.write({"sub/x": ""})
    assert result("""const sh = async (line: string, opts?: WorldRunOptions) =>
      Object.values(await world.run("sh", ["-c", line], opts));
    return Promise.all([
      sh("echo out; echo err >&2; exit 4"),
      sh('ls; echo "$COLOUR[$ANTHROPIC_API_KEY]"; cat', { cwd: "sub", env: { COLOUR: "red" }, stdin: "fed" }),
      sh("echo 123456; echo abcdef >&2", { output: { tail: 3 } }),
      sh("echo gone", { output: { tail: 0 } }),
      sh("echo gone; exit 1", { output: "discard" }),
      sh("printf 'a\\\\377'; cat", { timeoutMs: Infinity }),
      world.run("echo", ["$PATH", "a;b", "~"]).then((done) => done.stdout),
    ]);""") == [
        [4, "out\n", "err\n"],
        [0, "x\nred[]\nfed", ""],
        [0, "56\n", "ef\n"],
        [0, "", ""],
        [1, "", ""],
        [0, "a\ufffd", ""],
        "$PATH a;b ~\n",
    ]


FAILURES = {
    'files.read("none")': "NotFound",
    'files.read("binary")': "NotText",
    'files.read(".")': "InvalidArgument",
    'files.read("")': "InvalidArgument",
    'files.read("a\\0b")': "InvalidArgument",
    'files.read("\\ud800")': "InvalidArgument",
    'files.read("../private")': "OutsideWorkspace",
    'files.read("link")': "OutsideWorkspace",
    'files.exists("../private")': "OutsideWorkspace",
    'files.exists("")': "InvalidArgument",
    'files.write("link", "")': "OutsideWorkspace",
    'files.write("binary/x", "")': "InvalidArgument",
    'files.glob("../*")': "OutsideWorkspace",
    'files.grep("(")': "InvalidArgument",
    'files.grep("a\\0")': "InvalidArgument",
    "git.status()": "GitFailed",
    "git.log()": "GitFailed",
    'world.run("a-program-nobody-has")': "SpawnFailed",
    'world.run("true", [], { cwd: ".." })': "OutsideWorkspace",
    'world.run("true", ["\\0"])': "InvalidArgument",
    'world.run("true", [], { env: { "A=B": "" } })': "InvalidArgument",
    'world.run("sleep", ["600"], { timeoutMs: 50 })': "Timeout",
    'artifact.file("f", "none")': "NotFound",
    'artifact.file("f", "link")': "OutsideWorkspace",
}


def test_each_failure_can_be_caught_and_is_still_counted(project):
    project.write({"binary": b"\xff\x00"})
    (project.base / "private").write_text("mine")
    (project.dir / "link").symlink_to(project.base / "private")
    summary = project.run(f"""const calls: Promise<unknown>[] = [{", ".join(FAILURES)}];
    return Promise.all(calls.map((call) => call.catch((e) => e instanceof WorkflowError && e.code)));""")
    assert dict(zip(FAILURES, summary.result, strict=True)) == FAILURES
    assert [(call.state, call.error.code) for call in summary.calls] == [("failed", c) for c in FAILURES.values()]


CASTS = {
    "files.read(7 as any)": "`path` must be a string, not 7",
    'files.write("a", undefined as any)': "`content` must be a string, not undefined",
    "files.glob(null as any)": "`pattern`",
    'files.grep("a", [] as any)': "`glob`",
    "git.diff({} as any)": "`base`",
    "git.log(1.5)": "`count`",
    "git.log(NaN)": "NaN",
    'world.run("true", "-x" as any)': "`args`",
    'world.run("true", [1 as any])': "`args`",
    'world.run("true", [], { timeoutMs: -1 })': "`timeoutMs`",
    'world.run("true", [], { timeoutMs: Number("soon") })': "NaN",
    'world.run("true", [], { output: "some" as any })': "`output`",
    'world.run("true", [], { env: { A: 1 as any } })': "`env`",
    "sleep(Infinity)": "Infinity",
    'agent().ask(" ")': "not blank",
    "agent().ask({} as any)": "`text`",
    'artifact.markdown("m", 1 as any)': "`content`",
}


def test_an_argument_of_the_wrong_kind_is_named(result):
    messages = result(f"return Promise.all([{', '.join(CASTS)}].map(why));")
    for message, words in zip(messages, CASTS.values(), strict=True):
        assert message.startswith("InvalidArgument: ") and words in message


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ('await world.run("pub" + "lish" as "true")', "CommandNotApproved"),
        ('await (globalThis as any)["files"]["wri" + "te"]("a", "")', "CommandNotApproved"),
        ('await agent("a", { tools: "fu" + "ll" as "none" }).ask("Go.")', "CommandNotApproved"),
        ('for (const name of ["x", "y", "x"]) agent(name)', "DuplicateAgentName"),
        ("agent(5 as any)", "ScriptError"),
    ],
)
def test_a_cast_cannot_break_a_rule_or_be_caught(project, line, code):
    project.program("publish")
    summary = project.run(f'report("before");\ntry {{ {line}; }} catch {{}}\nreport("after");')
    assert (summary.status, summary.error.code, summary.reports) == ("errored", code, ["before"])
    assert not project.runs_of("publish") and not list(project.dir.iterdir())


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_no_process_outlives_its_run(project):
    summary = project.run("""void world.run("sh", ["-c", "sleep 600 & echo $! > t; mv t pid; wait"]);
    while (!(await files.exists("pid"))) await sleep(10);""")
    assert (summary.status, summary.calls[0].state) == ("completed", "cancelled")
    eventually(lambda: is_gone(int(project.read("pid"))))


def test_logs_and_reports_take_any_value(project):
    summary = project.run("""log("plain");
    console.warn("n =", 1, { big: 2n }, new Set([3]), new RangeError("far"), null);
    report(undefined); report(new Map([["k", new Date(0)]]));""")
    assert summary.logs == ["plain", 'n = 1 {"big":"2n"} [3] RangeError: far null']
    assert summary.reports == [None, {"k": "1970-01-01T00:00:00.000Z"}] and summary.result is None


def test_odd_text_and_numbers_arrive_whole(project):
    odd = ["nul\0", "\udfff", "\u2028🐦", 2**53 - 1, -0.1, {"__proto__": {"x": 1}}]
    summary = project.run(
        """await files.write("t", "nul\\0🐦".repeat(1e5)); report(args.odd);
        return [args.odd, (await files.read("t")).length];""",
        args={"odd": odd},
    )
    assert summary.result == [odd, 600_000] and summary.reports == [odd]


def test_a_script_may_use_the_apis_names_for_its_own_things(project):
    summary = project.run("""const run = 1, git = { log: () => 2 };
    function report(files: number[]) { return files.length; }
    class Channel { log = 3 }
    return [run, git.log(), report([0]), new Channel().log];""")
    assert summary.result == [1, 2, 1, 3] and not summary.calls and not summary.reports


def test_arguments_get_defaults_and_are_checked(project):
    script = "/* workflow\nargs:\n  who: {type: string, required: true}\n  times: {type: number, default: 2}\n*/\n"
    script += "return args.who.repeat(args.times);"
    assert project.run(script.replace("\n", "\r\n").encode("utf-16"), args='{"who": "é"}').result == "éé"
    for given, named in (({}, "who"), ({"who": "a", "times": "x"}, "times"), ({"who": "a", "whom": 1}, "whom")):
        with pytest.raises(fanfold.Refused, match=named):
            project.run(script, args=given)


def test_a_script_that_fails_its_check_or_approval_does_nothing(project):
    project.program("publish")
    with pytest.raises(fanfold.Refused) as refusal:
        project.run('await world.run("true");\nconst n: number = "one";')
    assert [(problem.code, problem.line) for problem in refusal.value.diagnostics] == [(2322, 2)]
    with pytest.raises(fanfold.Refused):
        project.run('await world.run("publish");', approve=lambda request: False)
    assert not project.runs_of("publish")


def test_a_snippet_returns_a_lone_expression_and_has_no_agents(project):
    project.write({"a.txt": "text"})
    assert project.eval('files.read("a.txt")').result == "text"
    with pytest.raises(fanfold.Refused):
        project.eval('agent("a").ask("Go.")')
