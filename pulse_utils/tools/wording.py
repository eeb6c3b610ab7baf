"""Numbers, users' text and a stream's findings, as a model reads them. The tools share these."""

import json
import re
from datetime import date

from pulse_utils.measures.clock import HOUR, MICROSECOND, MINUTE
from pulse_utils.measures.meter import StreamFinding, metric_names, noun
from pulse_utils.measures.nights import Night
from pulse_utils.measures.past import Past
from pulse_utils.study.streams import KINDS

KINDS_SHOWN = 4
NO_SENSING = "Sensing data not available: no stream has recorded anything so far."
WITHHELD = "This person's earlier answers are withheld here."
DIARY_SHOWN = 160  # characters of an earlier entry, or of a peer's


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def quote(text: str, limit: int | None = None) -> str:
    """Text as one quoted line, so that nothing in it can pass for part of the prompt."""
    text = shorten(text, limit) if limit else text
    return re.sub("[\x85\u2028\u2029<]", lambda odd: f"\\u{ord(odd[0]):04x}", json.dumps(text, ensure_ascii=False))


def number(value: float) -> str:
    """Whole from 10 up and to a tenth below that. What is not zero never prints as 0."""
    if 0 < abs(value) < 0.1:
        return f"{value:.1g}"
    return f"{round(value, 0 if abs(value) >= 10 else 1) + 0:.10g}"


def measurement(value: float) -> str:
    """Three significant digits at least, for a unit in which a tenth may matter: 37.4 is not 37."""
    return number(value) if abs(value) >= 100 else f"{value + 0:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{count:.0f} {noun}{'' if count == 1 else 's'}"


def duration(microseconds: float) -> str:
    if microseconds < 2 * HOUR:
        return f"{number(microseconds / MINUTE)} min"
    return (
        f"{number(microseconds / HOUR)} h" if microseconds < 48 * HOUR else f"{number(microseconds / HOUR / 24)} days"
    )


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def title(past: Past, stream: str, brief: bool = False) -> str:
    """The stream's name, with what a reader must know about a declared one."""
    spec = past.streams[stream]
    limit = f"only episodes over {duration(spec.known_after // MICROSECOND)}" if spec.known_after else ""
    notes = "; ".join(filter(None, [spec.description, limit]))
    return ("GPS" if stream == "gps" else capital(stream)) + (f" ({notes})" if notes and not brief else "")


def not_available(past: Past, stream: str) -> str:
    on_ios = stream == "apps" and past.platform == "ios"
    return f"data not available ({'not collected on iOS' if on_ios else 'never recorded so far'})"


def absent_streams(past: Past) -> list[str]:
    """One line for all the streams that have never recorded, if there are any."""
    absent = [stream for stream in past.streams if stream not in past.available]
    names = [f"{name} (not collected on iOS)" if name == "apps" and past.platform == "ios" else name for name in absent]
    return [f"Data not available, never recorded so far: {', '.join(names)}."] if absent else []


def describe(past: Past, stream: str, found: StreamFinding, until: int, brief: bool = False) -> str:
    """A finding in words. `until` is the end of its window."""
    if found.status == "not_available":
        return not_available(past, stream)
    if found.status == "not_recorded":
        last = past.last_record(stream)
        return "not recorded" + ("" if brief or last >= until else f" (last record {duration(past.now - last)} ago)")
    text = _whereabouts(found, brief) if stream == "gps" else _amounts(past, stream, found.metrics, brief)
    if not found.current:
        return text
    kind, minutes = found.current.kind, number(found.current.minutes)
    if stream == "gps":
        return f"{text}; latest fix {kind}, {minutes} min ago"
    kind = quote(kind) if past.streams[stream].label and stream not in KINDS else kind
    unknown = ", its final count unknown" if past.streams[stream].values else ""
    return f"{text}; {kind} ongoing at the survey ({minutes} min so far{unknown})"


