"""Any ACP agent: its sessions, faults, permissions and spending, and what is said where it lacks something."""

import sys

import pytest

import fanfold
from backends.any_model import bash, edit, escalate, fault, once, read, say, submit
from fanfold.workspace.confinement import can_confine
from packs.support import pack, unpack
from project import ran_live

pytestmark = pytest.mark.skipif(not can_confine(moves=True), reason="this system cannot confine an agent")

HELLO = 'return agent("w").ask("Hello.");'
TWO = 'const w = agent("w", "You are PERSONA."); return [await w.ask("FIRST"), await w.ask("SECOND")];'


def run(lab, script=HELLO, **options):
    return lab.run(script, **{"model": "plain:"} | options)


@pytest.mark.parametrize(
    ("lack", "said"),
    [("fork", "cannot copy a session"), ("load", "cannot reopen a session"), ("system", None), ("http", None)],
)
def test_an_agent_that_lacks_something_still_remembers_and_can_be_amended(lab, model, lack, said):
    lab.lacking(lack)
    model.on("FIRST", say("after first"))
    model.on("SECOND", say("after second"))
    model.on("OTHER", submit("other"))
    asked = []
    first = run(lab, TWO, approve=lambda request: asked.append(request) or True)
    assert first.result == ["after first", "after second"] and "after first" in model.requests[1].text
    assert not said or (said in str(asked[0]) and any(said in notice for notice in first.notices))
    assert lab.amend(first, TWO.replace("SECOND", "OTHER")).result == ["after first", "other"]
    sent = model.requests[2]
    assert "after first" in sent.text and "SECOND" not in sent.text and "PERSONA" in str(sent.body)


def test_a_lost_session_is_made_up_for_from_the_journal(lab, model):
    model.on("FIRST", bash("echo KEPT-$((1 + 1))"), say("after first"))
    model.on("OTHER", say("Done."))
    first = run(lab, TWO)
    for session in lab.sessions.iterdir():
        session.unlink()
    model.requests.clear()
    assert lab.amend(first, TWO.replace("SECOND", "OTHER")).result == ["after first", "Done."]
    assert len(model.requests) == 1 and "KEPT-2" in model.requests[0].text


def test_an_agent_that_dies_is_started_again_and_one_that_keeps_dying_stops_the_run(lab, model):
    model.on("Hello", once(bash("echo KEPT-$((1 + 1))"), say("Back.")), ("exit", {}))
    assert run(lab).result == "Back." and model.requests[-1].results == ["KEPT-2\n"]
    model.on("Die", ("exit", {}))
    stopped = run(lab, 'return agent("w").ask("Die.").catch(() => "caught");')
    assert stopped.stop_reason == "provider" and "failed 3 times in a row: it has exited" in stopped.message


@pytest.mark.parametrize(("status", "words"), [(401, "no login that works"), (402, "usage limit")])
def test_a_fault_of_the_account_stops_the_run_and_is_no_answer(lab, model, status, words):
    model.on("Hello", once(fault(status), say("Hi.")))
    stopped = run(lab)
    assert stopped.stop_reason == "provider" and words in stopped.message
    assert lab.resume(stopped).result == "Hi."


def test_a_rejected_task_fails_alone_and_leaves_the_conversation(lab, model):
    model.on("BAD", fault(400))
    script = """const w = agent("w"); await w.ask("FIRST");
return [await w.ask("BAD").catch((error) => error.code), await w.ask("SECOND")];"""
    assert run(lab, script).result == ["RequestRejected", "Done."]
    assert "FIRST" in model.requests[-1].text and "BAD" not in model.requests[-1].text


def test_a_full_context_goes_on_in_a_new_session_unless_the_task_alone_fills_it(lab, model):
    model.on("Hello", once(bash("echo FOUND-$((1 + 1))"), say("Hi.")), fault(413))
    assert run(lab).result == "Hi." and len(model.requests[-1].entries) == 1 and "FOUND-2" in model.requests[-1].text
    model.on("Hello", fault(413))
    assert run(lab).error.code == "ContextLimit"


def test_answers_that_never_fit_and_calls_that_go_round_fail_the_ask(lab, model):
    model.on("Count", *[submit("many")] * 9)
    assert run(lab, 'return agent("w").ask<number>("Count.");').error.code == "ValidationFailed"
    assert len(model.requests) == 4
    model.on("Hello", *[bash("false")] * 40)
    model.on("nothing new", *[bash("false")] * 40)
    assert run(lab).error.code == "TurnLimit" and len(model.requests) < 20


def test_an_answer_in_prose_is_reminded_and_nothing_is_done_after_an_accepted_one(lab, model):
    model.on("Count", say("About three."))
    model.on("You have not called", submit(3), bash("touch late"), submit(4))
    assert run(lab, 'return agent("w").ask<number>("Count.");').result == 3
    assert not (lab.project.dir / "late").exists()


