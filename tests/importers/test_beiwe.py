import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pulse_utils import PulseError

NOON = pd.Timestamp("2022-06-06 12:00", tz="UTC")
ANSWERS = "question id,question type,question text,question answer options,answer\n"
MOOD = {"pa": {"column": "q1", "range": [1, 3]}}


def log(header, *rows):
    lines = [
        ",".join(map(str, [round(1000 * (NOON.timestamp() + seconds)), "ignored", *values]))
        for seconds, *values in rows
    ]
    return "\n".join([f"timestamp, UTC time, {header}", *lines, ""])


def answers(patient, *rows, name="2022-06-06 12_05_00+00_00.csv"):
    return {f"{patient}/survey_answers/s1/{name}": ANSWERS + "\n".join(rows)}


def test_old_and_new_names_compression_and_a_zip_are_all_read(bring, tmp_path):
    fixes = [
        log(
            "latitude,longitude,altitude,accuracy",
            (hour * 3600, 42.1, -71.1, 0, 5),
            (hour * 3600 + 1, 42.1001, -71.1, 0, 5),
        )
        for hour in (-11, -10, -9)
    ]
    files = {
        "p/gps/2022-06-06 01_00_00.csv": fixes[0].encode(),
        "p/gps/2022-06-06 02_00_00+00_00.csv": fixes[1].encode(),
        "p/gps/2022-06-06 03_00_00+00_00.csv.zst": pa.compress(fixes[2].encode(), "zstd", asbytes=True),
        "registry": b"{}",
    }
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    folder, zipped = bring("beiwe", files).study, bring("beiwe", tmp_path / "data.zip").study
    assert folder.sensing["gps"]["time"].dt.strftime("%H:%M:%S").tolist() == ["01:00:00", "02:00:00", "03:00:00"]
    assert folder.digest == zipped.digest


def test_an_android_screen_that_lights_up_is_not_called_an_unlock(bring):
    files = {
        "p/power_state/a.csv": log(
            "event", (0, "Screen turned on"), (9, "Power connected"), (60, "Screen turned off"), (70, "Odd")
        ),
        "p/identifiers/a.csv": log("phone_number,device_os", (0, 5551234567, "Android")),
        "p/calls/a.csv": log(
            "hashed phone number,call type,duration in seconds",
            (0, "x", "Incoming Call", 120),
            (200, "x", "Missed Call", 0),
        ),
        "p/texts/a.csv": log("hashed phone number,sent vs received", (5, "x", "sent SMS")),
        "q/power_state/a.csv": log("event,level", (0, "Unlocked", 1), (5, "Charging", 1), (120, "Locked", 1)),
    }
    imported, later = bring("beiwe", files), NOON + pd.Timedelta(hours=1)
    assert imported.day(later, "screen").status == "not_available"
    assert imported.day(later, "screen_on").metrics["screen_on_minutes"] == 1
    assert imported.day(later, "screen", "q").metrics["screen_minutes"] == 2
    assert (
        imported.day(later, "social").metrics.items()
        >= {"call_minutes": 2, "call_count": 1, "message_count": 1}.items()
    )
    assert imported.study.person("p") == {"platform": "android", "timezone": "America/New_York"}
    assert "Unknown codes: 'odd'" in imported.report


@pytest.mark.parametrize("gravity", [1, 9.81])
def test_still_or_moving_needs_no_unit_and_no_sample_from_after_the_moment(bring, gravity):
    seconds = np.arange(0, 240, 0.5)
    shake = np.where(seconds < 120, 0.01, 0.3) * np.sin(4 * seconds)
    rows = [(second, "unknown", 0, 0, gravity * (1 + z)) for second, z in zip(seconds, shake, strict=True)]
    whole, cut = (bring("beiwe", {"p/accelerometer/a.csv": log("accuracy,x,y,z", *own)}) for own in (rows, rows[:400]))
    at = NOON + pd.Timedelta(seconds=200)
    assert whole.day(at, "motion") == cut.day(at, "motion")
    assert whole.day(at, "motion").metrics == pytest.approx(
        {"stationary_minutes": 2, "walking_minutes": 1 / 3, "running_minutes": 0}
    )


def test_a_position_on_android_and_a_label_on_ios_score_the_same(bring):
    files = answers("a", "q1,Radio Button Question,Mood,[1; 2; 3],1") | answers("i", "q1,radio_button,Mood,[1;2;3],2")
    assert bring("beiwe", files, items=MOOD).study.surveys["pa"].tolist() == [2, 2]


def test_choices_that_android_garbled_need_the_survey_json(bring, tmp_path):
    files = answers("a", "q1,Radio Button Question,Mood,[Low; Mid; mostly; High],2")
    items = {"pa": MOOD["pa"] | {"labels": {"Low": 1, "Mid, mostly": 2, "High": 3}}}
    with pytest.raises(PulseError, match=r"row 2: .* Name the study's survey JSON in `survey_json`"):
        bring("beiwe", files, items=items)
    question = {"question_id": "q1", "answers": [{"text": text} for text in items["pa"]["labels"]]}
    (tmp_path / "study.json").write_text(json.dumps({"surveys": [{"content": [question]}]}))
    assert bring("beiwe", files, items=items, survey_json="../study.json").study.surveys["pa"].tolist() == [3]


def test_answers_come_from_their_own_file_and_the_time_from_timings_where_it_can(bring):
    rows = [
        "q1,Slider Question,Mood,min = 1; max = 3,3",
        "q2,Slider Question,Worry,,4",
        'q3,Open Response Question,Your day,,"Fine" I said',
    ]
    files = answers("p", *rows, name="2022-06-06 12_05_00+00_00_3.csv")
    files |= answers(
        "p",
        "q1,Slider Question,Mood,,1",
        "q2,Slider Question,Worry,,NO_ANSWER_SELECTED",
        name="2022-06-06 18_00_00.csv",
    )
    timings = [(0, "Survey first rendered and displayed to user"), (20, "q1", "s1", 3), (300.4, "User hit submit")]
    files["p/survey_timings/s1/2022-06-06 12_00_00.csv"] = log("question id,survey id,answer", *timings)
    imported = bring("beiwe", files, items=MOOD | {"na": {"column": "worry", "range": [0, 9]}}, diary="Your day")
    surveys = imported.study.surveys.fillna({"na": -1})
    assert imported.times == ["2022-06-06 12:00:00", "2022-06-06 18:00:00"]
    assert surveys[["pa", "na", "diary"]].to_numpy().tolist() == [[3, 4, '"Fine" I said'], [1, -1, ""]]
    assert surveys["time_source"].str[:15].tolist() == ["survey_timings", "the file's name"]
