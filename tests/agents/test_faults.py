"""What providers and agents say when a model call fails, and what kind of failure each is."""

import json
import time

import pytest

from supervisor_agents.drivers.faults import Fault, fault_in
from supervisor_agents.network.addresses import without_login
from supervisor_agents.vendors.claude import errors as claude_errors
from supervisor_agents.vendors.codex import errors as codex_errors
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import FailureKind
from tests.support import real_agents
from tests.support.turns import described

QUOTA = "You exceeded your current quota, please check your plan and billing details."


def kind(failure):
    return word(FailureKind, failure.kind)


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (500, {"message": "Oops"}, "outage"),
        (502, "<html>Bad gateway</html>", "outage"),
        (529, {"type": "overloaded_error", "message": "Overloaded"}, "outage"),
        (408, {"message": "Your request timed out"}, "outage"),
        (503, {"message": "The authentication service is down"}, "outage"),
        (501, "Unsupported method", ""),
        (500, {"message": "the request exceeds the available context size"}, "context_overflow"),
        (429, {"message": "Too many tokens, please wait before trying again."}, "rate_limited"),
        (429, {"message": f"{QUOTA} See https://ai.google.dev/gemini-api/docs/rate-limits."}, "rate_limited"),
        (429, {"message": f"{QUOTA}\nPlease retry in 10.6s.", "status": "RESOURCE_EXHAUSTED"}, "rate_limited"),
        (429, {"message": "Add a payment method at /account/billing to raise your rate limit."}, "rate_limited"),
        (429, {"message": "Pay up.", "type": "insufficient_quota"}, "out_of_credit"),
        (429, {"message": "Pay up.", "code": "project_spend_limit_exceeded"}, "out_of_credit"),
        (429, {"message": "Pay up.", "code": "credit_balance_exhausted"}, "out_of_credit"),
        (400, {"message": "Your credit balance is too low to access the Anthropic API."}, "out_of_credit"),
        (400, {"message": "You have reached your specified workspace API usage limits."}, "out_of_credit"),
        (402, {"message": "Anything"}, "out_of_credit"),
        (403, {"message": "Key limit exceeded (total limit)."}, "out_of_credit"),
        (403, {"message": "Forbidden"}, "authentication"),
        (400, {"message": "The server error field is not allowed"}, ""),
        # Inside a stream.
        (0, {"message": "Provider returned error", "code": 429}, "rate_limited"),
        (0, {"message": "Provider returned error", "code": 502}, "outage"),
        (0, {"message": "Provider returned error", "code": 400}, ""),
        (0, {"message": "Hm", "type": "rate_limit_error"}, "rate_limited"),
        (0, {"message": "Hm", "type": "api_error"}, "outage"),
        (0, {"message": "Hm", "type": "billing_error"}, "out_of_credit"),
        (0, {"message": "Hm", "type": "invalid_request_error"}, ""),
        # An agent's words.
        (0, QUOTA, "out_of_credit"),
        (0, "getaddrinfo EAI_AGAIN api.example.com", "unreachable"),
        (0, "Connection reset by server", "outage"),
        (0, "Internal error: terminated", "outage"),
        (0, "Internal error: something else", ""),
    ],
)
def test_the_kind_of_a_providers_error(status, error, expected):
    fault = fault_in({"error": error}, status)

    assert (kind(fault), fault.nothing_at_address) == (expected, False)


@pytest.mark.parametrize(
    ("said", "context_tokens"),
    [
        ("Invalid request: Your request exceeded model token limit: 262144 (requested: 265424)", 262144),
        ("Range of input length should be [1, 129024]", 129024),
        (
            "Input tokens exceed the configured limit of 272000 tokens. Please reduce the length of the messages.",
            272000,
        ),
        ("prompt token count of 140000 exceeds the limit of 128000", 0),
        ("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097", 0),
    ],
)
def test_each_providers_words_for_a_full_context_lead_to_a_compaction(said, context_tokens):
    failure = fault_in({"error": {"message": said}}, 400).failure("Refused")

    assert (kind(failure), failure.context_tokens) == ("context_overflow", context_tokens)


