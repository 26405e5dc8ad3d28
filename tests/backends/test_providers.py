"""Choosing a provider by a model's name, and what a run needs for it."""

import json
import re
import sys

import pytest

import fanfold
from backends.any_model import bash, read, say, submit
from fake_claude import say as claude_says
from fanfold.contract.settings import Settings
from project import ran_live

HELLO = 'return agent("w").ask("Hello.");'


@pytest.mark.parametrize(
    ("name", "via", "model"),
    [
        ("claude-opus-5-6", "", "claude-opus-5-6"),
        ("haiku", "", "claude-haiku-5-5"),
        ("us.anthropic.claude-opus-5-6-v1:0", "", "us.anthropic.claude-opus-5-6-v1:0"),
        ("openai:ft:gpt-5.2:acme", "openai", "ft:gpt-5.2:acme"),
        ("codex:", "codex", ""),
        ("codex", "", "codex"),
    ],
)
def test_a_name_goes_to_claude_unless_it_starts_with_a_provider(name, via, model):
    choice = Settings().choose(name)
    assert (choice.via, choice.model) == (via, model)


def test_several_work_in_one_run_and_claude_needs_no_key_if_unused(lab, model):
    lab.settings["models"] = {"lite": "chat:small"}
    script = """return Promise.all([agent("a", { model: "lite" }).ask("Hello."),
  agent("b", { model: "responses:large" }).ask("Hello."), agent("c", { model: "plain:" }).ask("Hello.")]);"""
    assert lab.run(script).result == ["Done."] * 3
    assert sorted(one.body["model"] for one in model.requests) == ["large", "quick", "small"]


def test_models_that_are_chosen_as_it_runs_need_no_claude_key_either(lab, model):
    script = 'return Promise.all(NAMES.map((model) => agent(model, { model }).ask("Hello.")));'
    assert lab.run(script.replace("NAMES", '["chat:a", "chat:b"]')).result == ["Done."] * 2
    assert lab.run(script.replace("NAMES", "(args.all as string[])"), args={"all": ["chat:c"]}).result == ["Done."]


def test_a_run_is_refused_for_the_credentials_that_it_lacks(lab, model, monkeypatch):
    def refusal(script=HELLO, **options):
        with pytest.raises(fanfold.Refused) as refused:
            lab.run(script, **options)
        return refused.value.message

    assert "ANTHROPIC_API_KEY" in refusal('agent("a", { model: "chat:small" }).ask("Hi."); ' + HELLO)
    assert "OPENAI_API_KEY" in refusal(
        'return agent("w", { model: args.m as string }).ask("Hi.");', args={"m": "openai:x"}
    )
    assert "write codex: or codex:MODEL" in refusal(model="codex")
    assert "no [providers.ollama]" in refusal(model="ollama:small")
    assert "chat:MODEL" in refusal(model="chat:")
    first = lab.run(HELLO, model="chat:small")
    monkeypatch.delenv("LAB_KEY")
    assert "Set LAB_KEY" in refusal(model="chat:small") and len(model.requests) == 1
    assert lab.amend(first).result == "Done." and lab.run(HELLO, model="chat:small", dry_run=True).status == "completed"


def test_a_missing_extra_says_how_to_install_it(lab, monkeypatch):
    monkeypatch.setattr("fanfold.models.openai_models.find_spec", lambda _: None)
    with pytest.raises(fanfold.Refused, match=r"fanfold\[openai\].*pip install"):
        lab.run(HELLO, model="chat:small")


def test_a_client_of_another_sdk_is_refused(project):
    import openai

    with pytest.raises(TypeError, match=r"anthropic SDK's, and this is openai.*providers"):
        project.runtime(client=openai.AsyncOpenAI(api_key="none"))


def test_no_key_reaches_a_command_or_another_provider(lab, model, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, f"dummy-{name}")
    lab.settings["providers"] |= {
        "open": {"api": "openai-chat", "base_url": f"{model.url}/v1"},
        "twin": {"api": "anthropic", "base_url": model.url, "api_key_env": "LAB_KEY"},
    }
    model.on("Hello", bash("env"))
    script = """await agent("a", { model: "open:x" }).ask("Hello.");
await agent("b", { model: "twin:y" }).ask("Hello.");
return (await world.run("env", [])).stdout;"""
    printed = lab.run(script).result + model.requests[1].results[0]
    assert "PATH=" in printed and "_KEY=" not in printed
    assert "dummy" not in json.dumps(model.requests[0].headers)
    assert set(re.findall(r"dummy[\w-]*", json.dumps(model.requests[2].headers))) == {"dummy-lab-key"}


