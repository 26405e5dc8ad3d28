"""Every model's price and limits, under each of its names."""

import typing

import anthropic.types
import anyio
import pytest

from fanfold.contract.lineup import release
from fanfold.contract.settings import Price, Settings
from fanfold.contract.usage import Spend
from fanfold.models.prices import Prices

SDK_MODELS = typing.get_args(typing.get_args(anthropic.types.Model)[0])
USED = Spend(input=1000, output=2000, cache_read=30_000, cache_write=4000)


def terms(model, **overrides):
    prices = Prices(settings := Settings(prices=overrides))
    anyio.run(prices.learn, settings.choose(model))
    return prices[model]


@pytest.mark.parametrize("model", SDK_MODELS)
def test_each_model_of_the_sdk_has_its_own_price_and_limits_on_every_cloud(model):
    own, is_older = terms(model), "-4-5" in model
    spellings = {
        f"{release(model).name}@20260101": 1,
        f"global.anthropic.{model}": 1,
        f"anthropic.{model}": 1.1,
        f"eu.anthropic.{model}-v1:0": 1.1,
        f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.{model}-v1:0": 1.1,
        model: 1,
    }
    for name, premium in spellings.items():
        found = terms(name)
        assert not found.guessed and found.cost(USED) == pytest.approx(premium * own.cost(USED)), name
        assert (found.context_tokens, found.output_tokens) == ((200_000, 64_000) if is_older else (10**6, 128_000))


@pytest.mark.parametrize(
    ("model", "rates"),
    [
        ("claude-opus-5-6", [4, 20, 0.2, 5]),
        ("claude-mythos-5-1", [10, 50, 0.25, 12.5]),
        ("claude-mythos-5", [10, 50, 1, 12.5]),
        ("claude-next-9", [15, 75, 1.5, 18.75]),
        ("claude-opus-5-9", [15, 75, 1.5, 18.75]),
    ],
)
def test_rates(model, rates):
    kinds = ("input", "output", "cache_read", "cache_write")
    assert [1000 * terms(model).cost(Spend(**{kind: 1000})) for kind in kinds] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("claude-3-haiku-20240307", 4096),
        ("anthropic.claude-3-5-sonnet-20241022-v2:0", 8192),
        ("claude-3-7-sonnet-latest", 64_000),
        ("claude-opus-4-20250514", 32_000),
        ("claude-opus-4-1@20250805", 32_000),
        ("claude-sonnet-4-20250514", 64_000),
        ("anthropic/claude-sonnet-4.5", 64_000),
        ("claude-next-9", 128_000),
        ("house-model", 32_000),
    ],
)
def test_the_longest_reply(model, tokens):
    assert terms(model).output_tokens == tokens


def test_a_price_of_your_own_keeps_the_models_limits_unless_it_gives_others():
    model = "claude-opus-5-6"
    kept, given = (terms(model, **{model: Price(input=1, output=1, output_tokens=n)}) for n in (None, 9000))
    assert (kept.context_tokens, kept.output_tokens, given.output_tokens) == (10**6, 128_000, 9000)


def test_an_unknown_claude_is_held_to_the_budget_and_the_run_says_how(project):
    project.agents.on("job", "ok")
    script = 'for (let i = 0; i < 40; i++) await agent(`a${i}`).ask("job");'
    summary = project.run(script, model="claude-next-9", max_cost_usd=0.005)
    assert (summary.stop_reason, len(project.agents.asks)) == ("budget", 2)
    assert "dearest" in summary.notices[0] and "claude-next-9" in summary.notices[0]


@pytest.mark.filterwarnings("ignore:The model .* is deprecated")
def test_requests_carry_the_models_limit_and_an_effort_that_it_takes(project, claude):
    claude.play(*["ok"] * 5)
    script = """await agent("a").ask("Go.");
    await agent("b", { effort: "low" }).ask("Go.");
    for (const model of ["claude-haiku-4-5", "claude-opus-4-5", "claude-opus-4-6"])
      await agent(model, { model }).ask("Go.");"""
    project.run(script, sdk=True, effort="xhigh")
    assert [(r["max_tokens"], r.get("output_config", {}).get("effort")) for r in claude.requests] == [
        (128_000, "xhigh"),
        (128_000, "low"),
        (64_000, None),
        (64_000, "high"),
        (128_000, "high"),
    ]


@pytest.mark.slow
def test_effort_is_inherited_and_a_new_one_redoes_nothing(project, claude):
    claude.play(*["ok"] * 3)
    one, two = 'await agent("a").ask("Go.");', 'await agent("b").ask("Go.");'
    plain = project.run(one, sdk=True)
    stopped = project.json(
        "amend", plain.run_id, project.script(one + two), "--effort", "low", "--max-asks", "0", status=3
    )
    assert "effort is now low" in stopped["notices"][0] and stopped["calls"][0]["reused"]
    project.cli("resume", "last", "--max-asks", "5")
    assert [request.get("output_config") for request in claude.requests] == [None, {"effort": "low"}]
    assert "xhigh" in project.cli("run", project.script(one), "--effort", "huge", status=2).stderr
