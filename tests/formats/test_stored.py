"""Folders as releases wrote them, from synthetic data and an offline or scripted model. Never rewrite them."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.ethics import traces_of
from pulse_utils.importers import import_study
from pulse_utils.runs import Experiment, Run, decide, read_log
from pulse_utils.runs.folder import RunWriter
from pulse_utils.study import load_study
from pulse_utils.study.streams import BUILT_IN

FORMAT_1 = Path(__file__).parent / "1"
RUN = Run(FORMAT_1 / "output/runs/auto_multi-offline")


def test_a_study_of_format_1_opens_whole():
    study = load_study(FORMAT_1 / "study")
    assert set(study.sensing) == set(BUILT_IN)
    assert study.digest == RUN.manifest.hashes["data"]


def test_a_run_of_format_1_opens_whole():
    (path,) = RUN.folder.glob("records/*.jsonl")
    stored = [json.loads(line) for line in path.read_bytes().splitlines()]
    assert [record.model_dump(mode="json", exclude_unset=True) for record in RUN.records()] == stored


def test_a_run_of_format_1_can_still_be_analysed(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    experiment = Experiment(tmp_path / "study", output_dir=tmp_path / "output", min_surveys=1, max_surveys=2)
    with pytest.warns(UserWarning, match="shows its stored results"):
        pd.testing.assert_frame_equal(experiment.predictions(["auto_multi"]), RUN.predictions())


def test_a_run_that_was_retried_and_then_stopped_opens_and_its_spending_still_counts(server, tmp_path):
    """It has used six requests: one for a record that was set aside, and one for a survey that has none yet."""
    shutil.copytree(FORMAT_1.with_name("1_extended"), tmp_path, dirs_exist_ok=True)
    settings = {"output_dir": tmp_path / "output", "min_surveys": 1, "model": "scripted", "base_url": server.url}
    experiment = Experiment(tmp_path / "study", **settings)
    with pytest.warns(UserWarning, match="shows its stored results.* method was 2"):
        assert [record.status for record in experiment.records("callm")] == ["ok"] * 2
    with pytest.raises(PulseError, match=r"method was 2 .* Finish it with the PULSE that began it"):
        experiment.run("callm")
    budget = {"total_cost_usd": 9, "price_input": 1, "price_output": 1}
    assert not server.requests
    with pytest.warns(UserWarning, match="cannot count callm-scripted, which was run with no prices"):
        Experiment(tmp_path / "study", **settings, **budget, run_name="again").run("callm")
    old = RunWriter(tmp_path / "output/runs/callm-scripted")
    assert sum(entry["usage"]["requests"] for log in old.old_logs().values() for entry in log) == 6
    assert old.manifest.format == 1  # So the release that began it can still finish it.


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of what release 2587889 wrote, as the working directory."""
    shutil.copytree(FORMAT_1.with_name("2587889"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("folder", sorted(FORMAT_1.parent.glob("2587889/*/output/runs/*")), ids=lambda path: path.name)
def test_the_studies_and_runs_of_2587889_open_whole(folder):
    run = Run(folder)
    assert load_study(folder.parents[2] / "study").digest == run.manifest.hashes["data"]
    for name, records in {"records": run.records(), "decisions": run.decisions()}.items():
        lines = [line for path in sorted(folder.glob(f"{name}/*.jsonl")) for line in path.read_bytes().splitlines()]
        assert [record.model_dump(mode="json", exclude_unset=True) for record in records] == list(
            map(json.loads, lines)
        )


def test_a_trials_log_of_2587889_opens_whole(released):
    log = read_log("trial/log.csv")
    assert log[["id", "decision_point", "treatment"]].values.tolist() == [
        ["007", 1, 0],
        ["b", 1, 1],
        ["007", 2, 0],
        ["b", 2, 0],
    ]
    assert set(log["protocol"]) == set(json.loads(Path("trial/log.csv.protocols.json").read_bytes()))


def test_an_interrupted_run_of_2587889_keeps_its_split_and_is_left_for_that_release_to_finish(released, server):
    """It evaluates one person in four. Of their two surveys' six requests, four were answered."""
    settings = {"model": "scripted", "base_url": server.url, "min_surveys": 1, "output_dir": "interrupted/output"}
    experiment = Experiment("interrupted/study", **settings)
    with pytest.raises(PulseError, match=r"method was 3 .* Finish it with the PULSE that began it"):
        experiment.run("auto_sense", progress=False)
    with pytest.warns(UserWarning, match="shows its stored results"):
        assert [(record.participant_id, record.status) for record in experiment.records("auto_sense")] == [("d", "ok")]
    run = RunWriter(experiment.run_folder("auto_sense"))
    assert sum(entry["usage"]["requests"] for log in run.old_logs().values() for entry in log) == 4
    assert (run.manifest.format, (run.folder / "pending").exists(), server.requests) == (1, True, [])


def test_a_folder_of_2587889_refuses_another_study_and_is_marked_when_its_own_is_run_into_it(released, server):
    settings = {"model": "scripted", "base_url": server.url, "min_surveys": 1, "output_dir": "interrupted/output"}
    with pytest.raises(PulseError, match="holds the results of another study"):
        Experiment(output_dir="interrupted/output")
    assert traces_of("interrupted/study", "d") == {}
    experiment = Experiment("interrupted/study", **settings)
    experiment.run("struct_sense", progress=False)
    assert experiment.run_folder("auto_sense").resolve() in traces_of("interrupted/study", "d")
    assert Experiment(output_dir="interrupted/output").surveys["participant_id"].tolist() == ["d", "d"]


def declare_steps(study):
    settings = Path(study, "study.yaml")
    settings.write_text(settings.read_text().replace("total: true", "total: true\n    covers: 0s"))


@pytest.mark.filterwarnings("ignore:.*shows its stored results")
def test_a_grown_run_of_2587889_opens_with_and_without_covers_and_keeps_its_spending_in_format_2(released, server):
    settings = {"model": "scripted", "base_url": server.url, "min_surveys": 1, "peer_study": "pilot"}
    settings["output_dir"] = "grown/output"
    run = RunWriter(Experiment("grown/study", **settings).run("auto_sense").folder)
    records, n_requests = list(run.records()), sum(record.usage.requests for record in run.records())
    assert (len(records), run.manifest.format) == (4, 1)
    declare_steps("grown/study")
    surveys = pd.read_parquet("grown/study/surveys.parquet")
    later = surveys[-1:].assign(time=surveys["time"].max() + pd.Timedelta(days=1))
    pd.concat([surveys, later]).to_parquet("grown/study/surveys.parquet", index=False)
    with pytest.raises(PulseError, match="Finish it with the PULSE that began it"):
        Experiment("grown/study", **settings).run("auto_sense")
    first = surveys.groupby("participant_id").size().min()
    assert list(Experiment("grown/study", **settings, max_surveys=first).run("auto_sense").records()) == records
    assert (run.manifest.format, sum(entry["usage"]["requests"] for entry in run.replies())) == (2, n_requests)
    assert server.requests == []


def test_a_trial_of_2587889_goes_on_under_a_new_protocol_once_covers_is_added(released, server):
    settings = {"model": "scripted", "base_url": server.url, "min_surveys": 1, "peer_study": "pilot", "seed": 4817}
    settings |= {"output_dir": "trial/output", "daily_cap": 2}
    before = Path("trial/log.csv").read_bytes()
    with pytest.raises(PulseError, match="covers: 0s"):
        decide("trial/study", "2024-03-05T11:00Z", "trial/log.csv", **settings)
    declare_steps("trial/study")
    with pytest.warns(UserWarning, match="protocol has changed, from p62893ffe98f .* method was 3") as warned:
        rows = decide("trial/study", "2024-03-05T11:00Z", "trial/log.csv", **settings)
    assert re.findall(r"(\w+) was ", str(warned[0].message)) == ["method", "prompts"]
    assert (rows["decision_point"].tolist(), rows["reason"].str.startswith("failure").any()) == ([3, 3], False)
    assert Path("trial/log.csv").read_bytes().startswith(before)
    # As after adding `takes`: the surveys that it remembers now begin five minutes earlier.
    surveys = pd.read_parquet("trial/study/surveys.parquet")
    surveys = surveys.assign(answered_at=surveys["time"], time=surveys["time"] - pd.Timedelta(minutes=5))
    surveys.to_parquet("trial/study/surveys.parquet")
    server.requests.clear()
    with pytest.warns(UserWarning, match="min_gap was 2h"):
        decide("trial/study", "2024-03-05T11:30Z", "trial/log.csv", **settings, min_gap="0h")
    assert len(server.requests) == 2 * 2  # Two turns for each decision, and none for a survey.


TRIAL = {"model": "scripted", "min_surveys": 1, "peer_study": "pilot", "output_dir": "trial/output", "daily_cap": 2}


def test_a_trial_of_2587889_keeps_its_seed_and_what_it_has_spent(released, server):
    declare_steps("trial/study")
    spent = json.loads(next(Path("trial").glob("output/runs/*/spent.json")).read_bytes())["usd"]
    budget = {"total_cost_usd": spent * 0.999, "price_input": 1, "price_output": 1, "base_url": server.url}
    with pytest.warns(UserWarning, match="reached total_cost_usd"):
        rows = decide("trial/study", "2024-03-05T11:00Z", "trial/log.csv", **TRIAL, **budget)
    protocols = json.loads(Path("trial/log.csv.protocols.json").read_bytes())
    assert (protocols[rows["protocol"][0]]["settings"]["seed"], server.requests) == (4817, [])


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [],
        lambda lines: lines[:1],
        lambda lines: [lines[0], *sorted(lines[1:])],
        lambda lines: [line.replace("007,", "7,") for line in lines],
    ],
)
def test_a_damaged_log_of_2587889_is_refused_though_pulse_has_no_copy_of_it(released, server, damage):
    declare_steps("trial/study")
    log = Path("trial/log.csv")
    log.write_text("".join(damage(log.read_text().splitlines(keepends=True))))
    with pytest.raises(PulseError, match=r"prompted twice\. Restore it from your backup"):
        decide("trial/study", "2024-03-05T11:00Z", log, **TRIAL, base_url=server.url)


