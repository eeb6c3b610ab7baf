"""Is today unusual for this person?"""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from pulse_utils.errors import suggest
from pulse_utils.measures.access import SILENCE, Access
from pulse_utils.measures.clock import Floats
from pulse_utils.measures.meter import LAST_NIGHT, finding, metric_names, stream_of
from pulse_utils.measures.nights import can_tell_nights, night_before
from pulse_utils.measures.norms import MIN_EARLIER_DAYS, Comparison, Norms, comparable, compare
from pulse_utils.measures.past import Past
from pulse_utils.study.streams import KINDS
from pulse_utils.tools.tool import Arguments, Evidence, Probe, Result, Scope, Streams, Tool, ToolError
from pulse_utils.tools.wording import (
    capital,
    counted,
    describe,
    describe_night,
    measurement,
    metric_text,
    not_available,
    number,
    why_doubted,
)

ALL = "all"
FAR_BELOW, UNUSUAL_BELOW = 0.05, 0.1  # the share of ordinary days that would be as far off
LARGEST_Z = 4  # Behaviour is not so normal that a larger one means more.
SAME_KIND_FROM_DAYS = 4  # With fewer, the overview takes weekdays and weekends together.
DEPARTURES_SHOWN = 4
REPEATING = ("located_minutes", "social_minutes", "_episodes", "_sessions")  # These say little in an overview.
NO_Z = {
    "no_spread": " No spread, so no z-score.",
    "incomplete": " No z-score: today's record is incomplete.",
    "doubtful": " No z-score, since today's record is doubtful.",
}


def compare_to_baseline(
    scope: Scope,
    metric: str,
    hours_before: Annotated[float | None, Field(ge=1, le=48, description="by default, today so far")] = None,
) -> Result[Comparison]:
    """Whether a metric is unusual for this person: its value up to now, and a z-score against the same
    clock window on their earlier days. The metric `all` gives one overview of what departs from their habit."""
    past, norms = scope.past, scope.norms(None if metric == LAST_NIGHT else hours_before)
    window = f"the {hours_before or 24:g} h" if hours_before or past.is_after_midnight else "today"
    window += f" up to {past.clock.hhmm(past.now)}"
    if metric == ALL:
        return _overview(norms, window)
    if metric == LAST_NIGHT:
        night = night_before(past, past.today)
        found = compare(metric, math.nan if night.minutes is None else night.minutes, norms.night_minutes)
        found.status = "doubtful" if night.doubt else found.status
        return Result(found, "\n".join([describe_night(night), *_verdict(found, "Usual", norms, norms.night_minutes)]))

    stream = stream_of(metric, past.streams)
    if stream is None:
        raise ToolError(f"metric {metric!r} is not known. {suggest(metric, _metrics(scope.streams))}")
    if stream not in past.available:
        return Result(Comparison(metric=metric, status="not_available"), f"{metric}: {not_available(past, stream)}.")
    is_daily = stream not in past.timed
    norms = scope.norms() if is_daily else norms
    metrics, reading = norms.meter.read(stream).metrics, finding(norms.meter, stream, 0)
    if metric not in metrics:
        text = f"{metric}: data not available (never recorded so far). This stream has: {', '.join(metrics)}."
        return Result(Comparison(metric=metric, status="not_available"), text)

    by_day = comparable(norms.meter, stream)[metric]
    found = compare(metric, metrics[metric][0], by_day)
    if found.value is not None:
        value = _amount(metric, found.value)
    elif reading.status == "not_recorded":
        value = describe(past, stream, reading, past.now)
    else:
        value = "none, as they stayed in one place" if metric == "location_variance" else "not known yet"
    if reading.doubt:
        found.status, value = "doubtful", f"{value} (doubtful: {why_doubted(reading.doubt)})"
    lead = "Usual by this time" if window.startswith("today") else "Usual in these hours"
    if is_daily:
        lead, window = "Usual", "one value a day" + {None: "", 0: ", for today", 1: ", for yesterday"}[reading.days_ago]
    return Result(
        found, "\n".join([f"{metric_text(metric)}, {window}: {value}.", *_verdict(found, lead, norms, by_day)])
    )


def _amount(metric: str, value: float) -> str:
    unit = " min" if metric.endswith("_minutes") else " km" if metric == "distance_km" else ""
    return number(value) + unit if unit else measurement(value)


def _kind_of_day(past: Past) -> str:
    return "weekend day" if past.clock.is_weekend(past.now) else "weekday"


