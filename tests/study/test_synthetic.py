import numpy as np
import pandas as pd
import pytest

from pulse_utils.study import simulate
from pulse_utils.study.streams import BUILT_IN

SIZE = {"n_people": 60, "n_days": 35}


@pytest.fixture(scope="module")
def linked():
    return simulate(**SIZE)


@pytest.fixture(scope="module")
def unlinked():
    return simulate(**SIZE, signal=0)


def test_the_seed_decides_the_cohort():
    first, again, other = (simulate(n_people=3, n_days=4, seed=seed).study.digest for seed in (1, 1, 2))
    assert first == again != other


def test_it_is_shaped_like_the_papers_cohort(linked):
    study = linked.study
    assert study.config.synthetic
    assert set(study.sensing) == set(BUILT_IN)
    prompts = pd.concat([study.surveys, study.skipped]).groupby("participant_id").size()
    assert prompts.median() == 35 * 3
    assert 74 <= study.surveys.groupby("participant_id").size().median() <= 96
    table_3 = {"pa_state": 0.56, "na_state": 0.36, "er_desire_state": 0.385, "available": 0.59}
    assert study.labels[list(table_3)].mean().to_dict() == pytest.approx(table_3, abs=0.06)
    assert study.surveys[["pa", "na", "er_desire"]].mean().tolist() == pytest.approx([17.3, 4.2, 2.7], abs=1.3)
    assert study.surveys["diary"].nunique() > len(study.surveys) / 2


def test_phones_have_the_gaps_of_real_ones(linked):
    study = linked.study
    android = study.participants.query("platform == 'android'")["participant_id"]
    assert set(study.sensing["apps"]["participant_id"]) == set(android)
    assert 0 < study.sensing["keyboard"]["participant_id"].nunique() < SIZE["n_people"] / 2
    longest_gap = study.sensing["light"].groupby("participant_id")["time"].agg(lambda times: times.diff().max())
    assert (longest_gap > pd.Timedelta(hours=48)).any()


def links(cohort):
    """Within-person correlations of the answers with everything that could predict them, as z-scores."""
    study = cohort.study
    rows = pd.concat([study.surveys.assign(skipped=0), study.skipped.assign(skipped=1)]).sort_values("time")
    walks = study.sensing["motion"].query("activity == 'walking'")
    walks = walks.assign(count=walks.groupby("participant_id").cumcount(), time=walks["start"]).sort_values("time")

    def walks_until(hours_before):
        moments = rows[["participant_id"]].assign(time=rows["time"] - pd.Timedelta(hours=hours_before))
        return pd.merge_asof(moments, walks, on="time", by="participant_id")["count"].to_numpy()

    zones = rows["participant_id"].map(study.participants.set_index("participant_id")["timezone"])
    rows = rows.assign(
        walks=walks_until(0) - walks_until(24),
        glad=rows["diary"].str.contains("laughed|loved|thankful|lovely|nice chat", case=False),
        hour=[time.tz_convert(zone).hour for time, zone in zip(rows["time"], zones, strict=True)],
        last_pa=rows.groupby("participant_id")["pa"].shift(),
    ).dropna()
    pairs = [
        ("pa", "walks"),
        ("pa", "glad"),
        ("na", "skipped"),
        ("na", "hour"),
        ("available", "hour"),
        ("pa", "last_pa"),
    ]
    values = rows[sorted({name for pair in pairs for name in pair})].astype(float).reset_index(drop=True)
    within = values - values.groupby(rows["participant_id"].to_numpy()).transform("mean")
    return {pair: within[pair[0]].corr(within[pair[1]]) * np.sqrt(len(within)) for pair in pairs}


def test_mood_moves_behaviour_diary_skipping_and_answers(linked):
    assert min(links(linked).values()) > 3


def test_without_signal_the_answers_are_linked_to_nothing(unlinked):
    assert max(map(abs, links(unlinked).values())) < 3


def test_signal_changes_only_the_answers(linked, unlinked):
    assert linked.study.surveys[["time", "diary"]].equals(unlinked.study.surveys[["time", "diary"]])
    assert all(linked.study.sensing[name].equals(events) for name, events in unlinked.study.sensing.items())
