import io
from datetime import date, datetime, time

import pandas as pd
import pytest
from openpyxl import Workbook

from pulse_utils import PulseError
from pulse_utils.importers import import_study
from pulse_utils.study import load_study

WIDE = """\
Who,When,Happy,Sad,Free,Notes
007,2024-03-14 09:00,4,2,Yes,"Café, then ""rest""
and 🙂"
007,2024-03-14 20:00,-99,1,No,
7,2024-03-15 09:30,2.5,5,,Fine
"""
PLAIN = {"participant": "Who", "time": "When", "time_means": "opened"}
ITEMS = {
    "pa": {"columns": ["Happy", "Sad"], "reversed": ["Sad"], "range": [1, 5]},
    "available": {"column": "Free", "binary": True},
}
MAPPING = PLAIN | {"missing": [-99], "diary": "Notes", "items": ITEMS}
MOOD = {"items": {"pa": {"range": [1, 5]}}}


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_columns_are_reversed_and_summed_and_a_sum_with_a_gap_is_unanswered(bring):
    study = bring("table", {"a.csv": WIDE}, **MAPPING).study
    assert study.config.items["pa"].range == (2, 10)
    assert study.surveys.drop(columns="time").fillna(-1).to_numpy().tolist() == [
        ["007", 'Café, then "rest"\nand 🙂', 8, 1],
        ["007", "", -1, 0],
        ["7", "Fine", 3.5, -1],
    ]


def workbook(rows):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Wave 1"], [], *rows]:
        sheet.append(row)
    sheet["A4"].number_format = sheet["A5"].number_format = "000"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_long_tables_workbooks_and_other_spellings_give_the_same_study(bring):
    frame = pd.read_csv(io.StringIO(WIDE), dtype=str)
    long = frame.melt(["Who", "When"]).sample(frac=1, random_state=0).to_csv(index=False, sep="\t")
    european = frame.assign(
        When=["14.03.2024 09:00", "14.03.2024 20:00", "15.03.2024 09:30"],
        Happy=["4", "-99,0", "2,5"],
        Free=[" YES", "no ", ""],
    )
    rows = [
        [7, date(2024, 3, 14), time(9), 4, 2, True, frame["Notes"][0]],
        [7, datetime(2024, 3, 14), time(20), -99, 1, False],
        ["7", "2024-03-15", "9:30 AM", 2.5, 5, None, "Fine"],
    ]
    studies = [
        bring("table", {"a.csv": WIDE}, **MAPPING),
        bring("table", {"a.tsv": long.encode("utf-16")}, **MAPPING, long={"item": "variable", "answer": "value"}),
        bring(
            "table",
            {"a.csv": "\ufeffExport\r\n\r\n" + pd.concat([european] * 2)[::-1].to_csv(index=False, sep=";")},
            **MAPPING,
        ),
        bring(
            "table",
            {"a.xlsx": workbook([["WHO", "Day", "Clock", "happy ", "Sad", "Free", "Notes"], *rows])},
            **MAPPING | {"time": ["Day", "Clock"]},
        ),
    ]
    assert len({imported.study.digest for imported in studies}) == 1
    assert "6 rows read, 3 kept, 3 dropped (3 duplicates)" in studies[2].report


def test_a_survey_stored_twice_is_one_and_its_twin_is_never_history(bring):
    rows = "who,when,pa\np,2024-03-14 09:00:07,4\np,2024-03-14 09:00:50,4\np,2024-03-14 09:05:00,2\n"
    imported = bring("table", {"a.csv": rows}, **PLAIN, **MOOD)
    again = bring("table", {"a.csv": "who,when,pa\np,2024-03-14 09:00,4\n"}, imported.folder, **PLAIN, **MOOD)
    assert (imported.times, again.times) == (
        ["2024-03-14 13:00:07", "2024-03-14 13:05:00"],
        ["2024-03-14 13:00:00", "2024-03-14 13:05:00"],
    )


QUALTRICS = """\
StartDate,Status,IPAddress,ResponseId,pid,pa
Start Date,Response Type,IP Address,Response ID,"Your
code",Mood
"{""ImportId"":""startDate"",""timeZone"":""America/Denver""}","{""ImportId"":""status""}",{},{},{},{}
2020-07-01 09:00:00,IP Address,10.1.1.1,R_1,p,A lot
2020-07-01 10:00:00,Survey Preview,10.1.1.1,R_2,p,A lot
2020-07-02 09:00:00,IP Address,10.1.1.1,R_3,p,-99
"""
LABELLED = {"preset": "qualtrics", "participant": "pid", "items": {"pa": {"range": [1, 5], "labels": {"a lot": 5}}}}


