"""Local time for one participant. Instants are whole microseconds since 1970, so that sums are exact."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulse_utils.study import Study
from pulse_utils.study.reading import on_the_wall

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

MICROSECOND = timedelta(microseconds=1)
MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SMALL_HOURS = 4  # Until this hour, the day that has just ended says more than the new one.
PARTS_OF_DAY = ("night", "morning", "afternoon", "evening")  # six hours each


def instants(times: pd.Series) -> Ints:
    return times.to_numpy(dtype="datetime64[us]").view(np.int64)


def instant(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def as_datetime(moment: int) -> datetime:
    return EPOCH + timedelta(0, 0, int(moment))


def weekday_and_time(local: datetime) -> str:
    return f"{WEEKDAYS[local.weekday()][:3]} {local:%H:%M}"


@dataclass(frozen=True)
class Clock:
    """Turns instants into words that hold no calendar date. Day 1 is the day of `first`."""

    zone: ZoneInfo
    first: int

    def local(self, moment: int) -> datetime:
        return as_datetime(moment).astimezone(self.zone)

    def at(self, day: date, hour: int = 0) -> int:
        """The instant of a wall-clock hour, which may be negative or past 24."""
        return instant(datetime.combine(day, time(), self.zone) + timedelta(hours=hour))

    def days_earlier(self, moment: int, days: int) -> int:
        """The same wall-clock time on an earlier day."""
        return instant(self.local(moment) - timedelta(days=days)) if days else moment

    def hour(self, moment: int) -> float:
        local = self.local(moment)
        return local.hour + local.minute / 60

    def is_weekend(self, moment: int) -> bool:
        return self.local(moment).weekday() >= 5

    def day_number(self, day: date) -> int:
        return (day - self.local(self.first).date()).days + 1

    def day_label(self, day: date) -> str:
        number, weekday = self.day_number(day), WEEKDAYS[day.weekday()]
        return f"day {number}, {weekday}" if number > 0 else f"{weekday} before day 1"

    def hhmm(self, moment: int) -> str:
        return self.local(moment).time().isoformat("minutes")

    def label(self, moment: int) -> str:
        return f"{self.day_label(self.local(moment).date())}, {self.hhmm(moment)}"


def local_clock(study: Study, rows: pd.DataFrame, column: str = "time") -> pd.Series:
    """A `column` of times in some `rows`, as each row's participant in the `study` read them off the wall."""
    zones = rows["participant_id"].map(study.participants.set_index("participant_id")["timezone"])
    return on_the_wall(rows[column], zones)
