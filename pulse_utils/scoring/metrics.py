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


def _auc(predictions: pd.DataFrame, by: list[str]) -> pd.Series:
    """The chance that a true case has the higher probability, with a tie as a half: Mann-Whitney's U / (n₁ n₀)."""
    rows = predictions[predictions["status"] == "ok"].reindex(columns=[*by, "truth", "probability"])
    rows = rows.astype({"truth": float, "probability": float}).reset_index(drop=True)
    ranks = rows.groupby(by)["probability"].rank()
    counts = rows[by].assign(true=rows["truth"], false=1 - rows["truth"], ranks=ranks * rows["truth"])
    true, false, ranks = (column for _, column in counts.groupby(by).sum(skipna=False).items())
    return (ranks - true * (true + 1) / 2) / (true * false)


def per_person(predictions: pd.DataFrame) -> pd.DataFrame:
    """Balanced accuracy (`ba`) by system, target and person, for people with 10 scored surveys and both classes."""
    people = _confusion(predictions, ["system", "target", "participant_id"])
    return people.loc[(people["n"] >= MIN_SURVEYS_PER_PERSON) & people["ba"].notna(), ["n", "ba"]].reset_index()


def scoreboard(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each system and binary target. `n` surveys were scored, and `n_failed` had no prediction.

    Balanced accuracy is (sensitivity + specificity) / 2 (Brodersen et al., 2010). `ba_pooled` takes all surveys
    together, and `ba_per_person` is the mean over the `n_people` of `per_person`. Macro F1 is the mean of the two
    classes' F1 scores. `auc_pooled` and `auc_per_person` are over the same surveys and people, and are NaN unless
    every one of those has a probability.
    """
    board = _confusion(predictions, ["system", "target"]).rename(columns={"ba": "ba_pooled"})
    scored = per_person(predictions)
    people = scored.groupby(["system", "target"])["ba"]
    board = board.assign(ba_per_person=people.mean(), n_people=people.size().reindex(board.index, fill_value=0))
    each = _auc(predictions, ["system", "target", "participant_id"]).reindex(
        pd.MultiIndex.from_frame(scored.iloc[:, :3])
    )
    board["auc_pooled"] = _auc(predictions, ["system", "target"])
    board["auc_per_person"] = each.groupby(["system", "target"]).mean(skipna=False)
    first = ["n", "n_failed", "ba_pooled", "ba_per_person", "macro_f1"]
    return board[[*first, *board.columns.drop(first)]].reset_index()
