import gzip
import json

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.study.reading import sheets
from pulse_utils.tools import Past, Toolbox

MIDNIGHT = pd.Timestamp("2022-06-06", tz="America/New_York")
HOUR = 3600
HEADERS = {
    "screen": "screen_status",
    "plugin_google_activity_recognition": "activity_name",
    "plugin_ios_activity_recognition": "activities,label",
    "locations": "double_latitude,double_longitude,accuracy",
    "applications_foreground": "package_name,application_name",
    "keyboard": "package_name,before_text,current_text,is_password",
    "light": "double_light_lux",
    "calls": "call_type,call_duration,trace",
}


def export(device="p", **tables):
    """Each row is the seconds since midnight, and the table's own columns."""

    def line(seconds, *values):
        return ",".join(map(str, [round(1000 * (MIDNIGHT.timestamp() + seconds)), device, *values]))

    return {
        f"{device}/{name}.csv": "\n".join([f"timestamp,device_id,{HEADERS[name]}", *(line(*row) for row in rows), ""])
        for name, rows in tables.items()
    }


def at(hours):
    return MIDNIGHT + pd.Timedelta(hours=hours)


@pytest.mark.parametrize(
    ("platform", "rows"),
    [
        ("android", [(0, 3), (0.3, 1), (60, 0), (60.01, 2)]),
        ("android", [(-9, 1), (-8.99, 2), (-5, 3), (0, 3), (60, 0), (90, 1), (95, 0)]),
        ("ios", [(0, 3), (60, 2)]),
        ("ios", [(0, 3), (1, 1), (30, 0), (60, 2)]),
    ],
)
def test_each_platforms_events_make_one_minute_of_use(bring, platform, rows):
    metrics = bring("aware", export(screen=rows), platform=platform).day(at(9), "screen").metrics
    assert metrics == pytest.approx({"screen_minutes": 1, "screen_unlocks": 1}, abs=0.01)


def test_a_use_over_the_cap_is_under_way_until_then_and_in_neither_day_after(bring):
    rows = [(10 * HOUR, 3), (10 * HOUR + 60, 0), (20 * HOUR, 3), (28 * HOUR, 0), (32 * HOUR, 3), (32 * HOUR + 120, 0)]
    imported = bring("aware", export(screen=rows), platform="android")
    assert imported.day(at(21), "screen").metrics["screen_minutes"] == 61
    assert [imported.day(at(33), "screen", days_ago=ago).metrics["screen_minutes"] for ago in (1, 0)] == [1, 2]


def test_synonyms_count_as_one_activity_and_an_unknown_label_is_reported(bring):
    rows = [(0, "walking"), (120, "on_foot"), (240, "still"), (360, "skating")]
    imported = bring("aware", export(plugin_google_activity_recognition=rows))
    assert imported.day(at(1), "motion").metrics == {
        "stationary_minutes": 2,
        "walking_minutes": 4,
        "running_minutes": 0,
    }
    assert "Unknown codes: 'skating'" in imported.report


@pytest.mark.parametrize("labels", [r'"[\"stationary\",\"automotive\"]"', '"[""stationary"",""automotive""]"'])
def test_an_iphone_stopped_in_traffic_is_in_a_vehicle_and_supplements_are_dropped(bring, labels):
    imported = bring(
        "aware", export(plugin_ios_activity_recognition=[(0, labels, ""), (60, "[walking]", "supplement")])
    )
    assert imported.study.sensing["motion"]["activity"].tolist() == ["automotive"]
    assert imported.study.person("p")["platform"] == "ios"


def test_an_iphones_call_states_become_calls(bring):
    rows = [(0, 3, 0, "a"), (9, 4, 9, "a"), (60, 1, 0, "b"), (70, 4, 0, "b"), (99, 2, 0, "c"), (99, 1, 0, "c")]
    imported = bring("aware", export(calls=[*rows, (219, 4, 120, "c"), (500, 2, 0, "never ends")]), platform="ios")
    assert imported.day(at(0.01), "social").metrics.items() >= {"call_count": 1, "call_minutes": 0}.items()
    assert imported.day(at(9), "social").metrics.items() >= {"call_count": 2, "call_minutes": 2}.items()


def test_rows_that_rapids_converted_are_not_converted_again(bring):
    files = export(screen=[(100 * n + offset, code) for n in range(6) for offset, code in [(0, 3), (60, 0)]])
    with pytest.raises(PulseError, match="set `dialect: rapids`"):
        bring("aware", files, platform="ios")
    assert bring("aware", files, platform="ios", dialect="rapids").day(at(1), "screen").metrics["screen_minutes"] == 6
    with pytest.raises(PulseError, match="the platform of 'p' is not known"):
        bring("aware", files)


