"""A folder that PULSE makes for personal data stays out of git."""

import subprocess
from pathlib import Path

import pytest

from pulse_utils.ethics import forget
from pulse_utils.importers import import_study
from pulse_utils.runs import Experiment, decide, predict
from pulse_utils.study import save_study
from tests.support.notebooks import execute


@pytest.fixture
def unignored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "--quiet"], check=True)
    return lambda: subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True).split()


def test_a_study_that_is_saved_or_imported(unignored, lean):
    save_study(lean, "saved")
    Path("a.csv").write_text("id,time,pa\nA,2024-03-04 10:00,3\n")
    Path("a.yaml").write_text(
        "{timezone: UTC, participant: id, time: time, time_means: opened, items: {pa: {range: [1, 5]}}}"
    )
    import_study("table", "a.csv", "imported", "a.yaml")
    assert unignored() == ["a.csv", "a.yaml"]
    assert ".gitignore" not in forget("saved", "P001")


@pytest.mark.filterwarnings("ignore:Without peer_study")
def test_an_output_folder_whatever_writes_it_first(unignored, lean, server):
    few, at = lean.of(["P001", "P002"]), lean.surveys_of("P001")["time"].iloc[1]
    Experiment(few, output_dir="run", max_surveys=1, **server.settings).run("callm", progress=False)
    Experiment(few, output_dir="dry", **server.settings).dry_run("callm")
    predict(few, "P001", at, output_dir="cached")
    decide(few, at, "log.csv", output_dir="trial", **server.settings)
    execute("01", study=few, output_dir="audit")
    assert all(len(list(Path(name).iterdir())) > 1 for name in ("run", "dry", "cached", "trial", "audit"))
    assert [name for name in unignored() if "log.csv" not in name] == []


def test_a_folder_with_the_users_own_files_is_left_to_them(unignored, lean, server):
    Path("notes.txt").write_text("Mine.")
    Experiment(lean, output_dir=".", **server.settings).dry_run("callm")
    assert "notes.txt" in unignored()
