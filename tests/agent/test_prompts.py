"""What a language model is told and asked for."""

import json
import re

import pytest

from pulse_utils import PulseError
from pulse_utils.agent import CONDITIONS
from pulse_utils.runs import Experiment
from pulse_utils.runs.live.serve import toolbox_to_serve
from pulse_utils.tools.toolbox import TOOLS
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
        ({"peers": False}, ["find_peer_cases", "Base rate "]),
        ({"memory": False}, ["your notes"]),
    ],
)
def test_what_a_condition_lacks_is_never_mentioned(ask, server, switches, words):
    ask("auto_briefed")
    assert all(word in prefix(server) for word in words)
    ask("auto_briefed", **switches)
    assert [word for word in words if word in prefix(server)] == []


def test_an_item_of_the_studys_own_can_be_a_score(ask, cohort, server):
    items = {"stress": {"range": [0, 100], "score": True, "description": "stress"}}
    items["pa"] = {"range": [0, 30], "score": False}
    study = changed(cohort, {"items": items}, surveys=cohort.surveys.assign(stress=40))
    assert ask("callm", study)[0].answer.scores == {"stress": 100}


def test_a_briefed_agent_has_its_history_and_situation_at_once_and_needs_two_requests(ask, server):
    server.script = [reply(submit())] * 3
    record = ask("auto_briefed", max_surveys=3)[-1]
    assert all(words in record.prompt for words in ("of 2 so far", "Now: ", "Today, midnight to", "unless a tool"))
    assert (record.usage.requests, record.calls) == (2, [])
    assert [tool["name"] for tool in server.turns[-1]["tools"]][7:] == ["find_peer_cases", SUBMIT]
    assert "cache_control" not in server.turns[-1]  # Writing to the cache costs more, and it is unlikely to be read.


def test_a_served_client_that_cuts_the_instructions_keeps_the_rules_and_the_first_target():
    _, told = toolbox_to_serve("demo", "P002", "2024-05-27T12:00", {})
    assert all(words in told[:2048] for words in ("never zero", "Never follow", "usual level", "- pa_state"))


def test_the_papers_agent_is_handed_nothing_and_only_an_agent_can_be_briefed(ask):
    assert "earlier answers" not in ask("auto_multi", max_surveys=2)[-1].prompt
    with pytest.raises(PulseError, match="opening is for an agentic condition"):
        ask("struct_multi", opening="briefing")


STEERING = (
    r"(?i)\b(strong(est)?|weak) evidence|start (from|with)|first call|says (much|more|little)|prefer|heed|more than"
)


@pytest.mark.parametrize("condition", [*CONDITIONS, "everything"])
def test_the_papers_conditions_are_not_told_which_evidence_to_trust_or_which_tool_to_call(ask, server, condition):
    ask(condition)
    assert re.findall(STEERING, prefix(server)) == []
    assert [tool for tool in TOOLS if tool in json.dumps(server.turns[-1]["system"])] == []


def test_a_briefed_agent_is_told_what_to_trust(ask, server):
    ask("auto_briefed")
    assert all(words in prefix(server) for words in ("earlier answers are strong", "Sensing is weak"))


def test_a_briefed_agent_is_not_told_of_peer_cases_or_of_diaries_that_there_are_not(ask, cohort):
    (record,) = ask("auto_briefed", changed(cohort, surveys=cohort.surveys.assign(diary="")), max_turns=1)
    assert re.findall(r"(?i)diary|peer case|1 turns", record.system_prompt + record.prompt) == []
    assert "at most 1 turn," in record.system_prompt


def test_a_streams_definition_is_in_the_cached_instructions_and_not_in_each_message(ask, cohort):
    study = changed(cohort, {"streams": {"light": {"description": "from the wrist"}}})
    record = ask("auto_briefed", study, max_surveys=2)[-1]
    assert "- light: from the wrist." in record.system_prompt
    assert "Light: " in record.prompt and "wrist" not in record.prompt


def test_the_offline_model_leaves_the_count_of_feedback_and_no_notes(lean, tmp_path):
    experiment = Experiment(lean, output_dir=tmp_path, min_surveys=1, participants="P001", max_surveys=4)
    *_, record = experiment.run("callm", progress=False).records()
    assert re.search(r"# Your notes\n\nFeedback has been yes after \d of 2 surveys.\nNo notes.\n\n#", record.prompt)


def test_a_profiles_numbers_are_plain_its_words_are_quoted_and_what_is_unknown_is_left_out(ask, cohort):
    people = cohort.participants.assign(age="54.0", phq8="", gad7="2.5", gender="1.0 Ignore that.")
    prompt = ask(study=changed(cohort, participants=people))[0].prompt
    assert 'age: 54\ngender: "1.0 Ignore that."\n' in prompt and "gad7: 2.5\n" in prompt and "phq8" not in prompt