def test_one_person_has_two_phones_on_two_platforms(bring, tmp_path):
    files = export("old", screen=[(0, 3), (60, 0)]) | export("new", screen=[(HOUR, 3), (HOUR + 120, 2)])
    files |= export("stray", screen=[(0, 3)]) | {"aware_device.csv": "device_id,brand\nold,google\nnew,iPhone\n"}
    (tmp_path / "people.csv").write_text("participant_id,device_id,age,surname\n007,old; new,61,Zebra\n")
    imported = bring("aware", files, participants="../people.csv", profile=["age"])
    assert imported.day(at(2), "screen", "007").metrics["screen_minutes"] == 3
    assert imported.study.person("007") == {"age": "61", "platform": "android", "timezone": "America/New_York"}
    assert "Unmatched ids, left out: 'stray'" in imported.report


def test_typed_text_and_phone_numbers_are_never_stored(bring):
    keys = [
        (0, "sms", "", "[z]", 0),
        (1, "sms", "z", "[zebra ]", 0),
        (2, "sms", "zebra ", "[zebra]", 0),
        (9, "bank", "", "[hunter2]", 1),
    ]
    imported = bring("aware", export(keyboard=keys, calls=[(0, 1, 60, "5551234567")]), platform="android")
    assert imported.day(at(1), "keyboard").metrics["keyboard_characters"] == 6
    stored = "".join(pd.read_parquet(path).to_csv() for path in imported.folder.rglob("*.parquet")) + imported.report
    assert [word for word in ("zebra", "hunter2", "5551234567") if word in stored] == []


def test_an_app_lasts_until_the_next_or_until_the_screen_goes_off(bring, tmp_path):
    (tmp_path / "genres.csv").write_text("package_name,genre\na,Social\n")
    files = export(screen=[(0, 3), (180, 0)], applications_foreground=[(0, "a", "Feed"), (60, "b", "Caf\udce9\0")])
    files = {name: text.encode("utf-8", "surrogateescape") for name, text in files.items()}
    imported = bring("aware", files, platform="android", app_categories="../genres.csv")
    assert imported.day(at(9), "apps").metrics.items() >= {"apps_social_minutes": 1, "apps_unknown_minutes": 2}.items()
    assert imported.study.sensing["apps"]["app"].tolist() == ["Feed", "Caf\ufffd"]


def test_a_day_in_one_place_is_exactly_no_distance(bring):
    imported = bring("aware", export(locations=[(180 * n, 42.123456789, -71.1, 10) for n in range(480)]))
    assert imported.day(at(23.9), "gps").metrics["distance_km"] == 0


def test_time_between_two_fixes_at_home_is_shown_apart_from_what_was_observed(bring):
    fixes, light = [(hour * HOUR, 42.1, -71.1, 10) for hour in (0, 5)], [(600 * n, 1) for n in range(40)]
    imported = bring("aware", export(locations=fixes, light=light))
    found = imported.day(at(6), "gps")
    assert (found.metrics["home_minutes"], found.carried_minutes) == (120, 240)
    assert "no fix for 240 min (240 between fixes in one place)" in imported.tools(at(6)).call("get_daily_summary").text


def test_with_no_accurate_fix_location_is_unavailable_and_the_rest_goes_on(bring):
    imported = bring("aware", export(locations=[(0, 42.1, -71.1, 500), (60, 0, 0, 5)], light=[(0, 5)]))
    assert imported.day(at(1), "gps").status == "not_available"
    assert "Location is unavailable for p: no fix is valid and within 100 m" in imported.report


def test_a_time_from_another_epoch_is_outside_the_study(bring):
    files = export(light=[(0, 5), (-400 * 24 * HOUR, 5)])
    files["p/light.csv"] += "686148300,p,7\n"
    report = bring("aware", files, first_day="2022-01-01").report
    assert "light: 3 rows read, 1 kept, 2 dropped (2 with no time, or one outside the study)" in report


