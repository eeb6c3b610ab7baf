"""Streams whose rows may each sum up a span. Stamped with its start, such a row would show a model the rest of it."""

import re

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.study.sensing import Sensing
from pulse_utils.study.streams import BUILT_IN
from pulse_utils.study.study import Study

SHORTEST_STEP_MIN = 15
STEPS_IN_A_GRID, MOST = 10, 2 / 3  # The steps must be in a row, or be most of the gaps between rows.
# Names of values that make no sense when they are added up.
NO_AMOUNT = (
    r"(?:^|_)(?:rate|bpm|hr[vm]|(?:resting|avg|mean|max|min)_?hr|rmssd|sdnn|spo2|speed|pace|cadence|avg|average|mean|"
    r"median|max|score|level|percent|pct|efficiency|ratio|temp|temperature|confidence|quality|weight|pressure|"
    r"glucose|stress|vo2\w*|power|mets?|intensity)(?:$|_)"
    r"|heart_?rate|speed|^(?:hr|pulse)$"
)


def refuse_undeclared_summaries(study: Study) -> None:
    """A study's own stream of samples must say what its rows cover, if they are totals or lie on a grid.

    One of episodes must say that its values add up, if their names suggest otherwise.
    """
    sensing = Sensing(study.sensing)
    for name, stream in study.config.streams.items():
        if stream.shape == "episodes" and not stream.total and name in sensing:
            _refuse_rates(study, name)
        if name in BUILT_IN or name not in sensing or stream.shape != "samples" or stream.covers is not None:
            continue
        step = next(filter(None, map(_step_of_grid, sensing.pieces(name))), None)
        if step or stream.total:
            span = "1min" if not step else f"{step}min" if step % 60 else f"{step // 60}h"
            raise PulseError(
                f"{study.config.name}: the rows of the stream {name} {f'come every {span}' if step else 'are totals'}, "
                "so each may sum up a time that is still to come. Add one line to that stream in study.yaml, or to "
                f"its table in the mapping. Write the span that a row stands for from its time on, such as "
                f"`covers: {span}`, or `covers: 0s` if its value was complete at its time."
            )


def _refuse_rates(study: Study, name: str) -> None:
    stream = study.config.streams[name]
    rates = [
        value
        for value in stream.values
        if "total" in stream.model_fields_set or re.search(NO_AMOUNT, name if value == "value" else value)
    ]
    if rates:
        raise PulseError(
            f"{study.config.name}: the values of episodes are added up, and {rates[0]} in the stream {name} may be no "
            "amount. If it is one, add `total: true` to that stream. To average it, import it as a stream of its own, "
            "with `total: false` in the mapping. By hand, give that stream `shape: samples`, with each end as its time."
        )


def _step_of_grid(rows: pd.DataFrame) -> int | None:
    """In minutes. A grid may begin at any time, lack rows, follow the local clock, and be a little off."""
    gaps = (rows.groupby("participant_id")["time"].diff().dropna() / pd.Timedelta(minutes=1)).to_numpy()
    gaps = gaps[gaps >= 1]  # Rows that were saved together count once.
    gaps_of_a_step = gaps[gaps > SHORTEST_STEP_MIN - 1]
    if len(gaps_of_a_step) < STEPS_IN_A_GRID:
        return None
    commonest = max(SHORTEST_STEP_MIN, int(np.bincount(gaps_of_a_step.round().astype(int)).argmax()))
    for step in (commonest, SHORTEST_STEP_MIN):
        fits = np.abs(gaps - step * (gaps / step).round().clip(min=1)) < max(1, step / 240)  # 6 minutes in a day
        has_a_run = (np.convolve(fits, np.ones(STEPS_IN_A_GRID), "valid") == STEPS_IN_A_GRID).any()
        if has_a_run or fits.sum() >= max(STEPS_IN_A_GRID, MOST * len(fits)):
            return int(np.bincount(gaps[fits].round().astype(int)).argmax())
    return None