def test_qualtrics_times_are_in_the_zone_of_its_header(bring):
    imported = bring("table", {"a.csv": QUALTRICS}, **LABELLED)
    assert (imported.times, imported.study.surveys["pa"].tolist()) == (["2020-07-01 15:00:00"], [5])
    assert "3 rows read, 1 kept, 2 dropped (1 for their status; 1 with no answer)" in imported.report


def test_qualtrics_older_files_do_not_name_their_zone(bring):
    legacy = "\ufeffV1,V2,V3,V4,pid,pa,\nResponseID,ResponseSet,Status,StartDate,Code,Mood,\n"
    legacy += "R_1,Default,0,2020-07-01 09:00:00,p,5,\n"
    with pytest.raises(PulseError, match="Set `times_are_in`"):
        bring("table", {"a.csv": legacy}, **LABELLED)
    assert bring("table", {"a.csv": legacy}, **LABELLED, times_are_in="Europe/Paris").times == ["2020-07-01 07:00:00"]


def test_redcap_needs_its_timestamps_and_skips_unfinished_forms(bring):
    rows = "study_id,redcap_repeat_instrument,age,ema_timestamp,pa\n"
    rows += "1,,61,,\n1,ema,,2024-03-14 09:00:00,4\n1,ema,,[not completed],2\n"
    mapping = {
        "preset": "redcap",
        "time": "ema_timestamp",
        "times_are_in": "UTC",
        "takes": "5min",
        "profile": ["age"],
    } | MOOD
    imported = bring("table", {"a.csv": rows}, **mapping)
    assert (imported.times, imported.study.profile("1")) == (["2024-03-14 08:55:00"], {"age": "61"})
    assert "3 rows read, 1 kept, 2 dropped (2 with no time" in imported.report
    with pytest.raises(PulseError, match="exportSurveyFields"):
        bring("table", {"a.csv": rows.replace("ema_timestamp", "other")}, **mapping)
    with pytest.raises(PulseError, match="row 3: age differs from an earlier row"):
        bring("table", {"a.csv": rows.replace("ema,,2024", "ema,62,2024")}, **mapping)


def test_mpath_times_are_the_wall_clocks_less_each_rows_offset(bring):
    rows = "\ufeffconnectionId;questionListName;timeStampStart;timeZoneOffset;pa_sliderNegPos;note_open\n"
    rows += '1;main;1713514602;7200;4;"""Work \\u00e9"""\n'
    rows += "1;main;1713600000;10800;2\n1;main;;7200\n1;intake;1713400000;7200;1\n"
    items = {"pa": {"column": "pa_sliderNegPos", "range": [1, 5]}}
    imported = bring(
        "table", {"a.csv": rows}, preset="mpath", keep={"questionListName": "main"}, diary="note_open", items=items
    )
    assert imported.times == ["2024-04-19 06:16:42", "2024-04-20 05:00:00"]
    assert imported.study.surveys["diary"].tolist() == ["Work é", ""]


def test_surveys_and_sensing_join_in_either_order_and_a_second_import_changes_nothing(bring, tmp_path):
    steps = {
        "table": ({"a.csv": WIDE}, MAPPING),
        "aware": (
            {"light.csv": "timestamp,device_id,double_light_lux\n1710417600123,d1,5\n1710417600123,d2,5\n"},
            {"ids": {"d1": "007", "d2": "07"}},
        ),
    }
    for order in (["table", "aware"], ["aware", "table"]):
        for kind in order:
            imported = bring(kind, steps[kind][0], tmp_path / order[0], **steps[kind][1])
    assert load_study(tmp_path / "table").digest == imported.study.digest
    assert "surveys and no sensing: '7'.\nUnmatched ids with sensing and no surveys: '07'" in imported.report
    before = contents(imported.folder)
    for kind, (files, mapping) in steps.items():
        bring(kind, files, imported.folder, **mapping)
    assert contents(imported.folder) == before


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (WIDE.replace(",4,", ",3,"), {}, "007 has two surveys at .* with different answers"),
        (WIDE + "7,2024-03-15 09:30,1,1,,\n", {}, "row 5: 7 has another row at this time"),
        (WIDE.replace(",4,", ",9,"), {}, "row 2: happy is 9, outside its range 1-5"),
        (WIDE.replace(",4,", ",Very,"), {}, "row 2: happy holds the unknown codes 'Very'. List each under `labels`"),
        (WIDE.replace("Happy", "Hapy"), {}, "there is no happy column. Rename hapy"),
        (WIDE.replace("2024-03-14 09:00", "686148300"), {}, "row 2: when is '686148300', .* outside the study"),
        (WIDE, {"items": {"pa": {"column": "Happy", "range": [1, 5]}}}, "pa has another scale"),
        (WIDE, {"timezone": "Europe/Paris"}, "timezone is Europe/Paris, but America/New_York"),
        (WIDE, {"times_are_in": "UTC"}, "imported with another `times_are_in`, so its surveys would be there twice"),
        (WIDE, {"mising": [1]}, "Did you mean missing"),
        (WIDE, {"time_means": None}, "lacks time_means"),
        (WIDE, {"keep": {"Free": "perhaps"}}, r"no row could be used(.|\n)*3 for their free: '', 'No', 'Yes'"),
    ],
)
def test_a_failed_import_says_why_and_leaves_the_study_as_it_was(bring, rows, changes, message):
    folder = bring("table", {"a.csv": WIDE}, **MAPPING).folder
    before = contents(folder)
    with pytest.raises(PulseError, match=message):
        bring("table", {"a.csv": rows}, folder, **{name: own for name, own in (MAPPING | changes).items() if own})
    assert contents(folder) == before


