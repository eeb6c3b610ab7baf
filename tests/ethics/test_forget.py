import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
from click.testing import CliRunner

from pulse_utils import ethics, importers
from pulse_utils.cli import main
from pulse_utils.ethics.traces import Traces
from pulse_utils.files import append_line, file_digest
from pulse_utils.importers import import_study
from pulse_utils.notebook import as_text, save
from pulse_utils.runs import Experiment
from pulse_utils.runs.folder import RunWriter
from pulse_utils.study import load_study, save_study
from tests.support.studies import changed

LEFT = {".gitignore", ".study.json"}


@pytest.fixture
def forget(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_study(changed(cohort, sensing={"sleep": cohort.sensing["sleep"]}), "study")
    return lambda person, *more, answer="": CliRunner().invoke(
        main, ["forget", "study", "--participant", person, *more], input=answer
    )


def test_a_peers_rows_go_at_once_and_the_runs_that_used_them_on_confirmation(forget, cohort, tmp_path):
    experiment = Experiment("study", n_evaluated=2, max_surveys=1, output_dir="results/mine")
    run, peer = experiment.run("callm", progress=False), experiment.split[0].training[0]
    other = Experiment(changed(cohort, {"name": "another"}), n_evaluated=2, max_surveys=1).run("callm", progress=False)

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
    assert files_in("results") == {"mine/.gitignore", "mine/.study.json"}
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


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def write(name, text="My own notes."):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")


def results(study="study", output_dir="out", **parameters):
    """A run, a cache, a dry run, baselines, a table and a figure."""
    experiment = Experiment(study, n_evaluated=2, max_surveys=3, output_dir=output_dir, **parameters)
    experiment.save_baselines(experiment.run("callm", progress=False).predictions())
    experiment.dry_run("callm")
    save(experiment, "scoreboard", pd.DataFrame({"ba": [0.5]}))
    save(experiment, "scoreboard", plt.Figure())
    return experiment


@pytest.mark.parametrize("output_dir", ["out", "outputs/demo", "."])
def test_only_what_pulse_wrote_is_deleted_and_the_rest_is_named(forget, output_dir):
    person = results(output_dir=output_dir).split[0].evaluated[0]
    own = ["figures/mine.png", "tables/notes.txt", "runs/callm-offline/notes.txt", "cache/mine.parquet"]
    own += ["tables/scoreboard.csv", "dry_run/callm-offline/notes_1.txt", "index.html"]
    write("paper/tables/notes.txt")
    shutil.copy(f"{output_dir}/runs/callm-offline/predictions.csv", "paper/tables/scoreboard.csv")
    for name in own:
        write(f"{output_dir}/{name}")
    write(f"{output_dir}/cache/embeddings-0123456789abcdef.parquet")
    study = {f"study/{name}" for name in {*files_in("study"), "withdrawn.txt"}}

    said = forget(person, "--yes").output
    kept = {Path(output_dir, name).as_posix() for name in own} | {"paper/tables/scoreboard.csv"}
    assert files_in(".") - {Path(output_dir, name).as_posix() for name in LEFT} == kept | study | {
        "paper/tables/notes.txt"
    }
    assert [name for name in kept if name not in said.partition("will not be deleted")[2]] == []


def test_a_study_inside_a_folder_of_results_is_safe(forget):
    shutil.move("study", "cache")
    results("cache", ".")
    assert CliRunner().invoke(main, ["forget", "cache", "--participant", "P001", "--yes"]).exit_code == 0
    assert len(load_study("cache").participants) == 7


@pytest.mark.parametrize("change", ["times", "answers"])
def test_another_study_with_the_same_name_and_ids_keeps_its_results(forget, cohort, change):
    other = {
        "times": {"time": cohort.surveys["time"] + pd.Timedelta(hours=1)},
        "answers": {"pa": 30 - cohort.surveys["pa"]},
    }
    results(changed(cohort, surveys=cohort.surveys.assign(**other[change]), sensing={}), "outputs/demo")
    before = files_in("outputs")
    said = forget("P001", "--yes").output
    assert files_in("outputs") == before
    assert "outputs/demo: the results of a study with this name, but with other surveys" in said


def light(person, n=1):
    rows = "".join(f"{1710417600123 + 1000 * row},{person},5\n" for row in range(n))
    write(path := f"exports/{person}/light.csv", "timestamp,device_id,double_light_lux\n" + rows)
    return path


def test_results_from_before_the_study_changed_are_found(forget):
    results()
    results(output_dir="by_median", state_rule="median")
    import_study("aware", light("P002"), "study")
    ethics.forget("study", "P003")
    forget("P001", "--yes")
    assert files_in("out") | files_in("by_median") == LEFT


def test_a_folder_of_the_first_release_is_listed_and_is_ours_once_its_study_has_been_run_into_it(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "formats/1", tmp_path, dirs_exist_ok=True)
    traces = Traces(tmp_path / "study", "P003", [tmp_path])
    assert (traces.ours, "does not say whose it is" in traces.doubtful[tmp_path.resolve() / "output"]) == ({}, True)
    with pytest.warns(UserWarning, match="shows its stored results"):
        run = Experiment(tmp_path / "study", output_dir=tmp_path / "output", min_surveys=1, max_surveys=2).run()
    assert ethics.traces_of(tmp_path / "study", "P003", [tmp_path]) == {
        run.folder.resolve(): "a run that evaluated them"
    }


def test_a_run_under_way_is_named_and_left(forget):
    run = RunWriter(results().runs()[0].folder)
    with run.locked():
        assert "and that is running" in forget("P001", "--yes").output
    assert run.has_records()


def test_notebooks_and_strays_are_named_and_a_killed_imports_draft_goes(forget, cohort):
    diary = max(cohort.surveys_of("P001")["diary"], key=len)
    notebooks = {"notebooks/06.ipynb": as_text(diary), "a/.ipynb_checkpoints/b.ipynb": "P001", "c.ipynb": "P0011"}
    for name, shown in notebooks.items():
        cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", {"text/html": shown})])
        write(name, nbformat.writes(nbformat.v4.new_notebook(cells=[cell])))
    strays = ["study/surveys copy.csv", "study/sensing/old.xlsx", "study/originals/notes.csv", "study/.drafts/a.txt"]
    for name in strays:
        write(name)
    write("study/.draftab12cd34/new/surveys.parquet", diary)

    said = forget("P001", "--yes").output
    assert [name for name in notebooks if name in said] == list(notebooks)[:2]
    assert [name for name in strays if name.removesuffix("/a.txt") not in said] == []
    assert all(Path(name).exists() for name in [*notebooks, *strays])
    assert not Path("study/.draftab12cd34").exists()


def test_a_table_that_a_killed_import_had_not_yet_put_in_place_is_not_lost(forget, cohort):
    write("study/.draftab12cd34/new/sensing/unused.txt", "")
    shutil.copy("study/surveys.parquet", "study/.draftab12cd34/new")
    shutil.move("study/surveys.parquet", "study/.draftab12cd34/0")
    forget("P001")
    assert len(load_study("study").surveys) == len(cohort.surveys) - len(cohort.surveys_of("P001"))


def test_a_hand_written_table_loses_their_rows_and_nothing_else(tmp_path):
    write(tmp_path / "study.yaml", "{format: 1, name: a, timezone: UTC, encoding: cp932, items: {pa: {range: [1, 5]}}}")
    write(tmp_path / "participants.csv", "participant_id\na\nb\n")
    lines = [
        "Wave 1",
        "Participant ID;Time;PA;Diary;Note;Note",
        'a;2024-03-04 09:00;1;"x\ny";;',
        "b;2024-03-04 09:00;2;疲れた;1;2",
    ]
    (tmp_path / "surveys.csv").write_text("\n".join(lines), "cp932")
    ethics.forget(tmp_path, "a")
    assert (tmp_path / "surveys.csv").read_text("utf-8-sig").splitlines() == [*lines[:2], lines[3]]
    assert load_study(tmp_path).surveys["diary"].tolist() == ["疲れた"]


@pytest.mark.parametrize("folder", ["study", "new"])
def test_imports_at_the_same_time_lose_no_row(forget, folder):
    write("mapping.yaml", "timezone: America/New_York")
    exports = [light(f"new{number}", 500) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda export: import_study("aware", export, folder, "mapping.yaml"), exports))
    assert len(load_study(folder).sensing["light"]) == 2000


