"""The limits at their real defaults, just under and just over, in a process whose memory is capped."""

import resource

import pytest

from hardening.support import full_size_only

pytestmark = full_size_only

MIB = 1 << 20
CAPPED, TOO_LARGE, TOO_MANY = "WorldReadCapExceeded", "ArtifactTooLarge", "ArtifactCapExceeded"
PRELUDE = """const code = (call: Promise<unknown>) => call.then(() => "ok", (e) => e.code);
const x = (count: number) => "x".repeat(count), MIB = 1 << 20;
const sh = (line: string) => world.run("sh", ["-c", line]);
const each = (count: number, call: (i: number) => unknown) =>
  Promise.all(Array.from({ length: count }, (_, i) => call(i)));
"""


@pytest.fixture
def run(project):
    def run(script, status=0, verb="run"):
        capped = lambda: resource.setrlimit(resource.RLIMIT_DATA, (2048 * MIB,) * 2)  # noqa: E731
        given = PRELUDE + script if verb == "eval" else project.script(PRELUDE + script)
        child = project.spawn(verb, given, "--yes", preexec_fn=capped)
        stdout, stderr = child.communicate(timeout=300)
        assert child.returncode == status and "Traceback" not in stderr, stderr[-2000:]
        return stdout if status == 0 else stderr[-3000:]

    return run


@pytest.mark.parametrize(
    ("call", "most", "code"),
    [
        ('sh(`seq ${n} | sed s/^/g/ | xargs touch`).then(() => files.glob("g*"))', "2000", CAPPED),
        ('files.write("a", "x\\n".repeat(n)).then(() => files.grep("x", "a"))', "2000", CAPPED),
        ('files.write("a", x(n)).then(() => files.grep("^x", "a"))', "256 * 1024 - 1", CAPPED),
        ('sh(`head -c ${n} /dev/zero > a`).then(() => files.read("a"))', "16 * MIB", CAPPED),
        ("sh(`head -c ${n} /dev/zero`)", "16 * MIB", CAPPED),
        ("sh(`yes | head -c ${n} >&2`)", "16 * MIB", CAPPED),
        ('files.write("a", x(n > 511 ? 512 * 1024 : n * 1024)).then(() => git.diff())', "511", CAPPED),
        ("git.log(n)", "100", CAPPED),
        ('sh(`head -c ${n} /dev/zero > a`).then(() => artifact.file("f", "a"))', "20 * MIB", TOO_LARGE),
        ('artifact.markdown("m", x(n))', "256 * 1024", TOO_LARGE),
        ('each(n, (i) => artifact.markdown(`m${i}`, ""))', "32", TOO_MANY),
        ('each(n, (i) => artifact.markdown(`m${n}`, ""))', "16", TOO_MANY),
    ],
)
def test_a_call(project, run, call, most, code):
    project.commit({"a": ""})
    script = f"const at = (n: number) => code({call}); return `${{await at({most})}} ${{await at({most} + 1)}}`;"
    assert run(script).split() == ["ok", code]


@pytest.mark.parametrize(
    ("script", "most", "limit"),
    [
        ("return x(%s);", "16 * MIB - 2", "result_bytes"),
        ("report(x(%s));", "MIB - 2", "report_bytes"),
        ("for (let i = 0; i < %s; i++) report(0);", "65536", "(reports)"),
        ("const s = x(MIB - 2); for (let i = 0; i < %s; i++) { report(s); await sleep(0); }", "1024", "reports_total"),
        ('for (let i = 0; i < %s; i++) i % 1e4 ? log("") : await sleep(0);', "1e6", "(calls)"),
        ("new Uint8Array((%s) * 20 * MIB).fill(1);", "12", "sandbox_memory_bytes"),
    ],
)
def test_a_script(run, script, most, limit):
    run(script.replace("%s", most))
    assert limit in run(script.replace("%s", f"{most} + 1"), status=1)


def test_a_runaway_and_a_snippets_result(run):
    assert "10 s of CPU" in run("for (;;) {}", status=1)
    assert len(run("return x(256 * 1024 - 2);", verb="eval").strip()) == 256 * 1024 - 2
    assert "snippet_result_bytes" in run("return x(256 * 1024 - 1);", status=1, verb="eval")


def test_the_size_of_a_script(run):
    run("return 1;".ljust(MIB - len(PRELUDE)))
    assert "script_bytes" in run("return 1;".ljust(MIB - len(PRELUDE) + 1), status=2)
