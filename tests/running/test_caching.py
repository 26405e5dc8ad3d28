"""What fan-outs and long commands cost, against a stand-in that follows the prompt cache's rules."""

import pytest

from caching_claude import CachingClaude
from fake_claude import say, tool
from fanfold.models import prefixes
from project import eventually

LONG = 'const long = "A rule of the house, to be kept.\\n".repeat(2400);'
FAN = LONG + "return Promise.all([...Array(16).keys()].map((i) => %s));"


@pytest.fixture
def claude(project):
    project.claude = CachingClaude()
    project.claude.on("job", say("ok"), delay=0.1)
    return project.claude


@pytest.fixture
def short_lived(claude, monkeypatch):
    claude.life = 1.5
    monkeypatch.setattr(prefixes, "LIFE_SECONDS", 1.5)
    monkeypatch.setattr("fanfold.models.keepalive._RENEW_AT", 0.2)


def writers(claude):
    return sum(usage["cache_creation_input_tokens"] > 5000 for usage in claude.billed)


@pytest.mark.parametrize(
    "ask",
    [
        "agent(`a${i}`, long).ask(`job ${i}`)",
        "agent(`a${i}`).ask(`${long}job ${i}`)",
        'agent(`a${i}`).ask(`${long.replaceAll("\\n", " ")}job ${i}`)',
        "agent(`a${i}`).ask(`${long}job`)",
    ],
    ids=["persona", "task", "one line", "the same task"],
)
def test_a_fan_out_writes_what_it_shares_once(project, claude, ask):
    summary = project.run(FAN % ask, sdk=True)
    assert summary.result == ["ok"] * 16 and writers(claude) == 1
    assert summary.usage.cost_usd == pytest.approx(claude.dollars())
    assert claude.dollars() < claude.dollars(cached=False) / 4


def test_the_items_of_a_pipeline_share_their_opening(project, claude):
    script = "export const meta = {};" + LONG + "return pipeline([1, 2, 3], (i) => agent(`${long}job ${i}`))"
    assert project.run(script, sdk=True).result == ["ok"] * 3 and writers(claude) == 1


def test_a_task_that_is_split_for_the_cache_is_sent_and_shown_whole(project, claude):
    claude.on("job", tool("glob", pattern="*"), say("ok"))
    script = FAN % "agent(`a${i}`).ask(`${long}job ${i}.`)"
    summary = project.run(script, sdk=True)
    long = "A rule of the house, to be kept.\n" * 2400
    sent = {"".join(block["text"] for block in request["messages"][0]["content"]) for request in claude.requests}
    assert sent == {f"{long}job {i}." for i in range(16)} and writers(claude) == 1
    assert f"{long}job 3." in project.cli("show", summary.run_id, "a3").stdout


def test_tasks_that_differ_only_in_blanks_get_no_blank_block(project, claude):
    project.run(FAN % "agent(`a${i}`).ask(`${long}job\\n${' '.repeat(i)}`)", sdk=True)
    blocks = [block for request in claude.requests for block in request["messages"][0]["content"]]
    assert len(claude.requests) == 16 and all(block["text"].strip() for block in blocks)


def test_different_personas_share_the_repositorys_instructions(project, claude):
    project.write({"AGENTS.md": "A rule of the house.\n" * 1500})
    project.run(FAN % "agent(`a${i}`, `You are number ${i}.`).ask(`job`)", sdk=True)
    assert writers(claude) == 1


def test_siblings_go_as_soon_as_the_first_reply_begins(project, claude):
    claude.on_begun = lambda: eventually(lambda: len(claude.requests) == 16, 20)
    assert project.run(FAN % "agent(`a${i}`, long).ask(`job ${i}`)", sdk=True).result == ["ok"] * 16
    assert len(claude.requests) == 16


@pytest.mark.parametrize("fault", [400, 500])
def test_another_takes_the_place_of_a_first_request_that_fails(project, claude, fault):
    claude.faults = [fault]
    summary = project.run(FAN % 'agent(`a${i}`, long).ask(`job ${i}`).catch(() => "lost")', sdk=True)
    assert summary.result.count("lost") == (fault == 400) and writers(claude) == 1


def test_requests_with_little_in_common_are_not_held(project, claude):
    claude.on("job", lambda _: eventually(lambda: len(claude.requests) == 16, 20) and say("ok"))
    assert project.run(FAN % "agent(`a${i}`).ask(`job ${i}`)", sdk=True).result == ["ok"] * 16
    assert len(claude.requests) == 16


@pytest.mark.parametrize(
    "script",
    [
        'await agent("a", long).ask("test it");',
        'const a = agent("a", long); await a.ask("job"); await world.run("sleep", ["2"]); await a.ask("job");',
        """await verify.loop("fix", { task: "job", persona: long, maxAttempts: 2,
          check: verify.command("sh", ["-c", "test -e ../again || { touch ../again; sleep 2; false; }"]) });""",
    ],
    ids=["its own shell", "the script's command", "a loop's check"],
)
def test_a_conversation_stays_cached_across_a_long_test_run(project, claude, short_lived, script):
    claude.on("test it", tool("bash", command="sleep 2"), say("ok"))
    claude.on("did not pass", say("ok"))
    summary = project.run(LONG + script, sdk=True)
    assert summary.status == "completed" and claude.renewals and writers(claude) == 1
    assert summary.usage.cost_usd == pytest.approx(claude.dollars())


def test_renewals_stop_before_they_cost_half_of_what_they_save(project, claude, short_lived):
    claude.on("test it", tool("bash", command="sleep 2"), say("ok"))
    prices = {"dear-reads": {"input": 2, "output": 10, "cache_read": 0.5}}
    project.run(
        LONG + 'await agent("a", long).ask("test it");', sdk=True, model="dear-reads", settings={"prices": prices}
    )
    assert len(claude.renewals) == 2


@pytest.mark.parametrize(
    ("persona", "options"),
    [('"short"', {}), ('{ system: long, tools: "readonly" }', {}), ("long", {"max_cost_usd": 0.01})],
    ids=["a small conversation", "a reviewer", "a spent budget"],
)
def test_nothing_is_renewed_where_it_would_not_pay(project, claude, short_lived, persona, options):
    project.run(
        LONG + f'await agent("a", {persona}).ask("job"); await world.run("sleep", ["0.7"]);', sdk=True, **options
    )
    assert len(claude.requests) == 1
