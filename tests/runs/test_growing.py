"""A run on a study that is still collecting data."""

from contextlib import nullcontext

import pandas as pd
import pytest
from click.testing import CliRunner

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.errors import PulseWarning
from pulse_utils.runs import Experiment
from pulse_utils.study import load_study, save_study
from pulse_utils.study.tables import build_study
from tests.support.runs import contents
from tests.support.studies import changed
from tests.support.trial import day, import_until


@pytest.fixture
def run(server, lender, tmp_path):
    def on(study, **parameters):
        usual = {"peer_study": lender, "output_dir": tmp_path / "out", "min_surveys": 3, "condition": "auto_multi"}
        return Experiment(study, **server.settings | usual | parameters).run(progress=False)

    return on


def until(study, cut):
    sensing = {name: rows[rows.iloc[:, 1] < cut] for name, rows in study.sensing.items()}
    return changed(study, surveys=study.surveys[study.surveys["time"] < cut], sensing=sensing)


@pytest.mark.parametrize("is_offline", [False, True])
def test_three_instalments_cost_and_give_what_one_run_on_the_whole_does(whole, run, server, tmp_path, is_offline):
    model = {"model": "offline", "base_url": None} if is_offline else {}
    folder, n_records = tmp_path / "trial", []
    for cut, people in [(day(1, 20), ["P001", "P002"]), (day(2), None), (day(4), None)]:
        import_until(whole, folder, cut, people=people)
        grown = run(folder, **model)
        n_records.append(len(list(grown.records())))
    assert n_records[0] < n_records[1] < n_records[2] == len(whole.surveys)

    n_requests = len(server.requests)
    at_once = run(folder, **model, output_dir=tmp_path / "whole")
    assert len(server.requests) == 2 * n_requests
    assert contents(grown) == contents(at_once)
    pd.testing.assert_frame_equal(grown.predictions(), at_once.predictions())


def test_the_truth_of_old_records_is_worked_out_afresh(whole, run):
    before = run(until(whole, day(2))).predictions().set_index(["participant_id", "time", "target"])["truth"]
    after = run(whole).predictions().set_index(["participant_id", "time", "target"])["truth"]
    surveys = whole.surveys.set_index(["participant_id", "time"])["pa"]
    is_above = surveys > surveys.groupby("participant_id").transform("mean")
    assert after.xs("pa_state", level="target").tolist() == is_above.tolist()
    assert (after[before.index] != before).any()


def test_late_rows_are_counted_once_and_the_records_stand(whole, run, server):
    gps = whole.sensing["gps"]
    is_late = (gps["participant_id"] == "P002") & (gps["time"] < day(1))
    before = contents(run(changed(whole, sensing=dict(whole.sensing) | {"gps": gps[~is_late]})))
    n_requests = len(server.requests)
    with pytest.warns(PulseWarning, match=f"{is_late.sum():,} rows of 1 p.* came after their time had been predicted"):
        assert contents(run(whole)) == before
    assert contents(run(whole)) == before
    assert len(server.requests) == n_requests


def test_a_survey_that_comes_late_is_predicted_with_the_memory_of_its_time(whole, run, tmp_path):
    late = whole.surveys_of("P001").index[2]
    before = contents(run(changed(whole, surveys=whole.surveys.drop(late))))
    with pytest.warns(PulseWarning, match="came after"):
        after = contents(run(whole))
    (new,) = (record for record in after if record not in before)
    assert len(after) == len(before) + 1
    assert new["answer"] == contents(run(whole, output_dir=tmp_path / "whole"))[2]["answer"]
    assert contents(run(whole)) == after


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("surveys", lambda rows, first: rows.assign(pa=rows["pa"].mask(rows.index == first, 29))),
        ("surveys", lambda rows, first: rows.assign(diary=rows["diary"].mask(rows.index == first, "Other words."))),
        ("surveys", lambda rows, first: rows.drop(first)),
        ("screen", lambda rows, first: rows.drop(first)),
        ("screen", lambda rows, first: rows.assign(end=rows["end"].mask(rows.index == first, rows["start"]))),
        ("gps", lambda rows, first: rows.assign(latitude=rows["latitude"].mask(rows.index == first, 1))),
        ("participants", lambda rows, first: rows.assign(age=rows["age"].mask(rows.index == first, "18"))),
    ],
)
def test_changing_what_a_record_had_seen_is_refused_by_name(whole, run, server, table, change):
    before, n_requests = run(whole, condition="struct_multi"), len(server.requests)
    rows = whole.sensing[table] if table in whole.sensing else getattr(whole, table)
    rows = change(rows, rows.index[rows["participant_id"] == "P002"][0])
    tables = {"sensing": dict(whole.sensing) | {table: rows}} if table in whole.sensing else {table: rows}
    with pytest.raises(PulseError, match=rf"records of P002 were made from rows .*\(1 in {table}\).* new run_name"):
        run(changed(whole, **tables), condition="struct_multi")
    assert (len(server.requests), len(list(before.records()))) == (n_requests, len(whole.surveys))


