"""A survey's answers are known when it ends, and two surveys are never one."""

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.importers import import_study
from pulse_utils.study import load_study
from pulse_utils.tools import Past

PA, NA = {"pa": {"range": [1, 5]}}, {"na": {"range": [1, 5]}}
PLAIN = {"timezone": "UTC", "participant": "id", "time": "time", "time_means": "opened", "items": PA}
NINE, EIGHT_PM = "2024-03-04 09:00:00", "2024-03-04 20:00:00"
QUALTRICS = {"preset": "qualtrics", "participant": "id", "times_are_in": "UTC"}
WHO = {"participant": "id", "time": "time"}


def clocks(study, column="time"):
    return study.surveys[column].dt.strftime("%H:%M").fillna("").tolist()


def table(*rows, header="id,time,pa,na,diary"):
    return {"a.csv": "\n".join([header, *(f"A,2024-03-04 {row}" for row in rows)])}


@pytest.mark.parametrize(
    ("export", "mapping"),
    [
        (f"id,time,took,pa\nA,{EIGHT_PM},39600,3", WHO | {"duration": "took"}),
        (f"id,time,pa\nA,{EIGHT_PM},3", WHO | {"time_means": "submitted", "takes": "11h"}),
        (f"id,time,pa\nA,{NINE},3", WHO | {"time_means": "opened", "takes": "11h"}),
        (f"id,time,pa\nA,{EIGHT_PM},3", {"preset": "redcap", "time": "time", "times_are_in": "UTC", "takes": "11h"}),
        (f"StartDate,EndDate,id,pa\n{NINE},{EIGHT_PM},A,3", QUALTRICS),
        (f"StartDate,RecordedDate,id,pa\n{NINE},{EIGHT_PM},A,3", QUALTRICS),
        (f"StartDate,EndDate,RecordedDate,id,pa\n{NINE},,{EIGHT_PM},A,3", QUALTRICS),
        (
            "connectionId;timeStampStart;timeStampStop;timeZoneOffset;pa\nA;1709542801;1709582400;0;3\nA;1709642801;0;0;3",
            {"preset": "mpath"},
        ),
        (
            f"id,sent,time,took,pa\nA,{NINE},{EIGHT_PM},39000,3\nA,2024-03-05 09:00,,,",
            WHO | {"duration": "took", "sent": "sent", "responsive_within": "10min"},
        ),
    ],
)
def test_a_survey_that_ends_at_eight_is_not_in_the_history_at_two(bring, export, mapping):
    study = bring("table", {"a.csv": export}, timezone="UTC", items=PA, **mapping).study
    known = [Past(study, "A", f"2024-03-04T{at}").table("surveys")["pa"].count() for at in ("14:00", "20:00", "20:01")]
    assert (clocks(study)[0], known) == ("09:00", [0, 0, 1])


def test_an_export_without_its_platforms_column_of_ends_still_imports(bring):
    assert len(bring("table", {"a.csv": f"StartDate,id,pa\n{NINE},A,3"}, **QUALTRICS, items=PA).study.surveys) == 1


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (PLAIN | {"time_means": "submitted"}, "takes: 5min"),
        (PLAIN | {"time_means": "submitted", "answered_at": "time"}, "takes: 5min"),
        (PLAIN | {"time_means": "submitted", "sent": "time", "responsive_within": "5min"}, "takes: 5min"),
        ({"preset": "redcap", "time": "time", "times_are_in": "UTC", "items": PA}, "takes: 5min"),
        (QUALTRICS | {"time": "EndDate", "items": PA}, "enddate is when a survey ended"),
    ],
)
def test_times_of_submitting_with_no_way_to_the_opening_are_refused(bring, mapping, message):
    with pytest.raises(PulseError, match=message):
        bring("table", table("09:00,3,,"), **mapping)


@pytest.mark.parametrize(("takes", "opened"), [({}, "11:55"), ({"takes": "20min"}, "11:40")])
def test_a_beiwe_survey_with_no_timings_opened_before_its_files_time(bring, takes, opened):
    file = "question id,question type,question text,question answer options,answer\npa,slider,Mood,,3"
    study = bring("beiwe", {"p/survey_answers/s/2024-03-04 12_00_00.csv": file}, items=PA, **takes).study
    assert (clocks(study), clocks(study, "answered_at")) == ([opened], ["12:00"])


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("id,started,finished,pa", "\nanswered_at: finished "),
        ("id,started,mood_timestamp,mood_complete", "\ntakes: TODO"),
    ],
)
def test_a_draft_asks_for_the_end(tmp_path, header, line):
    (tmp_path / "a.csv").write_text(f"{header}\nA,{NINE},{EIGHT_PM},2\n")
    import_study("table", tmp_path / "a.csv", tmp_path / "study")
    assert line in (tmp_path / "study.a.yaml").read_text()


BOTH = PLAIN | {"items": PA | NA, "diary": "diary"}


@pytest.mark.parametrize(
    ("rows", "times", "diaries"),
    [
        (["10:00,3,,", "10:09,3,,terrible news"], ["10:00", "10:09"], ["", "terrible news"]),
        (["10:00:00,3,,", "10:01:01,3,,"], ["10:00", "10:01"], ["", ""]),
        (["10:00:00,3,,", "10:01:00,3,,"], ["10:00"], [""]),
        (["10:00:00,3,,", "10:00:30,4,,"], ["10:00", "10:00"], ["", ""]),
        (["10:00:00,3,,", "10:05:00,,2,", "10:05:20,,2,"], ["10:00"], [""]),
        (["10:00,3,,", "10:04,3,,", "10:06,,2,later"], ["10:00", "10:04"], ["", "later"]),
    ],
)
def test_which_rows_are_one_survey_whether_they_come_together_or_apart(bring, rows, times, diaries):
    together = bring("table", table(*rows), **BOTH)
    assert (clocks(together.study), together.study.surveys["diary"].tolist()) == (times, diaries)
    assert bring("table", table(*rows), together.folder, **BOTH).study.digest == together.study.digest
    if len(rows) == 2:
        later_first = bring("table", table(rows[1]), **BOTH)
        assert bring("table", table(rows[0]), later_first.folder, **BOTH).study.digest == together.study.digest