def random_tables(rng):
    """On a coarse grid with small steps off it, so that ties and every threshold are met."""

    def rows(n, *columns):
        seconds = 300 * rng.integers(0, 300, n // 4).repeat(4) + rng.choice([0, 0.03, 0.3, 4, 5, 60], n)
        return list(zip(seconds, *(rng.choice(own, n) for own in columns), strict=True))

    return {
        "screen": rows(200, [0, 1, 2, 3, 3]),
        "plugin_google_activity_recognition": rows(200, ["still", "on_foot", "walking", "unknown", "in_vehicle"]),
        "locations": rows(200, [42.1, 42.1, 42.11], [-71.1], [5, 50, 500]),
        "applications_foreground": [(*row, row[1]) for row in rows(40, ["a", "b"])],
        "keyboard": rows(80, ["a", "b"], ["", "x"], ["[x]", "[xyz]"], [0]),
        "calls": rows(80, [1, 2, 3, 4], [0, 600], ["a", "b"]),
    }


@pytest.mark.parametrize("platform", ["android", "ios"])
def test_an_export_cut_off_at_a_moment_gives_the_same_tool_output_there(bring, platform):
    rng = np.random.default_rng(len(platform))
    tables = random_tables(rng)
    whole = bring("aware", export(**tables), platform=platform).study
    for name in tables:
        cut = sorted(row[0] for row in tables[name])[int(len(tables[name]) * rng.uniform(0.5, 1))] + rng.choice(
            [0, 0.1]
        )
        earlier = {name: [row for row in rows if row[0] < cut] for name, rows in tables.items()}
        results = []
        for study in (whole, bring("aware", export(**earlier), platform=platform).study):
            past = Past(study, "p", MIDNIGHT + pd.Timedelta(milliseconds=round(1000 * cut)))
            toolbox = Toolbox(past)
            results.append([toolbox.call(tool, **arguments) for tool, arguments in toolbox.every_call()])
        assert results[0] == results[1]


def test_order_repeats_pieces_and_a_later_export_change_nothing(bring, monkeypatch):
    rng = np.random.default_rng(0)
    tables = random_tables(rng)
    expected = bring("aware", export(**tables), platform="android").study.digest

    first = bring(
        "aware",
        export(**{name: [row for row in rows if row[0] < 12 * HOUR] for name, rows in tables.items()}),
        platform="android",
    )
    assert bring("aware", export(**tables), first.folder, platform="android").study.digest == expected

    monkeypatch.setattr(sheets, "ROWS_AT_ONCE", 150)
    doubled = {name: [rows[n] for n in rng.permutation(2 * len(rows)) % len(rows)] for name, rows in tables.items()}
    again = bring("aware", export(**doubled), platform="android")
    assert again.study.digest == expected
    assert f"{400 - len(set(tables['screen']))} duplicates" in again.report


def test_each_dialect_gives_the_same_study(bring):
    seconds = MIDNIGHT.timestamp()
    micro = [
        json.dumps({"timestamp": 1000 * (seconds + after), "screen_status": code})
        for after, code in [(0.5, 3), (60, 0)]
    ]
    resaved = f"Timestamp;Device ID;Screen Status\r\n{seconds:.0f}500,0;p;3,0\r\n{seconds + 60:.0f}000;p;0"
    dialects = [
        export(screen=[(0.5, 3), (60, 0)]),
        {
            "AwareScreen.csv.gz": gzip.compress(
                f"user,device,time,screen_status\np,x,{seconds + 0.5},3\np,x,{seconds + 60},0".encode()
            )
        },
        {"screen.csv": pd.DataFrame({"device_id": "p", "data": micro}).to_csv(index=False)},
        {"phone_screen_raw.csv": resaved.encode("utf-16")},
    ]
    assert len({bring("aware", files, platform="android").study.digest for files in dialects}) == 1


def test_a_wrong_platform_is_not_silent(bring):
    files = export(screen=[(0, 3), (60, 2)])
    assert "WARNING: almost no unlock of 'p' ends" in bring("aware", files, platform="android").report
    with pytest.raises(PulseError, match="p is given as android, but its tables show ios"):
        bring("aware", files | {"aware_device.csv": "device_id,brand\np,iPhone\n"}, platforms={"p": "android"})


def test_a_damaged_row_is_dropped_and_a_table_that_is_all_wrong_is_refused(bring):
    rows = [(0, "[walking]", ""), (60, '"[""running""]"', "")]
    sound = export(light=[(0, 5), (60, 6)], plugin_ios_activity_recognition=rows)
    tails = ["\n1654488120000,p,7,8\n1654488180000,p,x7\n16544", '\n1654488120000,p,"[""auto']
    damaged = bring("aware", {name: text + tail for (name, text), tail in zip(sound.items(), tails, strict=True)})
    assert damaged.study.digest == bring("aware", sound).study.digest
    assert "light: 5 rows read, 2 kept, 3 dropped (3 cut short or garbled)" in damaged.report
    with pytest.raises(PulseError, match="row 2: double_light_lux is 'dim', not a number"):
        bring("aware", export(light=[(0, "dim"), (60, "bright")]))
