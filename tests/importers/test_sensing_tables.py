"""Tables of sensing, of prompts sent, and of a study's own outcomes. All are invented."""

import pandas as pd
import pytest
import yaml

from pulse_utils import PulseError
from pulse_utils.importers import import_study
from pulse_utils.study import load_study

DAILY = {"participant": "id", "stream": "ring", "date": "Day", "values": {"score": "Readiness Score"}}
SAMPLES = {"participant": "id", "stream": "pulse", "time": "at", "values": {"bpm": "hr", "spo2": "oxygen"}}
SURVEYS = {"participant": "id", "time": "at", "time_means": "opened", "items": {"pa": {"range": [0, 5]}}}
PROMPTS = SURVEYS | {"sent": "sent", "responsive_within": "10min"}


@pytest.mark.parametrize(
    "day",
    [
        *["2024-03-25", "25/03/2024", "March 25, 2024", "20240325", "2024-03-25T00:00:00", "2024-03-25 23:30"],
        *["2024-03-25T00:00:00Z", "2024-03-25T23:00:00-08:00", "2024-03-26T02:00:00Z", "1711324800", "1711339200000"],
    ],
)
def test_a_date_is_read_however_it_is_spelt(bring, day):
    imported = bring("table", {"ring.csv": f'id,Day,Readiness Score\np,"{day}",71\n'}, **DAILY)
    assert imported.rows("ring") == ["03-25 00:00,71"]


def test_a_long_table_gives_what_a_wide_one_does(bring):
    wide = "id,at,hr,oxygen\np,2024-03-05 09:00,60,97\np,2024-03-05 09:07,-99,96\np,2024-03-05 09:09,,\n"
    long = "id,at,what,n\np,2024-03-05 09:07,oxygen,96\np,2024-03-05 09:00,HR,60\np,2024-03-05 09:00,oxygen,97\n"
    first = bring("table", {"a.csv": wide}, **SAMPLES, missing=[-99])
    second = bring("table", {"a.csv": long}, **SAMPLES, long={"item": "what", "answer": "n"})
    assert first.rows("pulse") == second.rows("pulse") == ["03-05 14:00,60,97", "03-05 14:07,,96"]
    assert "1 with no value" in first.report


@pytest.mark.parametrize(
    "times", [{"start": "a", "end": "b"}, {"start": "a", "duration": "s"}, {"time": "b", "duration": "s"}]
)
def test_episodes_come_from_any_two_of_start_end_and_duration(bring, times):
    files = {"runs.csv": "id,a,b,s,sport,kcal\np,2024-03-05 09:00,2024-03-05 09:30,1800,Row,200\n"}
    imported = bring(
        "table", files, participant="id", stream="workout", label="sport", values={"kcal": "kcal"}, **times
    )
    assert imported.rows("workout") == ["03-05 14:00,03-05 14:30,Row,200"]


def test_a_built_in_stream_takes_its_own_columns(bring):
    files = {"beds.csv": "id,a,b\np,2024-03-04 23:00,2024-03-05 07:00\n"}
    imported = bring("table", files, participant="id", stream="sleep", start="a", end="b")
    assert "480 min, 23:00 to 07:00" in imported.tools("2024-03-05 09:00").call("get_daily_summary").text


FOLDERS = {
    "ann/mood.csv": "at,pa,site\n2024-03-05 20:00,3,Leeds\n",
    "ann/steps.csv": "at,n\n2024-03-05T14:00:00Z,100\n2024-03-05T15:00:00Z,20\n",
    "bob/steps.csv": "at,n\n2024-03-05T14:00:00Z,7\n",
    "ann/night.csv": "woke,score\n2024-03-05T07:30:00Z,80\n",
}
TABLES = [
    {"files": "mood.csv", "time": "at", "time_means": "opened", "items": SURVEYS["items"]},
    {"files": "steps.csv", "stream": "steps", "time": "at", "values": {"count": "n"}, "total": True, "covers": "1h"},
    {
        "files": "night.csv",
        "stream": "night",
        "date": "woke",
        "known_at": "woke",
        "values": {"score": "score"},
        "wall_clock": True,
    },
]


