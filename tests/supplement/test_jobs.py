"""Which notebooks `pulse run` executes, and in which order."""

import anyio
import nbformat
import pytest

from pulse_utils import PulseError
from pulse_utils.project import copy_project
from pulse_utils.runs import Experiment, setup
from pulse_utils.supplement import kernels
from pulse_utils.supplement.jobs import jobs_for, notebooks_for


@pytest.fixture
def planned(lean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(**parameters):
        experiment = Experiment(lean, n_evaluated=2, output_dir=tmp_path / "out", **parameters)
        conditions = [parameters["condition"]] if "condition" in parameters else experiment.conditions
        jobs = jobs_for(experiment, notebooks_for(experiment, parameters)[0], conditions, parameters)
        return {job.name: job for job in jobs}

    return plan


def waits_for(job):
    return {name for other in job.after for name in (other.name, *waits_for(other))}


@pytest.mark.parametrize(
    ("parameters", "extra"),
    [
        ({}, []),
        ({"condition": "no_peers"}, []),
        ({"condition": "auto_briefed"}, ["09"]),
        ({"condition": "callm", "run_name": "mine"}, ["09"]),
        ({"output_dirs": "a,b"}, ["10"]),
        ({"min_gap": "1h"}, ["11"]),
        ({"log": "log.csv", "run_silence": True}, ["11", "14"]),
    ],
)
def test_a_notebook_is_run_only_when_it_has_something_to_show(planned, parameters, extra):
    assert sorted(name[:2] for name in planned(**parameters) if name[:2] in ("09", "10", "11", "14")) == extra


def test_another_models_run_is_one_to_compare(planned, lean, tmp_path):
    Experiment(lean, n_evaluated=2, max_surveys=1, peers=False, output_dir=tmp_path / "out").run("callm")
    assert "09_comparison" not in planned()
    assert "09_comparison" in planned(model="claude-sonnet-5-6")


def test_every_offline_run_is_made_once_and_before_whatever_reads_it(planned):
    jobs = planned(condition="auto_sense", controls="no_history,voting")
    runs = {name for name in jobs if name.startswith(("03", "run"))}
    others = {"struct_sense", "struct_multi", "auto_multi", "callm", "no_history"}
    assert runs - {"run skipped"} == {"03_agent_runs_auto_sense", *(f"run {name}" for name in others)}
    for name in ("04_factorial_analysis", "07_controls", "12_errors", "13_manuscript"):
        assert waits_for(jobs[name]) >= {*runs, "02_baselines"}
    assert "04_factorial_analysis" in waits_for(jobs["13_manuscript"])
    assert waits_for(jobs["02_baselines"]) == set() and "02_baselines" not in waits_for(jobs["05_agent_behaviour"])


def test_paid_runs_keep_their_order_and_nothing_goes_beside_them(planned):
    jobs = planned(model="claude-sonnet-5-6", run_silence=True)
    runs = [name for name in jobs if name.startswith(("03", "run"))]
    assert runs == [
        f"03_agent_runs_{name}" for name in ("struct_sense", "struct_multi", "auto_sense", "auto_multi", "callm")
    ]
    for run in [*runs, "14_silence"]:
        assert all(name == run or name in waits_for(jobs[run]) or run in waits_for(jobs[name]) for name in jobs)


def test_with_a_notebook_of_ones_own_all_go_in_order(planned, tmp_path):
    copy_project(tmp_path)
    assert not any(job.is_users for job in planned().values())
    notebook = nbformat.read(path := tmp_path / "notebooks/05_agent_behaviour.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("mine = 1"))
    nbformat.write(notebook, path)
    jobs = list(planned().values())
    assert [job.name for job in jobs if job.is_users] == [path.stem]
    assert all(job.after == jobs[:place] for place, job in enumerate(jobs))


def test_nothing_starts_the_agents_run_beside_a_condition_that_follows_it(planned):
    assert "03_agent_runs_skipped" in waits_for(planned(condition="skipped")["run auto_multi"])


def test_large_runs_go_two_at_a_time_once_the_first_has_filled_the_cache(planned):
    first, *runs = (job for name, job in planned(workers=2).items() if name.startswith(("03", "run")))
    assert all(first.name in waits_for(job) for job in runs)
    beside = [[one for one in runs[:place] if one.name not in waits_for(job)] for place, job in enumerate(runs)]
    assert max(map(len, beside)) == 1
    assert all("02_baselines" in waits_for(job) for job in runs[1:])


def test_a_large_study_uses_the_cores_unless_told_otherwise(lean, monkeypatch):
    monkeypatch.setattr(setup, "processes_that_fit", lambda: 7)
    assert Experiment(lean).workers.n == 1
    monkeypatch.setattr(setup, "LARGE_FROM_SURVEYS", len(lean.surveys))
    assert [Experiment(lean, **given).workers.n for given in ({}, {"workers": 1})] == [7, 1]


def test_jobs_go_side_by_side_and_an_error_stops_the_rest(monkeypatch):
    events = []

    class Stub:
        def __init__(self, job=None, *_):
            self.job, self.execute = job, lambda *_, **__: None

        async def __aenter__(self):
            return self

        async def __aexit__(self, *_):
            pass

        async def run(self):
            events.append(self.job.name)
            await anyio.sleep(3600 if self.job.name == "slow" else 0)
            if self.job.name == "bad":
                raise PulseError("It failed.")

    monkeypatch.setattr(kernels, "_kernel", Stub)
    monkeypatch.setattr(kernels, "_Client", Stub)
    slow, quick = kernels.Job("slow", None), kernels.Job("quick", None)
    jobs = [slow, kernels.Job("never", None, after=[slow]), quick, kernels.Job("bad", None, after=[quick])]
    with pytest.raises(PulseError, match="It failed"):
        kernels.execute_all(jobs, 2, lambda job: events.append(f"kept {job.name}"))
    assert events == ["slow", "quick", "kept quick", "bad", "kept bad", "kept slow"]


def test_a_notebook_that_only_mentions_shareable_is_refused(lean, tmp_path):
    cell = nbformat.v4.new_code_cell("# not shareable yet", metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path := tmp_path / "15_mine.ipynb")
    with pytest.raises(PulseError, match="has no such parameter"):
        jobs_for(Experiment(lean, output_dir=tmp_path), {path.stem: path}, [], {"shareable": True})
