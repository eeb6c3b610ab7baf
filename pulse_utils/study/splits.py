"""Across-subject splits: nobody is both evaluated and trained on."""

import hashlib
from dataclasses import dataclass

from pulse_utils.errors import PulseError
from pulse_utils.study.study import Study

PAPER_N_EVALUATED, SAMPLED_FROM, FOLDS = 50, 200, 5


@dataclass(frozen=True)
class Fold:
    """The people to predict, and those who serve as their peers and training data."""

    evaluated: tuple[str, ...]
    training: tuple[str, ...]


def eligible_participants(study: Study, min_surveys: int) -> list[str]:
    """Those with at least `min_surveys` surveys in which something was answered."""
    counts = study.surveys["participant_id"][study.is_answered].value_counts()
    return sorted(counts.index[counts >= min_surveys])


def split_participants(
    study: Study, *, min_surveys: int = 10, n_evaluated: int | None = None, folds: int | None = None, seed: int = 0
) -> list[Fold]:
    """Split a `study`: one fold that evaluates a sample of `n_evaluated`, or `folds` that evaluate everyone once.

    With neither, under 200 eligible people are evaluated in five folds, and of more, a sample of 50.

    Only people with `min_surveys` surveys are eligible. The `seed` decides who goes where.
    """
    if n_evaluated is not None and folds is not None:
        raise PulseError("n_evaluated and folds are both set, and each defines the split. Set one of them to None.")
    if not study.config.variables:
        raise PulseError(f"{study.config.name} has no surveys yet. Add them with `pulse import table`.")
    if not study.config.targets:
        raise PulseError(f"{study.config.name} has nothing to predict. Take `context: true` off an item.")
    people = eligible_participants(study, min_surveys)
    count = f"{len(people)} of its participants have min_surveys={min_surveys} surveys"
    if len(people) < 2:
        raise PulseError(f"{study.config.name}: {count}, and a split needs two. Lower min_surveys.")
    # A hash, not a random generator, so that no library upgrade can change a stored run's split.
    shuffled = sorted(people, key=lambda person: hashlib.sha256(f"{seed}:{person}".encode()).digest())
    if n_evaluated is None and folds is None and len(people) < SAMPLED_FROM:
        folds = min(FOLDS, len(people))
    if folds is not None:
        if not 2 <= folds <= len(people):
            raise PulseError(f"folds is {folds}, but in {study.config.name} {count}. Choose 2 to {len(people)}.")
        groups = [set(shuffled[start::folds]) for start in range(folds)]
    else:
        size = PAPER_N_EVALUATED if n_evaluated is None else n_evaluated
        if not 1 <= size < len(people):
            raise PulseError(
                f"n_evaluated is {size}, but in {study.config.name} {count}, and some must be peers. "
                f"Choose 1 to {len(people) - 1}, or use folds to evaluate everyone."
            )
        groups = [set(shuffled[:size])]
    return [Fold(tuple(sorted(group)), tuple(person for person in people if person not in group)) for group in groups]


def restrict(split: list[Fold], named: list[str], parameter: str = "participants") -> list[Fold]:
    """Keep only the named people. One who was to train gets a fold of their own, so that no one else's changes."""
    kept = [Fold(tuple(person for person in fold.evaluated if person in named), fold.training) for fold in split]
    training = split[0].training
    for person in named:
        if any(person in fold.evaluated for fold in kept):
            continue
        if person not in training:
            raise PulseError(
                f"{parameter}: {person} has too few surveys to be eligible. Leave them out, or lower min_surveys."
            )
        if len(training) == 1:
            raise PulseError(f"{parameter}: {person} is the only peer, and would have none. Lower n_evaluated.")
        kept.append(Fold((person,), tuple(other for other in training if other != person)))
    return [fold for fold in kept if fold.evaluated]
