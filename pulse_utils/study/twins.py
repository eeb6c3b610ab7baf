"""One survey that was stored twice. Left as two, the second would be predicted with its own answers as history."""

import numpy as np
import pandas as pd


def merge_twins(surveys: pd.DataFrame, answers: list[str], within: pd.Timedelta) -> pd.DataFrame:
    """Sorted by person and time. A row joins one `within` so long before it, unless they answer something differently.

    Each survey keeps its first row's time and index.
    """
    # The rows of one moment go together first, or one of them might join the survey before.
    surveys = merge_twins(surveys, answers, pd.Timedelta(0)) if within else surveys
    surveys = surveys.sort_values(["participant_id", "time"], kind="stable")
    is_close = surveys.groupby("participant_id")["time"].diff() <= within
    if not is_close.any():
        return surveys
    given = surveys[answers].to_numpy(object, copy=True)
    is_empty = pd.isna(given) | (given == "")
    times, kept = surveys["time"].tolist(), np.ones(len(surveys), bool)
    earlier: list[int] = []
    for row in np.flatnonzero(is_close).tolist():
        earlier = [one for one in earlier if times[row] - times[one] <= within] if is_close.iloc[row - 1] else [row - 1]
        for first in reversed(earlier):
            if (is_empty[first] | is_empty[row] | (given[first] == given[row])).all():
                given[first] = np.where(is_empty[first], given[row], given[first])
                is_empty[first] &= is_empty[row]
                kept[row] = False
                break
        else:
            earlier.append(row)
    merged = pd.DataFrame(given, surveys.index, answers).astype(surveys[answers].dtypes)
    return surveys.assign(**{name: merged[name] for name in answers})[kept]
