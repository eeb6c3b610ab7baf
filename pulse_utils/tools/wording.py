"""Numbers, users' text and a stream's findings, as a model reads them. The tools share these."""

import json
import math
import re
from datetime import date, timedelta

from pulse_utils.measures.clock import DAY, HOUR, MICROSECOND, MINUTE
from pulse_utils.measures.doubts import Doubt
from pulse_utils.measures.index import SAMPLE_STANDS
from pulse_utils.measures.meter import Meter, StreamFinding, finding, metric_names, noun
from pulse_utils.measures.nights import Night
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import Item
from pulse_utils.study.streams import KINDS, Stream
from pulse_utils.tools.tool import Scope

KINDS_SHOWN, DAYS_LISTED = 4, 7
GAP_SAID_BELOW = 0.75
NO_SENSING = "Sensing data not available: no stream has recorded anything so far."
NIGHT_DOUBTS = {
    "spans_a_survey": "they answered a survey during it",
    "too_long": "that is implausibly long, so the phone may have been left lying",
    "no_edge": "it has no clear start or end, so the phone may have been left lying",
}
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


def title(stream: str) -> str:
    return "GPS" if stream == "gps" else capital(stream)


def definition(stream: str, spec: Stream) -> str:
    """What a reader must know about a stream, if anything. It is the same at every survey, so instructions hold it."""
    limit = f"only episodes over {duration(spec.known_after // MICROSECOND)}" if spec.known_after else ""
    if spec.span // MICROSECOND >= 10 * MINUTE:
        limit = f"each record covers {duration(spec.span // MICROSECOND)}, and counts where it ends"
    scale = "location variance is a log, from -8 for one building to -3 across town" if stream == "gps" else ""
    return "; ".join(filter(None, [spec.description, "one record a day" if spec.shape == "daily" else limit, scale]))


def metric_text(metric: str) -> str:
    """steps_steps is steps."""
    return re.sub(r"^(\w+)_\1$", r"\1", metric)


def not_available(past: Past, stream: str) -> str:
    on_ios = stream == "apps" and past.platform == "ios"
    return f"data not available ({'not collected on iOS' if on_ios else 'never recorded so far'})"


def absent_streams(scope: Scope) -> list[str]:
    """One line for all of the study's streams that have never recorded for this person, if there are any."""
    absent = [stream for stream in scope.streams if stream not in scope.past.available]
    on_ios = scope.past.platform == "ios"
    names = [f"{name} (not collected on iOS)" if name == "apps" and on_ios else name for name in absent]
    return [f"Data not available, never recorded so far: {', '.join(names)}."] if absent else []


def describe(past: Past, stream: str, found: StreamFinding, until: int, brief: bool = False) -> str:
    """A finding in words, without what is going on now. `until` is the end of its window."""
    if found.status == "not_available":
        return not_available(past, stream)
    if past.streams[stream].shape == "daily":
        return daily_values(past, stream, found, until == past.now)
    if found.status == "not_recorded":
        last = past.last_record(stream)
        if until == past.now and until - last <= (DAY if past.is_after_midnight else SAMPLE_STANDS):
            return f"nothing new yet (last record {duration(until - last)} ago)"
        return "not recorded" + ("" if brief or last >= until else f" (last record {duration(past.now - last)} ago)")
    text = _whereabouts(found, brief) if stream == "gps" else _amounts(past, stream, found.metrics, brief)
    if found.doubt:
        text += " (doubtful)" if brief else f" (doubtful: {why_doubted(found.doubt)})"
    return text


def daily_values(past: Past, stream: str, found: StreamFinding, is_the_latest: bool = False) -> str:
    if found.days_ago is None and is_the_latest:
        return f"nothing new (last record {duration(past.now - past.last_record(stream))} ago)"
    if found.days_ago is None:
        return "not recorded, or not known yet"
    values = _amounts(past, stream, found.metrics, brief=True)
    return f"{values}, for {'yesterday' if found.days_ago else 'today'}" if is_the_latest else values


def last_days(past: Past, stream: str) -> str:
    """In place of the hours and the episodes that a daily stream lacks."""
    days = [
        past.today - timedelta(days=back) for back in range(min(DAYS_LISTED, past.clock.day_number(past.today) + 1))
    ]
    meter = Meter(past, Windows.of((past.clock.at(day), past.clock.at(day, 24)) for day in days))
    lines = [f"{title(stream)} has no hours. These are its last days, up to today:"]
    for window, day in reversed(list(enumerate(days))):
        lines.append(
            f"{capital(past.clock.day_label(day))}: {daily_values(past, stream, finding(meter, stream, window))}."
        )
    return "\n".join(lines)


def why_doubted(doubt: Doubt) -> str:
    what, length = doubt.kind or "use of the screen", duration(doubt.minutes * MINUTE)
    if doubt.cause == "stuck":
        return f"{what} for {length} without a break is implausible, so the sensor may be stuck"
    return f"the sensor may have been off for part of this time, as it has a gap of {length}, which is unlike them"