@pytest.mark.parametrize(
    ("fault", "is_the_address"),
    [
        (Fault("404 page not found", 404), True),
        (Fault("Cannot connect to API: ECONNREFUSED"), True),
        (Fault("Hm", 404, "model_not_found"), False),
        (Fault('model "qwen9" not found, try pulling it first', 404), False),
        (Fault("No endpoints found that support tool use.", 404), False),
        (Fault("upstream connect error: connection refused", 503), False),
    ],
)
def test_a_wrong_address_is_told_from_a_wrong_model_and_from_a_gateways_trouble(fault, is_the_address):
    assert fault.nothing_at_address == (kind(fault) == "unreachable") == is_the_address


def test_a_stated_time_is_kept_and_makes_an_empty_budget_a_usage_limit():
    date = {"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}

    assert fault_in({}, 503, date).failure("Failed").retry_at_ms == 4_102_444_800_000
    assert fault_in({"error": {"resets_at": 4_102_444_800}}, 429).retry_at_s == 4_102_444_800
    assert fault_in({"error": {"resets_in_seconds": 600}}, 429).retry_at_s > time.time()
    assert kind(fault_in({}, 402, date)) == "rate_limited"


@pytest.mark.parametrize(
    ("info", "message", "expected"),
    [
        ("usageLimitExceeded", "You've hit your usage limit. Visit settings to purchase more credits.", "rate_limited"),
        ("usageLimitExceeded", "Your workspace is out of credits. Add credits to continue.", "out_of_credit"),
        ("contextWindowExceeded", "Codex ran out of room.", "context_overflow"),
        ("unauthorized", "Sign in again.", "authentication"),
        ({"httpConnectionFailed": {"httpStatusCode": 529}}, "unexpected status 529", "outage"),
        ("other", "stream disconnected before completion: Transport error", "outage"),
        ("other", "stream disconnected before completion: Incomplete, reason: max_output_tokens", "truncated"),
        ("other", "stream disconnected before completion: Incomplete, reason: content_filter", ""),
    ],
)
def test_the_kind_of_an_error_of_codex(info, message, expected):
    assert kind(codex_errors.fault_of({"codexErrorInfo": info, "message": message}, 0)) == expected


def test_what_claude_codes_model_says_decides_nothing():
    result = {"subtype": "error_max_turns", "result": "The API is overloaded, and the credit balance is too low."}

    assert kind(claude_errors.failure(result, {})) == ""


def test_claude_code_blames_a_404_on_the_model_only_if_one_was_named():
    result = {"result": "There's an issue with the selected model. It may not exist.", "api_error_status": 404}
    api_error = {"error": "model_not_found", "api_error_type": "not_found_error"}

    assert claude_errors.failure(result, api_error).nothing_at_address
    assert not claude_errors.failure(result, api_error, model="opsu").nothing_at_address


def test_each_engine_names_its_endpoint_from_its_own_settings(warm):
    for set_up in (real_agents.claude, real_agents.codex, real_agents.opencode, real_agents.qwen):
        set_up(warm)
    assert {described(warm, agent).endpoint for agent in ("", "codex", "opencode", "qwen")} == {warm.model.base_url}
    assert described(warm, "claude").endpoint == warm.model.origin

    (warm.home / ".claude").mkdir()
    settings = {"env": {"ANTHROPIC_BASE_URL": "https://me:hunter2@gateway.invalid/a/?key=hunter2"}}
    (warm.home / ".claude" / "settings.json").write_text("\ufeff" + json.dumps(settings))
    (warm.home / ".codex" / "config.toml").write_text("not toml")
    jsonc = '// Mine.\r\n{"provider": {"mock": {"options": {"baseURL": "{env:GATEWAY}/v1",},},},}'
    (warm.home / ".config" / "opencode" / "opencode.jsonc").write_text(jsonc)
    warm.env["GATEWAY"] = "https://gateway.invalid"

    endpoints = [described(warm, agent).endpoint for agent in ("claude", "codex", "opencode")]
    assert endpoints == ["https://gateway.invalid/a", "", "https://gateway.invalid/v1"]
    assert without_login("sk-a-key-in-the-wrong-variable") == without_login("http://[") == ""
