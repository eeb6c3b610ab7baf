"""The person's own days that looked most like today."""

import math
from datetime import timedelta
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from pulse_utils.measures.access import SILENCE, Access
from pulse_utils.measures.clock import weekday_and_time
from pulse_utils.measures.fingerprints import Reference, best, fingerprints
from pulse_utils.measures.history import focus_items
from pulse_utils.measures.past import Past
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Streams, Tool
from pulse_utils.tools.wording import DIARY_SHOWN, answers_text, capital, counted, quote


class Felt(BaseModel):
    """What they answered that day, nearest to the survey's hour. With a horizon, it may be from a day after."""

    time: str
    answers: dict[str, float]
    states: dict[str, bool]
    diary: str


class SimilarDay(BaseModel):
    label: str
    days_ago: int
    similarity: float
    felt: Felt | None


class SimilarDays(BaseModel):
    n_compared: int = 0
    days: list[SimilarDay] = []


def find_similar_days(scope: Scope, top_k: Annotated[int, Field(ge=1, le=20)] = 3) -> Result[SimilarDays]:
    """This person's earlier days whose behaviour, up to this time of day, was most like today's, and what is known
    of each."""
    past, norms = scope.past, scope.norms()
    features = fingerprints(norms.meter, norms.night_minutes)
    today = {name: values[0] for name, values in features.items()}
    if np.isnan(list(today.values())).all():
        return Result(SimilarDays(), "No similar days: too little sensing was recorded today to match on.")
    similarity = Reference({name: values[1:] for name, values in features.items()}).similarity(today)
    days = []
    for row in best(similarity, top_k):
        days_ago = norms.days_ago[row + 1]
        day = past.today - timedelta(days=days_ago)
        label = past.clock.day_label(day)
        days.append(SimilarDay(label=label, days_ago=days_ago, similarity=similarity[row], felt=_felt(past, days_ago)))
    if not days:
        return Result(SimilarDays(), "No similar days: too few earlier days have enough sensing in common with today.")

    found = SimilarDays(n_compared=int((~np.isnan(similarity)).sum()), days=days)
    lines = [
        f"Most like today up to {past.clock.hhmm(past.now)}, of {counted(found.n_compared, 'earlier day')} "
        "(similarity 1 is the same, and 0 as alike as any two):",
        *(f"{capital(day.label)}, similarity {day.similarity:.2f}.{_felt_text(past, day.felt)}" for day in days),
    ]
    return Result(found, "\n".join(lines))


def _felt(past: Past, days_ago: int) -> Felt | None:
    answers, day = past.answers, past.clock.local(past.survey).date() - timedelta(days=days_ago)
    first, stop = answers.time.searchsorted([past.clock.at(day), past.clock.at(day, 24)])
    rows = [row for row in range(first, stop) if not all(math.isnan(own[row]) for own in answers.values.values())]
    if not rows:
        return None
    hour = past.clock.hour(past.survey)
    row = min(rows, key=lambda row: abs(answers.hour[row] - hour))
    return Felt(
        time=weekday_and_time(past.clock.local(answers.time[row])),
        answers={item: own[row] for item, own in answers.values.items() if not math.isnan(own[row])},
        states={item: bool(own[row]) for item, own in answers.states.items() if not math.isnan(own[row])},
        diary=answers.diary[row],
    )


def _felt_text(past: Past, felt: Felt | None) -> str:
    if felt is None:
        return " No answer is known." if past.answers.values else ""
    items = [item for item in focus_items(past.config) if item in felt.answers] or felt.answers
    told = answers_text(past.config, {item: felt.answers[item] for item in items})
    diary = f" Diary: {quote(felt.diary, DIARY_SHOWN)}" if felt.diary else ""
    return f" {felt.time}: {told}.{diary}"


def evidence(findings: SimilarDays) -> Evidence:
    numbers = Evidence()
    for day in findings.days:
        for item, state in day.felt.states.items() if day.felt else ():
            name = f"{item} on similar days"
            numbers[name] = numbers.get(name, 0) + max(day.similarity, 0) * (state - 0.5)
    return numbers


def probes(streams: Streams, access: Access) -> list[Probe]:
    return [Probe(needs="sensing", reads=("own_history", *SILENCE))] if streams and access.own_history != "none" else []


TOOL = Tool(find_similar_days, probes=probes, evidence=evidence)