def test_an_agent_that_waits_for_an_answer_holds_no_place(lab, model):
    lab.settings["providers"]["plain"]["concurrency"] = 1
    model.on("Pick", escalate("Which?"))
    stopped = run(lab, 'return Promise.all([agent("a").ask("Pick."), agent("b").ask("Hello.")]);')
    assert [call.state for call in stopped.calls if call.name == "b"] == ["done"] and len(stopped.questions) == 1


@pytest.mark.parametrize(
    ("persona", "refused"),
    [
        ('{ tools: "none" }', [True, True, True, True, True]),
        ('{ tools: "readonly" }', [False, False, True, True, True]),
        ('{ tools: "readonly", budget: { webSearch: 1 } }', [False, False, True, False, True]),
        ("{}", [False, False, False, True, True]),
    ],
)
def test_permission_goes_by_the_persona(lab, model, persona, refused):
    outside = lab.project.base / "outside.txt"
    steps = read("a.txt"), bash("true"), edit("a.txt", "one", "1"), ("Fetch", {}), edit(str(outside), "a", "b")
    model.on("Hello", *steps)
    run(lab, f'return agent("w", {persona}).ask("Hello.");')
    assert ["refused" in result for result in model.requests[-1].results] == refused


@pytest.mark.parametrize(
    ("lacks", "name", "price", "cost"),
    [
        ((), "plain:", None, 0.5),
        ((), "plain:", {"input": 1000, "output": 0, "cache_read": 0}, 0.2),
        (("cost",), "plain:gpt-5.2", None, (200 * 1.75 + 2000 * 0.175 + 40 * 14) / 1e6),
        (("cost",), "plain:", None, None),
        (("usage",), "plain:", None, None),
    ],
)
def test_the_cost_is_the_users_price_or_the_agents_word_or_the_list_price(lab, model, lacks, name, price, cost):
    lab.lacking(*lacks)
    lab.settings["prices"] = {"plain:": price} if price else {}
    model.on("Hello", bash("true"))
    assert run(lab, model=name).usage.cost_usd == (cost and pytest.approx(cost))


def test_a_dollar_budget_stops_it_and_a_resume_goes_on(lab, model):
    model.on("Hello", *(bash(f"echo {n} >> log.txt") for n in range(9)))
    stopped = run(lab, max_cost_usd=0.6)
    assert stopped.stop_reason == "budget" and stopped.usage.cost_usd == 0.75
    model.on("Hello", say("Hi."))
    assert lab.resume(stopped, max_cost_usd=5).result == "Hi." and lab.project.read("log.txt") == "0\n1\n2\n"
    assert len(model.requests[-1].results) == 3


def test_what_keeps_it_from_working_is_said_before_the_run(lab, model):
    def refusal(name="plain:"):
        with pytest.raises(fanfold.Refused) as refused:
            run(lab, model=name)
        return refused.value.message

    assert "does not take the model nope" in refusal("plain:nope") and "quick, gpt-5.2" in refusal("plain:nope")
    assert "npm install -g @agentclientprotocol/codex-acp" in refusal("codex:")
    lab.lacking("login")
    assert "no login that works" in refusal()
    lab.settings["providers"]["plain"]["command"] = [sys.executable, "-c", "raise SystemExit('no such flag')"]
    assert "does not work as an ACP agent: it has exited, and last printed: no such flag" in refusal()
    assert not model.requests and not list(lab.project.home.glob("runs/*/*"))


def test_approval_names_it_once_for_a_chain(lab, model):
    asked, script = [], 'return agent("w", { tools: "none" }).ask("Hello.");'
    with pytest.raises(fanfold.Refused, match="hooks and MCP servers"):
        run(lab, script, approve=fanfold.allow_commands("git"))
    lab.lacking("failures")
    first = run(lab, script, model="chat:small", approve=asked.append)
    second = lab.amend(first, model="plain:", approve=lambda request: asked.append(request) or True)
    assert [request.external for request in asked] == [("plain",)] and "outage" in asked[0].caveats[0]
    assert lab.amend(second, approve=lambda _: False).status == "completed"


def test_a_search_or_an_unreported_look_is_never_reused_as_if_checked(lab, model):
    model.on("Hello", ("search", {"pattern": "TODO"}), say("None."))
    first = run(lab)
    assert [(call.reused, call.unchecked) for call in lab.amend(first).calls] == [(True, False)]
    lab.project.write({"b.txt": "TODO\n"})
    assert ran_live(lab.amend(first)) == ["w"] and "b.txt:1" in model.requests[-1].text
    lab.lacking("reports")
    model.on("Look", bash("cat *.txt"), say("Seen."))
    second = run(lab, 'return agent("w").ask("Look.");')
    lab.project.write({"b.txt": "three\n"})
    assert [(call.reused, call.unchecked) for call in lab.amend(second).calls] == [(True, True)]


def test_agents_that_overlap_each_keep_their_own_work(lab, model):
    model.on("ALPHA", bash("sleep 0.3"), read("a.txt"), edit("a.txt", "one", "uno"))
    model.on("BETA", bash("sed -i s/two/dos/ b.txt; sleep 0.6"))
    script = 'await Promise.all([agent("a").ask("ALPHA"), agent("b").ask("BETA")]);'
    first = run(lab, script)
    assert ran_live(lab.amend(first)) == []
    lab.project.git("checkout", "b.txt")
    assert ran_live(lab.amend(first)) == ["b"] and lab.project.read("b.txt") == "dos\n"


