"""Sensing streams: the eight built in, and the shape of those that a study declares."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, field_validator, model_validator

from pulse_utils.study.reading import UTC, column_name

CLOCK_TIME = r"([01]?\d|2[0-3]):[0-5]\d|24:00"
ONLY_FOR = {"episodes": ("label", "known_after", "rest"), "samples": ("covers",), "daily": ("known_at",)}
LARGEST_READING = 1e15  # A failed sensor writes the largest number that it can.
# A year that was mistyped makes an episode longer than either. A phone may lie still for weeks.
LONGEST_BUILT_IN, LONGEST_EPISODE = pd.Timedelta(days=7), pd.Timedelta(days=300)


def duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    try:
        # pandas would skip a comma or a space inside a number.
        text = re.sub(r"(?<![a-z]),(?=\d\d?(?!\d))", ".", value.lower())
        if re.search(r"\d\s*[a-z]", text) and not re.search(r"\d[,\s]+\d|(?<![a-z]),\d", text):
            return pd.Timedelta(
                re.sub(r"(?<![a-z])(d|w(eeks?)?)(?![a-z])", lambda unit: unit[0][0].upper(), text)
            ).to_pytimedelta()
    except (AttributeError, ValueError):
        pass
    raise ValueError(f"{value!r} is not a length of time. Write it with a unit, as in 90min or 1.5h.")


Duration = Annotated[
    timedelta,
    Field(ge=timedelta(0)),
    BeforeValidator(duration),
    PlainSerializer(lambda span: f"{span.total_seconds() / 60:.10g}min"),
]


class Stream(BaseModel):
    """How one file under `sensing/` is laid out, and when its rows can be known."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    shape: Literal["episodes", "samples", "daily"]
    description: str = ""
    label: str | None = None
    values: tuple[str, ...] = ()
    known_after: Duration = timedelta(0)
    silent_after: Duration = timedelta(hours=48)
    rest: bool = False
    longest_gap: Duration | None = None
    total: bool = False
    covers: Duration | None = None  # None until the study has said
    known_at: str | None = None

    @field_validator("known_at", mode="before")
    @classmethod
    def _is_a_clock_time_or_a_column(cls, given: Any) -> Any:
        if type(given) is int and 60 <= given <= 24 * 60:  # YAML reads 12:00 without quotes as 720.
            return f"{given // 60}:{given % 60:02}"
        if given is None or re.fullmatch(CLOCK_TIME, str(given)):
            return given
        if not isinstance(given, str) or not given[:1].isalpha():
            raise ValueError(f'{given!r} is neither a clock time, as in "12:00", nor the name of a column.')
        return column_name(given)

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        for shape, names in ONLY_FOR.items():
            for name in names:
                if self.shape != shape and getattr(self, name):
                    raise ValueError(f"{name} applies to `shape: {shape}` only. Remove it, or change the shape.")
        if self.shape == "daily" and self.silent_after != Stream.model_fields["silent_after"].default:
            raise ValueError("silent_after does not apply to daily values. Remove it.")
        if self.shape == "daily" and self.total:
            raise ValueError("total does not apply to daily values. Remove it.")
        return self

    @property
    def first_column(self) -> str:
        """The one by which its rows are in order."""
        return {"episodes": "start", "samples": "time", "daily": "date"}[self.shape]

    @property
    def span(self) -> timedelta:
        """How long after its time a sample is complete."""
        return self.covers or timedelta(0)

    @property
    def unused_settings(self) -> set[str]:
        """Those that only confirm a default, and change no prediction."""
        return ({"total"} if self.shape == "episodes" else set()) | (set() if self.covers else {"covers"})

    @property
    def known_column(self) -> str | None:
        return None if re.fullmatch(CLOCK_TIME, self.known_at or "") else self.known_at

    def daily_known_from(self, rows: pd.DataFrame, zone: str) -> pd.Series:
        """When each daily row became known. Where a clock change leaves doubt, it is the later time."""

        def on_its_date(clock: str) -> pd.Series:
            local = rows["date"] + pd.Timedelta(f"{clock}:00")
            return local.dt.tz_localize(zone, ambiguous=False, nonexistent="shift_forward").astype(UTC)

        if self.known_column is None:
            return on_its_date(self.known_at or "24:00")
        return rows[self.known_column].fillna(on_its_date("24:00")).clip(lower=on_its_date("00:00"))

    def daily_known_in(self, rows: pd.DataFrame, zones: pd.Series) -> pd.Series:
        """The same, with a zone for each row."""
        known = [self.daily_known_from(own, zone) for zone, own in rows.groupby(zones)]
        return pd.concat([pd.Series(dtype=UTC), *known]).reindex(rows.index)

    def column_types(self, name: str) -> dict[str, str]:
        """The columns that a model may see of a stream of this name."""
        times = {"episodes": ["start", "end"], "samples": ["time"], "daily": [*filter(None, [self.known_column])]}
        texts = [*filter(None, [self.label]), *(["app"] if name == "apps" else [])]
        numbers = [*self.values, *(["accuracy_m"] if name == "gps" else [])]
        types = {"participant_id": "str"} | ({"date": "datetime64[us]"} if self.shape == "daily" else {})
        types |= dict.fromkeys(times[self.shape], UTC)
        return types | dict.fromkeys(texts, "str") | dict.fromkeys(numbers, "float64")


def is_absurd(name: str, rows: pd.DataFrame) -> np.ndarray:
    """Which of a stream's rows hold a number or a length that no sensor can have recorded."""
    is_wrong = np.zeros(len(rows), bool)
    for column in rows.columns[rows.dtypes == "float64"]:
        is_wrong |= np.abs(rows[column].to_numpy()) > LARGEST_READING
    if "retracted_at" in rows:
        longest = LONGEST_BUILT_IN if name in BUILT_IN and name != "motion" else LONGEST_EPISODE
        is_wrong |= (rows["retracted_at"].fillna(rows["end"]) - rows["start"] > longest).to_numpy()
    return is_wrong


ABSURD = "with an impossible reading or length"
BUILT_IN = {
    "screen": Stream(shape="episodes"),
    "motion": Stream(shape="episodes", label="activity"),
    "apps": Stream(shape="episodes", label="category"),
    "keyboard": Stream(shape="episodes", values=("characters",)),
    # A night with no record is far likelier to be undetected than sleepless.
    "sleep": Stream(shape="episodes", silent_after=timedelta(hours=20)),
    "social": Stream(shape="episodes", label="kind"),
    "gps": Stream(shape="samples", values=("latitude", "longitude")),
    "light": Stream(shape="samples", values=("lux",)),
}
WORST_ACCURACY_M = 100
KINDS = {
    "motion": ("stationary", "walking", "running", "cycling", "automotive"),
    "social": ("call", "message", "conversation"),
}
# A declared stream with one of these names would share a metric's name with a built-in one.
RESERVED_NAMES = {*KINDS["motion"], *KINDS["social"], "home", "located", "distance", "location"}
