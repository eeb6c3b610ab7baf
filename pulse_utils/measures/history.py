"""A person's earlier answers: their level, their trend, and which way those that bear on the present lean."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import DAY, HOUR, PARTS_OF_DAY, Bools, Floats, weekday_and_time
from pulse_utils.measures.past import Past
from pulse_utils.measures.words import terms
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import RESPONSIVE
from pulse_utils.study.labels import above, states_of

LATEST_SHOWN = 5
LATEST_SURVEYS, LATEST_OF_EACH_ITEM, ALIKE_SURVEYS = 6, 3, 3
TREND_NEEDS_ANSWERS, TREND_NEEDS_DAYS = 10, 5
HALF_LIVES_H = {"in the last hours": 3, "in the last day": 24, "in the last week": 168}
HOURS_SD, ROUTINE_SD = 2, 0.75  # A routine keeps closer hours than a mood does.
# How much weight it takes to move a lean halfway from nothing. Mood carries over more surely than it keeps hours.
DOUBT = {"recency": 1, "hour": 5, "routine": 3, "kind of day": 8, "words": 0.05}
ROUTINE_WITHIN_H, SOON_MINUTES = 1, 15
DIARIES_COMPARED = 100  # the latest, so that a call costs the same however long the history


class Lean(BaseModel):
    """A weighted mean of earlier answers: `z` SDs from their own mean, with `share_above` that mean.

    Little weight shrinks the first towards 0, and the second towards a half.
    """

    z: float
    share_above: float


class Tally(BaseModel):
    """Some answers. `n_above` of the `n_judged` were above the mean of those before them, or were yes.

    `n_high` of all `n` are above the mean so far, or above the item's cut-off, or yes.
    """

    n: int
    mean: float
    n_judged: int
    n_above: int
    n_high: int


class ItemHistory(BaseModel):
    """`usual`, `last`, `routine`, `counts` and `leans` cover every earlier answer, and the rest covers the lookback.

    `routine` has those near this hour on this kind of day, and `latest` runs oldest first. What follows that is
    worked out only for a focus item.
    """

    usual: Tally
    sd: float | None
    last: float
    last_state: bool | None
    last_hours_ago: float
    latest: list[float]
    routine: Tally | None = None
    counts: dict[str, int] = {}
    leans: dict[str, Lean] = {}
    recent: Tally | None = None
    trend_per_day: float | None = None
    by_part_of_day: dict[str, Tally] = {}


class Earlier(BaseModel):
    """One earlier survey, with its focus and context answers. `likeness` is that of its diary to the present one."""

    hours_ago: float
    when: str
    answers: dict[str, float]
    diary: str
    likeness: float
    minutes_to_open: float | None = None  # of a prompt, if it has been opened


def item_history(past: Past, item: str, lookback_days: int, in_full: bool) -> ItemHistory | None:
    """None if they have never answered it. Unless it is `in_full`, it has only their level and their latest answers."""
    answers = past.answers
    answered = ~np.isnan(answers.values[item])
    if not answered.any():
        return None
    values, states = answers.values[item][answered], answers.states[item][answered]
    time, part_of_day = answers.time[answered], answers.hour[answered] // 6
    is_high = states_of(past.config.variables[item], values, values.mean())

    def tally(rows: Bools | slice) -> Tally:
        own, judged = values[rows], states[rows]
        counts = {"n_judged": (judged >= 0).sum(), "n_above": (judged == 1).sum(), "n_high": is_high[rows].sum()}
        return Tally(n=len(own), mean=math.fsum(own) / len(own), **counts)

    is_recent = time >= past.now - lookback_days * DAY
    found = ItemHistory(
        usual=tally(slice(None)),
        sd=values.std(ddof=1) if len(values) > 1 else None,
        last=values[-1],
        last_state=None if np.isnan(states[-1]) else bool(states[-1]),
        last_hours_ago=(past.now - time[-1]) / HOUR,
        latest=values[is_recent][-LATEST_SHOWN:].tolist(),
    )
    if not in_full:
        return found
    hours_apart, is_same_kind = _nearness(past)
    is_routine = ((hours_apart <= ROUTINE_WITHIN_H) & is_same_kind)[answered]
    if is_routine.any():
        found.routine = tally(is_routine)
    if is_recent.any():
        found.recent = tally(is_recent)
    if is_recent.sum() >= TREND_NEEDS_ANSWERS and np.ptp(time[is_recent]) >= TREND_NEEDS_DAYS * DAY:
        days = (time[is_recent] - past.now) / DAY
        days -= days.mean()
        found.trend_per_day = float((days * values[is_recent]).sum() / (days**2).sum())
    for part, name in enumerate(PARTS_OF_DAY):
        own = is_recent & (part_of_day == part)
        if own.any():
            found.by_part_of_day[name] = tally(own)
    return found


def earlier_surveys(
    past: Past, focus: list[str], diary: str, lookback_days: int
) -> tuple[list[Earlier], list[Earlier]]:
    """The latest surveys, with the last few of an item that is seldom asked, and then those with the likest diaries."""
    answers = past.answers
    answered = [np.flatnonzero(~np.isnan(answers.values[item])).tolist() for item in focus]
    rows = sorted(set().union(*answered))
    recent = {*rows[-LATEST_SURVEYS:], *(row for own in answered for row in own[-LATEST_OF_EACH_ITEM:])}
    latest = {row for row in recent if answers.time[row] >= past.now - lookback_days * DAY}
    latest |= {own[-1] for own in answered}
    alike = likeness(diary, answers.diary) if diary else np.zeros(len(answers.time))
    likest = sorted((row for row in rows if alike[row] > 0 and row not in latest), key=lambda row: (-alike[row], -row))
    # Beside the focus go its context, and the other categories of an item that has one in focus.
    sources = {item: past.config.categories.get(item, [item])[0] for item in answers.values}
    in_focus = {sources[item] for item in focus}
    shown = [item for item in sources if sources[item] in in_focus or past.config.variables[item].context]

    def earlier(row: int) -> Earlier:
        given = {item: answers.values[item][row] for item in shown if not math.isnan(answers.values[item][row])}
        minutes = answers.minutes_to_open[row]
        return Earlier(
            hours_ago=(past.now - answers.time[row]) / HOUR,
            when=weekday_and_time(past.clock.local(answers.time[row])),
            answers=given,
            diary=answers.diary[row],
            likeness=alike[row],
            minutes_to_open=minutes if past.config.responsive_within and not math.isnan(minutes) else None,
        )

    return [earlier(row) for row in sorted(latest, reverse=True)], [earlier(row) for row in likest[:ALIKE_SURVEYS]]


def counts_of(answers: Floats) -> dict[str, int]:
    """How often each answer was given."""
    points, counts = np.unique(answers[~np.isnan(answers)], return_counts=True)
    return {f"{point:g}": int(n) for point, n in zip(points, counts, strict=True)}


def focus_items(config: StudyConfig) -> list[str]:
    """The items that get told in full: all of a short survey's, and the focus of a long one's."""
    return [config.targets[name] for name in (config.targets if len(config.targets) <= 4 else config.focus_targets)]


def _nearness(past: Past) -> tuple[Floats, Bools]:
    """Of each earlier survey: how far its hour is from this one, and whether both days are weekdays, or neither is."""
    hours_apart = (past.answers.hour - past.clock.hour(past.survey) + 12) % 24 - 12
    return np.abs(hours_apart), past.answers.is_weekend == past.clock.is_weekend(past.survey)


def ways_of_opening(past: Past) -> dict[str, Floats]:
    """Two finer readings of `responsive`, from 0 to 1: whether each prompt was opened at all so far, and how soon."""
    minutes, is_decided = past.answers.minutes_to_open, ~np.isnan(past.answers.values[RESPONSIVE])
    readings = {
        "opened at all": 1.0 * ~np.isnan(minutes),
        "opened soon": np.nan_to_num(np.exp(-minutes / SOON_MINUTES)),
    }
    return {name: np.where(is_decided, values, np.nan) for name, values in readings.items()}


def relevance(past: Past, diary: str) -> dict[str, Floats]:
    """Ways to weigh the earlier surveys, in units of the doubt that each has to overcome."""
    hours_ago = (past.now - past.answers.time) / HOUR
    hours_apart, is_same_kind = _nearness(past)
    weights = {name: 0.5 ** (hours_ago / hours) / DOUBT["recency"] for name, hours in HALF_LIVES_H.items()}
    weights["around this hour"] = np.exp(-((hours_apart / HOURS_SD) ** 2) / 2) / DOUBT["hour"]
    weights["on this kind of day"] = is_same_kind / DOUBT["kind of day"]
    at_this_hour = np.exp(-((hours_apart / ROUTINE_SD) ** 2) / 2)
    weights["at this hour on this kind of day"] = at_this_hour * is_same_kind / DOUBT["routine"]
    if diary and (alike := likeness(diary, past.answers.diary)).any():
        weights["with a diary like this one"] = alike**2 / DOUBT["words"]
    return weights


def leans(answers: Floats, bounds: tuple[float, float], weights: dict[str, Floats]) -> dict[str, Lean]:
    """One item's leans. Unanswered surveys are NaN, and at least one was answered."""
    answered = ~np.isnan(answers)
    own, matrix = answers[answered], np.array(list(weights.values()))[:, answered]
    gaps = own - own.sum() / len(own)
    # Two answers a quarter of the scale from the mean steady the SD of a short history.
    sd = math.sqrt((gaps @ gaps + 2 * ((bounds[1] - bounds[0]) / 4) ** 2) / (len(own) + 1))
    shrunk = matrix / (matrix.sum(axis=1, keepdims=True) + 1)
    found = np.array([shrunk @ gaps / sd, shrunk @ (above(gaps, 0) - 0.5) + 0.5]).round(6).tolist()
    return {name: Lean(z=z, share_above=share) for name, z, share in zip(weights, *found, strict=True)}


def likeness(diary: str, earlier: list[str]) -> Floats:
    """The cosine of a diary with each earlier one. A word counts for less the more of these diaries it is in."""
    now, compared = _words(diary), [_words(text) for text in earlier[-DIARIES_COMPARED:]]
    counts = Counter(word for words in (now, *compared) for word in words)
    n = 1 + sum(map(bool, compared))
    weight = {word: math.log((n + 1) / count) ** 2 for word, count in counts.items()}

    def total(words: frozenset[str]) -> float:
        return math.fsum(map(weight.__getitem__, words))  # exact, so that a set's order changes nothing

    length = total(now)
    cosines = [total(now & words) / math.sqrt(length * total(words)) if now & words else 0 for words in compared]
    return np.array([0.0] * (len(earlier) - len(compared)) + cosines)


@lru_cache(4096)
def _words(text: str) -> frozenset[str]:
    """Pairs count only in scripts whose words are made of them."""
    return frozenset(term for term in terms(text) if " " not in term or not term.isascii())
