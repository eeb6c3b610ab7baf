import pandas as pd
import pytest
from click.testing import CliRunner

from pulse_utils.cli import main
from pulse_utils.importers import import_study
from pulse_utils.runs import Experiment
from pulse_utils.study import load_study, save_study
from tests.support.studies import changed


@pytest.fixture
def forget(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_study(changed(cohort, sensing={"sleep": cohort.sensing["sleep"]}), "study")
    return lambda person, *more, answer="": CliRunner().invoke(
        main, ["forget", "study", "--participant", person, *more], input=answer
    )


def test_a_peers_rows_go_at_once_and_the_runs_that_used_them_on_confirmation(forget, cohort, tmp_path):
    experiment = Experiment("study", max_surveys=1, output_dir="results/mine")
    run, peer = experiment.run("callm", progress=False), experiment.split[0].training[0]
    other = Experiment(changed(cohort, {"name": "another"}), max_surveys=1).run("callm", progress=False)

    listed = forget(peer, answer="n\n").output
    assert f"{run.folder.resolve()}: a run that had them as a peer" in listed
    assert run.folder.exists()
    study = load_study("study")
    assert all(
        peer not in set(table["participant_id"])
        for table in (study.participants, study.surveys, study.sensing["sleep"])
    )
    assert len(study.surveys) == len(cohort.surveys) - len(cohort.surveys_of(peer))

    assert forget(peer, answer="y\n").exit_code == 0
    assert [path for path in (tmp_path / "results").rglob("*") if path.is_file()] == []
    assert other.folder.exists()


def test_hand_written_tables_keep_their_other_columns_and_an_import_does_not_bring_anyone_back(forget, tmp_path):
    people = pd.read_parquet("study/participants.parquet").assign(remark="a; b")
    (tmp_path / "study/participants.parquet").unlink()
    people.to_csv("study/participants.csv", sep=";", index=False)
    assert forget("P001").exit_code == 0
    assert load_study("study").participants["remark"].tolist() == ["a; b"] * 7

    (tmp_path / "light.csv").write_text(
        "timestamp,device_id,double_light_lux\n1710417600123,P001,5\n1710417600123,P002,5\n"
    )
    assert "1 of people who withdrew" in import_study("aware", "light.csv", "study")
    assert "P001" not in set(load_study("study").participants["participant_id"])


def test_an_unknown_id_changes_nothing(forget, tmp_path):
    before = load_study("study").digest
    assert "has no participant 'P01'" in forget("P01", "--yes").output
    assert (load_study("study").digest, (tmp_path / "study/withdrawn.txt").exists()) == (before, False)
