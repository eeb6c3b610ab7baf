"""When a study's surveys and records were made. These read the whole study, so no model may be given their results."""

from collections.abc import Iterable
from itertools import chain
from typing import cast

import numpy as np
import pandas as pd

from pulse_utils.measures.clock import HOUR, instants, local_clock
from pulse_utils.study import Study
from pulse_utils.study.sensing import Sensing

SHIFTS_H = np.arange(-14, 14.01, 0.25)
IN_USE = ("screen", "screen_on")


def daily_records(study: Study) -> pd.DataFrame:
    """Whether `surveys` and each stream have a record that began or ended on each of a person's local days.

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


def phone_in_use(study: Study, shifts_h: Iterable[float]) -> pd.DataFrame:
    """How often the phone was in use at survey time, with each shift added to the surveys' clock.

    A row has the `stream`, the `shift_h`, the `n` surveys that then lie within that stream's record of the person,
    and the `share` of them in use. In use is inside a `screen` episode, or outside one of a stream that shows `rest`.
    """
    shifts, tables = np.array(list(shifts_h), dtype=float), []
    for stream in study.sensing:
        if stream not in IN_USE and not study.config.all_streams[stream].rest:
            continue
        n, inside = np.zeros((2, len(shifts)), int)
        for person in study.people_with(stream):
            own = cast(pd.DataFrame, study.events_of(person, stream))
            own = own[own["retracted_at"].isna()]
            if own.empty:
                continue
            start, reach = instants(own["start"]), np.maximum.accumulate(instants(own["end"]))
            opened = study.surveys_of(person)["opened_at" if study.config.responsive_within else "time"].dropna()
            times = instants(opened)[:, None] + (shifts * HOUR).round().astype(np.int64)
            recorded = (times >= start[0]) & (times <= reach[-1])
            n += recorded.sum(axis=0)
            inside += (recorded & (times <= reach[start.searchsorted(times, side="right") - 1])).sum(axis=0)
        share = (inside if stream in IN_USE else n - inside) / np.where(n > 0, n, np.nan)
        tables.append(pd.DataFrame({"stream": stream, "shift_h": shifts, "n": n, "share": share}).dropna())
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["stream", "shift_h", "n", "share"])


def clock_verdict(in_use: pd.DataFrame) -> tuple[bool | None, str]:
    """Whether the clocks agree, or None if that cannot be told, and the same in words. It reads `phone_in_use`.

    The stream with the tallest peak decides. A peak counts if it stands 0.1, and four standard errors, above the
    shifts an hour to either side, since daily habits alone make only gentle hills. If the unshifted times do as well
    as the peak, within two standard errors, it is a tie.
    """
    if in_use.empty:
        return None, "The clocks could not be checked: that needs a record of phone use around the surveys."
    peaks = []
    for _, rows in in_use.groupby("stream"):
        share, n = rows.set_index("shift_h")["share"], rows.set_index("shift_h")["n"]
        height = share - np.fmax(*(share.reindex(share.index + hour).to_numpy() for hour in (-1, 1)))
        best = height.fillna(0).idxmax()
        if 0 in share.index and height[best] > max(0.1, 4 * np.sqrt(0.25 / n[best])):
            peaks.append((height[best], best, share[best], share[0], 2 * np.sqrt(0.25 / n[best])))
    if not peaks:
        return None, "The clocks could not be checked: no stream shows a clear peak."
    tallest, shift_h, at_peak, unshifted, noise = max(peaks)
    has_a_rival = any(shift == 0 and height >= tallest - noise for height, shift, *_ in peaks)
    if shift_h != 0 and (unshifted >= at_peak - noise or has_a_rival):
        return None, (
            f"The clocks could not be checked: the surveys' own times fit as well as those with {shift_h:+g} h added, "
            "so this cannot tell whether they agree."
        )
    if shift_h == 0:
        return True, f"The clocks agree: the phone is in use at {at_peak:.0%} of surveys, and the peak is at no shift."
    return False, (
        f"WARNING: the clocks disagree. The phone is in use at {unshifted:.0%} of surveys, and would be at "
        f"{at_peak:.0%} with {shift_h:+g} h added to their times. Fix that before reading any result."
    )