def imported(name, study, line=""):
    mapping = Path(f"imported/{name}/new.yaml")
    mapping.write_text(mapping.with_name("mapping.yaml").read_text() + line)
    import_study("beiwe" if name == "beiwe" else "table", f"imported/{name}/export", study, mapping)
    return load_study(study).surveys


@pytest.mark.parametrize(
    ("name", "line", "n"),
    [
        ("redcap", "takes: 5min", 4),
        ("redcap", "takes: 30min", 4),
        ("forms", "takes: 5min", 2),
        ("forms", "takes: 30min", 2),
        ("beiwe", "", 2),
        ("joined", "", 3),
    ],
)
def test_importing_again_into_a_study_of_2587889_gives_what_a_new_folder_gets(released, name, line, n):
    fresh = imported(name, "fresh", line)
    assert len(fresh) == n
    for _ in range(2):
        pd.testing.assert_frame_equal(imported(name, f"imported/{name}/study", line), fresh)


def test_forms_of_2587889_may_be_imported_again_one_at_a_time(released):
    fresh = imported("forms", "fresh", "takes: 5min")
    for form in ("stress.csv", "mood.csv"):
        import_study("table", f"imported/forms/export/{form}", "imported/forms/study", "imported/forms/new.yaml")
    pd.testing.assert_frame_equal(load_study("imported/forms/study").surveys, fresh)


def test_a_redcap_study_of_2587889_needs_takes_and_can_keep_its_times(released):
    study = "imported/redcap/study"
    before = load_study(study)
    with pytest.raises(PulseError, match="`takes: 5min`"):
        imported("redcap", study)
    imported("redcap", study, "takes: 0min")
    assert load_study(study).digest == before.digest
    moved = imported("redcap", study, "takes: 5min")
    assert moved["answered_at"].tolist() == before.surveys["time"].tolist()
    with pytest.raises(PulseError, match="another `takes`"):
        imported("redcap", study, "takes: 0min")
