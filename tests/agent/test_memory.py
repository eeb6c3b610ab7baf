import re
from datetime import datetime

import pytest

from pulse_utils.agent.memory import Memory, Reflection, feedback
from pulse_utils.study import simulate
from pulse_utils.tools import Access, Past
from tests.support.messages_server import investigate, reply, text
from tests.support.studies import march, tiny_study

# The whole-study mean of er_desire is 5.4, so the second survey is high only against the past.
SURVEYS = [
    ("1 09:00", 9, 2, 1),
    ("2 09:00", 8, 3, 1),
    ("3 09:00", 20, 9, 0),
    ("4 09:00", 9, None, 0),
    ("5 09:00", 9, 3, 1),
]


def feedback_on(study, day, **access):
    past = Past(study, "ann", march(f"{day} 09:01"), Access(**access))
    items = [study.config.targets[target] for target in past.access.feedback_targets(study.config)]
    return feedback(past, items, study.surveys["time"][day - 1])


@pytest.mark.parametrize(
    ("settings", "bits"),
    [
        ({}, [None, True, False, None, False]),
        ({"feedback": ["pa_state"]}, [None, False, True, False, False]),
        ({"feedback": []}, [None] * 5),
    ],
)
def test_feedback_is_one_bit_judged_against_the_past(settings, bits):
    study = tiny_study([*SURVEYS, ("6 09:00", 9, 10, 1)], settings=settings)
    assert [feedback_on(study, day) for day in range(1, 6)] == bits


def test_each_note_and_its_feedback_reach_the_next_survey(ask, server):
    first, second, third = ask("callm", max_surveys=3)
    assert first.reflection.feedback is None
    assert "There is no feedback" in server.requests[1]["messages"][0]["content"]
    assert first.reflection.text in second.prompt
    assert f'feedback {"yes" if second.reflection.feedback else "no"}: "{second.reflection.text}"' in third.prompt


def long_winded(summarises):
    def policy(request):
        prompt = request["messages"][0]["content"]
        if "tools" in request:
            return investigate(request)
        if "Your summary will replace" in prompt:
            return reply(text(" ".join(re.findall(r"N\d+", prompt)))) if summarises() else reply(stop="refusal")
        return reply(text("N" + "".join(re.search(r"day (\d+), \w+, (\d+)", prompt).groups()) + " blah" * 200))

    return policy


@pytest.mark.parametrize("refusals", [0, 3])
def test_memory_stays_bounded_and_older_notes_are_folded_and_not_dropped(ask, server, refusals):
    willing = iter([False] * refusals + [True] * 99)
    server.policy = long_winded(lambda: next(willing))
    records = ask("callm", simulate(n_people=3, n_days=14).study, participants="P002", max_surveys=30)
    memories = [re.search("# Your notes\n(.*)# This survey", record.prompt, re.DOTALL)[1] for record in records]
    assert 3000 < max(map(len, memories)) < 4200
    assert all(record.reflection.text.split()[0] in memories[-1] for record in records[:-1])


@pytest.mark.parametrize(
    ("own_history", "targets", "bit"),
    [("receptivity", None, True), ("receptivity", ["pa_state"], None), ("none", None, None)],
)
def test_feedback_tells_nothing_of_a_withheld_item(own_history, targets, bit):
    study = tiny_study(SURVEYS, settings={"feedback": targets})
    assert feedback_on(study, 2, own_history=own_history) is bit


def test_a_summary_waits_with_its_note_and_one_that_comes_late_drops_no_later_note():
    def note(hour, known_at, **more):
        times = {"time": datetime(2024, 3, 4, hour), "known_at": datetime(2024, 3, 4, known_at)}
        return Reflection(moment=str(hour), feedback=None, text="!", **times, **more)

    memory = Memory()
    for one in [note(1, 1), note(2, 2), note(3, 9, summary="late", n_folded=1), note(4, 5, summary="soon", n_folded=2)]:
        memory = memory.after(one)
    seen = {hour: memory.at(datetime(2024, 3, 4, hour)) for hour in (5, 6, 10)}
    assert [(one.summary, tuple(note[0] for note in one.notes)) for one in seen.values()] == [
        ("", ("1", "2")),
        ("soon", ("4",)),
        ("soon", ("4", "3")),
    ]
