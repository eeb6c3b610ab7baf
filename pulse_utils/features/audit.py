"""When a study's surveys and records were made. These read the whole study, so no model may be given their results."""

from itertools import chain

import pandas as pd

from pulse_utils.measures.clock import local_clock
from pulse_utils.study import Study
from pulse_utils.study.sensing import Sensing


def daily_records(study: Study) -> pd.DataFrame:
    """Whether a `study`'s surveys and each stream have a record that began or ended on each person's local days.

    The index is `participant_id` and `day`. Days run from 1, when their first record began, to when their last did.
    """
    found, sensing = [], Sensing(study.sensing)
    pieces = ((name, rows) for name in sensing for rows in sensing.pieces(name))
    for name, rows in chain([("surveys", study.surveys)], pieces):
        rows = rows[rows["retracted_at"].isna()] if "retracted_at" in rows else rows
        first = "time" if name == "surveys" else study.config.all_streams[name].first_column
        for column in [first, "end"] if first == "start" else [first]:
            local = rows["date"] if column == "date" else local_clock(study, rows, column)
            dates = rows[["participant_id"]].assign(date=local.dt.normalize())
            found.append(dates.drop_duplicates().assign(source=name, is_start=column != "end"))
    dates = pd.concat(found, ignore_index=True)
    dates["day"] = (dates["date"] - dates.groupby("participant_id")["date"].transform("min")).dt.days + 1
    last_days = dates[dates["is_start"]].groupby("participant_id")["day"].max()
    days = [(person, day) for person, last in last_days.items() for day in range(1, last + 1)]
    counts = dates.groupby(["participant_id", "day", "source"]).size().unstack()
    return counts.reindex(
        pd.MultiIndex.from_tuples(days, names=["participant_id", "day"]), columns=dates["source"].unique()
    ).notna()
