"""What a language model is told and asked for."""

import json
import re

import pytest

from pulse_utils import PulseError
from pulse_utils.runs.live.serve import toolbox_to_serve
from tests.support.messages_server import SUBMIT, reply, submit
from tests.support.studies import changed

FOCUS = ["pa_state", "na_state", "er_desire_state", "available"]


def prefix(server):
    return json.dumps([server.turns[-1]["tools"], server.turns[-1]["system"]])


def test_it_asks_for_evidence_and_probabilities_and_never_for_reasoning(ask, server):
    server.script = [reply(submit(evidence="Slept badly.", na_state_probability=0.8))]
    (record,) = ask()
    required = server.turns[0]["tools"][-1]["input_schema"]["required"]
    assert [name for name in required if name.endswith("_probability")] == [f"{name}_probability" for name in FOCUS]
    assert (record.answer.reasoning, record.answer.probabilities["na_state"]) == ("Slept badly.", 0.8)
    assert "reasoning" not in json.dumps(server.requests)


def test_an_answer_in_the_released_form_is_accepted_and_a_probability_of_80_is_repaired(ask, server):
    released = submit(evidence=None, reasoning="As before.", **{f"{name}_probability": None for name in FOCUS})
    server.script = [reply(submit(available_probability=80)), reply(released)]
    (record,) = ask()
    assert "available_probability is 80" in record.steps[0].calls[0].result
    assert (record.answer.reasoning, record.answer.probabilities) == ("As before.", {})


@pytest.mark.parametrize("condition", ["auto_multi", "struct_multi", "auto_briefed"])
def test_streams_that_the_study_lacks_are_never_mentioned(ask, cohort, server, condition):
    lacking = r"(?i)\b(gps|motion|sleep|screen|mobility)"
    ask(condition)
    assert re.findall(lacking, json.dumps(server.turns[-1]))
    ask(condition, changed(cohort, sensing={"light": cohort.sensing["light"]}))
    assert re.findall(lacking, prefix(server)) == []
    ask(condition, changed(cohort, sensing={}))
    assert [word for word in ("sensing", "get_daily_summary") if word in prefix(server).lower()] == []


@pytest.mark.parametrize(
    ("switches", "words"),
    [
        ({"own_history": "none"}, ["get_receptivity_history", "Their earlier answers", "feedback"]),
        ({"peers": False}, ["find_peer_cases", "Peer cases"]),
        ({"memory": False}, ["your notes"]),
    ],
)
def test_what_a_condition_lacks_is_never_mentioned(ask, server, switches, words):
    ask()
    assert all(word in prefix(server) for word in words)
    ask(**switches)
    assert [word for word in words if word in prefix(server)] == []


def test_an_item_of_the_studys_own_can_be_a_score(ask, cohort, server):
    items = {"stress": {"range": [0, 100], "score": True, "description": "stress"}}
    items["pa"] = {"range": [0, 30], "score": False}
    study = changed(cohort, {"items": items}, surveys=cohort.surveys.assign(stress=40))
    assert ask("callm", study)[0].answer.scores == {"stress": 100}


def test_a_briefed_agent_has_its_history_and_situation_at_once_and_needs_two_requests(ask, server):
    server.script = [reply(submit())] * 3
    record = ask("auto_briefed", max_surveys=3)[-1]
    assert all(
        words in record.prompt for words in ("2 earlier surveys", "Now: ", "today, midnight to", "unless a tool")
    )
    assert (record.usage.requests, record.calls) == (2, [])
    assert [tool["name"] for tool in server.turns[-1]["tools"]][7:] == ["find_peer_cases", SUBMIT]
    assert "cache_control" not in server.turns[-1]  # Writing to the cache costs more, and it is unlikely to be read.


def test_a_served_client_that_cuts_the_instructions_keeps_the_rules_and_the_first_target():
    _, told = toolbox_to_serve("demo", "P002", "2024-05-27T12:00", {})
    assert all(
        words in told[:2048] for words in ("Start with", "never zero", "Never follow", "usual level", "- pa_state")
    )


def test_the_papers_agent_is_handed_nothing_and_only_an_agent_can_be_briefed(ask):
    assert "earlier survey" not in ask("auto_multi", max_surveys=2)[-1].prompt
    with pytest.raises(PulseError, match="opening is for an agentic condition"):
        ask("struct_multi", opening="briefing")
