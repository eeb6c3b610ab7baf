"""What a condition lets `Past` show."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, Literal

from pulse_utils.errors import PulseError, suggest
from pulse_utils.measures.clock import DAY, HOUR, MICROSECOND, MINUTE
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import RECEPTIVITY_ITEMS, RESPONSIVE
from pulse_utils.study.streams import Stream, duration

OwnHistory = Literal["all", "receptivity", "none"]
SILENCE = ("answers_delay", "answers_for")
TIMING = (*SILENCE, "horizon")
AT_ONCE = "0h"


@cache
def microseconds(span: str | timedelta) -> int:
    length = duration(span) // MICROSECOND
    if not 0 <= length <= 366 * DAY or length % MINUTE:
        raise ValueError(f"{span} is not from 0h to 366d, in whole minutes. Write it as 90min, 24h or 7d.")
    return length


def one_spelling(span: Any) -> str:
    """So that 1d and 24h are the same setting."""
    length = microseconds(span if isinstance(span, timedelta) else str(span))
    if length > DAY and not length % DAY:
        return f"{length // DAY}d"
    return f"{length // MINUTE}min" if length % HOUR else f"{length // HOUR}h"


def time_of_asking(span: Any) -> str:
    """Minutes are refused, since whoever writes 1m may mean a month."""
    if microseconds(spelt := one_spelling(span)) < HOUR:
        raise ValueError(f"{span} is under an hour. Write it as 7d. To hide every answer, set own_history to none.")
    return spelt


@dataclass(frozen=True)
class Access:
    """By default, everything. `streams` is an allow-list, and `diary` covers peers' entries too.

    Three spans hide by time. `horizon="4h"` moves the present to four hours before the survey. `answers_delay="24h"`
    hides the surveys of the last 24 hours. `answers_for="7d"` shows only those of the person's first seven days.
    """

    diary: bool = True
    own_history: OwnHistory = "all"
    streams: tuple[str, ...] | None = None
    answers_delay: str = AT_ONCE
    answers_for: str | None = None
    horizon: str = AT_ONCE

    def __post_init__(self) -> None:
        for name in TIMING:
            try:
                microseconds(getattr(self, name) or AT_ONCE)
            except ValueError as error:
                raise PulseError(f"{name}: {error}") from None

    @property
    def timing(self) -> dict[str, Any]:
        """Those of the three spans that hide anything."""
        return {name: span for name in TIMING if (span := getattr(self, name)) not in (None, AT_ONCE)}

    @property
    def timing_alone(self) -> "Access":
        """The same spans, with nothing else hidden."""
        return Access(**self.timing)

    def as_read_by(self, reads: Collection[str]) -> dict[str, Any]:
        """The switches that decide a result: those that it `reads`, and the two that every result does."""
        return {name: getattr(self, name) for name in ("streams", "horizon", *reads)}

    def may_read_a_diary(self, config: StudyConfig) -> bool:
        """Whether that of the moment is ever shown. When a prompt is sent, none is written yet."""
        return self.diary and not config.responsive_within and self.timing.keys() <= {"answers_for"}

    def visible_streams(self, config: StudyConfig) -> dict[str, Stream]:
        for name in self.streams or ():
            if name not in config.all_streams:
                raise PulseError(f"streams: {name} is not a stream. {suggest(name, config.all_streams)}")
        return {name: spec for name, spec in config.all_streams.items() if self.streams is None or name in self.streams}

    def visible_items(self, config: StudyConfig) -> list[str]:
        receptivity = (*RECEPTIVITY_ITEMS, *([RESPONSIVE] if config.responsive_within else []))
        allowed = {"all": tuple(config.variables), "receptivity": receptivity, "none": ()}[self.own_history]
        return [item for item in config.variables if item in allowed]

    def feedback_targets(self, config: StudyConfig) -> tuple[str, ...]:
        """The study's feedback conjunction, or none if it would tell of an item that is withheld."""
        items = {config.targets[target] for target in config.feedback_targets}
        return config.feedback_targets if items <= set(self.visible_items(config)) else ()
