"""Small invented exports, each modelled on a fault that someone met in a real one."""

import shutil
import zipfile

import pandas as pd
import pytest
import yaml

from pulse_utils import PulseError
from pulse_utils.ethics import check_study
from pulse_utils.importers import import_study
from pulse_utils.study import load_study
from pulse_utils.tools import Past, Toolbox
from tests.importers.conftest import CASES


def answers(imported, item="pa"):
    return imported.study.surveys[item].fillna(-1).tolist()


def test_old_and_new_android_apps_give_the_same_answers(case):
    imported = case("beiwe", "beiwe-radio-label/download")
    assert answers(imported) == [1, 2, 3, 4] * 2
    assert "WARNING" not in imported.report


@pytest.mark.parametrize("damage", ["extra-value", "cut-row", "cut-file"])
def test_damage_costs_only_the_damaged_row_or_file(case, damage):
    imported = case("beiwe", f"beiwe-damaged-row/{damage}")
    fixes = imported.study.sensing["gps"]
    assert fixes["time"].dt.strftime("%H:%M").tolist() == ["13:00", "13:10", "13:20"]
    assert set(fixes["longitude"]) == {-77.0034}
    assert ("14_00_00+00_00.csv" if damage == "cut-file" else "4 rows read, 3 kept, 1 dropped") in imported.report


@pytest.mark.parametrize(("folder", "opened"), [("resumed", "13:00:00"), ("mixed", "13:30:00")])
def test_a_beiwe_survey_is_timed_from_its_own_opening(case, folder, opened):
    assert case("beiwe", f"beiwe-timings-mixed/{folder}").times == [f"2024-05-06 {opened}"]


def test_notifications_are_not_app_use(case):
    imported = case("aware", "notifications-as-app-use/export")
    assert list(imported.study.sensing) == ["screen"]
    assert imported.day("2024-05-06 20:00Z", "screen", "u1").metrics["screen_minutes"] == 2
    assert "Not read: 'AwareApplicationNotifications.csv'" in imported.report


def test_visits_are_not_fixes(case):
    imported = case("aware", "aware-ios-visits/export")
    assert len(imported.study.sensing["gps"]) == 4
    assert imported.day("2024-05-06 13:35Z", "gps", "phone1").metrics["distance_km"] == 0
    assert "Not read: 'ios_location_visit.csv'" in imported.report


def test_a_shared_phone_leaves_everyone_their_own_platform(case):
    people = case("aware", "aware-shared-device/export").study.participants
    assert people["platform"].tolist() == ["android", "android", "ios"]


def test_supplements_count_once_the_next_change_is_known_and_not_before(case, bring):
    whole = case("aware", "aware-ios-supplement/export")
    assert whole.day("2024-05-06 13:45Z", "motion", "phone1").metrics["automotive_minutes"] == 40
    name = "plugin_ios_activity_recognition.csv"
    header, first, *_ = (CASES / "aware-ios-supplement/export" / name).read_text().splitlines()
    so_far = bring("aware", {name: f"{header}\n{first}\n"})
    for at in ("13:02", "13:04", "13:06", "13:39:30", "13:40"):
        for tool, arguments in [("get_daily_summary", {}), ("query_raw_events", {"modality": "motion"})]:
            seen, expected = (
                one.tools(f"2024-05-06 {at}Z", "phone1").call(tool, **arguments) for one in (whole, so_far)
            )
            assert seen == expected


@pytest.mark.parametrize("mapping", ["mapping.yaml", "mapping-point.yaml"])
def test_two_ticked_boxes_are_not_a_decimal(case, mapping):
    with pytest.raises(PulseError, match=r"row 5: q2 is '1,3'.* several choices"):
        case("table", "multi-select-as-decimal/export.csv", mapping)
    assert answers(case("table", "multi-select-as-decimal/export.csv", decimal_mark=","), "company") == [2, 1.3, 4]


def test_the_boxes_of_a_form_that_nobody_opened_are_unanswered(case):
    assert answers(case("table", "redcap-blank-checkbox/data.csv"), "with_family") == [1, 0, -1]


def test_qualtrics_z_is_utc_and_a_setting_that_contradicts_it_is_pointed_out(case):
    assert case("table", "qualtrics-zone-z/export.csv").times == ["2024-05-06 13:00:00", "2024-05-07 01:30:00"]
    report = case("table", "qualtrics-zone-z/export.csv", "mapping-denver.yaml").report
    assert "WARNING: export.csv says that its times are in UTC, but `times_are_in` is America/Denver" in report
    assert "WARNING" not in case("table", "qualtrics-zone-z/export.csv", times_are_in="Etc/UTC").report


@pytest.mark.parametrize("offset", ["-05:00", "-0500", "UTC-05:00"])
def test_qualtrics_may_name_an_offset(bring, offset):
    export = (CASES / "qualtrics-zone-z/export.csv").read_text().replace('""Z""', f'""{offset}""')
    mapping = yaml.safe_load((CASES / "qualtrics-zone-z/mapping.yaml").read_text())
    assert bring("table", {"a.csv": export}, **mapping).times == ["2024-05-06 18:00:00", "2024-05-07 06:30:00"]