@pytest.mark.parametrize("seed", range(3))
def test_the_answers_never_decide_how_many_surveys_there_are(bring, seed):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp(NINE) + pd.to_timedelta(rng.integers(61, 900, 40).cumsum(), unit="s")
    rows = [f"{time:%H:%M:%S},{answer},," for time, answer in zip(times, rng.integers(1, 3, 40), strict=True)]
    assert len(bring("table", table(*rows), **BOTH).study.surveys) == 40


def test_parts_are_known_when_the_last_is_and_importing_one_again_adds_nothing(bring):
    first = bring("table", table("10:00,3", header="id,time,pa"), **PLAIN)
    for _ in range(2):
        study = bring("table", table("10:06,2", header="id,time,na"), first.folder, **PLAIN | {"items": NA}).study
        assert (clocks(study), clocks(study, "answered_at")) == (["10:00"], ["10:06"])
    assert bring("table", table("10:00,3,,", "10:06,,2,"), **BOTH).study.surveys.equals(study.surveys)
    assert Past(study, "A", "2024-03-04T10:03").table("surveys").empty


def test_parts_in_a_folder_written_by_hand_wait_too_and_its_runs_stay_valid(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "format: 1\nname: s\ntimezone: UTC\nitems: {pa: {range: [1, 5]}, na: {range: [1, 5]}}"
    )
    (tmp_path / "participants.csv").write_text("participant_id\nA\n")
    studies = []
    for rows in (["10:00:00,3,", "10:00:40,,2"], ["10:00:00,3,2"]):
        (tmp_path / "surveys.csv").write_text(table(*rows, header="participant_id,time,pa,na")["a.csv"])
        studies.append(load_study(tmp_path))
    assert Past(studies[0], "A", "2024-03-04T10:00:20").table("surveys").empty
    assert studies[0].digest == studies[1].digest


SUBMITTED = BOTH | {"time_means": "submitted"}


def by_their_ends(folder, *rows):
    """A study whose surveys have only the times at which they were submitted."""
    folder.mkdir()
    (folder / "study.yaml").write_text(f"format: 1\nname: mine\ntimezone: UTC\nitems: {PA | NA}")
    (folder / "participants.csv").write_text("participant_id\nA\n")
    (folder / "surveys.csv").write_text(table(*rows, header="participant_id,time,pa,na,diary")["a.csv"])
    return folder


def two_forms(pa_at, pa_takes, na_at, na_takes):
    files = {"pa.csv": f"id,time,pa\nA,2024-03-04 {pa_at},3", "na.csv": f"id,time,na\nA,2024-03-04 {na_at},2"}
    forms = [("pa.csv", PA, pa_takes), ("na.csv", NA, na_takes)]
    tables = [
        WHO | {"files": name, "items": items, "time_means": "submitted", "takes": takes} for name, items, takes in forms
    ]
    return files, {"timezone": "UTC", "tables": tables}


@pytest.mark.parametrize(
    ("stored", "export", "mapping"),
    [
        (["18:00,3,,", "18:12,,2,"], *two_forms("18:00", "10min", "18:12", "20min")),
        (["10:00,3,2,"], *two_forms("10:00", "15min", "10:03", "2min")),
        (
            ["10:00,3,,last", "10:07,4,,between"],
            table("10:00,3,,", "10:07,4,,between", "10:10,3,,last"),
            SUBMITTED | {"takes": "5min"},
        ),
    ],
)
def test_rows_that_are_now_joined_in_another_way_give_what_a_new_import_does(bring, tmp_path, stored, export, mapping):
    folder, columns = by_their_ends(tmp_path / "old", *stored), ["time", "answered_at", "pa", "na", "diary"]
    for _ in range(2):
        again, fresh = (bring("table", export, into, **mapping).study.surveys[columns] for into in (folder, None))
        pd.testing.assert_frame_equal(again, fresh)


@pytest.mark.parametrize("takes", ["1min", "5min"])
@pytest.mark.parametrize("row", ["10:00,4,,saw Bob", "10:00,3,,saw a friend"])
def test_a_survey_that_was_edited_since_is_refused_and_not_doubled(bring, tmp_path, row, takes):
    folder = by_their_ends(tmp_path / "old", "10:00,3,,saw Bob")
    with pytest.raises(PulseError, match="with different answers"):
        bring("table", table(row), folder, **SUBMITTED, takes=takes)


def test_times_that_were_read_as_they_stand_can_gain_an_opening_but_not_lose_it(bring):
    export = table("10:00,3,,,120", header="id,time,pa,na,diary,took")
    folder = bring("table", export, **SUBMITTED, takes="0min").folder
    for mapping in ({"duration": "took"}, {"duration": "took", "takes": "0min"}):
        assert clocks(bring("table", export, folder, **SUBMITTED, **mapping).study) == ["09:58"]
    folder = bring("table", export, **SUBMITTED, takes="5min").folder
    with pytest.raises(PulseError, match="another `takes`"):
        bring("table", export, folder, **SUBMITTED, takes="0min")
