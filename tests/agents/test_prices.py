"""A cost is reported, or by the user's prices, or an estimate that is marked as one, or said to be unknown."""

import pytest
from genai_prices import Usage as Counts
from genai_prices import calc_price

from supervisor_agents.drivers.listings import listing_of
from supervisor_agents.scripted.script import Reply
from supervisor_proto.v1.common_pb2 import EngineSpec
from tests.support.world import calling


def list_price(model, **counts):
    return round(calc_price(Counts(**counts), model).total_price * 1_000_000)


@pytest.mark.parametrize(
    ("engine", "provider"),
    [
        (EngineSpec(provider="openai", model="gpt-5.5"), "openai"),
        (EngineSpec(provider="anthropic", model="claude-haiku-4-5-20251001"), "anthropic"),
        (EngineSpec(provider="custom", base_url="https://api.deepseek.com", model="deepseek-chat"), "deepseek"),
        (EngineSpec(provider="custom", base_url="http://proxy:4000", model="claude-sonnet-5"), "anthropic"),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="deepseek-chat"), None),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="gpt-oss-120b"), None),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="claude-sonnet-4-5"), "anthropic"),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="claude-sonnet-4-5:latest"), None),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="claude-opus-4-5-mini:8b"), None),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="claude-opus-4-5.Q4_K_M"), None),
        (EngineSpec(provider="custom", base_url="http://localhost:11434/v1", model="gemini-2.5-pro-distill"), None),
        (EngineSpec(provider="openai", model="not-yet-listed"), None),
    ],
)
def test_a_model_that_may_be_local_has_no_list_price(engine, provider):
    listing = listing_of(engine)

    assert (listing and listing.provider.id) == provider


def test_a_list_price_is_marked_as_an_estimate_and_the_users_own_wins(warm):
    warm.model.play(Reply(text="Done.", input_tokens=10_000, cached_tokens=4000, output_tokens=100, repeat=True))

    estimated = warm.start_chat("--model", "gpt-5.5").finish()
    warm.configure('[prices."GPT-5.5"]\ninput = 1\noutput = 10\ncached-input = 0.5\n')
    own = warm.chat("--model", "gpt-5.5")["usage"]

    usage, expected = (
        estimated.json["usage"],
        list_price("gpt-5.5", input_tokens=10_000, cache_read_tokens=4000, output_tokens=100),
    )
    assert usage["cost_microusd"] == usage["estimated_microusd"] == expected
    assert "(estimated)" in estimated.stderr
    assert (own["cost_microusd"], own["estimated_microusd"]) == (6000 + 2000 + 1000, 0)


def test_a_budget_in_dollars_needs_no_table_for_a_listed_model(jobs):
    world = jobs.world
    world.model.play(calling("list_files").model_copy(update={"input_tokens": 100_000, "repeat": True}))

    job = world.json("run", *world.hosted, "--model", "gpt-5.5", "--max-cost", "0.7", "Look.", exit_code=1)

    assert (job["status"], job["unpriced"], len(world.model.requests)) == ("over_budget", False, 2)
    assert "an estimated $" in job["reason"]
