import pytest

from tests.support.studies import tiny_study


def states(answers, rule="mean"):
    surveys = [(f"{day} 12:00", answer) for day, answer in enumerate(answers, start=1)]
    return tiny_study(surveys, settings={"state_rule": rule}).labels["pa_state"].fillna(-1).tolist()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("mean", [0, 0, -1, 0, 0, 1]), ("median", [0, 0, -1, 1, 0, 1]), ("running_mean", [-1, 1, -1, 1, 0, 1])],
)
def test_a_state_is_strictly_above_the_persons_own_level(rule, expected):
    # The mean is 6 and the median 3. The means before each answer are none, 1, -, 2, 3.3 and 3.
    assert states([1, 3, None, 6, 2, 18], rule) == expected


@pytest.mark.parametrize("rule", ["mean", "running_mean"])
def test_rounding_never_lifts_a_constant_answer_above_its_mean(rule):
    assert 1 not in states([0.7] * 7, rule)


def test_each_person_has_their_own_threshold(cohort):
    for _, own in cohort.surveys.groupby("participant_id"):
        assert cohort.labels.loc[own.index, "na_state"].tolist() == (own["na"] > own["na"].mean()).tolist()


def test_a_binary_item_is_its_own_target_and_only_the_papers_three_are_scores(cohort):
    assert cohort.labels["available"].equals(cohort.surveys["available"])
    assert (len(cohort.config.targets), cohort.config.scores) == (16, ["pa", "na", "er_desire"])
