"""Invented exports of wearables and daily diaries. Each is read right, or is refused with what settles it."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from pulse_utils import PulseError
from pulse_utils.ethics import check_study
from pulse_utils.importers import import_study
from pulse_utils.measures.trust import refuse_doubtful_times
from pulse_utils.runs import decide
from pulse_utils.study import load_study, save_study
from pulse_utils.study.streams import duration
from pulse_utils.study.tables import build_study
from pulse_utils.tools import Past
from tests.importers.conftest import CASES

MOOD = {"participant": "id", "time": "at", "time_means": "opened", "items": {"pa": {"range": [1, 5]}}}
STEPS = {"participant": "id", "stream": "steps", "time": "at", "covers": "1h", "total": True, "values": {"n": "n"}}
DAILY = {"participant": "id", "stream": "day", "date": "date", "values": {"n": "n"}}
RUNS = {"participant": "id", "stream": "runs", "start": "start", "values": {"kcal": "kcal"}}


def csv(*lines, name="a.csv"):
    return {name: "\n".join([*lines, ""])}


def seen(imported, at, stream, participant="P01"):
    return imported.day(at, stream, participant).metrics


@pytest.mark.parametrize("mapping", ["finished-draft.yaml", "mapping-noon.yaml"])
def test_a_night_is_hidden_until_it_has_ended(case, mapping):
    with pytest.raises(PulseError, match=r"row \d: by bedtime_end, .* Set `known_at: bedtime_end`"):
        case("table", "night-dated-by-bedtime/nights.csv", mapping)
    imported = case("table", "night-dated-by-bedtime/nights.csv", mapping, known_at="bedtime_end")
    scores = [seen(imported, f"2024-05-07 {at}", "nights").get("nights_score") for at in ("00:30", "06:10", "06:11")]
    assert scores == [None, None, 44]


@pytest.mark.parametrize(
    ("lines", "mapping", "fix"),
    [
        (["id,date,n,wake", "p,2024-05-06,1,1715076600"], DAILY, "known_at: wake"),
        (["id,date,n,Up", "p,2024-05-16,1,05/17/2024 6:10 AM", "p,2024-05-17,1,--"], DAILY, "known_at: up"),
        (["id,date,n,end", 'p,2024-05-06,1,"May 7, 2024 6:10 AM"'], DAILY, "known_at: end"),
        (["id,date,n,end", "p,2024-05-06,1,5/7/2024 06:10"], DAILY, "date_order"),
        (["id,date,n,end_date,end_time", "p,2024-05-06,1,2024-05-07,06:10"], DAILY, "known_at: [end_date, end_time]"),
        (["id,date,n,wake", "p,2024-05-06,1,11:30"], DAILY | {"known_at": "08:00"}, "known_at: [date, wake]"),
        (["id,date,n,bedtime_start", "p,2024-05-06,1,2024-05-06 23:20"], DAILY, "start"),
        (["id,date,n,updated_at", "p,2024-05-06,1,2024-05-08 09:00"], DAILY, "known_at: updated_at"),
        (["id,date,n", "p,2024-05-06 14:00,1"], DAILY | {"known_at": "12:00"}, "known_at: date"),
        (["id,at,n,end", "p,2024-05-06 09:00,1,2024-05-06 12:00"], STEPS, "end: end"),
        (
            ["id,start,took,kcal,endDate", "p,2024-05-06 09:00,45,1,2024-05-06 09:45"],
            RUNS | {"duration": "took"},
            "end",
        ),
    ],
)
def test_no_row_is_visible_before_a_time_that_it_holds(bring, lines, mapping, fix):
    with pytest.raises(
        PulseError, match=f"(see this row too early|see this night before|cannot be told apart).*`{re.escape(fix)}"
    ):
        bring("table", csv(*lines), **mapping)


@pytest.mark.parametrize(
    ("lines", "mapping"),
    [
        (["id,date,n,exported,log", "p,2024-05-06,1,2024-08-01 09:00,1815076600"], DAILY),
        (["id,date,n,end,end_utc", "p,2024-05-06,1,2024-05-07 00:00,2024-05-07 03:59:59"], DAILY),
        (["id,date,n,bedtime_start,wake", "p,2024-05-06,1,2024-05-05 23:00,07:00"], DAILY),
        (["id,date,n,woke,created", "p,2024-05-06,1,2024-05-06 07:00,2024-05-09 07:00"], DAILY | {"known_at": "woke"}),
        (["id,at,n,end,creationDate", "p,2024-05-06 09:00,1,2024-05-06 10:00,2024-05-07 10:00"], STEPS),
    ],
)
def test_times_that_say_nothing_of_the_values_are_no_obstacle(bring, lines, mapping):
    assert "1 kept" in bring("table", csv(*lines), **mapping).report


def test_steps_that_are_yet_to_be_taken_in_the_west_are_not_seen(case):
    imported = case("table", "travel-west/export")
    assert "steps" not in imported.study.sensing
    assert "4 dropped (with a local time, on a day when the person's surveys show another zone)" in imported.report


@pytest.mark.parametrize("order", [1, -1])
def test_only_local_times_of_a_day_away_are_left_out_whichever_is_imported_first(bring, order):
    surveys = csv("id,at,pa", "p,2024-05-07T09:00-04:00,3", "p,2024-05-07T22:00-07:00,4", "q,2024-05-07T22:00-04:00,4")
    hours = ["06 23:00", "07 08:00", "07 10:00", "07 23:00", "08 00:00", "09 00:00"]
    imports = [
        (surveys, MOOD),
        (csv("id,at,n", "q,2024-05-07 23:00,7", *(f"p,2024-05-{at},{n}" for n, at in enumerate(hours))), STEPS),
        (csv("id,at,n", "p,2024-05-07T23:00Z,1"), STEPS | {"stream": "utc"}),
        (csv("id,date,n", "p,2024-05-06,1", "p,2024-05-07,2"), DAILY),
    ]
    folder = None
    for files, mapping in imports[::order] * 2:
        folder = (imported := bring("table", files, folder, **mapping)).folder
    # What the morning's survey saw stays, since nobody knew of the trip then.
    assert [imported.study.sensing[name]["n"].tolist() for name in ("steps", "utc", "day")] == [[0, 1, 5, 7], [1], [1]]


@pytest.mark.parametrize(
    ("exports", "is_a_trip"),
    [
        ([["p,05-07T13:00+00:00"]], False),
        ([["p,05-07T13:00+02:00"], ["q,05-06T13:00+02:00"]], False),
        ([["p,01-07T13:00-05:00"], ["p,05-07T13:00-05:00"]], False),
        ([["p,05-07T13:00-07:00"]], True),
        ([["p,05-07T13:00+00:00"], ["p,05-06T13:00-04:00"]], True),
        ([["p,05-06T13:00-04:00", "q,05-06T13:00-04:00"], ["p,05-07T13:00-07:00", "q,05-07T13:00-07:00"]], True),
    ],
)
def test_a_trip_is_told_from_a_servers_offset_by_all_the_exports_together(bring, exports, is_a_trip):
    folder = None
    for rows in exports:
        folder = bring("table", csv("id,at,pa", *(f"{row[:2]}2024-{row[2:]},3" for row in rows)), folder, **MOOD).folder
    assert (
        "steps" not in bring("table", csv("id,at,n", "p,2024-05-07 09:00,5"), folder, **STEPS).study.sensing
    ) == is_a_trip


def test_a_zone_that_is_corrected_is_no_trip_any_more(bring, tmp_path):
    folder = bring("table", csv("id,at,pa", "p,2024-05-07T13:00-07:00,3"), **MOOD).folder
    (tmp_path / "people.csv").write_text("participant_id,timezone\np,America/Los_Angeles\n")
    steps = bring("table", csv("id,at,n", "p,2024-05-07 09:00,5"), folder, **STEPS, participants="../people.csv")
    assert steps.rows("steps") == ["05-07 16:00,5"]


@pytest.mark.parametrize(("name", "unit"), [("minutes", "min"), ("milliseconds", "ms"), ("clock", None)])
def test_a_workout_lasts_as_long_as_its_unit_says(case, name, unit):
    source, mapping = f"duration-unit/{name}.csv", f"{name}.yaml"
    if unit:
        with pytest.raises(PulseError, match=r"row 2: .* Set `duration_unit`"):
            case("table", source, mapping)
    imported = case("table", source, mapping, duration_unit=unit)
    assert imported.rows("workout") == ["05-06 21:00,05-06 21:45,410", "05-07 21:30,05-07 22:00,280"]


@pytest.mark.parametrize(
    ("header", "length", "unit"),
    [
        *(
            (header, "45", "min")
            for header in ("Duration (min)", "durationMinutes", "TotalMinutesAsleep", "duration_m")
        ),
        ("durationMs", "2700000", "ms"),
        ("Hours", "0.75", "h"),
        ("time", "45:00", "min"),
        ("time", "0:45", "h"),
        *((header, "2700", None) for header in ("Duration (in seconds)", "length", "duration_s", "m")),
        ("Duration (min)", "0:45:00", None),
    ],
)
def test_a_header_that_names_another_unit_is_not_read_as_seconds(bring, header, length, unit):
    files, mapping = csv(f"id,start,{header},kcal", f"p,2024-05-06 17:00,{length},1"), RUNS | {"duration": header}
    if unit:
        with pytest.raises(PulseError, match="`duration_unit"):
            bring("table", files, **mapping)
    assert bring("table", files, **mapping, duration_unit=unit).rows("runs") == ["05-06 21:00,05-06 21:45,1"]


def test_surveys_that_took_hours_may_be_timed_in_milliseconds(bring):
    files = csv("id,at,took,pa", *(f"p,2024-05-0{day} 09:00,60000,3" for day in (1, 2, 3)))
    mapping = MOOD | {"time_means": None, "duration": "took"}
    with pytest.raises(PulseError, match=r"far too long. Set `duration_unit`"):
        bring("table", files, **mapping)
    assert bring("table", files, **mapping, duration_unit="ms").times[0] == "2024-05-01 12:59:00"


def test_heart_rates_of_episodes_are_averaged_and_never_added(case):
    with pytest.raises(PulseError, match=r"heart_rate in the stream pulse may be no amount.* `total: false`"):
        case("table", "episode-rates-added/pulse.csv", "finished-draft.yaml")
    with pytest.raises(PulseError, match="value in the stream pulse may be no amount"):
        case("table", "episode-rates-added/pulse.csv", "finished-draft.yaml", values={"value": "heart_rate"})
    imported = case("table", "episode-rates-added/pulse.csv", "mapping-total-false.yaml")
    assert [seen(imported, f"2024-05-06 {at}", "pulse") for at in ("09:30", "12:00")] == [
        {"pulse_heart_rate": 62},
        {"pulse_heart_rate": 66},
    ]


def test_episodes_written_by_hand_load_and_must_say_that_a_doubtful_value_adds_up():
    rows = pd.DataFrame({"participant_id": ["p"], "start": "2024-05-06 08:00", "end": "2024-05-06 09:00", "score": 1})

    def study(**said):
        settings = {"format": 1, "name": "a", "timezone": "UTC", "items": {}}
        settings["streams"] = {"games": {"shape": "episodes", "values": ["score"], **said}}
        return build_study(settings, rows[["participant_id"]], rows[:0].assign(time=""), {"games": rows})

    for said in ({}, {"total": False}):
        with pytest.raises(PulseError, match="`total: true`"):
            refuse_doubtful_times(study(**said))
    refuse_doubtful_times(study(total=True))
    assert study(total=True).digest == study().digest


@pytest.mark.parametrize(
    ("name", "cause", "keep", "steps"),
    [
        ("spans", "overlaps another", {"sourceName": "Phone"}, 1460),
        ("minutes", "differ", {"data source": "Watch"}, 215),
    ],
)
def test_a_walk_that_two_devices_counted_needs_one_of_them(case, name, cause, keep, steps):
    with pytest.raises(PulseError, match=f"{cause}.* `keep"):
        case("table", f"phone-and-watch/{name}.csv", f"{name}.yaml")
    imported = case("table", f"phone-and-watch/{name}.csv", f"{name}.yaml", keep=keep)
    assert seen(imported, "2024-05-06 12:00", "steps")["steps_steps"] == steps


def test_two_devices_are_noticed_in_two_files_and_at_different_seconds(bring):
    files = csv("id,at,n,Source", "p,2024-05-06 09:00:00,5,Watch", "p,2024-05-06 09:00:20,4,Phone")
    with pytest.raises(PulseError, match=r"'Phone', 'Watch' overlap in time.* `keep: \{source"):
        bring("table", files, **STEPS)
    files = csv("id,at,n", "p,2024-05-06 09:00,5", "p,2024-05-06 10:00,5", name="watch.csv")
    files |= csv("id,at,n", "p,2024-05-06 09:00,4", "p,2024-05-06 10:00,4", "p,2024-05-06 11:00,4", name="phone.csv")
    with pytest.raises(PulseError, match="two exports have different values for p on 2024-05-06 at 13:00 UTC"):
        bring("table", files, **STEPS)


def test_readings_of_one_time_are_averaged_and_episodes_may_touch(bring):
    files = csv("id,at,n", "p,2024-05-06 09:00,60", "p,2024-05-06 09:00,70", "p,2024-05-06 09:00,70")
    assert bring("table", files, **STEPS | {"total": False}).rows("steps") == ["05-06 13:00,65"]
    files = csv(
        "id,start,end,kcal", "p,2024-05-06 09:00,2024-05-06 09:10:05,1", "p,2024-05-06 09:10,2024-05-06 09:20,2"
    )
    assert len(bring("table", files, **RUNS, end="end").rows("runs")) == 2


def test_two_peoples_archives_are_never_one_person(case):
    with pytest.raises(PulseError, match=r"different folders give the same id, 'Sleep Score'.* `folder_level"):
        case("table", "nested-folders/export")
    with pytest.raises(PulseError, match="does not look like a person's id: 'Sleep Score'"):
        case("table", "nested-folders/export/P01")
    rows = case("table", "nested-folders/export", folder_level=4).study.sensing["night"]
    assert rows[["participant_id", "score"]].to_numpy().tolist() == [["P01", 81], ["P01", 78], ["P02", 52], ["P02", 49]]


@pytest.mark.parametrize(
    ("way", "names", "is_refused"),
    [
        ("folder", ["wave1/P01/a.csv", "wave2/P01/a.csv"], False),
        ("folder", ["2024-05-06/P01/a.csv", "2024-05-07/P01/a.csv"], False),
        ("folder", ["leeds/01/a.csv", "york/01/a.csv"], True),
        ("folder", ["P01/2024-05/a.csv", "P02/2024-05/a.csv"], True),
        ("folder", ["P01_export/Zones/a.csv", "P02_export/Zones/a.csv"], True),
        ("folder", ["export1/DI/a.csv", "export2/DI/a.csv"], True),
        ("folder", ["20240001/DI/a.csv", "20240002/DI/a.csv"], True),
        ("file", ["P01/a.csv", "P02/a.csv"], True),
        ("file", ["am/P01.csv", "pm/P01.csv", "pm/P02.csv"], False),
    ],
)
def test_one_person_may_have_a_folder_in_each_round(bring, way, names, is_refused):
    files = {name: f"date,n\n2024-05-0{day},1\n" for day, name in enumerate(names, start=1)}
    mapping = DAILY | {"participant": None, "participant_from": way}
    if is_refused:
        with pytest.raises(PulseError, match="different folders give the same id"):
            bring("table", files, **mapping)
    else:
        assert len(bring("table", files, **mapping).study.events_of("P01", "day")) == 2


def test_a_nap_does_not_replace_the_night(case):
    source = "nap-replaces-night/sleep.csv"
    with pytest.raises(PulseError, match=r"several rows for 1 of its dates.* `keep.* `same_date: revisions`"):
        case("table", source)
    night = seen(case("table", source, keep={"type": "long_sleep"}), "2024-05-06 18:00", "last_night")
    assert night == {"last_night_score": 82, "last_night_asleep_s": 27_000}
    for rule, score in {"first": 82, "revisions": 21}.items():
        assert (
            seen(case("table", source, same_date=rule), "2024-05-06 18:00", "last_night")["last_night_score"] == score
        )


def test_a_nap_in_a_later_export_does_not_either_and_a_time_of_updating_shows_revisions(bring):
    night, nap = (
        csv("id,date,n,woke,updated", f"p,2024-05-06,{n},{at},{at}") for n, at in [(8, 1715e6 + 1), (1, 1715e6 + 9)]
    )
    folder = bring("table", night, **DAILY, known_at="woke").folder
    with pytest.raises(PulseError, match="several rows"):
        bring("table", nap, folder, **DAILY, known_at="woke")
    assert len(bring("table", nap, folder, **DAILY, known_at="updated").rows("day")) == 2


@pytest.mark.parametrize("mapping", ["mapping.yaml", "mapping-first.yaml"])
def test_an_hour_that_comes_twice_is_left_out_and_counted(case, mapping):
    imported = case("table", "hour-twice/steps.csv", mapping)
    assert imported.rows("steps") == ["11-03 04:00,50", "11-03 07:00,30"]
    assert "2 dropped (2 at a time that a clock change skips or repeats)" in imported.report


def test_repeated_hour_holds_for_whoever_has_that_hour_once(bring):
    files = csv("id,at,n", *(f"p,2024-11-03 01:{at},1" for at in (10, 50, 20)), "q,2024-11-03 01:10,2")
    assert bring("table", files, **STEPS, repeated_hour="second").rows("steps") == ["11-03 06:10,2"]


def test_a_day_of_zeros_was_not_recorded(case):
    imported = case("table", "zero-is-not-worn/daily.csv")
    assert "5 kept, 1 dropped (1 that are all 0" in imported.report
    assert (
        "z =" not in imported.tools("2024-05-07 12:00", "P01").call("compare_to_baseline", metric="day_resting_hr").text
    )
    assert len(case("table", "zero-is-not-worn/daily.csv", values={"steps": "steps"}).rows("day")) == 5
    assert case("table", "zero-is-not-worn/daily.csv", zeros_are_real=True).rows("day")[-1] == "05-06 00:00,0,0"


def test_zeros_on_a_day_with_steps_are_real_but_for_a_heart_rate(bring):
    files = csv("id,date,steps,floors,active,resting_hr", "p,2024-05-06,300,0,0,0")
    mapping = DAILY | {"values": {name: name for name in ("floors", "active", "resting_hr")}}
    assert bring("table", files, **mapping).rows("day") == ["05-06 00:00,0,0,"]


def test_a_day_without_steps_is_unworn_whatever_is_estimated_and_a_day_without_calls_is_real(bring):
    for header, n_kept in [("steps,km,calories", 1), ("calls_in,calls_out,none", 2)]:
        files = csv(f"id,date,{header}", f"p,2024-05-06,0,0,{1700 * (n_kept == 1)}", "p,2024-05-07,1,1,1")
        assert (
            len(bring("table", files, **DAILY | {"values": {name: name for name in header.split(",")}}).rows("day"))
            == n_kept
        )


def test_episodes_of_different_kinds_may_go_on_together_and_metres_are_no_minutes(bring):
    files = csv("id,start,took,unit,app,kcal", "p,2024-05-06 09:00,3600,m,mail,100", "p,2024-05-06 09:00,3600,m,maps,4")
    mapping = RUNS | {"duration": "took", "label": "app"}
    imported = bring("table", files, bring("table", files, **mapping).folder, **mapping)
    assert imported.study.sensing["runs"]["kcal"].tolist() == [100, 4]


def test_javas_unix_times_have_lost_nothing_and_excels_have(case, bring):
    imported = case("table", "java-unix-time/esm.csv")
    assert imported.times == [f"2024-05-06 {hour}:00:00" for hour in (13, 16, 19)]
    assert imported.study.labels["responsive"].tolist() == [1, 1, 0]
    with pytest.raises(PulseError, match="a spreadsheet has rounded"):
        bring("table", csv("id,at,pa", "p,1.715E+09,3"), **MOOD)


def test_a_night_with_one_date_says_which_end_it_is_of(case):
    source = "one-date-two-clocks/sleep.csv"
    with pytest.raises(PulseError, match=r"row 2: .* crosses midnight.* `start: bedtime`.* `end: wake_time`"):
        case("table", source)
    assert case("table", source, start="Bedtime").rows("sleep") == [
        "05-06 02:45,05-06 10:30",
        "05-07 04:50,05-07 10:40",
    ]
    assert case("table", source, end="Wake Time").rows("sleep")[0] == "05-07 02:45,05-07 10:30"
    assert case("table", source, "mapping-known-at.yaml").rows("night")[0] == "05-06 00:00,05-06 10:30,80"
    for changes in ({}, {"start": "Bedtime"}, {"end": "Wake Time"}):
        assert "1 kept, 1 dropped" in case("table", "one-date-two-clocks/night-off.csv", **changes).report


def test_a_night_of_a_clock_change_keeps_both_its_clocks(bring):
    files = csv("id,date,bed,up", "p,2024-03-10,23:00,07:00")
    imported = bring("table", files, participant="id", stream="sleep", start="bed", end=["date", "up"])
    assert imported.rows("sleep") == ["03-10 04:00,03-10 11:00"]


def test_an_episode_that_had_not_ended_is_counted(case):
    imported = case("table", "episode-under-way/cycles.csv")
    assert imported.study.sensing["cycles"]["kcal"].tolist() == [2400, 2150]
    assert "2 kept, 1 dropped (1 with no end" in imported.report


def test_a_survey_with_only_a_date_is_known_from_the_end_of_that_day(bring):
    files, mapping = csv("id,at,pa", "p,2024-05-06,3", "p,2024-05-07,4"), MOOD | {"time_means": None}
    for text in (files["a.csv"], files["a.csv"].replace(",3", " 00:00:00,3").replace(",4", " 00:00:00,4")):
        with pytest.raises(PulseError, match=r"row 2: .* a date with no time.* `time_of_day"):
            bring("table", {"a.csv": text}, **MOOD)
        imported = bring("table", {"a.csv": text}, **mapping, time_of_day="20:30")
        assert imported.times == ["2024-05-07 00:30:00", "2024-05-08 00:30:00"]
    known = [len(Past(imported.study, "p", at).answers.time) for at in ("2024-05-06 23:59", "2024-05-07 00:01")]
    assert known == [0, 1]
    with pytest.raises(PulseError, match="has a time of its own"):
        bring("table", csv("id,at,pa", "p,2024-05-06 09:00,3"), **mapping, time_of_day="20:30")
    with pytest.raises(PulseError, match="twice"):
        bring("table", {"b.csv": files["a.csv"]}, imported.folder, **mapping, time_of_day="21:30")


def test_a_morning_and_an_evening_diary_of_one_date_stay_two(bring):
    folder = bring("table", csv("id,am,pa", "p,2024-05-06,3"), **MOOD | {"time": "am"}, time_of_day="8:00").folder
    both = bring(
        "table", csv("id,pm,pa", "p,2024-05-06,3", name="b.csv"), folder, **MOOD | {"time": "pm"}, time_of_day="20:00"
    )
    assert both.times == ["2024-05-06 12:00:00", "2024-05-07 00:00:00"]


CHANGES = ["09:00,STILL", "09:20,WALKING", "09:30,UNKNOWN", "09:40,still", "12:00,IN_VEHICLE"]
LOG = {"participant": "id", "stream": "motion", "start": "at", "until_next": "1h", "label": "type"}
LABELS = {"STILL": "stationary", "IN_VEHICLE": "automotive"}


@pytest.mark.parametrize(
    "unknown", [{"missing": "unknown"}, {"drop": {"type": "unknown"}}, {"labels": LABELS | {"UNKNOWN": ""}}]
)
def test_a_change_of_state_lasts_until_the_persons_next_row(bring, unknown):
    files = csv("id,at,type", "q,2024-05-06 09:10,RUNNING", *(f"p,2024-05-06 {row}" for row in reversed(CHANGES)))
    assert bring("table", files, **LOG | {"labels": LABELS} | unknown).rows("motion") == [
        *["05-06 13:00,05-06 13:20,stationary", "05-06 13:20,05-06 13:30,walking"],
        *["05-06 13:40,05-06 14:40,stationary", "05-06 16:00,05-06 17:00,automotive"],
        "05-06 13:10,05-06 14:10,running",
    ]
    with pytest.raises(PulseError, match=r"row 3: type is 'IN_VEHICLE'.* `labels`"):
        bring("table", files, **LOG)


def test_rows_that_mark_ends_end_an_episode_and_another_devices_do_not(bring):
    rows = ["09:00,walking,enter,a", "09:01,running,enter,b", "09:10,walking,exit,a", "09:10,running,enter,a"]
    files = csv("id,at,type,change,device", *(f"p,2024-05-06 {row}" for row in rows))
    with pytest.raises(PulseError, match="row 5: another state begins at this time too"):
        bring("table", files, **LOG)
    imported = bring("table", files, **LOG, keep={"change": "enter", "device": "a"})
    assert imported.rows("motion") == ["05-06 13:00,05-06 13:10,walking", "05-06 13:10,05-06 14:10,running"]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (MOOD | {"labels": {"a": 1}}, "labels is for a table of sensing"),
        (MOOD | {"range": [1, 2]}, "range is not a known name here. It belongs at another level"),
        (MOOD | {"duration_unit": "min"}, "duration_unit needs duration"),
        (MOOD | {"time_of_day": "late"}, "not a time of day"),
        (MOOD | {"time_of_day": "20:00", "takes": "5min"}, "Remove `takes`"),
        (MOOD | {"folder_level": 2}, "folder_level needs participant_from"),
        (LOG | {"end": "at"}, "A log of changes has `start` and `until_next`"),
        (LOG | {"until_next": "0s"}, "until_next"),
        (LOG | {"total": False}, "total: false averages"),
        (DAILY | {"labels": {"a": "b"}}, "labels needs label"),
        (DAILY | {"same_date": "first"}, "same_date needs a column as known_at"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(bring, mapping, message):
    with pytest.raises(PulseError, match=message):
        bring("table", csv("id,at,pa", "p,2024-05-06 09:00,3"), **mapping)


def test_ids_that_differ_in_case_are_two_people_only_if_they_are_listed(bring):
    upper, lower = csv("id,at,pa", "Ab,2024-05-06 09:00,3"), csv("id,at,pa", "ab,2024-05-07 09:00,3", name="b.csv")
    for files, folder in [(upper | lower, None), (lower, bring("table", upper, **MOOD).folder)]:
        with pytest.raises(PulseError, match="'Ab', 'ab' differ only in letter case"):
            bring("table", files, folder, **MOOD)
    for ids in ({"Ab": "Ab", "ab": "ab"}, {"Ab": "ab"}):
        people = bring("table", upper | lower, **MOOD, ids=ids).study.participants["participant_id"]
        assert set(people) == set(ids.values())


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("1,5h", 90),
        ("0,25 h", 15),
        (",5h", None),
        ("1h, 30min", 90),
        ("1h,30min", 90),
        ("1,500min", None),
        ("1 5h", None),
    ],
)
def test_a_comma_in_a_span_is_a_decimal_mark_or_is_refused(text, minutes):
    if minutes:
        assert duration(text) == pd.Timedelta(minutes=minutes)
    else:
        with pytest.raises(ValueError, match="not a length of time"):
            duration(text)


def test_impossible_rows_are_dropped_and_counted(bring):
    files = csv("id,start,end", "p,2024-05-06 09:00,2042-05-06 09:10", "p,2024-05-06 10:00,2024-05-06 10:10")
    screen = bring("table", files, participant="id", stream="screen", start="start", end="end")
    files = {"light.csv": "timestamp,device_id,double_light_lux\n1715000400000,p,1.797e308\n1715000460000,p,5\n"}
    light = bring("aware", files)
    assert (screen.rows("screen"), light.rows("light")) == (["05-06 14:00,05-06 14:10"], ["05-06 13:01,5"])
    assert all("1 dropped (with an impossible reading or length)" in one.report for one in (screen, light))


def test_impossible_rows_of_a_stored_study_reach_no_decision(cohort, tmp_path):
    save_study(cohort, folder := tmp_path / "study")
    screen, light = cohort.sensing["screen"].copy(), cohort.sensing["light"].copy()
    screen.loc[screen["end"].first_valid_index(), "end"] = pd.Timestamp("2042-01-01", tz="UTC")
    light.loc[np.arange(len(light)) % 50 == 0, "lux"] = 1.797e308
    for name, rows in {"screen": screen, "light": light}.items():
        rows.to_parquet(folder / f"sensing/{name}.parquet", index=False)
    assert load_study(folder).sensing["light"].equals(light)
    assert "screen: no model sees its 1 rows with an impossible" in check_study(folder, 1).text
    last = cohort.surveys["time"].max().normalize() + pd.Timedelta(hours=18)
    settings = {"output_dir": tmp_path / "out", "min_surveys": 1, "seed": 1, "opportunity": ["available"]}
    rows = decide(folder, (last + pd.Timedelta(days=60)).isoformat(), tmp_path / "log.csv", **settings)
    assert rows["reason"].str.startswith("stale_after").all()


def drafted(source, tmp_path, **options):
    if isinstance(source, dict):
        for name, content in source.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        source = tmp_path / name
    import_study("table", source, tmp_path / "study", **options)
    return yaml.safe_load(next(tmp_path.glob("study.*.yaml")).read_text("utf-8"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("draft-of-wearables/repeated", {"stream": "activities", "values": {"calories": "calories"}}),
        ("draft-of-wearables/json-cell", {"start": "from", "end": "to"}),
        ("draft-of-wearables/apple", {"start": "startdate", "total": "TODO", "values": {"value": "value"}}),
        ("night-dated-by-bedtime/nights.csv", {"date": "date", "known_at": "bedtime_end"}),
        ("one-date-two-clocks/sleep.csv", {"date": "date", "known_at": "TODO"}),
        ("episode-rates-added/pulse.csv", {"total": "TODO"}),
        ("duration-unit/minutes.csv", {"duration": "duration", "duration_unit": "TODO", "values": {"kcal": "kcal"}}),
        (csv("id,Date,pa", "p,2024-05-06,3"), {"time": "date", "time_of_day": "TODO"}),
        (
            csv("id,timestamp,Lat,Lng,speed,accuracy", "p,1715000400000,37.5,127.1,0,20"),
            {"stream": "gps", "values": {"latitude": "lat", "longitude": "lng", "accuracy_m": "accuracy"}},
        ),
        (
            csv("id,timestamp,transitionType", "p,1715000400000,EXIT_STILL", "p,1715000400000,ENTER_ON_BICYCLE"),
            {"stream": "motion", "until_next": "TODO", "labels": {"ENTER_ON_BICYCLE": "cycling", "EXIT_STILL": ""}},
        ),
        (
            csv("id,time,transition,activity", "p,1715000400000,EXIT,STILL", "p,1715000400000,ENTER,WALKING"),
            {"label": "activity", "keep": {"transition": ["enter"]}},
        ),
        (csv("id,date,time,lat,lon", "p,2024-05-06,09:00,37.5,127.1"), {"stream": "gps", "time": ["date", "time"]}),
        (csv("id,Date,Calories,Time", "p,2024-05-06 17:00,410,00:45:00"), {"start": "date", "duration": "time"}),
        (
            csv("id,start,end,kcal,start_lat,start_lng", "p,2024-05-06 17:00,2024-05-06 18:00,9,37.5,127.1"),
            {"end": "end", "values": {"kcal": "kcal"}},
        ),
        (
            csv("id,time,com.a.b.heart_rate.heart_rate,com.a.b.heart_rate.min", "p,2024-05-06 17:00,70,60"),
            {"values": {"heart_rate": "com.a.b.heart_rate.heart_rate", "min": "com.a.b.heart_rate.min"}},
        ),
        (csv("id,time,activity,calm,tired", "p,2024-05-06 09:00,walking,3,4"), {"time_means": "TODO"}),
    ],
)
def test_a_draft_sees_what_a_table_is(tmp_path, source, expected):
    draft = drafted(CASES / source if isinstance(source, str) else source, tmp_path)
    assert {name: draft.get(name) for name in expected} == expected


def test_a_draft_gives_each_stream_its_own_name(tmp_path):
    tables = drafted(CASES / "draft-of-wearables/dotted", tmp_path)["tables"]
    assert [table["stream"] for table in tables] == ["exercise", "steps"]


def test_a_draft_keeps_the_encoding_that_it_was_given(tmp_path):
    files = {"ema.csv": "id,time,pa,diary\np,2024-05-06 09:00,3,똠방각하 피곤해요\n".encode("cp949") + b"\x81\x41\n"}
    with pytest.raises(PulseError, match="add `--encoding"):
        drafted(files, tmp_path)
    assert drafted(files, tmp_path, encoding="cp949")["encoding"] == "cp949"
    with pytest.raises(PulseError, match="Write `encoding: cp949` in the mapping"):
        import_study("table", tmp_path / "ema.csv", tmp_path / "study", tmp_path / "study.ema.yaml", encoding="cp949")
