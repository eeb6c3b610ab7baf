"""Balanced accuracy and its companions. A statistic that is undefined is NaN."""

import pandas as pd

MIN_SURVEYS_PER_PERSON = 10


def outcomes(predictions: pd.DataFrame) -> pd.DataFrame:
    """Whether each row is a `tp`, `fn`, `fp` or `tn`. A failure is none of them."""
    scored = predictions["status"] == "ok"
    if not predictions["truth"].isin([0, 1]).all() or not predictions.loc[scored, "prediction"].isin([0, 1]).all():
        raise ValueError(
            "predictions: these metrics are for binary targets. Select their rows, leaving out the scores."
        )
    said, was = predictions["prediction"] == 1, predictions["truth"] == 1
    cells = {"tp": said & was, "fn": ~said & was, "fp": said & ~was, "tn": ~said & ~was}
    return pd.DataFrame({name: cell & scored for name, cell in cells.items()})


def _confusion(predictions: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Counts and rates for each group, over the rows that have a prediction."""
    cells, scored = outcomes(predictions), predictions["status"] == "ok"
    counts = predictions[by].assign(n=scored, n_failed=~scored, **cells).groupby(by, sort=False).sum()
    tp, fn, fp, tn = (counts.pop(name) for name in cells)
    return counts.assign(
        sensitivity=tp / (tp + fn),
        specificity=tn / (tn + fp),
        ba=(tp / (tp + fn) + tn / (tn + fp)) / 2,
        macro_f1=tp / (2 * tp + fp + fn) + tn / (2 * tn + fp + fn),
        predicted_rate=(tp + fp) / counts["n"],
        base_rate=(tp + fn) / counts["n"],
    )


def per_person(predictions: pd.DataFrame) -> pd.DataFrame:
    """Balanced accuracy (`ba`) by system, target and person, for people with 10 scored surveys and both classes."""
    people = _confusion(predictions, ["system", "target", "participant_id"])
    return people.loc[(people["n"] >= MIN_SURVEYS_PER_PERSON) & people["ba"].notna(), ["n", "ba"]].reset_index()


def scoreboard(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each system and binary target. `n` surveys were scored, and `n_failed` had no prediction.

    Balanced accuracy is (sensitivity + specificity) / 2 (Brodersen et al., 2010). `ba_pooled` takes all surveys
    together, and `ba_per_person` is the mean over the `n_people` of `per_person`. Macro F1 is the mean of the two
    classes' F1 scores.
    """
    board = _confusion(predictions, ["system", "target"]).rename(columns={"ba": "ba_pooled"})
    people = per_person(predictions).groupby(["system", "target"])["ba"]
    board = board.assign(ba_per_person=people.mean(), n_people=people.size().reindex(board.index, fill_value=0))
    first = ["n", "n_failed", "ba_pooled", "ba_per_person", "macro_f1"]
    return board[[*first, *board.columns.drop(first)]].reset_index()