def test_an_import_under_way_does_not_bring_a_forgotten_person_back(forget, monkeypatch):
    combined, forgetting = importers.combined, threading.Thread(target=ethics.forget, args=("study", "P001"))

    def slowly(*arguments):
        forgetting.start()
        forgetting.join(2)
        return combined(*arguments)

    monkeypatch.setattr(importers, "combined", slowly)
    import_study("aware", light("P001"), "study")
    forgetting.join()
    assert "P001" not in set(load_study("study").participants["participant_id"])


def test_copies_of_records_predictions_and_a_log_are_named_and_so_are_the_kinds_that_were_not_searched(forget):
    experiment = results()
    person, run = experiment.split[0].evaluated[0], experiment.runs()[0]
    Path("backup").mkdir()
    shutil.copy(run.path_of(person), "backup")
    run.predictions().to_csv("backup/mine.csv", sep=";", encoding="utf-16")
    write("backup/log.csv", f"id,decision_point\r\n{person},1\r\n")
    write("backup/others.csv", f"id,note\n{person}1,see {person} too\n")
    write("backup/table.xlsx")
    write("odd.ipynb", '{"cells": [1]}')
    doubtful = forget(person, "--yes").output.partition("will not be deleted")[2]
    assert re.findall(r"backup/(\w+)", doubtful) == [person, "log", "mine"]
    assert "were not searched: .xlsx" in doubtful


