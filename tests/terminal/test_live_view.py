"""The live view, on a pseudo-terminal."""

import re

import pytest

from fake_claude import say, tool
from project import eventually

CTRL_C, LEFT = "\x03", "\x1b[D"


def frame(text):
    return text[re.search(r"(?m)^. script  run ", text).start() :].split("\n")


@pytest.mark.slow
def test_a_thousand_agents_fit_through_a_resize_and_ctrl_c_leaves_the_terminal_sane(project, screen):
    project.claude.on("Work", tool("bash", command="sleep 600"), say("done"))
    project.claude.faults.append(429)
    script = """
for (let i = 0; i < 40; i++) log(`line ${i}`);
phase("Fan out");
await Promise.all(Array.from({ length: 1000 }, (_, i) => agent(`worker ${i}`).ask("Work")));
phase("Gather");
"""
    shown = screen("run", project.script(script), "--yes", "--concurrency", "3")
    shown.until(r"Trying claude\S+ again in \d s")
    lines = frame(shown.until(r"3 running · 997 waiting", r"worker 2 +bash sleep 600", r"of \$50.00", "· Gather"))
    assert len(lines) < 24 and max(map(len, lines)) < 80
    shown.resize(12, 50)
    lines = frame(shown.until(r"(?m)^ {20,30}Ctrl-C stops the run\Z"))
    assert len(lines) < 12 and max(map(len, lines)) < 50
    shown.type(CTRL_C)
    text = shown.finish(3)
    assert re.findall(r"line (\d+)", text) == [str(i) for i in range(40)]
    assert text.count("script  run") == 1 and "1,000 paused" in text and "Next: fanfold resume" in text


def test_questions_are_answered_in_place(project, screen):
    script = 'return JSON.stringify([await askUser<number>("How many?"), await askUser("Of what?")]);'
    shown = screen("run", project.script(script), NO_COLOR="1")
    shown.until(r"How many\?\n  Answer with a number.\n> ▌")
    shown.type("\x1a")  # With no shell to return to, Ctrl-Z must not freeze it.
    eventually(lambda: (shown.read(), shown.raw.count("\x1b[?2004h"))[1] == 2)
    shown.type("lots\r")
    shown.until("does not fit")
    shown.type(f"13x\x7f{LEFT}2\r")
    shown.until(r"Of what\?\n> ▌")
    shown.type("\x1b[200~café\ntea\x1b[201~\r")
    text = shown.finish()
    assert "? How many?\n> 123\n" in text and text.endswith('[123,"café\\ntea"]')
    assert not re.search(r"\x1b\[[\d;]*m", shown.raw)


def test_text_stays_text_everywhere_and_an_error_shows_its_line(project, screen):
    script = r"""
const text = "[red]\x1b]0;t\x07\x1b[2J\x9b:smile:";
phase("[red]\x1b[2J");
log(text);
const field = { field: "text", label: text, unit: text };
artifact.table("t", { title: text, columns: [field] });
artifact.metrics("m", { metrics: [field] });
artifact.board("b", { key: "text", status: "text", columns: [text], detail: [field] });
artifact.chart("c", { type: "bar", x: field, y: { field: "n", label: text } });
for (const id of ["t", "m", "b", "c"]) report({ text, n: 1 }, id);
await Promise.race([askUser(text), world.run("sh", ["-c", "sleep 600", text])]);
throw new Error(text);
"""
    shown = screen("run", project.script(script), "--yes", size=(50, 160))
    text = shown.until(r"\$ sh -c", "> ▌")
    assert text.count(r"[red]\x1b]0;t\x07\x1b[2J\x9b:smile:") >= 12
    shown.type("ok\r")
    assert "12 | throw new Error(text);" in shown.finish(1)


def test_a_dumb_terminal_gets_plain_lines(project, screen):
    shown = screen("run", project.script('phase("One"); log("said"); return 7;'), TERM="dumb")
    assert "== One\n   said\n" in shown.finish() and "\x1b" not in shown.raw


@pytest.mark.slow
def test_a_fan_out_that_will_overrun_its_budget_says_so(project, screen):
    project.claude.on("Work", tool("bash", command="sleep 600"))
    project.claude.on("Work 0", say("done"))
    script = "await Promise.all([...Array(100).keys()].map((i) => agent(`w${i}`).ask(`Work ${Math.floor(i / 3)}.`)));"
    shown = screen("run", project.script(script), "--yes", "--concurrency", "3", "--max-cost", "0.02")
    shown.until(r"97 asks to go, for about \$0\.0\d+: OVER BUDGET")
    shown.type(CTRL_C)
    assert "it needs --max-cost of about $0.05" in shown.finish(3)


def test_an_answer_that_another_overtakes_is_said_to_be_unused_and_none_of_it_goes_on(project, screen):
    shown = screen("run", project.script('return await askUser("Which?") + await askUser("Next?");'), NO_COLOR="1")
    shown.until(r"Which\?\n> ▌")
    shown.type("half")
    shown.until("> half")
    project.cli("answer", "last", "q1", "theirs")
    shown.until("no longer waits")
    shown.type(" and half\r")
    shown.until(r"Next\?\n> ▌")
    shown.type("!\r")
    assert "this answer was not used: half and half" in (text := shown.finish()) and text.endswith("theirs!")


def test_a_diff_spells_out_what_has_no_shape(project, screen):
    project.commit({"a.txt": b"one\r\ncaf\xe9\n"})
    project.run(r'await files.write("a.txt", "one\n\u200bcafé\n");')
    assert "-one\\r\n-caf\\xe9\n+one\n+\\u200bcafé" in screen("diff", "last").finish()