def _verdict(found: Comparison, lead: str, norms: Norms, by_day: Floats) -> list[str]:
    days = counted(found.n_days, "earlier day")
    if found.mean is None or found.sd is None:
        return [f"History too short to say what is usual: {days} with data, and {MIN_EARLIER_DAYS} are needed."]
    spread = f"SD taken as {number(found.least_sd)}" if found.least_sd > found.sd else f"SD {number(found.sd)}"
    usual = f"{lead}: {_amount(found.metric, found.mean)} ({spread}, {days})."
    if found.z is None:
        lines = [usual + NO_Z.get(found.status, "")]
    else:
        size, chance = abs(round(found.z, 1)), found.by_chance or 0
        side = f"{'far ' if chance < FAR_BELOW else ''}{'above' if found.z > 0 else 'below'} usual"
        lines = [f"{usual} {_z_text(found.z)}: {'about usual' if size < 1 else side}."]
        if size >= 1 and chance >= FAR_BELOW:
            lines.append(f"That may be chance: {chance:.0%} of ordinary days would be as far off.")
    alike = compare(found.metric, math.nan, by_day[norms.is_same_kind_of_day])
    if alike.mean is not None and alike.sd is not None and alike.n_days < found.n_days:
        days = counted(alike.n_days, f"earlier {_kind_of_day(norms.past)}")
        lines.append(f"On their {days} alone: {_amount(found.metric, alike.mean)} (SD {number(alike.sd)}).")
    return lines


def _z_text(z: float) -> str:
    return f"z = {round(z, 1) + 0:.1f}" if abs(z) <= LARGEST_Z else f"z beyond {math.copysign(LARGEST_Z, z):.0f}"


def _overview(norms: Norms, window: str) -> Result[Comparison]:
    past, is_alike = norms.past, norms.is_same_kind_of_day
    by_day = {LAST_NIGHT: norms.night_minutes}
    for stream in past.available:
        own = comparable(norms.meter, stream)
        by_day |= {name: values for name, values in own.items() if not name.endswith(REPEATING)}
    has_enough = max((~np.isnan(values[is_alike][1:])).sum() for values in by_day.values()) >= SAME_KIND_FROM_DAYS
    days = is_alike if has_enough else np.ones_like(is_alike)
    parts = [compare(name, values[0], values[days]) for name, values in by_day.items()]
    found = Comparison(metric=ALL, status="compared", parts=parts)
    scored = sorted((part for part in parts if part.z is not None), key=lambda part: part.by_chance or 0)
    if not scored:
        found.status = "short_history"
        return Result(found, "No overview yet: too little was recorded, now or on earlier days.")
    departing = [part for part in scored if (part.by_chance or 0) < UNUSUAL_BELOW]
    n_recorded = sum(part.value is not None or part.n_days > 0 for part in parts)
    compared = f"{len(scored)} of {counted(n_recorded, 'metric')} could be compared with earlier"
    verdict = "Most unusual:" if departing else "None is clearly unusual."
    lines = [f"{capital(window)}, {compared} {_kind_of_day(past) if has_enough else 'day'}s. {verdict}"]
    for part in departing[:DEPARTURES_SHOWN]:
        value, usual = (_amount(part.metric, amount or 0) for amount in (part.value, part.mean))
        is_rest = part.metric == LAST_NIGHT and "sleep" not in past.available
        name = "estimated rest last night" if is_rest else metric_text(part.metric)
        name += "" if stream_of(part.metric, past.streams) in (None, *past.timed) else " (the latest daily value)"
        lines.append(f"{name}: {value}, usually {usual} ({_z_text(part.z or 0)}, {part.n_days} days).")
    return Result(found, "\n".join(lines))


def _metrics(streams: Streams) -> list[str]:
    names = [name for stream, spec in streams.items() for name in metric_names(stream, spec)]
    return [ALL, *([LAST_NIGHT] if can_tell_nights(streams) else []), *names]


def choices(scope: Scope) -> dict[str, Any]:
    by_kind = [f"{name}_KIND_minutes" for name, spec in scope.streams.items() if spec.label and name not in KINDS]
    return {"metric": {"type": "string", "description": ", ".join([*_metrics(scope.streams), *by_kind])}}


def every_call(scope: Scope) -> list[Arguments]:
    own = {name: spec for name, spec in scope.past.streams.items() if name in scope.past.available}
    return [{"metric": metric} for metric in _metrics(own)] if own else []


def probes(streams: Streams, _access: Access) -> list[Probe]:
    """Last night, and each other stream's main metric. GPS has two, and each value of a wearable is one."""
    found = [Probe({"metric": LAST_NIGHT}, needs="sensing", reads=SILENCE)] if streams else []
    for name, spec in streams.items():
        n_main = {"gps": 2, "sleep": 0}.get(name, 1 if spec.shape == "episodes" else len(spec.values))
        main = metric_names(name, spec)[:n_main]
        found += [Probe({"metric": metric}, needs=name, reads=()) for metric in main]
    return found


def evidence(findings: Comparison) -> Evidence:
    return {} if findings.z is None else {f"{findings.metric} against own norm": max(-3, min(3, findings.z))}


TOOL = Tool(
    compare_to_baseline,
    briefing_call={"metric": ALL},
    default_call=lambda scope: {"metric": ALL},
    every_call=every_call,
    choices=choices,
    probes=probes,
    evidence=evidence,
)
