import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.study import load_study, save_study

FILES = {
    "study.yaml": """\
format: 1
name: mine
timezone: America/New_York
profile: [age]
items:
  pa: {range: [0, 30]}
  available: {binary: true}
streams:
  heart_rate: {shape: samples}
""",
    "participants.csv": "participant_id,platform,timezone,age\n007,iOS,,61\n7,android,Europe/Paris,\n",
    "surveys.csv": """\
participant_id,time,diary,pa,available
007,2024-03-04 09:00,"Café, then ""rest""
and sleep",12.5,Yes
007,2024-03-04T20:00:00Z,NA,,0
7,2024-03-04 09:00,,30,
""",
    "sensing/screen.csv": "participant_id,start,end\n007,2024-03-04 08:00,2024-03-04 08:10\n",
    "sensing/motion.csv": "participant_id,start,end,activity\n7,2024-03-04 08:00,2024-03-04 08:10,Walking\n",
    "sensing/heart_rate.csv": "participant_id,time,bpm\n7,2024-03-04 08:00,61\n",
}


def write(folder, changes=None, encoding="utf-8"):
    for name, content in (FILES | (changes or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(exist_ok=True, parents=True)
            (folder / name).write_bytes(content.encode(encoding))
    return folder


def test_a_hand_written_folder_loads_with_the_right_values(tmp_path):
    study = load_study(write(tmp_path))
    surveys = study.surveys
    assert surveys["participant_id"].tolist() == ["007", "007", "7"]
    assert surveys["time"].dt.strftime("%H:%M %Z").tolist() == ["14:00 UTC", "20:00 UTC", "08:00 UTC"]
    assert surveys["diary"].tolist() == ['Café, then "rest"\nand sleep', "NA", ""]
    assert surveys["pa"].fillna(-1).tolist() == [12.5, -1, 30]
    assert surveys["available"].fillna(-1).tolist() == [1, 0, -1]
    assert study.person("007") == {"platform": "ios", "timezone": "America/New_York", "age": "61"}
    assert study.config.streams["heart_rate"].values == ("bpm",)


def changed(name, old, new):
    assert old in FILES[name]
    return {name: FILES[name].replace(old, new, 1)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            changed("surveys.csv", ",30,", ",34,"),
            r"surveys.csv, row 4: pa is 34, outside its range 0-30\. Fix the value",
        ),
        (
            changed("surveys.csv", "\n7,2024-03-04 09:00,,30", "\n\n7,2024-03-04 09:00,,x"),
            "row 5: pa is 'x', not a number",
        ),
        (changed("surveys.csv", "Yes", "maybe"), "row 2: available is 'maybe'. Write 1/0"),
        (changed("surveys.csv", "\n7,", "\n07,"), "row 4: participant '07' is not in the participants table"),
        (changed("surveys.csv", "2024-03-04 09:00", "03/04/2024 09:00"), "row 2: time is .* Set `date_order`"),
        (changed("surveys.csv", "2024-03-04 09:00", "2024-03-04"), "row 2: time is .* not a date with a time"),
        (changed("surveys.csv", "2024-03-04 09:00", "2024-02-30 09:00"), "row 2: time is .* not a date with a time"),
        (changed("surveys.csv", "2024-03-04 09:00", "1970-01-20 09:00"), "row 2: time is in the year 1970"),
        (changed("surveys.csv", "2024-03-04 09:00", ""), "row 2: time is empty"),
        (changed("surveys.csv", "2024-03-04 09:00", "2024-11-03 01:30"), "row 2: .* skips or repeats .* Add its UTC"),
        (changed("surveys.csv", "2024-03-04 09:00", "2024-03-10 02:30"), "row 2: .* skips or repeats"),
        (changed("surveys.csv", "T20:00", "T14:00"), "row 3: participant 007 has an earlier row with this time"),
        (changed("surveys.csv", ",NA,", ",well, fine,"), "row 3: 6 values under 5 column names"),
        (changed("surveys.csv", ",NA,", ',"unclosed,'), "row 3: .* Close each quote"),
        (changed("surveys.csv", ",pa,", ",pa1,"), "header row: there is no pa column. Rename pa1"),
        (changed("surveys.csv", "diary", "dairy"), "header row: dairy looks like diary"),
        (changed("surveys.csv", "available", "PA"), "two columns are named pa"),
        (changed("surveys.csv", "participant_id", "who"), "row 1: there is no participant_id column"),
        ({"surveys.csv": None}, "there is no surveys.csv or surveys.parquet"),
        ({"surveys.csv": "participant_id,time,pa,available\n"}, "there are no surveys"),
        ({"surveys.parquet": ""}, "surveys.csv holds the same table"),
        ({"surveys.csv": None, "surveys.parquet": "text"}, "not a readable Parquet file"),
        (changed("participants.csv", "\n7,", "\n007,"), "participants.csv, row 3: participant 007 is listed twice"),
        (changed("participants.csv", "android", "androd"), "row 3: platform is 'androd'. Did you mean android"),
        (changed("participants.csv", "Europe/Paris", "Paris"), "row 3: timezone is 'Paris'. Use an IANA name"),
        (changed("participants.csv", ",age", ",years"), "no age column, which `profile`"),
        (changed("sensing/screen.csv", "08:10", "07:10"), "screen.csv, row 2: end is before start"),
        (changed("sensing/screen.csv", "2024-03-04 08:10", ""), "screen.csv, row 2: end is empty"),
        (changed("sensing/motion.csv", "Walking", "flying"), "motion.csv, row 2: activity is 'flying'. Choose from"),
        (changed("sensing/heart_rate.csv", ",61", ',"1,234"'), "row 2: bpm is 1,234, where ',' could mark"),
        ({"sensing/light.csv": "participant_id;time;lux\n7;2024-03-04 08:00;1.500\n"}, "lux is 1.500, where '.' could"),
        (changed("sensing/heart_rate.csv", "bpm", "latitude"), "would show latitude to a model"),
        ({"sensing/screens.csv": FILES["sensing/screen.csv"]}, "screens is not a stream. Did you mean screen"),
        ({"sensing/gps.xlsx": ""}, "gps.xlsx: a stream must be one .csv or .parquet file"),
        ({"study.yaml": None}, "there is no study.yaml here"),
        ({"study.yaml": ""}, "study.yaml: expected lines of"),
        (changed("study.yaml", "format: 1", "format: 2"), "reads format 1, not 2. Upgrade"),
        (changed("study.yaml", "profile:", "profil:"), "profil is not a known name. Did you mean profile"),
        (changed("study.yaml", "[age]", "[age"), r"study.yaml, line \d"),
        (changed("study.yaml", "[age]", "[participant_id]"), "participant_id may not be shown to a model"),
        (changed("study.yaml", "available:", "pa:"), "line 7: pa is given twice"),
        (changed("study.yaml", "available:", "hungry:"), "hungry is not one of the paper's items"),
        (changed("study.yaml", "[0, 30]", "[30, 0]"), "items.pa: the range must run from low to high"),
        (changed("study.yaml", "name: mine", "name: mine\nfeedback: [pa]"), "feedback: pa is not a binary target"),
        (changed("study.yaml", "timezone: America/New_York\n", ""), "row 2: this participant has no time zone"),
        (changed("study.yaml", "samples", "samples, silent_after: 48"), "48 is not a length of time"),
    ],
)
def test_a_bad_file_is_reported_with_its_place_cause_and_fix(tmp_path, changes, message):
    with pytest.raises(PulseError, match=message):
        load_study(write(tmp_path, changes))