def test_one_mapping_takes_several_tables_from_a_folder_for_each_person_and_again_changes_nothing(bring):
    mapping = {"participant_from": "folder", "groups": ["site"], "focus": ["pa_state"], "tables": TABLES}
    imported = bring("table", FOLDERS, **mapping)
    assert imported.day("2024-03-05 20:00", "steps", "ann").metrics == {"steps_count": 120}
    assert [imported.day(f"2024-03-05 07:{at}", "night", "ann").metrics for at in (30, 31)] == [{}, {"night_score": 80}]
    assert (imported.study.about("ann", "site"), imported.study.profile("ann")) == ("Leeds", {})
    assert bring("table", FOLDERS, into=imported.folder, **mapping).study.digest == imported.study.digest
    with pytest.raises(PulseError, match="imported with another `wall_clock`, so its rows would be there twice"):
        bring(
            "table",
            FOLDERS,
            into=imported.folder,
            participant_from="folder",
            tables=[TABLES[2] | {"wall_clock": False}],
        )


def test_a_setting_that_was_added_by_hand_outlives_an_import_and_other_columns_are_refused(bring):
    files = {"a.csv": "id,at,hr,oxygen\np,2024-03-05 09:00,60,97\n"}
    settings = (folder := bring("table", files, **SAMPLES).folder) / "study.yaml"
    settings.write_text(settings.read_text().replace("shape: samples", "shape: samples\n    covers: 1h"))
    assert bring("table", files, into=folder, **SAMPLES).study.config.streams["pulse"].covers == pd.Timedelta("1h")
    with pytest.raises(PulseError, match="pulse has other columns"):
        bring("table", files, into=folder, **SAMPLES | {"values": {"bpm": "hr"}})


def test_the_draft_recognises_sensing_and_can_be_finished(tmp_path):
    files = {
        "mood.csv": "id,time,pa\np,2024-03-05 20:00,3\n",
        "light.csv": "id,day,readiness_score\np,2024-03-05,71\n",
        "heart.csv": "id,timestamp,bpm\np,2024-03-05T09:01:00+00:00,60\n",
        "sleep.csv": "id,bedtime_start,bedtime_end\np,2024-03-04 23:00,2024-03-05 07:00\n",
    }
    (tmp_path / "export").mkdir()
    for name, text in files.items():
        (tmp_path / "export" / name).write_text(text)
    import_study("table", tmp_path / "export", tmp_path / "study")
    draft = tmp_path / "study.export.yaml"
    answers = {"timezone": "UTC", "covers": "0min", "total": "false", "time_means": "opened"}
    text = draft.read_text().replace("[TODO, TODO]", "[0, 5]")
    for name, answer in answers.items():
        assert f"{name}: TODO" in text
        text = text.replace(f"{name}: TODO", f"{name}: {answer}")
    draft.write_text(text)
    assert len(yaml.safe_load(text)["tables"]) == 4
    import_study("table", tmp_path / "export", tmp_path / "study", draft)
    shapes = {name: stream.shape for name, stream in load_study(tmp_path / "study").config.streams.items()}
    assert shapes == {"light_records": "daily", "heart": "samples", "sleep": "episodes"}


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (DAILY | {"time": "Day"}, "It has date and time"),
        (DAILY | {"values": {}}, "values: name the columns"),
        (DAILY | {"values": {"score": "Readyness Score"}}, "there is no readyness_score column"),
        (DAILY | {"values": {"score": "note"}}, r"ring.csv, row 2: note is 'good', not a number"),
        (DAILY | {"date": "note"}, r"row 2: note is 'good', not a date\. Write it as 2024-03-05\."),
        (DAILY | {"total": True}, "total does not apply to daily values"),
        (DAILY | {"known_at": "noon"}, "there is no noon column"),
        (DAILY | {"shape": "samples"}, "has the shape samples, but these columns make daily"),
        (DAILY | {"stream": "sleep"}, "sleep has the shape episodes"),
        (DAILY | {"stream": "home"}, "the name home is taken"),
        (DAILY | {"items": SURVEYS["items"]}, "items is for a table of surveys"),
        (SURVEYS | {"covers": "1h"}, "covers is for a table of sensing. Name its `stream`"),
        (SURVEYS | {"sent": "Day"}, "prompts need both `sent` and `responsive_within`"),
        (SURVEYS | {"responsive_within": "10min"}, "prompts need both"),
        ({"tables": [DAILY | {"timezone": "UTC"}]}, "table 1: timezone is for the whole study"),
        ({"tables": [DAILY, DAILY | {"cover": "1h"}]}, "table 2: .*Did you mean covers"),
        ({"tables": DAILY}, "tables is a list"),
        (SURVEYS | {"items": {"pa": {"range": [0, 5], "labels": {"a": "b"}}}}, "a stands for 'b'. Give it a number"),
        (SURVEYS | {"items": {"x": {"categories": ["a", "b"], "labels": {1: "c"}}}}, "c is not among its categories"),
    ],
)
def test_a_mistake_in_the_mapping_is_named(bring, mapping, message):
    with pytest.raises(PulseError, match=message):
        bring("table", {"ring.csv": "id,Day,Readiness Score,note\np,2024-03-05,71,good\n"}, **mapping)


