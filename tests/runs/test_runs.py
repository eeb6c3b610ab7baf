import json
import threading

import pandas as pd
import pytest
from filelock import FileLock

from pulse_utils import PulseError
from pulse_utils.runs import Run
from pulse_utils.runs.predictions import read_predictions, write_predictions
from pulse_utils.study import simulate
from pulse_utils.study.tables import build_study
from tests.support.messages_server import error, investigate, reply, submit, text
from tests.support.runs import contents


def test_the_table_has_a_row_for_each_answered_target(experiment, cohort, server):
    surveys = cohort.surveys.copy()
    surveys.loc[0, "pa"] = None
    study = build_study(cohort.config.model_dump(), cohort.participants, surveys, {})
    server.script = [reply(submit(na_state_probability=0.25)), reply(stop="refusal")]
    run = experiment(study, participants="P001", max_surveys=2).run()
    table = pd.read_csv(run.folder / "predictions.csv", dtype=str, keep_default_na=False)
    assert " ".join(table) == "system participant_id time target prediction probability truth confidence status"
    assert table.groupby("status").size().to_dict() == {"ok": 17, "refusal": 19}
    assert table.query("status == 'refusal'")[["prediction", "confidence"]].eq("").all(axis=None)
    truth = str(int(surveys["na"][0] > surveys.query("participant_id == 'P001'")["na"].mean()))
    time = surveys["time"][0].strftime("%Y-%m-%dT%H:%M:%SZ")
    assert table.iloc[0].tolist() == ["callm", "P001", time, "na_state", "1", "0.25", truth, "1", "ok"]
    assert run.folder.name == "callm-claude-sonnet-5-6"


def test_running_again_pays_for_nothing_twice(experiment, server):
    experiment().run()
    experiment(concurrency=1, max_surveys=2).run()
    assert len(server.turns) == 2 * 3
    assert len(list(experiment(max_surveys=4).run().records())) == len(server.turns) == 2 * 4


def test_a_broken_run_resumes_to_the_same_records_memory_included(experiment, server, tmp_path):
    def wordy(request):  # Long notes, so that memory is folded on the way.
        answer = investigate(request)
        return answer if "tools" in request else reply(text(answer["content"][0]["text"] * 30))

    settings = {"study": simulate(n_people=4, n_days=9).study, "n_evaluated": 1, "max_surveys": 16}
    server.policy = wordy
    unbroken = experiment(**settings, output_dir=tmp_path / "unbroken").run()
    assert any(record.reflection.summary for record in list(unbroken.records())[:13])

    server.policy = lambda request: error(529, "Overloaded") if len(server.turns) > 16 + 13 else wordy(request)
    with pytest.raises(PulseError, match=r"Overloaded.* running again resumes"):
        experiment(**settings).run()
    (path,) = tmp_path.glob("runs/*/records/*.jsonl")
    with path.open("ab") as file:
        file.write(b'{"participant_id": "half a li')
    assert Run(path.parent.parent).predictions()["time"].nunique() == 13

    server.policy = wordy
    resumed = experiment(**settings).run()
    assert contents(resumed) == contents(unbroken)
    assert resumed.predictions().equals(unbroken.predictions())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"memory": False}, "memory was True and is now False"),
        ({"mask": False}, "mask was True and is now False"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"folds": 2}, "folds was None and is now 2.*the split changed"),
        ({"model": "other"}, "model was claude-sonnet-5-6 and is now other"),
        ({"condition": "auto_multi"}, "condition was callm and is now auto_multi"),
        ({"study": simulate(n_people=8, n_days=5, seed=1).study}, "the results of another study"),
    ],
)
def test_other_settings_are_refused_with_what_differs_and_nothing_is_touched(experiment, change, message):
    folder = experiment(run_name="mine").run().folder
    before = {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}
    with pytest.raises(PulseError, match=message):
        experiment(run_name="mine", **change).run()
    assert {path: path.read_bytes() for path in folder.rglob("[!.]*.*")} == before


def test_a_run_notes_each_day_on_which_it_made_a_record_and_no_other(experiment):
    before = f"{pd.Timestamp.now('UTC'):%Y-%m-%d}"
    run = experiment(max_surveys=1).run()
    assert run.dates[0] >= before
    (run.folder / "dates.txt").write_text("2020-02-02\n")
    assert experiment(max_surveys=1).run().dates == ["2020-02-02"]
    first, later, *_ = experiment(max_surveys=2).run().dates
    assert first == "2020-02-02" and later >= before


def test_the_manifest_says_what_made_the_run(experiment, cohort):
    run = experiment().run()
    manifest = json.loads((run.folder / "manifest.json").read_text())
    assert (manifest["format"], manifest["synthetic"], manifest["hashes"]["data"]) == (2, True, cohort.digest)
    assert {"anthropic", "pulse-utils"} <= set(manifest["versions"])
    (run.folder / "manifest.json").write_text(json.dumps(manifest | {"format": 3}))
    with pytest.raises(PulseError, match="reads format 2, not 3"):
        experiment().run()