def semicolons(text):
    return text.replace(",", ";").replace("Café;", "Café,").replace("12.5", "12,5")


@pytest.mark.parametrize(
    ("resave", "encoding"),
    [
        (str, "utf-8-sig"),
        (str, "utf-16"),
        (str, "cp1252"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8"),
        (semicolons, "utf-8"),
        (lambda text: "My study, wave 1\n\n" + text + ",,\n\n", "utf-8"),
        (lambda text: text.replace("participant_id,", " Participant ID ,"), "utf-8"),
        (lambda text: text + text.splitlines()[-1] + "\n", "utf-8"),
    ],
)
def test_files_as_people_save_them_give_the_same_study(tmp_path, resave, encoding):
    resaved = {name: resave(content) for name, content in FILES.items() if name.endswith(".csv")}
    assert load_study(write(tmp_path / "a", resaved, encoding)).digest == load_study(write(tmp_path / "b")).digest


def test_a_saved_study_loads_as_it_was(tmp_path, cohort):
    for name, study in {"mine": load_study(write(tmp_path / "csv")), "cohort": cohort}.items():
        save_study(study, tmp_path / name)
        loaded = load_study(tmp_path / name)
        pd.testing.assert_frame_equal(loaded.surveys, study.surveys)
        assert (loaded.config, loaded.digest) == (study.config, study.digest)


def test_saving_overwrites_nothing(tmp_path, cohort):
    save_study(load_study(write(tmp_path)), tmp_path)
    with pytest.raises(PulseError, match="already holds something else"):
        save_study(cohort, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"study.yaml", "participants.csv", "surveys.csv", "sensing"}


def test_any_change_to_the_data_changes_the_digest(tmp_path):
    edits = [None, changed("surveys.csv", "12.5", "12"), changed("sensing/screen.csv", "08:10", "08:11")]
    edits += [changed("participants.csv", "61", "62"), changed("study.yaml", "30", "31")]
    assert len({load_study(write(tmp_path / str(n), edit)).digest for n, edit in enumerate(edits)}) == len(edits)


def test_typed_text_in_a_keyboard_file_is_never_loaded(tmp_path):
    keyboard = "participant_id,start,end,characters,text\n7,2024-03-04 08:00,2024-03-04 08:01,6,secret\n"
    assert "text" not in load_study(write(tmp_path, {"sensing/keyboard.csv": keyboard})).sensing["keyboard"]


def test_a_setting_on_a_built_in_stream_survives_saving(tmp_path):
    save_study(
        load_study(write(tmp_path, changed("study.yaml", "streams:", "streams:\n  sleep: {silent_after: 2d}"))),
        tmp_path / "saved",
    )
    assert load_study(tmp_path / "saved").config.all_streams["sleep"].silent_after == pd.Timedelta(hours=48)


def test_a_survey_stored_twice_with_its_time_rounded_is_one(tmp_path):
    twice = {"surveys.csv": FILES["surveys.csv"] + "7,1709539229500,,30,\n"}
    assert load_study(write(tmp_path / "a", twice)).digest == load_study(write(tmp_path / "b")).digest
