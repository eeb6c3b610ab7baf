import json

import pytest

from pulse_utils import PulseError
from pulse_utils.models.backend import ModelSettings
from pulse_utils.models.connection import api_key
from tests.support.messages_server import SUBMIT, error

CACHE = {"type": "ephemeral"}


def test_the_cached_prefix_is_the_same_for_every_survey_and_participant(ask, server):
    records = ask(participants=None, n_evaluated=3, max_surveys=2)
    assert len({json.dumps([turn["tools"], turn["system"]]) for turn in server.turns}) == 1
    assert all(turn["system"][-1]["cache_control"] == turn["cache_control"] == CACHE for turn in server.turns)
    three_requests = {"input_tokens": 300, "cache_read_tokens": 3000, "cache_write_tokens": 150, "output_tokens": 30}
    assert [record.usage.model_dump() for record in records] == [{"requests": 3, **three_requests}] * 6


def test_a_single_call_does_not_pay_to_cache_what_is_never_sent_again(ask, server):
    ask("callm")
    assert server.turns[0]["system"][-1]["cache_control"] == CACHE
    assert "cache_control" not in server.turns[0]


def test_a_small_model_is_forced_to_call_and_at_last_is_offered_only_the_answer(ask, server):
    ask(model="local", force_tool=True, tool_hint="Call one.", max_turns=2)
    assert [(turn["tool_choice"]["type"], len(turn["tools"])) for turn in server.turns] == [("any", 9), ("any", 1)]
    assert server.turns[1]["tools"][0]["name"] == SUBMIT
    prompt, _, results = (message["content"] for message in server.turns[1]["messages"])
    assert prompt.endswith("Call one.") and results[-1]["text"].endswith("Call one.")


def test_with_base_url_nothing_from_the_environment_is_sent(ask, server, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "dummy-secret")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: dummy-secret")
    # Both lead back to the scripted server, by a path that it would reject.
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{server.url}/elsewhere")
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv("NO_PROXY", "")
    assert ask()[0].status == "ok"
    assert "dummy-secret" not in str(server.headers)


def test_the_key_comes_from_the_named_variable_and_is_stored_nowhere(ask, server, monkeypatch, tmp_path):
    with pytest.raises(PulseError, match="variable LAB_KEY is not set"):
        ask(api_key_env="LAB_KEY")
    monkeypatch.setenv("LAB_KEY", "dummy-secret")
    ask(api_key_env="LAB_KEY")
    assert all("dummy-secret" in str(headers) for headers in server.headers)
    assert not any(b"dummy-secret" in path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file())
    server.script = [error(401, "invalid key dummy-secret")]
    with pytest.raises(PulseError, match=r"invalid key \[key\].* Check the key"):
        ask(api_key_env="LAB_KEY")


def test_without_base_url_a_missing_key_is_an_error_before_anything_is_sent():
    with pytest.raises(PulseError, match="ANTHROPIC_API_KEY is not set"):
        api_key(ModelSettings(), "ANTHROPIC_API_KEY")


def test_a_key_or_an_address_never_selects_a_language_model(ask, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert ask("callm", model=None)[0].answer.reasoning.startswith("Offline model")
    assert not server.requests
