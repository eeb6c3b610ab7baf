"""Is today unusual for this person?"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from pulse_utils.errors import suggest
from pulse_utils.measures.clock import Floats
from pulse_utils.measures.fingerprints import NO_SPREAD
from pulse_utils.measures.meter import LAST_NIGHT, finding, metric_names, stream_of
from pulse_utils.measures.nights import night_before
from pulse_utils.measures.norms import MIN_EARLIER_DAYS, comparable
from pulse_utils.measures.past import Access, Past
from pulse_utils.study.streams import KINDS
from pulse_utils.tools.tool import Arguments, Evidence, Probe, Result, Scope, Streams, Tool, ToolError
from pulse_utils.tools.wording import counted, describe, describe_night, measurement, not_available, number

Verdict = Literal["compared", "not_available", "not_recorded", "incomplete", "short_history", "no_spread"]


class Comparison(BaseModel):
    """`mean` and `sd` are those of the same window on `n_days` earlier days."""

    metric: str
    status: Verdict
    value: float | None = None
    n_days: int = 0
    mean: float | None = None
    sd: float | None = None
    z: float | None = None


def compare_to_baseline(
    scope: Scope,
    metric: str,
    hours_before: Annotated[float | None, Field(ge=1, le=48, description="by default, today so far")] = None,
) -> Result[Comparison]:
    """Whether a metric is unusual for this person: its value up to the survey, and a z-score against the same
    clock window on their earlier days."""
    past = scope.past
    if metric == LAST_NIGHT:
        nights = scope.norms().night_minutes
        night = night_before(past, past.today)
        found = _compare(metric, math.nan if night.minutes is None else night.minutes, nights)
        return Result(found, f"{describe_night(night)}\n{_verdict(found, 'Usual', ' min')}".strip())

    stream = stream_of(metric, past.streams)
    if stream is None:
        known = [name for stream, spec in past.streams.items() for name in metric_names(stream, spec)]
        raise ToolError(f"metric {metric!r} is not known. {suggest(metric, [*known, LAST_NIGHT])}")
    if stream not in past.available:
        return Result(Comparison(metric=metric, status="not_available"), f"{metric}: {not_available(past, stream)}.")
    norms = scope.norms(hours_before)
    metrics = norms.meter.read(stream).metrics
    if metric not in metrics:
        text = f"{metric}: data not available (never recorded so far). This stream has: {', '.join(metrics)}."
        return Result(Comparison(metric=metric, status="not_available"), text)

    found = _compare(metric, metrics[metric][0], comparable(norms.meter, stream)[metric])
    unit = " min" if metric.endswith("_minutes") else " km" if metric == "distance_km" else ""
    if found.value is not None:
        value = _amount(found.value, unit)
    elif (reading := finding(norms.meter, stream, 0)).status == "not_recorded":
        value = describe(past, stream, reading, past.now)
    else:
        value = "none, as they stayed in one place" if metric == "location_variance" else "not known yet"
    window = "today" if hours_before is None else f"the {hours_before:g} h"
    usual = _verdict(found, "Usual by this time" if hours_before is None else "Usual in these hours", unit)
    return Result(found, f"{metric}, {window} up to {past.clock.hhmm(past.now)}: {value}.\n{usual}".strip())


def _compare(metric: str, value: float, by_day: Floats) -> Comparison:
    earlier = by_day[1:][~np.isnan(by_day[1:])]
    found = Comparison(
        metric=metric, status="compared", value=None if math.isnan(value) else value, n_days=len(earlier)
    )
    if len(earlier) >= MIN_EARLIER_DAYS:
        found.mean, found.sd = float(earlier.mean()), float(earlier.std(ddof=1))
    if found.value is None:
        found.status = "not_recorded"
    elif np.isnan(by_day[0]):
        found.status = "incomplete"
    elif found.mean is None or found.sd is None:
        found.status = "short_history"
    elif found.sd <= NO_SPREAD:
        found.status, found.sd = "no_spread", 0.0
    else:
        found.z = (found.value - found.mean) / found.sd
    return found


def _amount(value: float, unit: str) -> str:
    return number(value) + unit if unit else measurement(value)


def _verdict(found: Comparison, lead: str, unit: str) -> str:
    days = counted(found.n_days, "earlier day")
    if found.mean is None or found.sd is None:
        return f"History too short to say what is usual: {days} with data, and {MIN_EARLIER_DAYS} are needed."
    usual = f"{lead}: {_amount(found.mean, unit)} (SD {number(found.sd)}, {days})."
    if found.z is None:
        reasons = {
            "no_spread": " No spread, so no z-score.",
            "incomplete": " No z-score: today's record is incomplete.",
        }
        return usual + reasons.get(found.status, "")
    z = round(found.z, 1) + 0
    side = f"{'far ' if abs(z) >= 2 else ''}{'above' if z > 0 else 'below'} usual"
    return f"{usual} z = {z:.1f}: {'about usual' if abs(z) < 1 else side}."


def choices(past: Past) -> dict[str, Any]:
    names = [name for stream, spec in past.streams.items() for name in metric_names(stream, spec)]
    names += [f"{name}_KIND_minutes" for name, spec in past.streams.items() if spec.label and name not in KINDS]
    return {"metric": {"type": "string", "description": ", ".join([LAST_NIGHT, *names])}}


def every_call(scope: Scope) -> list[Arguments]:
    past = scope.past
    metrics = [metric for stream in past.available for metric in metric_names(stream, past.streams[stream])]
    return [{"metric": metric} for metric in [LAST_NIGHT, *metrics]] if metrics else []


def probes(streams: Streams, _access: Access) -> list[Probe]:
    """Last night, and each other stream's main metric. GPS has two."""
    found = [Probe({"metric": LAST_NIGHT}, needs="sensing", reads=())] if streams else []
    for name, spec in streams.items():
        main = metric_names(name, spec)[: {"gps": 2, "sleep": 0}.get(name, 1)]
        found += [Probe({"metric": metric}, needs=name, reads=()) for metric in main]
    return found


def evidence(findings: Comparison) -> Evidence:
    return {} if findings.z is None else {f"{findings.metric} against own norm": max(-3, min(3, findings.z))}


TOOL = Tool(
    compare_to_baseline,
    default_call=lambda past: {"metric": LAST_NIGHT},
    every_call=every_call,
    choices=choices,
    probes=probes,
    evidence=evidence,
)