def test_a_list_of_written_files_cannot_reach_outside_its_folder(forget):
    results()
    write("mine.txt")
    append_line(
        Path("out/.written.jsonl"), json.dumps({"path": "../mine.txt", "sha256": file_digest(Path("mine.txt"))})
    )
    forget("P001", "--yes")
    assert Path("mine.txt").exists()


def test_a_study_made_from_a_copy_of_the_folder_does_not_own_its_runs(forget, cohort):
    results()
    import_study("aware", light("P002"), "study")
    shutil.copytree("study", "second", ignore=shutil.ignore_patterns("*.parquet"))
    write("second/study.yaml", "{format: 1, name: demo, timezone: UTC, items: {}}")
    import_study("aware", light("P001"), "second")
    assert ethics.traces_of("second", "P001") == {}


def test_the_folder_is_still_the_studys_afterwards_and_its_mark_has_nothing_of_them(forget):
    results(seed=4)
    before = json.loads(Path("out/.study.json").read_text())["study"]["hashes"]
    forget("P001", "--yes")
    after = json.loads(Path("out/.study.json").read_text())["study"]["hashes"]
    assert (len(after["people"]), len(after["surveys"])) == (7, len(load_study("study").surveys))
    assert set(after["answers"]) < set(before["answers"])
    assert (Experiment(output_dir="out").settings.seed, len(Experiment(output_dir="out").study.participants)) == (4, 7)


def test_the_advice_for_an_older_folder_can_be_followed_though_its_runs_cannot_go_on(forget):
    peer = results().split[0].training[0]
    Path("out/.study.json").unlink()
    assert "run the study into it once" in forget(peer, "--yes").output
    refused = CliRunner().invoke(main, ["run", "-p", "study", "study", "-p", "output_dir", "out"])
    assert "the data changed among the peers" in refused.output
    forget(peer, "--yes")
    assert files_in("out") == LEFT
