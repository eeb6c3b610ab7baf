"""Processes and a real Dask cluster give what one process gives."""

import os
import signal
import threading
import time
import zipfile
from contextlib import closing

import pandas as pd
import pytest
from distributed import LocalCluster

from pulse_utils import PulseError
from pulse_utils.importers import import_study
from pulse_utils.runs import Experiment
from pulse_utils.study import load_study
from pulse_utils.workers import Workers
from tests.support.notebooks import execute
from tests.support.runs import contents
from tests.support.studies import with_only


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as running:
        yield running


@pytest.fixture(scope="module")
def alone(lean, tmp_path_factory):
    return Experiment(lean, n_evaluated=5, output_dir=tmp_path_factory.mktemp("alone")).run(progress=False)


def test_an_offline_run_over_processes_is_identical(lean, alone, tmp_path):
    spread = Experiment(lean, n_evaluated=5, output_dir=tmp_path, workers=2).run(progress=False)
    assert contents(spread) == contents(alone)


def test_an_offline_run_on_a_cluster_is_identical_with_a_worker_killed_on_the_way(lean, alone, cluster, tmp_path):
    killed, nannies = [], {nanny.worker_address: nanny for nanny in cluster.workers.values()}

    def kill_a_busy_worker():
        deadline = time.monotonic() + 120
        while not killed and time.monotonic() < deadline:
            for worker in list(cluster.scheduler.workers.values()):
                if not killed and any(str(task.key).startswith("_work") for task in list(worker.processing)):
                    killed.append(nannies[worker.address].pid)
                    os.kill(killed[0], signal.SIGKILL)
            time.sleep(0.005)

    (killer := threading.Thread(target=kill_a_busy_worker)).start()
    spread = Experiment(lean, n_evaluated=5, output_dir=tmp_path, scheduler=cluster.scheduler_address).run(
        progress=False
    )
    killer.join()
    assert killed
    assert contents(spread) == contents(alone)


def test_baselines_on_a_cluster_are_identical(cohort, cluster, tmp_path):
    study = with_only(cohort, ["pa"], ["screen"])
    tables = [
        execute(
            "02", study=study, n_evaluated=2, scheduler=address, output_dir=tmp_path / str(bool(address))
        ).variables["predictions"]
        for address in (None, cluster.scheduler_address)
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_an_import_from_a_zip_on_a_cluster_is_identical(cluster, tmp_path):
    with zipfile.ZipFile(tmp_path / "beiwe.zip", "w") as archive:
        for person in "abc":
            archive.writestr(
                f"{person}/power_state/1.csv", "timestamp,event\n1654516801000,Unlocked\n1654516861000,Odd\n"
            )
            archive.writestr(f"{person}/texts/1.csv", "timestamp\n1654516801000\n1654516801000\n")
    (mapping := tmp_path / "mapping.yaml").write_text("{name: mine, timezone: UTC}")
    reports = [
        import_study("beiwe", tmp_path / "beiwe.zip", tmp_path / name, mapping, scheduler=address).partition("Wrote")[0]
        for name, address in {"one": None, "many": cluster.scheduler_address}.items()
    ]
    assert reports[0] == reports[1]
    assert "texts: 6 rows read, 3 kept" in reports[0]
    assert load_study(tmp_path / "one").digest == load_study(tmp_path / "many").digest


def test_an_aware_import_on_a_cluster_is_identical_and_goes_where_the_command_was_typed(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "aware").mkdir()
    rows = [f"{1654516801000 + 60_000 * n},{phone},{3 * (n % 2)}" for n in range(6) for phone in "ab"]
    for table, column in {"screen": "screen_status", "light": "double_light_lux"}.items():
        (tmp_path / f"aware/{table}.csv").write_text("\n".join([f"timestamp,device_id,{column}", *rows]))
    (mapping := tmp_path / "mapping.yaml").write_text("{name: mine, timezone: UTC, platform: android}")
    reports = [
        import_study("aware", tmp_path / "aware", name, mapping, scheduler=address).partition("Wrote")[0]
        for name, address in {"one": None, "many": cluster.scheduler_address}.items()
    ]
    assert reports[0] == reports[1]
    assert "screen: 6 rows of 2 of 2 people" in reports[0]
    assert load_study("one").digest == load_study("many").digest


def test_a_cluster_takes_items_only_as_their_results_are_read(cluster):
    items = iter(range(100))
    with closing(Workers(scheduler=cluster.scheduler_address).map(abs, items)) as results:
        assert next(results) == 0
        time.sleep(1)
        assert next(items) < 20


def test_a_task_that_kills_every_worker_it_meets_is_a_clear_error(cluster):
    with pytest.raises(PulseError, match="lost a task"):
        list(Workers(scheduler=cluster.scheduler_address).map(os._exit, [1]))


def test_a_process_that_dies_is_a_clear_error():
    with pytest.raises(PulseError, match="a process died"):
        list(Workers(2).map(os._exit, [1]))


def test_processes_stay_between_maps_and_follow_the_working_directory(tmp_path, monkeypatch):
    first, second = (set(Workers(2).map(lambda _: os.getpid(), range(20))) for _ in range(2))
    assert len(first | second) <= 2
    monkeypatch.chdir(tmp_path)
    assert list(Workers(2).map(os.path.abspath, ["a"])) == [str(tmp_path / "a")]


def test_two_maps_at_once_each_use_their_own_function():
    doubled, negated = (Workers(2).map(lambda n, factor=factor: factor * n, range(30)) for factor in (2, -1))
    assert list(zip(doubled, negated, strict=True)) == [(2 * n, -n) for n in range(30)]
