import json

import pytest

from pulse_utils import PulseError
from pulse_utils.models.backend import ModelSettings
from pulse_utils.models.connection import api_key
from tests.support.messages_server import SUBMIT, call, reply, submit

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


def test_a_forced_model_has_a_turn_left_to_repair_its_answer(ask, server):
    server.script = [reply(call("get_daily_summary"))] * 2 + [reply(submit(pa=99))]
    assert ask(model="local", force_tool=True, max_turns=4)[0].status == "ok"
    assert [len(turn["tools"]) for turn in server.turns] == [9, 9, 1, 1]


def test_without_base_url_a_missing_key_is_an_error_before_anything_is_sent():
    with pytest.raises(PulseError, match="ANTHROPIC_API_KEY is not set"):
        api_key(ModelSettings(), "ANTHROPIC_API_KEY")


def test_a_key_or_an_address_never_selects_a_language_model(ask, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert ask("callm", model=None)[0].answer.reasoning.startswith("Offline model")
    assert not server.requests