def test_a_hand_written_table_is_kept_when_an_import_replaces_it(bring, tmp_path):
    files = {
        "study.yaml": "format: 1\nname: mine\nitems: {pa: {range: [1, 5]}}\ntimezone: America/New_York\n",
        "participants.csv": "participant_id\np\n",
    }
    files["surveys.csv"] = "participant_id,time,pa,remark\np,2024-03-01 09:00,1,mine\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    imported = bring("table", {"a.csv": "who,when,pa\np,2024-03-14 09:00,4\n"}, tmp_path, **PLAIN, **MOOD)
    assert imported.study.surveys["pa"].tolist() == [1, 4]
    assert (tmp_path / "originals/surveys.csv").read_text() == files["surveys.csv"]
    assert (tmp_path / "participants.csv").read_text() == files["participants.csv"]


def test_with_no_mapping_a_draft_is_written_that_works_once_it_is_settled(tmp_path):
    (tmp_path / "ema.csv").write_text("My study\n" + WIDE.replace("Who,When", "Participant ID,Start time"), "utf-8")
    assert "Nothing was imported yet" in import_study("table", tmp_path / "ema.csv", tmp_path / "study")
    draft = tmp_path / "study.ema.yaml"
    with pytest.raises(PulseError, match="timezone, time_means, items still say TODO"):
        import_study("table", tmp_path / "ema.csv", tmp_path / "study", draft)
    text = draft.read_text().replace("zone: TODO", "zone: UTC").replace("means: TODO", "means: opened")
    draft.write_text(text.replace("[TODO, TODO]", "[1, 5]").replace("# missing", "missing").replace("# diary", "diary"))
    import_study("table", tmp_path / "ema.csv", tmp_path / "study", draft)
    assert load_study(tmp_path / "study").surveys[["sad", "diary"]].to_numpy().tolist()[2] == [5, "Fine"]


def test_only_listed_people_come_in_and_a_profile_can_be_narrowed(bring, tmp_path):
    (tmp_path / "people.csv").write_text("participant_id,device_id,age\n007,phone,61\n")
    imported = bring(
        "table", {"a.csv": WIDE, "empty.csv": ""}, **MAPPING, participants="../people.csv", profile=["age"]
    )
    assert "Unmatched ids, left out: '7'" in imported.report
    assert "Empty files, left out: 'empty.csv'" in imported.report
    assert bring("table", {"a.csv": WIDE}, imported.folder, **MAPPING, profile=[]).study.profile("007") == {}


def test_a_users_own_filter_adds_to_the_presets(bring):
    assert len(bring("table", {"a.csv": QUALTRICS}, **LABELLED, drop={"ResponseId": "R_3"}).times) == 1


def test_one_long_file_of_several_may_lack_an_item(bring):
    files = {
        f"{who}.csv": f"who,when,item,answer\n{who},2024-03-14 09:00,{row}\n"
        for who, row in [("a", "pa,3"), ("b", "note,Hi")]
    }
    imported = bring("table", files, **PLAIN, **MOOD, diary="note", long={"item": "item", "answer": "answer"})
    assert imported.study.surveys["diary"].tolist() == ["", "Hi"]


