"""Sensing that is likelier to be a fault of the phone than a fact about the person. It is judged from the past only."""

from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import DAY, HOUR, MINUTE, Ints
from pulse_utils.measures.past import Past

# The most hours that each kind of episode can plausibly last without a break. None stands for a stream without kinds.
LONGEST_H: dict[str, dict[str | None, int]] = {
    "motion": {"running": 4, "walking": 8, "cycling": 8, "automotive": 16, "stationary": 48},
    "social": {"conversation": 12, "call": 12},
    "screen": {None: 12},
}
A_BREAK = 5 * MINUTE
# Most people have these many times a day, so a long silence suggests a dead microphone or logger.
FREQUENT = ("conversation", None)
SILENT_AFTER, HABIT_FROM, EPISODES_FOR_A_HABIT = 16 * HOUR, 7 * DAY, 15


class Doubt(BaseModel):
    """A span in which one kind of episode never stopped, or never came. Its `minutes` are those so far."""

    cause: Literal["stuck", "silent"]
    kind: str | None
    minutes: float


@lru_cache(8)
def doubtful_spans(past: Past, stream: str, since: int) -> list[tuple[int, int, Doubt]]:
    """Each one's start and end, as far as they are known."""
    if stream not in LONGEST_H:
        return []
    events, spans = past.events(stream, since - HABIT_FROM), []
    codes = {kind: code for code, kind in events.kinds.items()}
    for kind, hours in LONGEST_H[stream].items():
        is_own = events.kind == codes.get(kind, -1) if kind else np.ones(len(events.kind), bool)
        if not is_own.any():
            continue
        start, end = _joined(events.start[is_own], events.end[is_own])
        for row in np.flatnonzero(end - start > hours * HOUR):
            minutes = (end[row] - start[row]) / MINUTE
            spans.append((start[row], end[row], Doubt(cause="stuck", kind=kind, minutes=minutes)))
        gaps = np.append(start[1:], past.now) - end
        for row in np.flatnonzero(gaps > SILENT_AFTER) if kind in FREQUENT else ():
            usual = gaps[:row][end[:row] > end[row] - HABIT_FROM]
            if len(usual) >= EPISODES_FOR_A_HABIT and gaps[row] > 1.5 * np.quantile(usual, 0.9):
                doubt = Doubt(cause="silent", kind=kind, minutes=gaps[row] / MINUTE)
                spans.append((end[row], end[row] + gaps[row], doubt))
    return spans


def _joined(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Episodes with no break between them, as one."""
    reach = np.maximum.accumulate(end)
    begins = np.append(True, start[1:] - reach[:-1] > A_BREAK)
    return start[begins], reach[np.roll(begins, -1)]