MPATH = """connectionId;timeStampSent;timeStampStart;timeStampStop;originalTimeStampSent;timeZoneOffset;pa
1;1709629200;1709629260;1709629320;0;-18000;3
1;1709640000;;;0;-18000;
1;1709650800;;;0;-18000;
1;1709652600;1709652660;1709652720;1709650800;-18000;4
"""


def test_m_path_keeps_its_missed_prompts_if_asked_and_times_a_reminder_by_its_prompt(bring):
    mapping = {"preset": "mpath", "items": SURVEYS["items"]}
    assert bring("table", {"a.csv": MPATH}, **mapping).times == ["2024-03-05 14:01:00", "2024-03-05 20:31:00"]
    kept = bring("table", {"a.csv": MPATH}, **mapping, responsive_within="10min")
    assert kept.times == ["2024-03-05 14:00:00", "2024-03-05 17:00:00", "2024-03-05 20:00:00"]
    assert kept.study.labels["responsive"].tolist() == [1, 0, 0]  # The last was opened a minute after its reminder.
    assert kept.study.surveys["answered_at"].iloc[-1] == pd.Timestamp("2024-03-05 20:32Z")
    # Before the reminder, an export that will have one looks like one that was cut off.
    cut = bring("table", {"a.csv": MPATH.rsplit("1;1709652600", 1)[0]}, **mapping, responsive_within="10min")
    assert len({one.tools("2024-03-05 15:20", "1").call("get_receptivity_history").text for one in (kept, cut)}) == 1
    extended = bring("table", {"a.csv": MPATH}, into=cut.folder, **mapping, responsive_within="10min")
    assert extended.study.digest == kept.study.digest


def test_a_missed_prompt_does_not_join_the_next_and_prompts_do_not_join_a_study_of_openings(bring):
    files = {"a.csv": "id,sent,at,pa\np,2024-03-05 09:00,,\np,2024-03-05 09:05,2024-03-05 09:12,3\n"}
    assert bring("table", files, **PROMPTS).study.labels["responsive"].tolist() == [0, 1]
    with pytest.raises(PulseError, match="some surveys would be timed by when they were sent"):
        bring("table", {"b.csv": files["a.csv"] + "\n"}, into=bring("table", files, **SURVEYS).folder, **PROMPTS)


@pytest.mark.parametrize(
    "stray", ["1970-01-01 00:00", "0", "43200", "2023-03-12 02:30", "2023-11-05 01:30", "9999-12-31 00:00"]
)
@pytest.mark.parametrize("mapping", [SURVEYS, SAMPLES | {"values": {"bpm": "pa"}}], ids=["surveys", "sensing"])
def test_a_row_outside_the_study_is_dropped_before_it_can_cause_a_refusal(bring, stray, mapping):
    files = {"a.csv": f"id,at,pa,age\np,{stray},test,1\np,1709647200,3,40\n"}
    imported = bring("table", files, **mapping, profile=["age"], first_day="2024-03-01", last_day="2024-03-31")
    assert "1 kept, 1 dropped (1 outside the study)" in imported.report
    assert imported.study.profile("p") == {"age": "40"}


def test_labels_match_a_number_however_it_is_written_and_may_name_categories(bring):
    items = {
        "available": {"binary": True, "labels": {4: 0, "5.0": 1}},
        "place": {"categories": ["home", "work"], "labels": {10: "home"}, "description": "where", "context": True},
        "phq2": {"columns": ["a", "b"], "range": [0, 3], "above": 4, "score": True, "description": "low mood"},
    }
    files = {"a.csv": "id,at,available,place,a,b\np,2024-03-05 09:00,4.0,10.0,3,2\np,2024-03-06 09:00,5,Work,2,2\n"}
    study = bring("table", files, **SURVEYS | {"items": items}).study
    assert study.surveys["place"].tolist() == ["home", "work"]
    assert study.labels.iloc[:, 2:].to_dict("list") == {"available": [0, 1], "phq2_state": [1, 0], "phq2": [5, 4]}
