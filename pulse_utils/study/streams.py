"""Sensing streams: the eight built in, and the shape of those that a study declares."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    try:
        if re.search(r"\d\s*[a-zA-Z]", value):
            return pd.Timedelta(re.sub(r"d\b", "D", value.lower())).to_pytimedelta()
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{value!r} is not a length of time. Write it with a unit, as in 90min or 48h.")


Duration = Annotated[
    timedelta,
    Field(ge=timedelta(0)),
    BeforeValidator(_duration),
    PlainSerializer(lambda duration: f"{duration.total_seconds() / 60:.10g}min"),
]


class Stream(BaseModel):
    """How one file under `sensing/` is laid out, and when its rows can be known."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    shape: Literal["episodes", "samples"]
    description: str = ""
    label: str | None = None
    values: tuple[str, ...] = ()
    known_after: Duration = timedelta(0)
    silent_after: Duration = timedelta(hours=48)
    rest: bool = False
    longest_gap: Duration | None = None

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        if self.shape == "samples" and (self.label or self.known_after or self.rest):
            raise ValueError("label, known_after and rest apply to episodes only. Remove them, or change the shape.")
        return self

    def column_types(self, name: str) -> dict[str, str]:
        """The columns that a model may see of a stream of this name."""
        times = ["time"] if self.shape == "samples" else ["start", "end"]
        texts = [*filter(None, [self.label]), *(["app"] if name == "apps" else [])]
        numbers = [*self.values, *(["accuracy_m"] if name == "gps" else [])]
        types = {"participant_id": "str"} | dict.fromkeys(times, "datetime64[us, UTC]")
        return types | dict.fromkeys(texts, "str") | dict.fromkeys(numbers, "float64")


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
RESERVED_NAMES = {*KINDS["motion"], *KINDS["social"], "home", "located", "distance", "location", "night"}
