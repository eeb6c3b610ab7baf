"""Balanced accuracy and its companions. A statistic that is undefined is NaN."""

import pandas as pd

MIN_SURVEYS_PER_PERSON = 10
PERSON = ["system", "target", "participant_id"]


def answered_by_all(predictions: pd.DataFrame) -> pd.DataFrame:
    """The `predictions` without any survey and target at which some system failed, so that failing lifts nobody.

    Failures stay, to be counted. A system that never answered a target has no accuracy, and costs the others nothing.
    """
    rows = predictions.assign(ok=predictions["status"] == "ok")
    rows["spoils"] = ~rows["ok"] & rows.groupby(["system", "target"])["ok"].transform("any")
    is_spoilt = rows.groupby(["participant_id", "time", "target"])["spoils"].transform("any")
    return predictions[~(rows["ok"] & is_spoilt)]


def chance_of(predictions: pd.DataFrame) -> pd.Series:
    """The expected truth of each row of `predictions`, if the person's answers came in a random order.

    That is their mean over the rows that were scored, unless the table gives it in a column `chance`.
    """
    rows = predictions.assign(truth=predictions["truth"].astype(float).where(predictions["status"] == "ok"))
    own = rows.groupby(PERSON)["truth"].transform("mean")
    return own.mask(rows["chance"].notna(), rows["chance"]) if "chance" in rows else own


def outcomes(predictions: pd.DataFrame, shuffled: bool = False) -> pd.DataFrame:
    """Whether each row is a `tp`, `fn`, `fp` or `tn`, or how often it is when `shuffled`. A failure is none of them."""
    scored = predictions["status"] == "ok"
    if not predictions["truth"].isin([0, 1]).all() or not predictions.loc[scored, "prediction"].isin([0, 1]).all():
        raise ValueError(
            "predictions: these metrics are for binary targets. Select their rows, leaving out the scores."
        )
    yes, no = scored & (predictions["prediction"] == 1), scored & (predictions["prediction"] == 0)
    was = chance_of(predictions).fillna(0) if shuffled else predictions["truth"].astype(float)
    return pd.DataFrame({"tp": yes * was, "fn": no * was, "fp": yes * (1 - was), "tn": no * (1 - was)})


def _confusion(predictions: pd.DataFrame, by: list[str], shuffled: bool = False) -> pd.DataFrame:
    """Counts and rates for each group, over the rows that have a prediction."""
    cells, scored = outcomes(predictions, shuffled), predictions["status"] == "ok"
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
    return (ranks - true * (true + 1) / 2) / (true * false).where(true * false > 0)


def per_person(predictions: pd.DataFrame) -> pd.DataFrame:
    """Balanced accuracy (`ba`) of `predictions` by system, target and person, given 10 surveys and both classes.

    `shuffled` is its chance level, which is a half unless the table has a column `chance`.
    """
    people = _confusion(predictions, PERSON)
    people = people[(people["n"] >= MIN_SURVEYS_PER_PERSON) & people["ba"].notna()].assign(shuffled=0.5)
    if "chance" in predictions:
        # Balanced accuracy is 1/2 + cov(prediction, truth) / (2 var(truth)).
        variance = people["base_rate"] * (1 - people["base_rate"])
        earned = _covariance_beyond_chance(predictions).reindex(people.index) / (2 * variance)
        people["shuffled"] = (people["ba"] - earned).fillna(0.5)
    return people[["n", "ba", "shuffled"]].reset_index()


def _covariance_beyond_chance(predictions: pd.DataFrame) -> pd.Series:
    """For each person, how their predictions go with the part of the truth that `chance` did not expect.

    A prediction is set against the mean of those so far. Later ones depend on this answer, and would bias it.
    """
    rows = predictions[(predictions["status"] == "ok") & predictions["chance"].notna()].sort_values("time")
    people = rows.groupby(PERSON)["prediction"]
    lean = rows["prediction"] - people.cumsum() / (people.cumcount() + 1)
    return rows.assign(product=lean * (rows["truth"] - rows["chance"])).groupby(PERSON)["product"].mean()


def scoreboard(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each system and binary target. `n` surveys were scored, and `n_failed` had no prediction.

    Balanced accuracy is (sensitivity + specificity) / 2 (Brodersen et al., 2010). `ba_per_person` is the mean over
    the `n_people` of `per_person`, and `ba_pooled` takes all surveys together. Macro F1 is the mean of the two
    classes' F1 scores. `auc_per_person` and `auc_pooled` are over the same people and surveys, and are NaN unless
    every one of those has a probability.

    A column that ends in `_shuffled` is chance for its figure: what these predictions get, on average, when each
    person's are shuffled among their own surveys.
    """
    by = ["system", "target"]
    board, scored = _confusion(predictions, by).rename(columns={"ba": "ba_pooled"}), per_person(predictions)
    board["ba_pooled_shuffled"] = _confusion(predictions, by, shuffled=True)["ba"]
    people = scored.groupby(by)
    board = board.assign(ba_per_person=people["ba"].mean(), n_people=people.size().reindex(board.index, fill_value=0))
    if "chance" in predictions:  # Otherwise it is a half.
        board["ba_per_person_shuffled"] = people["shuffled"].mean()
    each = _auc(predictions, PERSON).reindex(pd.MultiIndex.from_frame(scored[PERSON]))
    board["auc_per_person"] = each.groupby(by).mean(skipna=False)
    board["auc_pooled"] = _auc(predictions, by)
    board["auc_pooled_shuffled"] = _auc(predictions.assign(truth=chance_of(predictions)), by)
    first = ["n", "n_failed", "ba_per_person", "ba_pooled", "ba_pooled_shuffled", "macro_f1"]
    return board[[*first, *board.columns.drop(first)]].reset_index()
