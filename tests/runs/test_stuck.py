"""One survey, or one reply, must not stop a run for ever."""

import json
import threading
import time

import pytest

from pulse_utils import PulseError
from tests.support.messages_server import USAGE, broken, error, investigate, reply, submit
from tests.support.studies import changed

UNFINISHED = broken(b'{"content": [{"type": "text", "text": "Hm."}], "stop_reason": null}')


def poisoned(experiment, cohort, *positions):
    """The study, with a word that the server objects to in some of the six surveys."""
    rows = experiment().surveys.index[list(positions)]
    return changed(
        cohort,
        surveys=cohort.surveys.assign(diary=cohort.surveys["diary"].mask(cohort.surveys.index.isin(rows), "quokka")),
    )


def objecting(fault):
    return lambda request: fault if "quokka" in json.dumps(request["messages"]) else investigate(request)


@pytest.mark.parametrize(
    ("fault", "positions", "concurrency"),
    [
        (error(400, "Blocked by the content filter"), [1], 1),
        (error(403, "Blocked by the firewall"), [0], 5),
        (error(500, "Internal error"), [0, 1, 2], 1),  # all of the first person's, before anything has succeeded
        (UNFINISHED, [5], 1),  # the last of the run
        (broken(None), [2, 3], 5),
    ],
)
def test_a_survey_that_is_always_rejected_fails_by_name_and_the_rest_go_on(
    experiment, cohort, server, fault, positions, concurrency
):
    study, server.policy = poisoned(experiment, cohort, *positions), objecting(fault)
    records = list(experiment(study, max_retries=0, concurrency=concurrency).run().records())
    assert [record.status for record in records] == ["rejected" if row in positions else "ok" for row in range(6)]
    assert fault.get("message", "") in records[positions[0]].steps[-1].text
    answered = [json.dumps(request) for request in server.requests if "quokka" not in json.dumps(request["messages"])]
    n_lost = len(server.requests) - len(answered) if fault is UNFINISHED else 0  # Those may be billed too.
    assert sum(record.usage.requests for record in records) == len(answered) + n_lost
    assert len(answered) == 2 * 6  # In a rejected survey's place, an empty one and its note are paid for.

    server.policy = investigate
    assert {record.status for record in experiment(study, retry_failed=True).run().records()} == {"ok"}