def test_participants_run_side_by_side_up_to_concurrency(experiment, server):
    together, lock, load = threading.Barrier(3, timeout=20), threading.Lock(), [0]

    def in_threes(request):
        with lock:
            load.append(load[-1] + 1)
        together.wait()
        with lock:
            load.append(load[-1] - 1)
        return investigate(request)

    server.policy = in_threes
    assert len(list(experiment(n_evaluated=6, concurrency=3, max_surveys=1).run().records())) == 6
    assert max(load) == 3


def test_a_second_process_is_refused_before_it_plans_a_retry(experiment, capsys):
    with FileLock(experiment().run().folder / ".lock"), pytest.raises(PulseError, match="another process"):
        experiment(retry_failed=True).run()
    assert "try again" not in capsys.readouterr().err


@pytest.mark.parametrize("order", [(0, 0, 1), (0, 2), (1, 0, 2), (0, 1, 2, 2)])
@pytest.mark.parametrize("use", ["run", "predictions", "records"])
def test_records_that_skip_or_repeat_a_survey_are_refused(experiment, order, use):
    path = next(experiment().run().folder.glob("records/*"))
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[number] for number in order))
    with pytest.raises(PulseError, match="skip or repeat a survey"):
        getattr(experiment(max_surveys=len(order)), use)()


def test_any_id_stays_text_and_inside_the_run_folder(experiment, cohort, tmp_path):
    ids = dict(
        zip(
            cohort.participants["participant_id"], ["../../up", "007", "7", "NA", "a", "A", "é/\\", "=1+1"], strict=True
        )
    )
    tables = [table.replace({"participant_id": ids}) for table in (cohort.participants, cohort.surveys)]
    study = build_study(cohort.config.model_dump(), *tables, {})
    run = experiment(study, folds=2, max_surveys=1).run()
    assert set(run.predictions()["participant_id"]) == set(ids.values())
    assert len({path.name.lower() for path in (run.folder / "records").iterdir()}) == len(ids)
    assert "'=1+1" in set(pd.read_csv(run.folder / "predictions.csv", dtype=str)["participant_id"])
    with pytest.raises(PulseError, match="7 was read as a number"):
        experiment(study, participants=7)


def test_analysis_reuses_runs_and_never_calls_a_language_model(experiment, server):
    assert experiment().predictions().empty
    run = experiment().run()
    n_requests = len(server.requests)
    pd.testing.assert_frame_equal(experiment(max_surveys=5).predictions(), run.predictions())
    assert experiment(max_surveys=1).predictions().groupby("participant_id")["time"].nunique().tolist() == [1, 1]
    assert len(server.requests) == n_requests
    assert set(experiment(model="offline").predictions(["struct_sense"])["system"]) == {"struct_sense"}


def test_a_factorial_never_mixes_splits_or_limits(experiment):
    experiment().run()
    with pytest.raises(PulseError, match="the split changed"):
        experiment(n_evaluated=3).predictions()
    experiment(max_turns=4).run("auto_multi")
    with pytest.raises(PulseError, match=r"cannot be compared.* max_turns was 4"):
        experiment().predictions()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_survey": 3}, "max_survey is not a known name. Did you mean max_surveys"),
        ({"own_history": "some"}, "own_history is 'some'"),
        ({"participants": "P001,P999"}, "no participant 'P999'"),
        ({"run_name": "../up"}, "cannot name a folder"),
        ({"tools": "find_peers"}, "find_peers is not a tool"),
        ({"streams": "gsp"}, "gsp is not a stream"),
        ({"api_key_env": "sk-dummy-123"}, "never the key itself"),
        ({"base_url": "http://me:dummy@127.0.0.1:1"}, "it may hold a secret"),
        ({"max_cost_usd": 5}, "max_cost_usd needs prices"),
        ({"signal": 0}, "only the synthetic cohorts"),
    ],
)
def test_a_bad_parameter_is_named_before_anything_is_sent(experiment, server, parameters, message):
    with pytest.raises(PulseError, match=message):
        experiment(**parameters).run()
    assert not server.requests


def test_a_peer_who_was_run_by_name_stays_out_of_the_splits_results(experiment):
    (fold,) = experiment().split
    assert set(experiment(participants=fold.training[0]).run().predictions()["participant_id"]) == {fold.training[0]}
    assert set(experiment().run().predictions()["participant_id"]) == set(fold.evaluated)


@pytest.mark.parametrize("name", ["=1", "'=1", "\N{NO-BREAK SPACE}=1", "\N{IDEOGRAPHIC SPACE}+1"])
def test_a_name_that_starts_like_a_formula_is_read_back_as_it_was(experiment, tmp_path, name):
    write_predictions(tmp_path, experiment(max_surveys=1).run().predictions().assign(system=name))
    assert set(read_predictions(tmp_path)["system"]) == {name}
