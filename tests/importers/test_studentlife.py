"""The inputs here are invented, in the release's layout."""

import json

import pytest

from pulse_utils import PulseError
from pulse_utils.importers import import_study
from pulse_utils.study import load_study

NOON = 1364832000  # 1 April 2013, 12:00 in New York
AHEAD = 4 * 3600


def answers(key, *pairs):
    return json.dumps([{key: value, "resp_time": NOON + AHEAD + seconds} for seconds, value in pairs])


CALL = f"x,d,{NOON},{(NOON + 100) * 1000},30"
FILES = {
    "EMA/response/PAM/PAM_u01.json": answers("picture_idx", (601, 13), (0, 3), (30, 9), (-30 * 86400, 1)),
    "EMA/response/PAM/PAM_u02.json": "[]",
    "EMA/response/Stress/Stress_u01.json": answers("level", (600, "5"), (7200, "3"), (9000, "1")),
    "EMA/response/Stress/Stress_u02.json": answers("null", (0, "1")),
    "EMA/response/Comment/Comment_u01.json": answers("comment", (20, " invented words "), (20000, "alone")),
    "sensing/gps/gps_u01.csv": f"time,provider,accuracy,latitude,longitude,travelstate\n{NOON},gps,20,10.5,20.5,,\n",
    "sensing/activity/activity_u01.csv": "timestamp, activity inference\n"
    + "".join(
        f"{NOON + second},{code}\n\n" for second, code in [(0, 0), (3, 0), (60, 1), (120, 3), (180, 1), (900, 1)]
    ),
    "sensing/conversation/conversation_u01.csv": f"start_timestamp, end_timestamp\n{NOON},{NOON + 60}\n",
    "sensing/phonelock/phonelock_u01.csv": f"start,end\n{NOON},{NOON + 4000}\n",
    "call_log/call_log_u01.csv": "\ufeffid,device,timestamp,CALLS_date,CALLS_duration,CALLS_type\n"
    f"x,d,{NOON},,,\n{CALL},2\n{CALL},2\nx,d,{NOON},{NOON * 1000},0,3\nx,d,{NOON},{(NOON - 10**7) * 1000},9,1\n",
    "call_log/call_log_u02.csv": f"\ufeffid,device,timestamp\nx,d,{NOON}\n",
    "survey/PerceivedStressScale.csv": "uid,type,"
    + ",".join(f"q{n}" for n in range(10))
    + "\nu01,pre"
    + ",Never" * 10
    + "\nu01,post"
    + ",Very often" * 10,
}


def write(folder, changes=None):
    for name, content in (FILES | (changes or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, "utf-8")
    return folder


@pytest.fixture
def study(tmp_path):
    import_study("studentlife", write(tmp_path / "release"), tmp_path / "study")
    return load_study(tmp_path / "study")


def seconds(times):
    return [round(time.timestamp()) - NOON for time in times]


def test_answers_within_ten_minutes_make_one_survey_on_the_sensing_clock(study):
    assert seconds(study.surveys["time"]) == [0, 601, 7200, 9000]
    assert study.surveys["pa"].fillna(-1).tolist() == [14, 1, -1, -1]
    assert study.surveys["na"].fillna(-1).tolist() == [0, -1, 4, 2]
    assert study.surveys["diary"].tolist() == ["invented words", "", "", ""]


def test_activity_samples_become_episodes_of_five_minutes_a_sample_at_most(study):
    motion = study.sensing["motion"]
    assert motion["activity"].tolist() == ["stationary", "walking", "walking", "walking"]
    assert (seconds(motion["start"]), seconds(motion["end"])) == ([0, 60, 180, 900], [60, 120, 480, 1200])


def test_calls_count_once_and_only_if_they_took_place_in_term(study):
    social = study.sensing["social"]
    assert (social["kind"].tolist(), seconds(social["end"])) == (["conversation", "call"], [60, 130])


def test_trailing_commas_do_not_shift_the_gps_columns(study):
    assert study.sensing["gps"].loc[0, ["latitude", "longitude", "accuracy_m"]].tolist() == [10.5, 20.5, 20]


def test_the_profile_is_scored_from_before_the_term(study):
    assert study.person("u01")["stress_pss10"] == "16.0"  # Four reversed items, each worth 4.
    assert study.config.streams["phonelock"].known_after.total_seconds() == 3600


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"EMA/response/PAM/PAM_u02.json": "[{"}, "PAM_u02.json, line 1: not valid JSON"),
        ({"EMA/response/PAM/PAM_u02.json": answers("picture_idx", (0, 17))}, "PAM_u02.json, answer 1: no valid"),
        ({"EMA/response/PAM/PAM_u02.json": answers("picture_idx", (999 * NOON, 1))}, "answer 1: .* Unix seconds"),
        ({"sensing/dark/dark_u01.csv": f"start,end\n{NOON}000,{NOON}000\n"}, "dark_u01.csv, row 2: start is"),
    ],
)
def test_a_damaged_release_is_reported_and_nothing_is_written(tmp_path, changes, message):
    with pytest.raises(PulseError, match=message):
        import_study("studentlife", write(tmp_path / "release", changes), tmp_path / "study")
    assert not (tmp_path / "study").exists()


def test_a_questionnaire_that_nobody_answered_leaves_the_profile_unknown(tmp_path):
    header = FILES["survey/PerceivedStressScale.csv"].splitlines()[0]
    import_study(
        "studentlife", write(tmp_path / "release", {"survey/PerceivedStressScale.csv": header}), tmp_path / "study"
    )
    assert load_study(tmp_path / "study").person("u01")["stress_pss10"] == ""


def test_the_real_release_matches_an_independent_count(release, tmp_path):
    import_study("studentlife", release("studentlife"), tmp_path)
    surveys = load_study(tmp_path).surveys
    assert (len(surveys), surveys["participant_id"].nunique()) == (8238, 49)
    assert (surveys["pa"].count(), surveys["na"].count(), (surveys["diary"] != "").sum()) == (8062, 2063, 520)
