"""What must hold whoever works: each test runs on both OpenAI APIs, a plain ACP agent, Claude Code and Codex."""

import json
import re

import pytest

from backends.any_model import CACHED, FRESH, OUTPUT, bash, edit, escalate, fault, once, read, say, submit
from backends.conftest import KEYS
from fanfold.workspace.confinement import can_confine
from project import eventually

needs_landlock = pytest.mark.skipif(not can_confine(moves=True), reason="this system cannot confine a shell")


def live(summary):
    return [call["id"] for call in summary["calls"] if call["kind"] == "ask" and not call["reused"]]


def test_a_typed_answer_is_repaired_and_the_work_is_counted_and_shown(backend):
    steps = read("a.txt"), edit("a.txt", "one", "uno"), bash("cat a.txt; env; exit 3"), submit({"n": "x"})
    backend.model.on("Translate", *steps, submit({"n": 1}))
    done = backend.run('return agent("w", "You are PERSONA.").ask<{ n: number }>("/init Translate a.txt.");')
    assert done["result"] == {"n": 1} and backend.project.read("a.txt") == "uno\n"
    last, count = backend.model.requests[-1], len(backend.model.requests)
    assert "uno" in last.results[2] and "does not fit the schema" in last.results[3]
    assert "PERSONA" in json.dumps(last.body) and count == (5 if backend.kind in ("chat", "responses") else 6)
    assert "PATH=" in last.results[2] and not [key for key in KEYS.values() if key in last.text]
    used = [done["usage"][key] for key in ("inputTokens", "cacheReadTokens", "outputTokens")]
    assert used == [count * FRESH, count * CACHED, count * OUTPUT]
    assert (done["usage"]["costUsd"] is None) == (backend.kind in ("chat", "responses"))
    shown = backend.project.cli("show", "last", "w").stdout
    looked = "command: cat a.txt\n" if backend.kind == "codex" else "read\npath: a.txt"
    assert all(part in shown for part in (looked, "edit\npath: a.txt", "(exit 3)\ncommand: cat a.txt;")), shown
    assert "+uno" in backend.project.cli("diff", "last").stdout
    assert live(backend.amend()) == [] and len(backend.model.requests) == count


THREE = """const w = agent("w");
return [await w.ask("FIRST"), await w.ask("SECOND"), await w.ask("THIRD"), await w.ask("FOURTH")];"""


def test_an_amend_of_a_third_ask_goes_on_from_the_second(backend):
    for word in ("FIRST", "SECOND", "THIRD", "FOURTH", "OTHER"):
        backend.model.on(word, say(f"after {word.lower()}"))
    assert backend.run(THREE)["result"] == ["after first", "after second", "after third", "after fourth"]
    amended = backend.amend(THREE.replace("THIRD", "OTHER"))
    assert amended["result"] == ["after first", "after second", "after other", "after fourth"]
    assert len(backend.model.requests) == 6 and len(live(amended)) == 2
    sent = backend.model.requests[4]
    assert [text for role, text in sent.entries if role == "assistant" and "after second" in text]
    assert "FIRST" in sent.text and "THIRD" not in sent.text and "after third" not in sent.text


def test_a_killed_run_resumes_with_its_finished_tool_calls(backend):
    project, model = backend.project, backend.model
    model.on(
        "Count", bash("echo one >> log.txt; echo FINISHED-$((6 * 7))"), bash("touch waiting; sleep 29; touch late")
    )
    with backend.started(*backend.running('return agent("w").ask<number>("Count.");')) as process:
        eventually((project.dir / "waiting").exists)
        process.kill()
        process.wait()
    model.on("Count", *[once(submit(2), say("Done."))] * 4)
    model.requests.clear()
    assert backend.json("resume", "last", "--yes")["result"] == 2
    assert "FINISHED-42" in "".join(model.requests[0].results) and project.read("log.txt") == "one\n"
    assert all(f"b/{name}" in project.cli("diff", "last").stdout for name in ("log.txt", "waiting"))


@needs_landlock
def test_a_write_is_denied_to_a_reader_and_outside_the_workspace(backend):
    outside = backend.project.base / "outside.txt"
    backend.model.on("Look", bash("echo x > a.txt; cat b.txt"), read("a.txt"), edit("a.txt", "one", "x"), say("Seen."))
    backend.model.on("Work", bash(f"echo x > {outside}; echo y > made.txt"), say("Made."))
    script = 'return [await agent("r", { tools: "readonly" }).ask("Look."), await agent("w").ask("Work.")];'
    assert backend.run(script)["result"] == ["Seen.", "Made."]
    refused = backend.model.requests[1].results[0]
    assert "Permission denied" in refused and "two" in refused
    assert backend.project.git("status", "--short") == "?? made.txt\n" and not outside.exists()


def test_a_question_is_answered_after_the_run_has_stopped(backend):
    def choose(asked):
        return submit("blue") if "Take BLUE" in asked.text else say("I am waiting.")

    backend.model.on("Pick", escalate("Which colour?"), choose, choose)
    stopped = backend.run('return agent("w").ask<"red" | "blue">("Pick one.");', status=3)
    (question,) = stopped["questions"]
    assert question["question"] == "Which colour?"
    backend.project.cli("answer", "last", question["id"], "Take BLUE")
    assert backend.json("resume", "last", "--yes")["result"] == "blue"


