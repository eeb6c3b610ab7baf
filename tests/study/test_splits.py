import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.study import split_participants
from pulse_utils.study.splits import restrict
from pulse_utils.study.tables import build_study


def study_with(counts):
    rows = [(f"p{n}", f"2024-01-{day + 1:02} 12:00", 1) for n, count in enumerate(counts) for day in range(count)]
    surveys = pd.DataFrame(rows, columns=["participant_id", "time", "pa"])
    settings = {"format": 1, "name": "s", "timezone": "UTC", "items": {"pa": {"range": [0, 1]}}}
    return build_study(settings, surveys[["participant_id"]], surveys, {})


def test_folds_evaluate_everyone_eligible_once_and_train_on_the_rest():
    split = split_participants(study_with([10] * 11 + [9]), folds=3)
    eligible = sorted(f"p{n}" for n in range(11))
    assert sorted(person for fold in split for person in fold.evaluated) == eligible
    assert all(sorted(fold.evaluated + fold.training) == eligible for fold in split)
    assert sorted(len(fold.evaluated) for fold in split) == [3, 4, 4]


@pytest.mark.parametrize(("n_people", "sizes"), [(3, [1] * 3), (20, [4] * 5), (199, [40] * 4 + [39]), (200, [50])])
def test_by_default_everyone_is_evaluated_or_fifty_of_a_large_study(n_people, sizes):
    assert [len(fold.evaluated) for fold in split_participants(study_with([1] * n_people), min_surveys=1)] == sizes


def test_the_seed_decides_the_split():
    study = study_with([10] * 20)
    assert split_participants(study, seed=1) == split_participants(study, seed=1) != split_participants(study, seed=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 2, "n_evaluated": 1}, "both set"),
        ({"folds": 5}, "Choose 2 to 4"),
        ({"n_evaluated": 4}, "some must be peers"),
        ({"min_surveys": 11}, "Lower min_surveys"),
    ],
)
def test_an_impossible_split_is_refused(settings, message):
    with pytest.raises(PulseError, match=message):
        split_participants(study_with([10] * 4), **settings)


def test_a_named_person_never_trains_their_own_model_and_changes_nobody_elses():
    (fold,) = split = split_participants(study_with([10] * 8 + [1]), n_evaluated=2)
    evaluated, trainee = fold.evaluated[0], fold.training[0]
    first, second = restrict(split, [trainee, evaluated])
    assert (first.evaluated, first.training) == ((evaluated,), fold.training)
    assert (second.evaluated, second.training) == ((trainee,), fold.training[1:])
    with pytest.raises(PulseError, match="p8 has too few surveys"):
        restrict(split, ["p8"])