def _amounts(past: Past, stream: str, metrics: dict[str, float], brief: bool) -> str:
    spec = past.streams[stream]
    known = [column for column in spec.values if f"{stream}_{column}" in metrics]
    values = [f"{measurement(metrics[f'{stream}_{column}'])} {column}" for column in known]
    if spec.shape == "samples":
        return "mean " + ", ".join(values)
    if stream in KINDS:
        return ", ".join(filter(None, (_kind(kind, metrics, brief) for kind in KINDS[stream]))) or "none"
    count = metrics[f"{stream}_{noun(stream)}s"]
    if brief and not count:
        return "none"
    total = f"{number(metrics[f'{stream}_minutes'])} min in {counted(count, noun(stream))}"
    fixed = metric_names(stream, spec)
    by_kind = {name: value for name, value in metrics.items() if name not in fixed}
    return ", ".join([total, *values]) + _top_kinds(stream, by_kind, 1 if brief else KINDS_SHOWN)


def _kind(kind: str, metrics: dict[str, float], brief: bool) -> str:
    minutes, count = metrics.get(f"{kind}_minutes"), metrics.get(f"{kind}_count")
    if brief and not minutes and not count:
        return ""
    if count is not None:
        return counted(count, kind) + (f" ({number(minutes)} min)" if minutes else "")
    return "" if minutes is None else f"{kind} {number(minutes)} min"


def _top_kinds(stream: str, metrics: dict[str, float], shown: int) -> str:
    kinds = {
        name.removeprefix(f"{stream}_").removesuffix("_minutes"): value for name, value in metrics.items() if value
    }
    top = sorted(kinds, key=lambda kind: -kinds[kind])[:shown]
    listed = ", ".join(f"{quote(kind)} {number(kinds[kind])} min" for kind in top)
    return f" (most: {listed})" if top else ""


def _whereabouts(found: StreamFinding, brief: bool) -> str:
    metrics = found.metrics
    located, at_home = metrics["located_minutes"], metrics.get("home_minutes")
    parts = [f"{number(metrics['distance_km'])} km travelled" if "distance_km" in metrics else "distance unknown"]
    if at_home is None:
        parts.append("home not yet known")
    elif brief and at_home in (0, located):
        parts.append("at home" if at_home else "away from home")
    else:
        parts.append(f"at home {number(at_home)} min, elsewhere {number(located - at_home)} min")
    unlocated = found.window_minutes - located
    if unlocated >= found.window_minutes / 10:
        carried = (
            f" ({number(found.carried_minutes)} of them between fixes in one place)" if found.carried_minutes else ""
        )
        parts.append(f"no fix for {number(unlocated)} min{carried}")
    if not brief and "location_variance" in metrics:
        parts.append(f"location variance {metrics['location_variance']:.1f} (log; -8 is one building, -3 across town)")
    return ", ".join(parts)


def too_early(past: Past) -> str:
    return f"That is before this person's first data. Today is {past.clock.day_label(past.today)}."


def day_heading(past: Past, day: date, hours: float) -> str:
    label = capital(past.clock.day_label(day))
    span, by_the_clock = "whole day", 24.0
    if day == past.today:
        span, by_the_clock = f"today, midnight to {past.clock.hhmm(past.now)}", past.clock.hour(past.now)
    changed = f" ({round(hours, 1):g} hours: the clocks changed)" if abs(hours - by_the_clock) > 0.25 else ""
    return f"{label}, {span}{changed}:"


def describe_night(night: Night) -> str:
    name = "Sleep the night before" if night.source == "sleep" else "Rest the night before (an estimate, not sleep)"
    if night.minutes is None:
        unknown = "not recorded" if night.source == "sleep" else "could not be estimated"
        return f"{name}: {unknown if night.finished else 'the night is not over'}."
    unfinished = "" if night.finished else " so far; it may not be over"
    return f"{name}: {number(night.minutes)} min, {night.start} to {night.end}{unfinished}."
