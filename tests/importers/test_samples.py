"""Real exports, and RAPIDS' own expected features. They belong to other projects, and are not kept here."""

import pandas as pd
import pytest

ZONE = "America/New_York"


def expected(exports, platform, sensor):
    rows = pd.read_csv(exports / f"aware_rapids/expected/{platform}/phone_{sensor}.csv")
    rows = rows[rows["local_segment_label"].isin(["daily", "morning"])]
    return rows.rename(columns=lambda name: name.rpartition("_")[2] if name.startswith("phone") else name)


def measured(imported, platform, row, stream):
    """Asked at the end of the segment's day, so that episodes still under way at its own end have been settled."""
    start = pd.Timestamp(row.local_segment_start_datetime)
    noon_after = start.normalize() + pd.Timedelta(hours=36)
    if row.local_segment_label == "daily":
        return imported.day(noon_after, stream, platform, days_ago=1).metrics
    timeline = imported.tools(noon_after, platform).call("get_behavioral_timeline", days_ago=1, segment_hours=6)
    return timeline.findings.segments[1].streams[stream].metrics


def test_unlocks_and_activity_minutes_match_rapids(bring, exports):
    imported, n = bring("aware", exports / "aware_rapids/input"), 0
    for platform in ("android", "ios"):
        for row in expected(exports, platform, "screen").itertuples():
            found, n = measured(imported, platform, row, "screen"), n + 1
            assert found["screen_unlocks"] == row.countepisodeunlock
            assert found["screen_minutes"] == pytest.approx(row.sumdurationunlock, abs=0.01)
        for row in expected(exports, platform, "activity_recognition").itertuples():
            found, n = measured(imported, platform, row, "motion"), n + 1
            kinds = [["stationary"], ["walking", "running", "cycling"], ["automotive"]]
            minutes = [sum(found.get(f"{kind}_minutes", 0) for kind in own) for own in kinds]
            assert minutes == pytest.approx([row.durationstationary, row.durationmobile, row.durationvehicle], abs=0.01)
    assert n == 20 + 24


def test_location_variance_matches_rapids(bring, exports):
    """Its latitudes run from -100 to 100, and no globe has those. Moving a whole day's fixes leaves the variance."""
    fixes = pd.read_csv(exports / "aware_rapids/input/phone_locations_raw.csv")
    day = pd.to_datetime(fixes["timestamp"], unit="ms", utc=True).dt.tz_convert(ZONE).dt.date
    fixes["double_latitude"] -= fixes.groupby(day)["double_latitude"].transform("mean").round() - 10
    imported, rows = (
        bring("aware", {"locations.csv": fixes.to_csv(index=False)}),
        expected(exports, "android", "locations"),
    )
    found = [measured(imported, "android", row, "gps")["location_variance"] for row in rows.itertuples()]
    assert found == pytest.approx(rows["loglocationvariance"].tolist(), abs=1e-4)
    assert len(found) == 8


def test_niimpys_files_need_only_a_name_for_their_phone(bring, exports):
    imported = bring("aware", exports / "aware_niimpy", device="p", platform="android")
    assert "screen: 5,278 rows read" in imported.report
    assert set(imported.study.sensing["social"]["participant_id"]) == set(
        pd.read_csv(exports / "aware_niimpy/multiuser_AwareCalls.csv")["user"]
    )


def test_beiwes_surveys_are_timed_by_their_opening(bring, exports):
    items = {"pa": {"column": "fe260986-c52d-4371-953b-4e7877d822c5", "range": [0, 10]}}
    imported = bring("beiwe", exports / "beiwe", items=items, diary="What is your program?")
    assert "2022-03-14 16:31:50" in imported.times
    assert set(imported.study.sensing["gps"]["participant_id"]) == {"idr8gqdh"}


def test_redcaps_identifiers_are_refused_and_its_unfinished_forms_skipped(bring, exports):
    mapping = {"preset": "redcap", "time": "prescreening_survey_timestamp", "times_are_in": "America/Chicago"}
    mapping |= {"dictionary": str((exports / "redcap/survey/dictionary.csv").resolve()), "takes": "2min"}
    mapping |= {"items": {"available": {"column": "has_diabetes", "binary": True}}}
    assert bring("table", exports / "redcap/survey/data.csv", **mapping).times == [
        "2018-03-06 21:50:43",
        "2018-03-06 21:51:15",
    ]
    with pytest.raises(ValueError, match="first_name is marked as an identifier"):
        bring("table", exports / "redcap/survey/data.csv", **mapping, diary="first_name")
