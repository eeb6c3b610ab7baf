"""Typed findings as named numbers. The names appear in the model's reasoning, and what is unknown is left out."""

import math
from functools import singledispatch

from pydantic import BaseModel

from pulse_utils.agent.conversation import Briefing
from pulse_utils.tools.clock import PARTS_OF_DAY, WEEKDAYS
from pulse_utils.tools.queries.baseline import Comparison
from pulse_utils.tools.queries.days import DailySummary, Timeline
from pulse_utils.tools.queries.history import History
from pulse_utils.tools.queries.peer_cases import PeerCases
from pulse_utils.tools.queries.raw_events import RawEvents
from pulse_utils.tools.queries.readings import StreamFinding
from pulse_utils.tools.queries.sensing import SensingWindow
from pulse_utils.tools.queries.similar_days import SimilarDays

Evidence = dict[str, float]
TOTALS = ("_minutes", "_km", "_count", "_unlocks", "_sessions", "_episodes", "_characters")


def from_clock(briefing: Briefing) -> Evidence:
    """There is no date or study day, since peers may have lived through the same weeks."""
    angle = briefing.hour * math.pi / 12
    evidence = {
        "hour (sine)": math.sin(angle),
        "hour (cosine)": math.cos(angle),
        "weekend": float(briefing.weekday >= 5),
    }
    evidence[WEEKDAYS[briefing.weekday]] = 1
    evidence[f"time of day {PARTS_OF_DAY[int(briefing.hour // 6)]}"] = 1
    return evidence


def from_profile(briefing: Briefing) -> Evidence:
    evidence: Evidence = {}
    for column, value in briefing.profile.items():
        try:
            if math.isfinite(number := float(value)):
                evidence[f"profile {column}"] = number
        except ValueError:
            evidence |= {f"profile {column} {value!r}": 1} if value else {}
    return evidence


@singledispatch
def from_findings(findings: BaseModel) -> Evidence:
    raise NotImplementedError(f"the offline model cannot read {type(findings).__name__}")


def _stream(found: StreamFinding, when: str) -> Evidence:
    """Totals as rates, so that windows of any length compare, and on a log-like scale."""
    days = max(found.window_minutes, 1) / (24 * 60)
    return {
        f"{name} {when}": math.asinh(value / days if name.endswith(TOTALS) else value)
        for name, value in found.metrics.items()
    }


@from_findings.register
def _summary(findings: DailySummary) -> Evidence:
    today = findings.days[0]
    evidence: Evidence = {}
    for stream, found in today.streams.items():
        evidence |= _stream(found, "today")
        if found.current:
            evidence[f"{stream} now {found.current.kind}"] = 1
    if today.night.finished and today.night.minutes is not None:
        evidence[f"last night's {'sleep' if today.night.source == 'sleep' else 'rest'}"] = today.night.minutes
    return evidence


@from_findings.register
def _timeline(findings: Timeline) -> Evidence:
    evidence: Evidence = {}
    for segment in findings.segments[-1:]:
        for found in segment.streams.values():
            evidence |= _stream(found, "in the latest segment")
    return evidence


@from_findings.register
def _window(findings: SensingWindow) -> Evidence:
    return _stream(findings.bins[-1], "in the last hour") if findings.bins else {}


@from_findings.register
def _raw_events(findings: RawEvents) -> Evidence:
    if not findings.events:
        return {}
    last, name = findings.events[-1], findings.modality
    return {
        f"time since the last {name} event began": math.log1p(last.minutes_ago),
        f"last {name} event {last.kind}": 1,
    }


@from_findings.register
def _comparison(findings: Comparison) -> Evidence:
    return {} if findings.z is None else {f"{findings.metric} against own norm": max(-3, min(3, findings.z))}


@from_findings.register
def _history(findings: History) -> Evidence:
    evidence: Evidence = {}
    for item, found in findings.items.items():
        usual, spread, trust = found.usual.mean, found.sd or math.inf, found.usual.n / (found.usual.n + 1)
        # Between them, these two let the weights shrink a short history's mean towards the peers'.
        evidence[f"own mean {item}"], evidence[f"length of the history of {item}"] = usual * trust, trust
        evidence[f"last {item} against own mean"] = (found.last - usual) / spread
        evidence[f"last {item} above own mean"] = float(found.last > usual)
        evidence[f"own rate of high {item}"] = (found.usual.n_above + 1) / (found.usual.n_judged + 2)
        for name, lean in found.leans.items():
            evidence[f"own {item} {name}"] = lean.z
            evidence[f"own share of high {item} {name}"] = lean.share_above
        if found.latest and not found.leans:
            evidence[f"latest few {item} against own mean"] = (sum(found.latest) / len(found.latest) - usual) / spread
    return evidence


@from_findings.register
def _similar_days(findings: SimilarDays) -> Evidence:
    evidence: Evidence = {}
    for day in findings.days:
        for item, state in day.felt.states.items() if day.felt else ():
            name = f"{item} on similar days"
            evidence[name] = evidence.get(name, 0) + max(day.similarity, 0) * (state - 0.5)
    return evidence


@from_findings.register
def _peers(findings: PeerCases) -> Evidence:
    return {
        f"{name} of peers by {findings.search_mode}": (found.mean - findings.base_rates[name]) * found.n / (found.n + 3)
        for name, found in findings.summary.items()
    }