@pytest.mark.parametrize("fault", [error(400, "max_tokens is too large"), error(500, "Down"), UNFINISHED])
@pytest.mark.parametrize("n_answered", [0, 4])
def test_when_every_survey_is_rejected_nothing_is_recorded_and_the_survey_is_named(
    experiment, server, fault, n_answered
):
    server.policy = lambda request: investigate(request) if len(server.requests) <= n_answered else fault
    run = experiment(max_retries=0, concurrency=1)
    person, at = run.surveys.iloc[n_answered // 2, :2]
    with pytest.raises(PulseError, match=f"survey of {person} on {at:%Y-%m-%d %H:%M} UTC.* running again resumes"):
        run.run()
    assert [record.status for record in run.records()] == ["ok"] * (n_answered // 2)


def test_an_outage_that_ends_just_then_fails_no_survey(experiment, server, tmp_path):
    unbroken = experiment(output_dir=tmp_path / "unbroken").run()
    n_requests, server.script = len(server.requests), [error(500, "Down")]
    records = list(experiment(max_retries=0, concurrency=1).run().records())
    assert [record.answer for record in records] == [record.answer for record in unbroken.records()]
    assert sum(record.usage.requests for record in records) == len(server.requests) - n_requests - 1


def test_a_rejected_note_leaves_the_answer_standing(experiment, cohort, server):
    objects = objecting(error(400, "Filtered"))
    server.policy = lambda request: investigate(request) if "tools" in request else objects(request)
    first, second, *_ = experiment(poisoned(experiment, cohort, 0)).run().records()
    assert (first.status, first.reflection.text, second.reflection.text[:4]) == ("ok", "", "Note")


@pytest.mark.parametrize(
    "is_broken", [lambda request: len(request["messages"]) > 1, lambda request: "tools" not in request]
)
def test_a_fault_in_every_second_turn_or_every_note_is_an_outage(experiment, server, is_broken):
    server.policy = lambda request: error(500, "Bad template") if is_broken(request) else investigate(request)
    run = experiment(condition="auto_multi", max_retries=0)
    with pytest.raises(PulseError, match="Bad template"):
        run.run()
    assert run.records() == []


def test_several_rejected_surveys_at_the_start_do_not_stop_a_run(experiment, cohort, server):
    study, server.policy = poisoned(experiment, cohort, 0, 1, 2), objecting(error(400, "Filtered"))
    run = experiment(study, participants=experiment().surveys.iloc[0, 0], max_surveys=5).run()
    assert [record.status for record in run.records()] == ["rejected"] * 3 + ["ok"] * 2


@pytest.mark.parametrize("condition", ["callm", "auto_multi"])
def test_one_person_whose_every_survey_is_rejected_is_no_outage(experiment, cohort, server, condition):
    people = cohort.participants.assign(gender="quokka")
    study = changed(cohort, participants=people, surveys=cohort.surveys.assign(diary="A quokka."))
    server.policy = objecting(error(400, "Filtered"))
    with pytest.warns(UserWarning, match="all failed: 3 with rejected"):
        experiment(study, participants="P001", condition=condition).run()


def test_when_a_run_must_stop_the_replies_under_way_are_still_kept(experiment, server):
    both_asked, order = threading.Barrier(2), iter([error(401, "invalid x-api-key"), None])

    def policy(request):
        fault = next(order, None)
        both_asked.wait(20)
        time.sleep(0 if fault else 0.5)
        return fault or investigate(request)

    server.policy = policy
    with pytest.raises(PulseError, match="Check the key"):
        experiment().run()
    server.policy = investigate
    experiment().run()
    assert len(server.requests) == 1 + 6 * 2


def raw(*content):
    return broken(json.dumps({"content": content, "stop_reason": "tool_use", "usage": USAGE}).encode())


CALL = {"type": "tool_use", "id": "one", "name": "get_daily_summary", "input": {}}
ODD_REPLIES = [
    raw({"type": "text", "text": "Half an emoji: \ud83d"}, CALL),
    raw(CALL | {"input": {"\udc00": ["\ud83d"]}}),
    raw(CALL, CALL, CALL | {"id": ""}),
    raw(CALL | {"input": {"days_ago": json.loads("[" * 300 + "]" * 300)}}),
    reply(submit(reasoning="Glad \ud83d")),
]


@pytest.mark.parametrize("odd", ODD_REPLIES)
def test_an_odd_reply_is_mended(experiment, server, odd):
    server.script = [odd]
    run = experiment(condition="auto_multi", max_surveys=1, concurrency=1).run()
    assert [record.status for record in run.records()] == ["ok", "ok"]
    results = [
        block for request in server.turns for block in request["messages"][-1]["content"] if isinstance(block, dict)
    ]
    assert [block["tool_use_id"] for block in results].count("one") <= 1


def test_an_odd_reply_in_the_log_is_mended_and_not_bought_again(experiment, server, tmp_path):
    server.script = [raw(CALL, CALL | {"id": "two"}), error(401, "invalid x-api-key")]
    run = experiment(condition="auto_multi", max_surveys=1, concurrency=1)
    with pytest.raises(PulseError):
        run.run()
    (path,) = tmp_path.glob("runs/*/replies/*")
    path.write_text(path.read_text().replace('"two"', '"one"').replace('"text": ""', '"text": "\\ud83d"'))
    first, _ = run.run().records()
    assert (first.status, first.steps[0].text, len({call.id for call in first.calls})) == ("ok", "\ufffd", 2)
    assert server.requests.count(server.requests[0]) == 1


@pytest.mark.parametrize("status", [400, 500])
def test_vllms_words_for_a_long_prompt_are_a_context_window_failure(experiment, server, status):
    server.script = [error(status, "This model's maximum context length is 8192 tokens. However, you requested 9000.")]
    assert next(experiment(concurrency=1).run().records()).status == "context_window"


REFUSED = reply(stop="refusal") | {"stop_details": {"category": "reasoning_extraction", "explanation": "Not that."}}


def test_a_run_whose_first_twenty_surveys_fail_stops_and_says_why(experiment, server):
    server.policy, whole = lambda _: REFUSED, {"max_surveys": None, "concurrency": 1}
    with pytest.raises(PulseError, match=r"first 20 surveys .* 20 with refusal: reasoning_extraction: Not that"):
        experiment(**whole).run()
    assert len(server.requests) == 20
    with pytest.raises(PulseError, match="all failed"):
        experiment(**whole).run()
    server.policy = investigate
    assert {record.status for record in experiment(**whole, retry_failed=True).run().records()} == {"ok"}


def test_one_answer_among_the_first_twenty_lets_the_run_go_on(experiment, server):
    server.script = [REFUSED] * 19 + [reply(submit())] + [REFUSED] * 2
    run = experiment(n_evaluated=3, max_surveys=8, concurrency=1).run()
    assert [record.status for record in run.records()] == ["refusal"] * 19 + ["ok", "refusal", "refusal", "ok", "ok"]


def test_the_analysis_warns_when_one_run_holds_two_models(experiment, server):
    experiment(max_surveys=1).run()
    server.policy = lambda request: investigate(request) | {"model": "another"}
    experiment().run()
    told = r"4 from claude-sonnet-5-6 at 127.0.0.1:\d+; 8 from another at"
    for analyse in (experiment().runs, lambda: experiment().predictions(["callm"])):
        with pytest.warns(UserWarning, match=told):
            analyse()
