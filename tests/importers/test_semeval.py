"""The inputs here are invented, in the release's layout."""

import pytest

from pulse_utils import PulseError
from pulse_utils.importers import import_study
from pulse_utils.study import load_study

HEADER = "user_id,text_id,text,timestamp,valence,arousal\n"


def write(folder, valence="-2.0"):
    (folder / "TRAIN").mkdir(parents=True)
    (folder / "TRAIN/train_subtask1.csv").write_text(f'{HEADER}3,1,"Calm , Slow",2021-03-14 02:30:00,{valence},0.0\n')
    (folder / "test_labels_subtask1.csv").write_text(f"{HEADER}3,2,None,2021-03-15 12:00:00,2.0,1.0\n")
    return folder


def test_both_files_make_one_study_and_importing_again_changes_nothing(tmp_path):
    source = write(tmp_path / "release")
    import_study("semeval", source, tmp_path / "study")
    assert "0 are new, and 2 were there" in import_study("semeval", source, tmp_path / "study")
    study = load_study(tmp_path / "study")
    assert study.surveys[["diary", "pa", "arousal"]].to_numpy().tolist() == [["Calm , Slow", -2, 0], ["None", 2, 1]]
    assert study.surveys["time"].dt.strftime("%H:%M").tolist() == ["02:30", "12:00"]
    assert (len(study.participants), study.sensing) == (1, {})


def test_errors_name_the_releases_own_file(tmp_path):
    with pytest.raises(PulseError, match=r"train_subtask1\.csv, row 2: valence is 4, outside its range -2 to 2"):
        import_study("semeval", write(tmp_path / "release", valence="4"), tmp_path / "study")


def test_the_real_release_matches_an_independent_count(release, tmp_path):
    import_study("semeval", release("semeval"), tmp_path)
    labels = load_study(tmp_path).labels
    assert (len(labels), labels["participant_id"].nunique(), round(labels["pa_state"].mean(), 3)) == (4501, 182, 0.535)
