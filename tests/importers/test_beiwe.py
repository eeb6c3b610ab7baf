import gzip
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
    assert bring("beiwe", files, items=MOOD, radio_answers="positions").study.surveys["pa"].tolist() == [2, 2]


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
    assert imported.times == ["2022-06-06 12:00:00", "2022-06-06 17:55:00"]
    assert surveys["answered_at"].dt.strftime("%H:%M").tolist() == ["12:05", "18:00"]
    assert surveys[["pa", "na", "diary"]].to_numpy().tolist() == [[3, 4, '"Fine" I said'], [1, -1, ""]]
    assert surveys["time_source"].str[:15].tolist() == ["survey_timings", "the file's name"]


def radio(written, version=None, timed=None, options="[1; 2; 3; 4; 5]"):
    """A survey a day. `timed` has the labels that survey_timings holds, by day."""
    files = {}
    for day, answer in enumerate(written):
        name = f"2022-06-{6 + day:02} 12_05_00.csv"
        files |= answers("p", f"q1,Radio Button Question,Mood,{options},{answer}", name=name)
    for day, label in (timed or {}).items():
        rows = [(86_400 * day, "q1", "s1", label), (86_400 * day + 9, "User hit submit")]
        files[f"p/survey_timings/s1/{day}.csv"] = log("question id,survey id,answer", *rows)
    if version:
        files["p/identifiers/a.csv"] = log("device_os,beiwe_version", (-999, "Android", version))
    return files


@pytest.mark.parametrize(
    ("files", "chosen", "is_in_doubt"),
    [
        (radio([1, 2], "onnelaLabServer-3.10.1a"), [1, 2], False),
        (radio([1, 2], "commStatsCustomUrl-3.4.12b"), [2, 3], False),
        (radio([1, 2], "googlePlayStore-4.0"), [1, 2], False),
        (radio([1, 2, 2], "googlePlayStore-3.4.2", {0: 2, 1: 2}), [2, 2, 2], False),  # updated after a day
        (radio([1, 5, 2], "googlePlayStore-3.4.2"), [2, 5, 2], "positions"),  # updated, but when?
        (radio([1, 2], timed={0: 1}), [1, 2], False),
        (radio([2, 0]), [3, 1], False),
        (radio([2, 5]), [2, 5], "labels"),
        (radio([1, 2, 3, 4]), [1, 2, 3, 4], "labels"),
        (radio([1, 2]), [2, 3], "positions"),
        (radio([1], "googlePlayStore-3.5.0", {0: 4}), [1], False),  # The last change is missing from the timings.
        (radio([0], timed={0: 5}, options="[5; 4; 3; 2; 1]"), [5], False),
    ],
)
def test_every_sign_of_the_android_apps_version_is_used_and_doubt_is_refused(bring, files, chosen, is_in_doubt):
    mapping = {"items": {"pa": {"column": "q1", "range": [1, 5]}}}
    if is_in_doubt:
        with pytest.raises(PulseError, match=r"may be off by one.* identifiers.* `radio_answers"):
            bring("beiwe", files, **mapping)
        mapping["radio_answers"] = is_in_doubt
    assert bring("beiwe", files, **mapping).study.surveys["pa"].tolist() == chosen


def test_a_label_with_a_comma_needs_no_survey_json_from_a_new_app_or_with_timings(bring):
    items = {"pa": MOOD["pa"] | {"labels": {"Low": 1, "Mid, mostly": 2, "High": 3}}}
    files = radio([1, "Mid; mostly"], timed={0: "Mid; mostly"}, options="[Low; Mid; mostly; High]")
    assert bring("beiwe", files, items=items).study.surveys["pa"].tolist() == [2, 2]


@pytest.mark.parametrize(("again", "opened"), [([], "12:00:00"), ([(14_401, "q1", "s1", 2)], "16:00:00")])
def test_after_a_long_pause_a_survey_is_as_old_as_its_oldest_answer(bring, again, opened):
    rows = [(0, "q1", "s1", 3), (14_400, "q2", "s1", 1), *again, (14_409, "User hit submit")]
    files = answers("p", "q1,slider,Mood,,2", "q2,slider,Worry,,1", name="2022-06-06 16_00_09.csv")
    files["p/survey_timings/s1/a.csv"] = log("question id,survey id,answer", *rows)
    assert bring("beiwe", files, items=MOOD).times == [f"2022-06-06 {opened}"]


SENSORS = {
    "gps": ("latitude,longitude,altitude,accuracy", lambda _: (42.1, -71.1, 0, 5)),
    "accelerometer": ("accuracy,x,y,z", lambda _: ("unknown", 0, 0, 1.5)),
    "power_state": ("event,level", lambda row: (["Unlocked", "Locked"][row % 2], 0.5)),
    "calls": ("hashed phone number,call type,duration in seconds", lambda _: ("x", "Incoming Call", 2)),
    "texts": ("hashed phone number,sent vs received,message length,time sent", lambda _: ("x", "sent SMS", 9)),
}


@pytest.mark.parametrize("stream", SENSORS)
def test_damage_of_any_kind_in_any_stream_leaves_the_sound_rows_as_they_were(bring, stream):
    header, values = SENSORS[stream]
    sound = log(header, *((5 * row, *values(row)) for row in range(24)))
    first, *rows = sound.splitlines()
    stamp = rows[3].partition(",")[0]
    garbled = [f"{rows[3]},1,2,3", "\0\0x\xff," + rows[3].partition(",")[2], f"1e999,{rows[3].partition(',')[2]}", '"']
    if stream not in ("texts", "power_state"):
        garbled += [f"{stamp},x,4O.1,4O.1,4O.1", f'{stamp},"x']
    packed = pa.compress(sound.encode(), "zstd", asbytes=True)
    files = {
        "a.csv": "\n".join([first, *rows[:4], *garbled, *rows[4:], stamp[:10]]),
        "b.csv": first[:6],
        "c.csv.zst": packed[: len(packed) // 2],
        "d.csv.gz": gzip.compress(sound.encode())[:-30],
        "e.csv.zst": b"not compressed",
        "f.csv": bytes(99),
    }
    damaged = bring("beiwe", {f"p/{stream}/{name}": content for name, content in files.items()})
    assert damaged.study.digest == bring("beiwe", {f"p/{stream}/a.csv": sound}).study.digest
    assert [name for name in files if name in damaged.report] == list(files)[1:]
    assert "cut short or garbled" in damaged.report


def test_a_survey_file_that_was_cut_is_left_out_and_named(bring):
    files = answers("p", "q1,slider,Mood,,2") | {"p/survey_answers/s1/2022-06-07 12_00_00.csv": ANSWERS[:25]}
    imported = bring("beiwe", files | {"p/survey_timings/s1/a.csv": "timest"}, items=MOOD)
    assert (len(imported.times), imported.report.count("a file is left out")) == (1, 2)


def test_a_question_with_categories_is_imported_and_may_go_unanswered(bring):
    files = answers("p", "q1,slider,Mood,,2", "q2,radio_button,Where,[Home;Work],Work")
    files |= answers("p", "q1,slider,Mood,,3", name="2022-06-06 18_00_00.csv")
    place = {"column": "q2", "categories": ["home", "work"], "description": "where they are"}
    surveys = bring("beiwe", files, items=MOOD | {"place": place}).study.surveys
    assert surveys[["pa", "place"]].to_numpy().tolist() == [[2, "work"], [3, ""]]