@pytest.mark.parametrize("way", ["folder", "file"])
def test_the_id_may_be_in_a_name(case, bring, tmp_path, way):
    source, mapping = f"id-not-in-a-column/by-{way}", f"mapping-{way}.yaml"
    imported = case("table", source, mapping)
    assert imported.study.surveys[["participant_id", "pa"]].to_numpy().tolist() == [
        ["P01", 4],
        ["P01", 2],
        ["P02", 1],
        ["P02", 5],
    ]
    assert set(case("table", source, mapping, ids={"P02": "bo"}).study.surveys["participant_id"]) == {"bo"}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in (CASES / source).rglob("*.csv"):
            archive.write(path, path.relative_to(CASES / source))
    settings = yaml.safe_load((CASES / "id-not-in-a-column" / mapping).read_text())
    assert bring("table", tmp_path / "a.zip", **settings).study.digest == imported.study.digest
    with pytest.raises(PulseError, match="participant and participant_from are both set"):
        case("table", source, mapping, participant="Started")


@pytest.mark.parametrize("name", [None, "export.csv", "export.xlsx"])
@pytest.mark.parametrize("mapping", [None, CASES / "not-a-table/mapping.yaml"])
@pytest.mark.parametrize(("file", "kind"), [("export.xml", "XML"), ("steps-2024-05-06.json", "JSON")])
def test_what_is_not_a_table_is_refused_whatever_it_is_called(tmp_path, file, kind, mapping, name):
    source = shutil.copy(CASES / "not-a-table" / file, tmp_path / (name or file))
    for given in (source, tmp_path):
        with pytest.raises(PulseError, match=f"{source.name}: this is {kind}.*, and not a table"):
            import_study("table", given, tmp_path / "study", mapping)
    assert list(tmp_path.iterdir()) == [source]


def test_each_survey_may_have_its_own_duration(case):
    imported = case("table", "survey-duration-column/export.csv")
    assert imported.times == ["2024-05-06 13:20:00", "2024-05-06 19:00:15", "2024-05-07 03:30:00"]
    assert "Set `takes`" not in imported.report
    for clash in ({"takes": "5min"}, {"time_means": "opened"}):
        with pytest.raises(PulseError, match="with duration, time is when a survey ended"):
            case("table", "survey-duration-column/export.csv", **clash)


def test_a_draft_lists_labels_as_the_import_reads_them(case, tmp_path):
    import_study("table", CASES / "mpath-draft-labels/export.csv", tmp_path / "mine")
    assert 'labels: {"High": TODO, "Low": TODO}' in (tmp_path / "mine.export.yaml").read_text()
    assert answers(case("table", "mpath-draft-labels/export.csv", "finished-draft.yaml"), "energy") == [0, 1, 1, 0]


def test_a_header_may_be_split_over_rows(case, bring, tmp_path):
    source = CASES / "expiwell-split-header/export.csv"
    imported = case("table", "expiwell-split-header/export.csv")
    assert imported.times == ["2024-05-16 13:00:00", "2024-05-16 19:00:00"]
    assert (answers(imported), answers(imported, "na")) == ([4, 2], [1, 3])

    import_study("table", source, tmp_path / "mine")
    draft = (tmp_path / "mine.export.yaml").read_text()
    assert "participant: participant_id" in draft
    assert "column: question_2" in draft

    pd.read_csv(source, header=None).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    mapping = yaml.safe_load(source.with_name("mapping.yaml").read_text())
    assert bring("table", tmp_path / "a.xlsx", **mapping).study.digest == imported.study.digest


def test_a_stray_fix_is_no_trip_and_a_real_trip_stays():
    study = load_study(CASES / "gps-stray-fix/study")
    still, driver = (Toolbox(Past(study, person, "2024-05-06T12:00")) for person in ("P01", "P02"))
    assert still.call("query_sensing", modality="gps").findings.total.metrics["distance_km"] == 0
    assert len(still.call("query_raw_events", modality="gps").findings.events) == 1
    assert round(driver.call("query_sensing", modality="gps").findings.total.metrics["distance_km"]) == 40


def test_rows_in_a_skipped_hour_are_left_out_and_counted(tmp_path):
    folder = shutil.copytree(CASES / "wearable-skipped-hour/study", tmp_path / "study")
    rows = load_study(folder).sensing["heart_rate"]
    assert rows["bpm"].tolist() == [58, 56, 60, 62]
    assert rows["time"].dt.strftime("%H:%M").tolist() == ["06:00", "06:30", "07:00", "07:30"]
    assert "heart_rate.csv: 2 rows are left out, since a clock change skips" in check_study(folder).text

    naps = ["00:00,2024-03-10 00:30", "01:30,2024-03-10 02:10", "02:30,2024-03-10 03:30"]
    (folder / "sensing/sleep.csv").write_text(
        "participant_id,start,end\n" + "".join(f"P01,2024-03-10 {nap}\n" for nap in naps)
    )
    assert len(load_study(folder).sensing["sleep"]) == 1
    (folder / "surveys.csv").write_text("participant_id,time,pa\nP01,2024-03-10 02:30,3\n")
    with pytest.raises(PulseError, match=r"surveys\.csv, row 2: .* a clock change skips"):
        load_study(folder)


def test_a_renamed_stream_is_pointed_out(tmp_path, cohort):
    folder = shutil.copytree(CASES / "renamed-stream/study", tmp_path / "study")
    warning = "screen_state ends on 2024-05-09 and device_state begins on 2024-05-10, with the same columns"
    assert warning in check_study(folder).text

    old, new = folder / "sensing/screen_state.csv", folder / "sensing/device_state.csv"
    old.write_text(old.read_text() + new.read_text())
    new.unlink()
    tools = Toolbox(Past(load_study(folder), "P01", "2024-05-10T12:00"))
    found = tools.call("compare_to_baseline", metric="screen_state_minutes").findings
    assert (found.value, found.z) == (40, 0)
    assert "same columns" not in check_study(folder).text + check_study(cohort, 1).text
