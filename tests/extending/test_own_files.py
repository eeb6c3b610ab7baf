"""A researcher's own prompts, tools and predictors, and their mistakes."""

import json

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.ethics import check_study
from pulse_utils.ethics.futures import WAYS, with_another_future
from pulse_utils.project import copy_project
from pulse_utils.runs.live.serve import toolbox_to_serve
from pulse_utils.study import save_study
from pulse_utils.tools import Access, Past, ToolError

CONSTANT = """
class Mine:
    def predict(self, past, diary):
        return dict.fromkeys(past.config.targets, {})
"""
TOOL = '''
def mine(past, nights: int = 3):
    """Says something."""
    return {}
'''


@pytest.mark.parametrize("way", WAYS)
def test_no_table_changes_with_the_future(cohort, way):
    episode = cohort.sensing["motion"].query("participant_id == 'P001'").iloc[40]
    for at in (episode["start"] + (episode["end"] - episode["start"]) / 2, cohort.surveys_of("P001")["time"].iloc[5]):
        other = with_another_future(cohort.of(["P001"]), "P001", at, way, np.random.default_rng(0))
        for name in ["surveys", *cohort.config.all_streams]:
            pd.testing.assert_frame_equal(Past(cohort, "P001", at).table(name), Past(other, "P001", at).table(name))


def test_a_table_is_in_local_time_ends_at_the_present_and_obeys_the_condition(cohort):
    episode = cohort.sensing["motion"].query("participant_id == 'P001'").iloc[40]
    at = episode["start"] + pd.Timedelta(seconds=1)
    past = Past(cohort, "P001", at)
    motion = past.table("motion")
    assert (len(motion), motion["end"].iloc[-1], past.at) == (41, at, at)
    assert str(motion["start"].dt.tz) == str(past.at.tz) == cohort.person("P001")["timezone"]
    assert "retracted_at" not in motion

    at = cohort.surveys_of("P001")["time"].iloc[5]
    limited = Past(cohort, "P001", at, Access(own_history="receptivity", streams=("screen",)))
    earlier = limited.table("surveys")
    assert limited.table("motion").empty and list(limited.table("motion")) == list(motion)
    assert (len(earlier), earlier["pa"].count(), set(earlier["diary"])) == (5, 0, {""})
    assert earlier["er_desire"].equals(cohort.surveys_of("P001")["er_desire"].head(5).reset_index(drop=True))
    assert Past(cohort, "P001", at, Access(own_history="none")).table("surveys").empty


def test_a_predictor_is_fitted_on_each_folds_training_people_and_says_yes_above_their_base_rate(write, experiment):
    write(
        "mine.py",
        """
        class Mine:
            def fit(self, cases):
                assert not hasattr(self, "seen")
                self.seen, truths = set(), []
                for past, diary, truth in cases:
                    assert diary == ""
                    self.seen.add(past.participant)
                    truths += [truth["pa_state"]] if "pa_state" in truth else []
                assert len(list(cases)) == len(cases) > 0
                self.rate = sum(truths) / len(truths)

            def predict(self, past, diary):
                assert past.participant not in self.seen and diary == ""
                step = 0.001 if len(past.table("surveys")) % 2 else -0.001
                return dict.fromkeys(past.config.targets, self.rate + step) | {"pa": 3}
        """,
    )
    rows = experiment(model="mine.py:Mine", folds=2, max_surveys=2, peers=None).run("auto_sense").predictions()
    assert rows.query("target == 'pa_state'")["prediction"].tolist() == [0, 1] * 8
    assert set(rows.query("target == 'pa'")["prediction"]) == {3}
    assert "na" not in set(rows["target"])


def test_a_predictor_gives_the_same_run_on_workers(write, experiment):
    write("mine.py", CONSTANT.format("len(past.table('screen')) % 10 / 10"))
    one, two = (experiment(model="mine.py:Mine", workers=n, run_name=f"on_{n}").run().predictions() for n in (1, 2))
    pd.testing.assert_frame_equal(one, two)
    assert one["probability"].nunique() > 1


def test_a_survey_with_no_probability_is_a_failure(write, experiment):
    write("mine.py", CONSTANT.format("None if past.table('surveys').empty else 0.5"))
    assert [one.status for one in experiment(model="mine.py:Mine").run().records()] == [
        "invalid_answer",
        "ok",
        "ok",
    ] * 2


@pytest.mark.parametrize(
    ("text", "message", "n_kept"),
    [
        (CONSTANT.format(7), r"mine.py, line \d: predict gave 7 for .* from 0 to 1", 0),
        (CONSTANT.format("1 / (2 - len(past.table('surveys')))"), "mine.py, line 3: ZeroDivisionError", 2),
        (CONSTANT.format("past.table('scren')"), "mine.py, line 3: .* Did you mean screen", 0),
        (CONSTANT.format("0.5").replace("Mine", "Nine"), "mine.py: it defines no Mine. Did you mean Nine", 0),
        ("class Mine:\n    def predict(:", "mine.py, line 2: SyntaxError", 0),
        ("def Mine(past): ...", "mine.py, line 1: Mine must be a class", 0),
    ],
)
def test_a_predictors_mistake_names_its_line_and_loses_no_record(write, experiment, text, message, n_kept):
    write("mine.py", text)
    with pytest.raises(PulseError, match=message):
        experiment(model="mine.py:Mine").run()
    assert len(experiment(model="mine.py:Mine").records()) == n_kept