def test_what_no_record_had_seen_may_change(whole, run):
    run(whole, max_surveys=2)
    surveys = whole.surveys.copy()
    surveys.loc[whole.surveys_of("P002").index[-1], "pa"] = 29
    assert len(list(run(changed(whole, surveys=surveys), max_surveys=3).records())) == 3 * 3


def test_a_change_among_the_peers_is_refused_and_points_to_peer_study(experiment, cohort):
    first = experiment()
    first.run()
    peer = cohort.surveys_of(first.split[0].training[0])
    with pytest.raises(PulseError, match="peer_study"):
        experiment(changed(cohort, surveys=cohort.surveys.drop(peer.index[-1]))).run()


def test_a_change_in_the_borrowed_study_is_refused(whole, run, lender, tmp_path):
    run(whole, max_surveys=1)
    finished = load_study(lender)
    save_study(changed(finished, surveys=finished.surveys[1:]), tmp_path / "edited")
    with pytest.raises(PulseError, match="peer_study"):
        run(whole, max_surveys=1, peer_study=tmp_path / "edited")


def test_forgetting_someone_who_was_neither_evaluated_nor_a_peer_strands_nothing(experiment, cohort, server, tmp_path):
    surveys = cohort.surveys.drop(cohort.surveys_of("P008").index[2:])
    save_study(changed(cohort, surveys=surveys), tmp_path / "study")
    settings = {"study": tmp_path / "study", "min_surveys": 5, "output_dir": tmp_path / "out"}
    before, n_requests = contents(experiment(**settings).run()), len(server.requests)

    forgotten = ["forget", str(tmp_path / "study"), "--participant", "P008", "--yes"]
    assert CliRunner().invoke(main, forgotten).exit_code == 0
    assert contents(experiment(**settings).run()) == before
    assert len(server.requests) == n_requests


@pytest.mark.parametrize(("minutes", "is_refused"), [(300, False), (5, True)])
def test_a_prompt_that_is_opened_after_an_export_blocks_nothing_unless_it_was_seen_as_missed(
    server, tmp_path, minutes, is_refused
):
    def study_of(person, opened):
        times = pd.date_range("2024-03-04 10:00", periods=len(opened), freq="h", tz="UTC")
        surveys = pd.DataFrame({"participant_id": person, "time": times, "pa": [late and 3 for late in opened]})
        surveys["opened_at"] = times + pd.to_timedelta(opened, unit="min")
        surveys["place"] = [late and "home" for late in opened]
        surveys["diary"] = [late and "Fine." for late in opened]
        items = {"pa": {"range": [1, 5]}, "place": {"categories": ["home", "out"], "description": "where"}}
        settings = {"format": 1, "name": person, "timezone": "UTC", "responsive_within": "10min", "items": items}
        return build_study(settings, pd.DataFrame({"participant_id": [person]}), surveys, {})

    save_study(study_of("peer", [1, 2, None]), tmp_path / "peers")
    settings = server.settings | {"peer_study": tmp_path / "peers", "min_surveys": 1, "output_dir": tmp_path / "out"}
    before = contents(Experiment(study_of("ann", [1, None, 2]), **settings).run("auto_multi"))
    grown = Experiment(study_of("ann", [1, minutes, 2, 3]), **settings)
    with pytest.raises(PulseError, match="changed or removed") if is_refused else nullcontext():
        assert contents(grown.run("auto_multi"))[:3] == before
