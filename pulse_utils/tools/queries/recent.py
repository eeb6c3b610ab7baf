"""The arguments that name a stream and a window before the survey."""

from typing import Annotated

from pydantic import Field

from pulse_utils.errors import suggest
from pulse_utils.tools.clock import HOUR
from pulse_utils.tools.past import Past
from pulse_utils.tools.scope import ToolError

HoursBefore = Annotated[float, Field(ge=1, le=48, description="the window starts this long before the survey")]
HoursDuration = Annotated[float | None, Field(ge=1, le=24, description="its length; by default up to the survey")]


def recent_window(past: Past, modality: str, hours_before: float, hours_duration: float | None) -> tuple[int, int]:
    if modality not in past.streams:
        raise ToolError(f"modality {modality!r} is not a stream. {suggest(modality, past.streams)}")
    start = past.now - round(hours_before * HOUR)
    return start, past.now if hours_duration is None else min(past.now, start + round(hours_duration * HOUR))


def window_label(past: Past, start: int, end: int) -> str:
    same_day = past.clock.local(start).date() == past.clock.local(end).date()
    until = past.clock.hhmm(end) if same_day else past.clock.label(end)
    return f"{past.clock.label(start)} to {until}{' (the survey)' if end == past.now else ''}"
