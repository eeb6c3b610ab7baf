"""The runs that follow another: voting, skipped moments and repeats."""

import json
from functools import partial

import pytest

from pulse_utils import PulseError
from pulse_utils.runs.manifest import METHOD
from tests.support.messages_server import call, reply, submit
from tests.support.studies import changed


@pytest.fixture
def experiment(experiment):
    return partial(experiment, participants="P001", max_surveys=2)


def test_voting_asks_as_often_as_the_agent_replied_and_the_majority_wins(experiment, server):
    with pytest.raises(PulseError, match="voting follows auto_multi, which has not done these surveys"):
        experiment().run("voting")
    server.script = [reply(call("get_daily_summary")), reply(call("find_similar_days")), reply(submit())]
    assert [len(record.steps) for record in experiment().run("auto_multi").records()] == [3, 2]

    server.requests.clear()
    ballots = [(True, 30, 0.9), (False, 0, 0.5), (False, 3, 0.4), (True, 0, 0.6), (False, 0, 0.7)]
    server.script = [
        reply(submit(pa_state=said, pa=score, confidence=sure, pa_state_probability=None, na_state_probability=sure))
        for said, score, sure in ballots
    ]
    three, tie = experiment().run("voting").records()
    assert server.turns[0] == server.turns[1] == server.turns[2] != server.turns[3] == server.turns[4]
    assert (three.answer.binary["pa_state"], three.answer.scores["pa"]) == (False, 11)
    assert three.answer.probabilities["pa_state"] == pytest.approx(1 / 3)  # the share of the votes
    assert three.answer.probabilities["na_state"] == pytest.approx(0.6)  # the mean of those that were given
    assert (three.usage.requests, tie.answer.binary["pa_state"]) == (4, False)


def test_a_failed_ballot_is_left_out_and_only_all_of_them_fail_the_survey(experiment, server):
    server.script = [reply(stop="refusal"), reply(submit(pa_state=False)), reply(stop="refusal"), reply(stop="refusal")]
    first, second = experiment(sensing=True, diary=True, agentic=False, votes=2).run("mine").records()
    assert (first.answer.binary["pa_state"], second.status) == (False, "refusal")


def test_skipped_moments_are_predicted_without_their_diary_and_with_memory_as_it_stood(experiment, cohort):
    whole = experiment(max_surveys=None)
    answered = list(whole.run("auto_sense").records())
    run = whole.run("skipped")
    hidden = cohort.skipped.query("participant_id == 'P001'")
    assert [record.time for record in run.records()] == hidden["time"].tolist() != []
    for record in run.records():
        assert record.prompt.count('"Note ') == sum(earlier.time < record.time for earlier in answered)
        assert (record.reflection, "Diary" in record.prompt) == (None, False)
    truth = run.predictions().query("target == 'pa_state'")["truth"]
    assert truth.tolist() == (hidden["pa"] > cohort.surveys_of("P001")["pa"].mean()).tolist()
    with pytest.raises(PulseError, match="what its skipped surveys would have said is not known"):
        experiment(changed(cohort)).run("skipped")


def test_a_repeat_is_another_run_with_the_same_requests(experiment, server):
    folders = [experiment(repeat=repeat, max_surveys=1).run("callm").folder.name for repeat in (1, 2)]
    assert folders[1] == f"{folders[0]}-repeat_2"
    assert server.turns[0] == server.turns[1]


def test_another_state_rule_changes_the_prompt_and_the_truth(experiment):
    run = experiment(state_rule="running_mean").run("callm")
    assert "mean over their earlier surveys" in next(run.records()).system_prompt
    assert len(run.predictions().query("target == 'pa_state'")) == 1  # The first answer has no state.


def test_an_earlier_releases_run_is_kept_if_finished_and_never_added_to(experiment):
    path = experiment().run("callm").folder / "manifest.json"
    stored = json.loads(path.read_text())
    for later in (
        "mask",
        "peer_diaries",
        "provider",
        "effort",
        "peer_study",
        "opening",
        "evidence",
        "votes",
        "moments",
    ):
        del stored["settings"][later]
    path.write_text(json.dumps(stored | {"settings": stored["settings"] | {"method": 1}}))
    assert len(list(experiment().run("callm").records())) == 2
    with pytest.raises(
        PulseError, match=f"settings: method was 1 and is now {METHOD}; mask was False and is now True\\. "
    ):
        experiment(max_surveys=3).run("callm")