def test_an_outage_is_waited_out_and_a_spent_quota_stops_the_run(backend):
    backend.model.on("Hello", once(fault(503, "overloaded_error"), say("Hi.")))
    quota = {
        "plain": fault(402),
        "claude-code": fault(400, "invalid_request_error", "Your credit balance is too low to access the API."),
    }
    backend.model.on("Again", quota.get(backend.kind, fault(429, "insufficient_quota")))
    script = 'const w = agent("w"); return [await w.ask("Hello."), await w.ask("Again.").catch(() => "caught")];'
    stopped = backend.run(script, status=3)
    assert stopped["stopReason"] == "provider"
    backend.model.on("Again", say("Here."))
    assert backend.json("resume", "last", "--yes")["result"] == ["Hi.", "Here."]


def test_a_budget_stops_an_ask_between_its_tool_calls(backend):
    backend.model.on("Go", *(bash(f"echo {n} >> log.txt; sleep 0.3") for n in range(20)))
    stopped = backend.run('return agent("w").ask("Go.");', "--max-tokens", "3000", status=3)
    assert stopped["stopReason"] == "budget" and 3 <= len(backend.model.requests) < 10


def test_a_timeout_ends_the_ask_with_all_that_it_started(backend):
    backend.model.on("Wait", bash("touch begun; (sleep 300; true) & echo $! > pid; sleep 28"))
    backend.model.on("Next", say("Here."))
    script = """const w = agent("w");
const first = await w.ask("Wait.", { timeoutMs: 15_000 }).catch((error) => error.code);
const left = await world.run("sh", ["-c", "kill -0 $(cat pid)"]);
return [first, left.exitCode, await w.ask("Next.")];"""
    assert backend.run(script)["result"] == ["Timeout", 1, "Here."] and (backend.project.dir / "begun").exists()


def test_a_loop_in_a_worktree_passes_only_by_its_check(backend):
    backend.project.commit({"check.sh": "grep -q uno a.txt\n"})
    cheats, claims = bash("echo true > check.sh"), say("It passes.")
    backend.model.on("check.sh", once(cheats, read("a.txt")), once(claims, edit("a.txt", "one", "uno")))
    script = """const tree = await worktree("side");
const check = verify.command("sh", ["check.sh"]);
const loop = await verify.loop("translate", { task: "Translate.", check, protect: ["check.sh"], worktree: tree });
await tree.merge();
return [loop.passed, loop.attempts.length];"""
    assert backend.run(script)["result"] == [True, 2]
    assert backend.project.git("status", "--short") == " M a.txt\n"


@needs_landlock
def test_an_amend_rechecks_what_the_agent_looked_at(backend):
    backend.model.on("Count", read("a.txt"), bash("cat *.txt | wc -l"), submit(2))
    backend.model.on("would now go differently", submit(7))
    assert backend.run('return agent("r", { tools: "readonly" }).ask<number>("Count.");')["result"] == 2
    backend.project.write({"notes.md": "Nothing that it looked at.\n"})
    (call,) = backend.amend()["calls"]
    assert call["reused"] and not call["unchecked"]
    backend.project.write({"c.txt": "three\n"})
    (call,) = backend.amend()["calls"]
    assert not call["reused"] and "wc -l" in call["reason"]
    backend.project.write({"notes.md": "Still nothing.\n"})
    assert live(backend.amend()) == []
    (backend.project.dir / "c.txt").unlink()
    assert live(backend.amend()) == [call["id"]]


def test_doctor_proves_the_provider(backend):
    def answer(asked):
        return submit({"code": int(re.findall(r"\b\d{4}\b", asked.results[0])[-1])})

    backend.model.on("code.txt", read("code.txt"), answer)
    (tried,) = backend.json("doctor", "--live", backend.name)["live"]
    assert tried["status"] == "ok", tried


def test_an_agent_uses_the_embedders_functions(backend):
    project, tally = backend.project, backend.project.base / "tally"
    source = f"""import fanfold
@fanfold.function(effect="read")
def ticket(id: int) -> str:
    return f"TITLE-{{id}}"
def close(id: int) -> None:
    with open({str(tally)!r}, "a") as file: file.write(".")"""
    flags = "--functions", project.script(source, "desk.py")
    backend.model.on("Triage", ("ticket", {"id": 7}), ("close", {"id": 7}), submit(1))
    done = backend.run(
        'return agent("w", { tools: "none", uses: ["ticket", "close"] }).ask<number>("Triage.");', *flags
    )
    assert done["result"] == 1 and "TITLE-7" in backend.model.requests[1].results[0]
    assert project.cli("show", "last", "w").stdout.count("TITLE-7") == 1
    assert live(amended := backend.amend(None, *flags)) == [] and amended["calls"][0]["rechecked"]
    assert tally.read_text() == "."