def test_a_rewind_takes_out_its_edits_and_puts_back_those_that_hold(lab, model):
    model.on("ALPHA", read("a.txt"), edit("a.txt", "one", "uno"))
    model.on("BETA", bash("echo made > c.txt"))
    first = run(lab, 'await agent("a").ask("ALPHA"); await agent("b").ask("BETA");')
    assert ran_live(lab.amend(first, 'await agent("a").ask("ALPHA");', rewind=True)) == []
    assert lab.project.git("status", "--short") == " M a.txt\n"


@pytest.mark.parametrize("lacks", [(), ("totals",)])
def test_its_cost_is_counted_once_over_several_asks(lab, lacks):
    lab.lacking(*lacks)
    script = 'const w = agent("w"); for (const n of [1, 2, 3, 4, 5]) await w.ask(`Task ${n}`);'
    stopped = run(lab, script, max_cost_usd=0.6)
    assert (stopped.stop_reason, stopped.usage.cost_usd) == ("budget", 0.75)
    assert lab.resume(stopped, max_cost_usd=5).usage.cost_usd == 1.25


def test_one_that_reports_no_usage_is_estimated_and_that_is_said(lab):
    lab.lacking("usage")
    stopped = run(lab, TWO, max_tokens=1)
    assert stopped.stop_reason == "budget" and any("does not report what it uses" in one for one in stopped.notices)


def test_one_that_only_chatters_is_started_again(lab, model):
    lab.settings["limits"] = {"stall_seconds": 0.5}
    model.on("Hello", once(("hang", {}), say("Back.")))
    assert run(lab).result == "Back."


def test_only_an_agent_that_the_approval_named_can_start(lab, model):
    lab.project.write({"model.txt": "plain:"})
    script = 'return agent("w", { tools: "none", model: NAME }).ask("Hello.");'
    hidden = run(lab, script.replace("NAME", 'await files.read("model.txt")'), model="chat:x", approve=lambda _: False)
    assert hidden.error.code == "CommandNotApproved" and hidden.error.line == 1 and not model.requests
    with pytest.raises(fanfold.Refused, match="may start plain"):
        run(lab, script.replace("NAME", '["plain:", "chat:x"][0]'), model="chat:x", approve=lambda _: False)
    lab.settings["models"] = {"lite": "chat:x"}
    first = run(lab, script.replace("NAME", '"lite"'), approve=lambda _: False)
    lab.settings["models"] = {"lite": "plain:"}
    with pytest.raises(fanfold.Refused, match="may start plain"):
        lab.amend(first, approve=lambda _: False)


@pytest.mark.parametrize("step", [read("sub"), ("Think", {})])
def test_a_look_at_a_folder_or_only_a_thought_vouches_for_nothing(lab, model, step):
    lab.project.commit({"sub/x": ""})
    model.on("Hello", step, say("Seen."))
    first = run(lab)
    lab.project.write({"sub/y": ""})
    assert not [call for call in lab.amend(first).calls if call.reused and not call.unchecked]


def test_its_key_is_kept_out_of_the_journal(lab, model):
    lab.settings["providers"]["plain"]["api_key_env"] = "LAB_KEY"
    model.on("Hello", bash("echo $LAB_KEY"), lambda asked: say(asked.results[0]))
    done = run(lab)
    assert any("is given LAB_KEY" in notice for notice in done.notices)
    stored = b"".join(path.read_bytes() for path in lab.project.home.glob("runs/*/*/*.sqlite*"))
    assert b"[key]\\n[exit code 0]" in stored


def test_where_nothing_can_be_confined_a_reader_is_refused_its_shell_and_that_is_said(lab, model, monkeypatch):
    monkeypatch.setattr("fanfold.workspace.confinement._abi", lambda: 0)
    model.on("Hello", read("a.txt"), bash("touch made"))
    done = run(lab, 'return agent("w", { tools: "readonly" }).ask("Hello.");')
    assert model.requests[-1].results == ["one\n", "Permission was refused."]
    assert any("this system cannot confine it" in notice for notice in done.notices)


def test_an_unpacked_agent_is_approved_again_and_goes_on_from_the_journal(lab, model):
    model.on("FIRST", bash("pwd"), say("after first"))
    model.on("OTHER", say("Done."))
    first, project, asked = run(lab, TWO), lab.project, []
    project.dir = project.dir.rename(project.base / "moved")
    unpack(project, pack(project, first))
    model.requests.clear()
    again = lab.amend(first, TWO.replace("SECOND", "OTHER"), approve=lambda request: asked.append(request) or True)
    assert again.result == ["after first", "Done."] and asked[0].external == ("plain",)
    [sent] = model.requests
    assert len(sent.entries) == 1 and "after first" in sent.text and f"are now in {project.dir}" in sent.text