def test_an_extra_tool_is_offered_to_an_agent_alone_and_is_masked_and_cut(write, experiment, server):
    write("mine.py", TOOL.format("f'{nights} nights. Ask jo@example.org.\\n' + 'More.\\n' * 9000"))
    own = experiment(**server.settings, extra_tools="mine.py:mine", max_surveys=1)
    call = next(own.run("auto_sense").records()).calls[-1]
    assert call.tool == "mine" and call.result.startswith("3 nights.") and "The rest is cut" in call.result
    assert "jo@example.org" not in json.dumps(server.requests)
    (spec,) = (tool for tool in server.requests[0]["tools"] if tool["name"] == "mine")
    assert (spec["description"], list(spec["input_schema"]["properties"])) == ("Says something.", ["nights"])

    server.requests.clear()
    own.run("struct_sense")
    assert "Says something." not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine.py", "def mine(past):\n    return 'x'", "mine.py, line 1: mine has no docstring"),
        ("mine.py", TOOL.format("past.nothing"), "mine.py, line 3: AttributeError"),
        ("mine.py", TOOL.format("7"), "mine.py, line 1: mine returned 7"),
        ("own/system.md.jinja", "Hello.\n{{ popluation }}", "system.md.jinja, line 2: popluation is undefined"),
        ("own/system.md.jinja", "Hello.\n{{ config.popluation }}", "system.md.jinja, line 2: .*popluation"),
        ("own/reflection.md.jinja", "\nHello.\n{{ answer.why }}", "reflection.md.jinja, line 2: .*why"),
        ("own/summary.md.jinja", "{{ config.popluation }}", "summary.md.jinja, line 1: .*popluation"),
        ("own/survey.md.jinja", "{% if %}", "survey.md.jinja, line 1: TemplateSyntaxError"),
        ("own/sistem.md.jinja", "Hello.", "Did you mean system.md.jinja"),
    ],
)
def test_a_mistake_in_a_tool_or_template_is_found_before_any_request(write, experiment, server, name, text, message):
    write(name, text)
    own = {"extra_tools": "mine.py:mine"} if name == "mine.py" else {"prompts": "own"}
    with pytest.raises(PulseError, match=message):
        experiment(**server.settings, **own).run()
    assert server.requests == []


def test_a_tool_that_fails_late_stops_the_run_and_keeps_what_was_paid_for(write, experiment, server):
    write("mine.py", TOOL.format("str(1 / (2 - len(past.table('surveys'))))"))
    own = experiment(**server.settings, extra_tools="mine.py:mine", participants="P001")
    with pytest.raises(PulseError, match=r"mine\.py, line 3: ZeroDivisionError"):
        own.run()
    assert len(own.records()) == 2


@pytest.mark.parametrize(
    ("name", "text", "parameters"),
    [
        ("mine.py", CONSTANT.format(0.5), {"model": "mine.py:Mine"}),
        ("mine.py", TOOL.format("'Text.'"), {"extra_tools": "mine.py:mine"}),
        ("own/system.md.jinja", "Study {{ config.population }}.", {"prompts": "own"}),
    ],
)
def test_a_finished_run_refuses_an_edited_file(write, experiment, server, name, text, parameters):
    parameters = server.settings | parameters | {"max_surveys": 1}
    write(name, text)
    experiment(**parameters).run()
    write(name, text + "\n# Edited.\n")
    with pytest.raises(PulseError, match=f"{name.split('/')[-1]}.* changed.* new run_name"):
        experiment(**parameters).run()
    assert experiment(**parameters, run_name="edited").run().folder.name == "edited"


def test_the_offline_model_says_that_it_uses_neither_tools_nor_prompts(write, experiment):
    write("mine.py", TOOL.format("'Text.'"))
    write("own/system.md.jinja", "Hello.")
    with pytest.warns(UserWarning, match="cannot use extra_tools"), pytest.warns(UserWarning, match="reads no prompts"):
        experiment(extra_tools="mine.py:mine", prompts="own", max_surveys=1).run("callm")


def test_an_extra_tool_is_served_and_one_that_reaches_round_past_fails_the_check(write, cohort, tmp_path):
    save_study(cohort, tmp_path / "study")
    write("mine.py", TOOL.format("f'{len(past.table(\"surveys\"))} surveys.'"))
    served, _ = toolbox_to_serve("study", "P001", "2030-01-01T12:00", {"extra_tools": "mine.py:mine"})
    assert served.call("mine").text == f"{len(cohort.surveys_of('P001'))} surveys."
    assert check_study(cohort, 1, extra_tools="mine.py:mine").passed

    write("mine.py", TOOL.format("f'{len(past._study.surveys_of(past.participant))} surveys.'"))
    checked = check_study(cohort, 1, extra_tools="mine.py:mine")
    assert not checked.passed and "mine {} changed with the future" in checked.text


def test_a_tools_refusal_is_masked_and_leaves_it_unchecked(write, cohort, tmp_path):
    save_study(cohort, tmp_path / "study")
    write(
        "mine.py",
        """
        from pulse_utils.tools import ToolError

        def mine(past, day: str):
            "Says something."
            raise ToolError("Ask jo@example.org.")
        """,
    )
    with pytest.raises(ToolError, match=r"^Ask [^@]+$"):
        toolbox_to_serve("study", "P001", "2030-01-01T12:00", {"extra_tools": "mine.py:mine"})[0].call("mine", day="x")
    with pytest.raises(PulseError, match="so is untested"):
        check_study(cohort, 1, extra_tools="mine.py:mine")


def test_of_the_copied_prompts_only_an_edited_one_counts_as_a_difference(write, experiment, server, tmp_path):
    copy_project(tmp_path)
    write("prompts/reminder.md.jinja", "Answer now.")
    built_in = experiment(**server.settings, max_surveys=1).run().manifest
    own = experiment(**server.settings, max_surveys=1, prompts="prompts", run_name="own").run().manifest
    assert own.differs_from(built_in) == ["with reminder.md.jinja"]