def test_a_guess_at_windows_1252_is_shown_and_another_encoding_can_be_named(bring):
    export = "Who,When,pa,Notes\n1,2024-03-14 09:00,4,{}\n"
    guessed = bring("table", {"a.csv": export.format("Café").encode("cp1252")}, **PLAIN, **MOOD, diary="Notes")
    assert (
        "a.csv was read as Windows-1252, with text such as 'Café'. If that is wrong, set `encoding`" in guessed.report
    )
    files = {"a.csv": export.format("疲れた").encode("cp932"), "b.csv": export.format("元気").replace("\n1,", "\n2,")}
    named = bring("table", files, **PLAIN, **MOOD, diary="Notes", encoding="cp932")
    assert named.study.surveys["diary"].tolist() == ["疲れた", "元気"]
    with pytest.raises(PulseError, match="encoding: 'japanese-ish' is not an encoding"):
        bring("table", files, **PLAIN, **MOOD, encoding="japanese-ish")


@pytest.mark.parametrize(
    ("delimiter", "answers", "settings", "read"),
    [
        (";", ["1,3", "2"], {}, [1.3, 2]),
        (",", ["1,3", "2,99"], {}, None),
        (",", ["1,3", "1,54"], {"decimal_mark": ","}, [1.3, 1.54]),
        (",", ["1,3", "2"], {"items": {"pa": {"range": [1, 5], "labels": {"1,3": 5}}}}, [5, 2]),
        (";", ["1,3", "2.5"], {}, None),
        (";", ["1,3", "2"], {"preset": "mpath", "offset_s": "Zero"}, None),
        ("\t", ["1,3", "2"], {}, None),
        (",", ["1, 2, 4", "2"], {}, None),
        (",", ["1,10", "2"], {}, None),
    ],
)
def test_a_comma_marks_decimals_only_where_something_shows_it(bring, delimiter, answers, settings, read):
    rows = pd.DataFrame({"Who": 1, "When": ["2024-03-14 09:00", "2024-03-15 09:00"], "pa": answers, "Zero": 0})
    files, mapping = {"a.csv": rows.to_csv(sep=delimiter, index=False)}, PLAIN | MOOD | settings
    if read:
        assert bring("table", files, **mapping).study.surveys["pa"].tolist() == read
    else:
        with pytest.raises(PulseError, match=r"row 2: pa is .* may be several choices"):
            bring("table", files, **mapping)


def test_an_answered_survey_needs_its_duration_and_a_missed_one_does_not(bring):
    export = "Who,When,Took,pa\n1,2024-03-14 09:00,60,4\n1,2024-03-15 09:00,,"
    mapping = {"participant": "Who", "time": "When", "duration": "Took", **MOOD}
    imported = bring("table", {"a.csv": export}, **mapping)
    assert imported.times == ["2024-03-14 12:59:00"]
    with pytest.raises(PulseError, match="row 3: took is empty"):
        bring("table", {"a.csv": export + "2"}, **mapping)
    submitted = bring("table", {"a.csv": export}, **PLAIN | {"time_means": "submitted"}, takes="1min", **MOOD)
    with pytest.raises(PulseError, match="it was imported with another `takes`"):
        bring("table", {"a.csv": export}, into=submitted.folder, **mapping, time_means="submitted")


def test_a_question_whose_name_ends_in_complete_ends_no_form(bring):
    export = "Who,When,co___1,tasks_complete,context_complete\n1,2024-03-14 09:00,0,0,2\n"
    items = {"available": {"column": "co___1", "binary": True}}
    assert bring("table", {"a.csv": export}, **PLAIN, items=items).study.surveys["available"].tolist() == [0]


def test_a_file_that_is_not_read_in_the_named_encoding_is_pointed_out(bring):
    export = "Who,When,pa,Notes\n1,2024-03-14 09:00,4,学习\n".encode("gbk")  # These bytes are valid UTF-8 too.
    assert "a.csv was read as utf-8" in bring("table", {"a.csv": export}, **PLAIN, **MOOD, encoding="gbk").report


def test_a_draft_keeps_the_studys_population_and_a_change_of_it_is_reported(bring, tmp_path):
    files = {"ema.csv": "id,time,sad\n007,2024-03-04 10:00,2\n"}
    mapping = {"participant": "id", "time": "time", "time_means": "opened", "items": {"sad": {"range": [1, 5]}}}
    first = bring("table", files, population="students", **mapping)
    (tmp_path / "ring.csv").write_text("id,day,readiness\n007,2024-03-04,80\n")
    import_study("table", tmp_path / "ring.csv", first.folder)
    draft = first.folder.with_name("study.ring.yaml")
    draft.write_text(draft.read_text().replace("zone: TODO", "zone: America/New_York"))
    import_study("table", tmp_path / "ring.csv", first.folder, draft)
    assert load_study(first.folder).config.population == "students"
    changed = bring("table", files, into=first.folder, population="pupils", **mapping)
    assert "population was 'students', and is now 'pupils'" in changed.report
