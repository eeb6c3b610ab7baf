"""Whether a study's times can be trusted. If they cannot, `Past` cannot keep the future out."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.measures.clock import HOUR, instants
from pulse_utils.study import Study
from pulse_utils.study.summaries import refuse_undeclared_summaries
from pulse_utils.study.twins import ends_of

SHIFTS_H = np.arange(-14, 14.01, 0.25)
IN_USE = ("screen", "screen_on")
CLOCKS_FIX = (
    "Correct `timezone` or `times_are_in` in the mapping, and import into a new folder. "
    "If you have made sure that the times are right, add `clocks_checked: true` to study.yaml."
)


def refuse_doubtful_times(study: Study, tests_clocks: bool = True) -> None:
    """Everything that predicts calls this first. Loading a study, or reading a finished run, does not."""
    refuse_undeclared_summaries(study)
    if tests_clocks and not study.config.clocks_checked:
        agree, words = clock_verdict(phone_in_use(study, SHIFTS_H))
        if agree is False:
            raise PulseError(f"{study.config.name}: {words} {CLOCKS_FIX}")


def phone_in_use(study: Study, shifts_h: Iterable[float]) -> pd.DataFrame:
    """How often the phone was in use at a `study`'s surveys, with each of `shifts_h` added to the surveys' clock.

    A row has the `stream`, the `shift_h`, the `n` surveys that then lie within that stream's record of the person,
    and the `share` of them in use. In use is inside a `screen` episode, or outside one of a stream that shows `rest`.
    It counts at a survey's opening or at its end, since either of them may be an estimate.
    """
    shifts, tables = np.array(list(shifts_h), dtype=float), []
    opening = "opened_at" if study.config.responsive_within else "time"
    for stream, spec in sorted(study.config.all_streams.items()):
        if stream not in study.sensing or not (stream in IN_USE or spec.rest):
            continue
        n, in_use = np.zeros((2, len(shifts)), int)
        for person in study.people_with(stream):
            own = cast(pd.DataFrame, study.events_of(person, stream))
            own = own[own["retracted_at"].isna()]
            if own.empty:
                continue
            start, reach = instants(own["start"]), np.maximum.accumulate(instants(own["end"]))
            surveys = study.surveys_of(person).dropna(subset=opening)
            times = np.stack([instants(surveys[opening]), instants(ends_of(surveys))])[..., None]
            times = times + (shifts * HOUR).round().astype(np.int64)
            recorded = ((times >= start[0]) & (times <= reach[-1])).all(axis=0)
            is_inside = times <= reach[start.searchsorted(times, side="right") - 1]
            n += recorded.sum(axis=0)
            in_use += (recorded & (is_inside == (stream in IN_USE)).any(axis=0)).sum(axis=0)
        share = in_use / np.where(n > 0, n, np.nan)
        tables.append(pd.DataFrame({"stream": stream, "shift_h": shifts, "n": n, "share": share}).dropna())
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["stream", "shift_h", "n", "share"])


def clock_verdict(in_use: pd.DataFrame) -> tuple[bool | None, str]:
    """Whether the clocks agree, or None if that is unclear, and the same in words. `in_use` is `phone_in_use`'s.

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
        f"It looks as if the clocks disagree. The phone is in use at {unshifted:.0%} of surveys, and would be at "
        f"{at_peak:.0%} with {shift_h:+g} h added to their times."
    )
