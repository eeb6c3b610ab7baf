"""The loop, through the real SDK, against a server that rejects what the real API rejects."""

import pytest

from tests.support.messages_server import SUBMIT, call, error, reply, submit, text, thinking


def last_message(request):
    return request["messages"][-1]["content"]


def test_several_calls_in_a_turn_are_answered_in_one_message(ask, server):
    (record,) = ask()
    results = last_message(server.turns[1])
    assert [result["content"] for result in results] == [made.result for made in record.calls]
    assert (len(results), any(result["is_error"] for result in results)) == (8, False)
    answer = record.answer
    assert (record.status, len(answer.binary), answer.scores) == ("ok", 16, {"pa": 30, "na": 30, "er_desire": 10})


def test_thinking_blocks_go_back_untouched_and_history_only_grows(ask, server):
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    server.script = [
        reply(thinking("Look first."), hidden, text("Looking."), call("get_daily_summary")),
        reply(thinking("And again."), text(" "), call("find_similar_days")),
        reply(thinking("Enough."), submit()),
    ]
    (record,) = ask(max_turns=3)
    _, second, third = server.turns
    assert third["messages"][:3] == second["messages"]
    assert [block["type"] for block in third["messages"][1]["content"]] == [
        "thinking",
        hidden["type"],
        "text",
        "tool_use",
    ]
    assert [step.thinking for step in record.steps] == ["Look first.", "And again.", "Enough."]


def test_bad_arguments_go_back_to_the_model_which_carries_on(ask, server):
    server.script = [reply(call("query_sensing", modality="mood"), call("get_daily_summary", days_ago=-1), call("nap"))]
    (record,) = ask()
    results = last_message(server.turns[1])
    assert all(result["is_error"] for result in results)
    for result, words in zip(results, ["'mood' is not a stream", "days_ago is -1", "no such tool"], strict=True):
        assert words in result["content"]
    assert record.status == "ok"


@pytest.mark.parametrize("condition", ["auto_multi", "struct_multi"])
def test_an_invalid_answer_is_told_its_faults_and_repaired(ask, server, condition):
    server.script = [reply(submit(pa=31, available=None, confidence=80)), reply(submit(pa=12))]
    (record,) = ask(condition)
    complaint = last_message(server.turns[1])[0]["content"]
    assert all(words in complaint for words in ("pa is 31", "available is missing", "confidence is 80"))
    assert (record.status, record.answer.scores["pa"]) == ("ok", 12)


def test_repairs_are_bounded_and_end_in_a_failure_and_not_a_guess(ask, server):
    server.script = [reply(submit(pa=-1))] * 9
    (record,) = ask()
    assert (record.status, record.answer, record.reflection, len(server.requests)) == ("invalid_answer", None, None, 3)


@pytest.mark.parametrize("blocks", [[text("I think they are fine.")], [], [thinking("Hm.")]])
def test_a_reply_without_a_call_is_reminded_to_submit(ask, server, blocks):
    server.script = [reply(*blocks), reply(submit())]
    assert ask()[0].status == "ok"
    assert SUBMIT in last_message(server.turns[1])[0]["text"]


@pytest.mark.parametrize(
    "words",
    [
        '<tool_call>\n{"name": "get_daily_summary", "arguments": {}}\n</tool_call>',
        '```json\n{"name": "query_sensing", "parameters": {"modality": "gps"}}\n```',
        "I will look first.\nget_daily_summary(days_ago=1)",
        'submit_prediction: {"pa": 12}',
    ],
)
def test_a_call_written_as_text_is_named_to_the_model_and_to_the_user(ask, server, words):
    server.script = [reply(text(words))] * 3
    record, _ = ask("callm", max_surveys=2)
    told = [last_message(turn)[0]["text"] for turn in server.turns[1:3]]
    assert [("plain text" in one, "last turn" in one) for one in told] == [(True, False), (True, True)]
    assert all(part in record.failure for part in ("invalid_answer: ", "plain text", "tool_hint", "--tool-call-parser"))


def test_a_model_that_only_talks_is_not_said_to_have_written_a_call(ask, server):
    server.script = [reply(text("I expect pa_state (their mood) to be true, and will use submit_prediction."))] * 3
    record, _ = ask(max_surveys=2)
    assert "plain text" not in str(server.turns[2])
    assert record.failure.startswith("invalid_answer: the model called no tool")


@pytest.mark.parametrize(
    ("stop", "not_run"), [("max_tokens", [False, True]), ("schema_enforcement_failed", [True, True])]
)
def test_a_broken_call_is_not_run(ask, server, stop, not_run):
    server.script = [reply(call("get_daily_summary"), submit(pa=1), stop=stop), reply(submit(pa=2))]
    (record,) = ask()
    assert [result["content"].startswith("Not run") for result in last_message(server.turns[1])] == not_run
    assert record.answer.scores["pa"] == 2


def test_a_whole_answer_counts_though_the_reply_ran_on(ask, server):
    server.script = [reply(submit(pa=1), call(SUBMIT), stop="max_tokens")]
    assert ask()[0].answer.scores["pa"] == 1


@pytest.mark.parametrize(("last", "status"), [(call("get_daily_summary"), "turn_cap"), (submit(), "ok")])
def test_the_sixteenth_turn_demands_the_answer_and_is_the_last(ask, server, last, status):
    server.script = [reply(call("get_daily_summary"))] * 15 + [reply(last)]
    assert ask()[0].status == status
    assert ["last turn" in str(last_message(turn)) for turn in server.turns] == [False] * 15 + [True]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (reply(stop="refusal"), "refusal"),
        (reply(text("Cut"), stop="model_context_window_exceeded"), "context_window"),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), "context_window"),
    ],
)
def test_a_refusal_or_a_full_context_fails_that_survey_only(ask, server, ending, status):
    server.script = [ending]
    assert [record.status for record in ask(max_surveys=2)] == [status, "ok"]


def test_a_structured_condition_makes_one_call_and_cannot_use_a_tool(ask, server):
    ask("struct_sense")
    assert [[tool["name"] for tool in turn["tools"]] for turn in server.turns] == [[SUBMIT]]
    server.script = [reply(call("get_daily_summary", days_ago=1))]
    assert "no such tool" in ask("struct_sense")[0].calls[0].result


def test_a_bug_in_a_tool_stops_the_run_and_never_reaches_the_model(ask, server, monkeypatch):
    monkeypatch.setattr("pulse_utils.tools.get_daily_summary.night_before", lambda *_: 1 / 0)
    with pytest.raises(Exception) as raised:
        ask()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert len(server.requests) == 1
