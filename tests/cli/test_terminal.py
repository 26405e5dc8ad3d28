"""What a person at a terminal is asked and shown."""

import pytest

CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.mark.parametrize(("keys", "status"), [("y\n", 0), ("\n", 2), (CTRL_D, 2), (CTRL_C, 130)])
def test_only_yes_approves(project, terminal, keys, status):
    project.program("build")
    session = terminal("run", project.script('await world.run("build");'))
    session.at("Run it? [y/N] ", keys)
    shown = session.finish(status)
    assert "Commands   build" in shown and "[y/N] fanfold" not in shown
    assert project.runs_of("build") == len(list(project.home.rglob("*.sqlite"))) == (status == 0)


def test_ctrl_c_stops_a_run_so_that_it_can_be_resumed(project, terminal):
    session = terminal("run", project.script('await world.run("sleep", ["600"]);'), "--yes")
    session.at("sleep 600 started", CTRL_C)
    shown = session.finish(3)
    assert "stopped (user)" in shown and "Next: fanfold resume" in shown


def test_a_question_is_put_until_the_answer_fits(project, terminal):
    script = 'return `${await askUser<number>("How many?")} of ${await askUser<"tea" | "café">("Of what?")}`;'
    session = terminal("run", project.script(script))
    session.at("Answer with a number.", "lots\n")
    session.at("does not fit", "3\n")
    session.at('Answer with one of: "café", "tea"', "café\n")
    assert session.finish().endswith("\n\n3 of café\n")


def test_escapes_stay_text(project, terminal):
    script = r"""
const text = "a\x1b[2J\x9b\x07\rMARK";
phase("a\x1b[2JMARK");
log(text);
await files.read(text).catch(() => 0);
await artifact.markdown("notes", text, { title: text });
artifact.table("rows", { columns: [{ field: "text", label: text }] });
report({ text }, "rows");
await world.run("printf", ["%s", text]);
return text;
"""
    path = project.script(script)
    shown = [terminal("run", path, "--yes").finish()]
    command = project.json("show", "last")["calls"][-1]["id"]
    for words in (["show", "last"], ["show", "last", command], *(["artifact", "last", id] for id in ("notes", "rows"))):
        shown.append(terminal(*words).finish())
    shown.append(terminal("check", path).finish())
    shown.append(terminal("eval", 'throw new Error("\x1b[2JMARK")').finish(1))
    for text in shown:
        assert "MARK" in text and not set(text) & set("\x1b\x9b\x07\r"), text
    assert project.cli("artifact", "last", "notes").stdout.startswith("a\x1b[2J")
