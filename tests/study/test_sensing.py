"""A stream that stays on disk is the same stream."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.features import daily_records, phone_in_use
from pulse_utils.runs import Experiment
from pulse_utils.study import load_study, save_study, sensing
from pulse_utils.study.coverage import coverage
from pulse_utils.study.sensing import StreamFile
from tests.support.runs import contents

GROUP = 50


@pytest.fixture
def folder(cohort, tmp_path):
    save_study(cohort, tmp_path / "study")
    for name, events in cohort.sensing.items():
        events.to_parquet(tmp_path / f"study/sensing/{name}.parquet", index=False, row_group_size=GROUP)
    return tmp_path / "study"


def on_disk(study):
    return {name for name, stream in study.sensing.data.items() if isinstance(stream, StreamFile)}


def test_a_run_is_the_same_and_reads_no_stream_whole(cohort, folder, tmp_path):
    stored, settings = (
        load_study(folder),
        {"min_surveys": 1, "n_evaluated": 2, "max_surveys": 4, "condition": "struct_sense"},
    )
    runs = [Experiment(one, **settings, output_dir=tmp_path / str(n)).run() for n, one in enumerate([cohort, stored])]
    assert contents(runs[0]) == contents(runs[1])
    assert (stored.digest, repr(stored)) == (cohort.digest, repr(cohort))
    assert on_disk(stored) == {name for name, events in cohort.sensing.items() if len(events) > GROUP} != set()


def test_an_audit_and_a_copy_are_the_same_and_read_no_stream_whole(cohort, folder, tmp_path, monkeypatch):
    days, stored = daily_records(cohort), load_study(folder)
    were_on_disk = on_disk(stored)
    monkeypatch.setattr(sensing, "ROWS_IN_A_GROUP", 1000)
    pd.testing.assert_frame_equal(daily_records(stored), days)
    pd.testing.assert_frame_equal(phone_in_use(stored, [0, 1]), phone_in_use(cohort, [0, 1]))
    assert coverage(stored) == coverage(cohort)
    save_study(stored, tmp_path / "copy")
    assert load_study(tmp_path / "copy").digest == load_study(folder).digest
    assert on_disk(stored) == were_on_disk


def test_each_persons_rows_and_each_whole_table_are_the_same(cohort, folder):
    stored = load_study(folder)
    for name, events in cohort.sensing.items():
        for person, own in events.groupby("participant_id"):
            pd.testing.assert_frame_equal(stored.events_of(person, name), own)
    for streams in (pickle.loads(pickle.dumps(stored)).sensing, stored.sensing | {}, dict(stored.sensing)):
        assert list(streams) == list(cohort.sensing)
        for name, events in cohort.sensing.items():
            pd.testing.assert_frame_equal(streams[name], events)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: pd.concat([rows[GROUP:], rows[:GROUP]]),
        lambda rows: pd.concat([rows[GROUP : 2 * GROUP], rows[:GROUP], rows[2 * GROUP :]]),
        lambda rows: pd.concat([rows[:GROUP], rows[GROUP - 1 :]]),
        lambda rows: rows.rename(columns=str.title),
        lambda rows: rows.assign(note="more"),
    ],
    ids=["rotated", "groups swapped", "a repeat across groups", "other headers", "another column"],
)
def test_a_file_that_is_not_as_an_import_leaves_it_is_read_whole(cohort, folder, spoil):
    spoil(cohort.sensing["light"]).to_parquet(folder / "sensing/light.parquet", index=False, row_group_size=GROUP)
    assert "light" not in on_disk(study := load_study(folder))
    assert study.digest == cohort.digest


def test_a_fault_in_a_late_group_is_named_by_its_row(cohort, folder):
    light = cohort.sensing["light"].copy()
    light.loc[120, "lux"] = -1
    light.to_parquet(folder / "sensing/light.parquet", index=False, row_group_size=GROUP)
    with pytest.raises(PulseError, match=r"light\.parquet, row 121: lux is -1"):
        load_study(folder)


def test_a_loaded_study_outlives_an_import_and_notices_being_written_over(cohort, folder):
    study = load_study(folder)
    cohort.sensing["light"][:1].to_parquet(folder / "new")
    (folder / "new").replace(folder / "sensing/light.parquet")
    pd.testing.assert_frame_equal(study.sensing["light"], cohort.sensing["light"])
    cohort.sensing["gps"][:1].to_parquet(folder / "sensing/gps.parquet")
    with pytest.raises(PulseError, match="written over while in use"):
        study.events_of("P001", "gps")


def test_one_persons_study_is_small_to_send(cohort):
    assert len(pickle.dumps(cohort.of(["P001"]))) < len(pickle.dumps(cohort.sensing)) / 3


def test_threads_each_get_the_person_that_they_asked_for(cohort, folder):
    study, people = load_study(folder), list(cohort.people_with("gps")) * 10
    with ThreadPoolExecutor(4) as threads:
        for person, rows in zip(people, threads.map(lambda one: study.events_of(one, "gps"), people), strict=True):
            assert rows.equals(cohort.events_of(person, "gps"))