def test_an_amend_to_another_provider_sends_it_none_of_the_first_ones_reasoning(lab, model):
    model.on("FIRST", read("a.txt"), say("after first"))
    lab.project.claude.on("THIRD", claude_says("from Claude"))
    script = 'const w = agent("w"); await w.ask("FIRST");'
    summary = lab.run(script, model="responses:small")
    for name, word in (("chat:small", "SECOND"), ("plain:", "NEXT"), ("responses:small", "AGAIN")):
        model.on(word, say("Next."))
        summary = lab.amend(summary, script := f'{script} await w.ask("{word}");', model=name)
        assert ran_live(summary) == ["w"] and "after first" in model.requests[-1].text
        assert "sealed" not in json.dumps(model.requests[-1].body)
    last = lab.project.amend(
        summary, f'{script} return w.ask("THIRD");', model="sonnet", sdk=True, settings=lab.settings
    )
    assert last.result == "from Claude" and "sealed" not in json.dumps(lab.project.claude.requests)


@pytest.mark.parametrize("table", ['[providers.x]\napi = "acp"\ncommand = ["sh"]', '[models]\nsonnet = "codex:"'])
def test_a_workspace_can_define_neither(project, table):
    project.write({".fanfold/config.toml": table})
    with pytest.raises(fanfold.Refused, match="cannot be set by a workspace"):
        project.runtime()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"api": "openai"}, "`api` must be one of"),
        ({"api": "openai-chat", "base_url": "localhost:8080"}, "must be an address"),
        ({"api": "openai-chat", "api_key": "sk-SECRET"}, "name that in `api_key_env`"),
        ({"api": "openai-chat", "api_key_env": "sk-SECRET"}, "not the key itself"),
        ({"api": "openai-chat", "api_key_env": "gsk_SECRET1abcdefghijklmnopqrstuv"}, "not the key itself"),
        ({"api": "openai-chat", "base_url": "http://localhost/v1\n"}, "must be an address"),
        ({"api": "acp", "command": ["agent"], "writable": ["~.agent"]}, "Write ~/"),
        ({"api": "acp", "command": "agent --acp"}, "must be a list"),
        ({"api": "acp", "command": ["./agent"]}, "or a full path"),
    ],
)
def test_a_bad_table_is_explained_and_no_key_is_quoted(project, table, words):
    with pytest.raises(fanfold.Refused, match=words) as refused:
        project.runtime(settings={"providers": {"lab": table}})
    assert "SECRET" not in refused.value.message


def test_scripted_agents_stand_in_for_every_provider(project):
    project.agents.on("Hello", "Hi.")
    assert [project.run(HELLO, model=name).result for name in ("codex:", "openai:gpt-5.2")] == ["Hi."] * 2


@pytest.mark.slow
def test_doctor_says_what_is_missing_and_tries_what_is_configured(lab, model):
    lab.settings["providers"]["broken"] = {"api": "acp", "command": [sys.executable, "-c", "pass"]}
    lab.configure()
    said = lab.project.cli("doctor").stdout
    assert all(part in said for part in ("confinement", "namespaces", "ANTHROPIC_API_KEY", "npm install -g", "--live"))
    assert not model.requests
    model.listed = [{"id": "only"}]
    model.on("code.txt", read("code.txt"), lambda asked: submit({"code": int(asked.results[0].split()[-1])}))
    tried = {one["name"]: one["status"] for one in lab.project.json("doctor", "--live", status=1)["live"]}
    assert tried == {"chat:only": "ok", "responses:only": "ok", "plain:": "ok", "broken:": "failed"}
    model.on("code.txt", submit({"code": 1}))
    assert "unable to call tools" in lab.project.cli("doctor", "--live", "chat:x", status=1).stdout


def test_aliases_are_followed_to_the_end_and_may_not_go_round(lab, model):
    lab.settings["models"] = {"a": "b", "b": "c", "c": "chat:small"}
    assert lab.run(HELLO, model="a").result == "Done."
    lab.settings["models"]["c"] = "a"
    with pytest.raises(fanfold.Refused, match="a → b → c → a"):
        lab.run(HELLO)


def test_a_run_whose_provider_is_gone_is_not_sent_to_claude(lab):
    first = lab.run(HELLO, model="chat:small")
    with pytest.raises(fanfold.Refused, match="went to chat, and would now go to Claude"):
        lab.project.amend(first, HELLO.replace("Hello", "Secret"), sdk=True)


@pytest.mark.parametrize("api", ["openai-chat", "anthropic"])
def test_an_address_that_the_sdk_cannot_use_is_explained(lab, api):
    lab.settings["providers"]["odd"] = {"api": api, "base_url": "http://127.0.0.999/v1"}
    with pytest.raises(fanfold.Refused, match="Correct its `base_url`"):
        lab.run(HELLO, model="odd:x")