def going_on(past: Past, stream: str, found: StreamFinding) -> list[str]:
    """What a stream shows at the survey itself, if anything."""
    if not found.current or (found.doubt and found.doubt.cause == "stuck"):
        return []
    kind, minutes = found.current.kind, number(found.current.minutes)
    if stream == "gps":
        far = f" ({_km(found.current.km_from_home or 0)})" if kind == "away from home" else ""
        return [f"latest fix {kind}{far}, {minutes} min ago"]
    spec = past.streams[stream]
    kind = kind if stream in KINDS else f"{stream} {quote(kind) if spec.label else kind}"
    return [f"{kind} ongoing ({minutes} min so far{', its final count unknown' if spec.values else ''})"]


def gap_in(meter: Meter, window: int) -> list[str]:
    """So that the quiet of a phone that was off does not pass for the person's."""
    share = 1 if meter.coverage is None or not meter.windows.minutes[window] else meter.coverage[window]
    return [f"the phone showed signs of life for only {share:.0%} of this time"] if 0 < share < GAP_SAID_BELOW else []


def _km(km: float) -> str:
    return "under 0.1 km" if 0 < km < 0.05 else f"{number(round(km, 1))} km"


def _amounts(past: Past, stream: str, metrics: dict[str, float], brief: bool) -> str:
    spec = past.streams[stream]
    known = [column for column in spec.values if f"{stream}_{column}" in metrics]
    values = [f"{measurement(metrics[f'{stream}_{column}'])} {column}" for column in known]
    if spec.shape != "episodes":
        return ("mean " if spec.shape == "samples" and not spec.total else "") + ", ".join(values)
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
    parts = [f"{_km(metrics['distance_km'])} travelled" if "distance_km" in metrics else "distance unknown"]
    if found.gap_km:
        parts.append(f"plus at least {_km(found.gap_km)} across gaps in the record")
    if at_home is None:
        parts.append("home not yet known")
    elif brief and at_home in (0, located):
        parts.append("at home" if at_home else "away from home")
    else:
        parts.append(f"at home {number(at_home)} min, elsewhere {number(located - at_home)} min")
    unlocated = found.window_minutes - located
    if unlocated >= found.window_minutes / 10:
        carried = f" ({number(found.carried_minutes)} between fixes in one place)" if found.carried_minutes else ""
        parts.append(f"no fix for {number(unlocated)} min{carried}")
    if not brief and "location_variance" in metrics:
        parts.append(f"location variance {metrics['location_variance']:.1f}")
    return ", ".join(parts)


def too_early(past: Past) -> str:
    return f"That is before this person's first data. Today is {past.clock.day_label(past.today)}."


def day_heading(past: Past, day: date, hours: float) -> str:
    span, by_the_clock = f"{capital(past.clock.day_label(day))}, whole day", 24.0
    if day == past.today:
        span, by_the_clock = f"Today, midnight to {past.clock.hhmm(past.now)}", past.clock.hour(past.now)
    changed = f" ({round(hours, 1):g} hours: the clocks changed)" if abs(hours - by_the_clock) > 0.25 else ""
    return f"{span}{changed}:"


def describe_night(night: Night) -> str:
    name = "Sleep the night before" if night.source == "sleep" else "Estimated rest the night before"
    if night.minutes is None:
        unknown = "not recorded" if night.source == "sleep" else "unknown"
        return f"{name}: {unknown if night.finished else 'the night is not over'}."
    unfinished = "" if night.finished else " so far; it may not be over"
    doubt = f" (doubtful: {NIGHT_DOUBTS[night.doubt]})" if night.doubt else ""
    return f"{name}: {number(night.minutes)} min, {night.start} to {night.end}{unfinished}{doubt}."


def answer_text(item: Item, value: float) -> str:
    if math.isnan(value):
        return "-"
    return ("yes" if value else "no") if item.binary else f"{value:g}"


def answers_text(config: StudyConfig, answers: dict[str, float]) -> str:
    """One survey's. Of an item with categories, only the chosen one is named."""
    told = []
    for name, value in answers.items():
        if name not in config.categories:
            told.append(f"{name} {answer_text(config.variables[name], value)}")
        elif value:
            told.append("{} {}".format(*config.categories[name]))
    return ", ".join(told)


def survey_noun(config: StudyConfig) -> str:
    return "prompt" if config.responsive_within else "survey"


def mean_text(mean: float) -> str:
    """To two decimals, or to four where that would hide which side of a scale's point it lies on."""
    is_near_a_point = 5e-5 < abs(mean - round(mean)) <= 0.005
    return f"{mean:.4f}" if is_near_a_point else f"{round(mean, 2) + 0:.2f}"
