"""The person's own earlier answers."""

import math
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from pulse_utils.tools.clock import DAY, HOUR, PARTS_OF_DAY
from pulse_utils.tools.features.leans import Lean, leans, relevance
from pulse_utils.tools.past import Past
from pulse_utils.tools.scope import Result, Scope
from pulse_utils.tools.wording import counted, duration

LATEST_SHOWN = 5
TREND_NEEDS = 4
WITHHELD = "This person's earlier answers are withheld here."


class Tally(BaseModel):
    """Some answers. `n_above` of the `n_judged` were above the mean of those before them, or were yes."""

    n: int
    mean: float
    n_judged: int
    n_above: int


class ItemHistory(BaseModel):
    """`usual`, `last` and a focus item's `leans` cover every earlier answer.

    The rest covers the lookback, and `latest` runs oldest first.
    """

    usual: Tally
    sd: float | None
    last: float
    last_state: bool | None
    last_hours_ago: float
    leans: dict[str, Lean] = {}
    recent: Tally | None = None
    latest: list[float] = []
    trend_per_day: float | None = None
    by_part_of_day: dict[str, Tally] = {}


class History(BaseModel):
    part_of_day: str
    items: dict[str, ItemHistory] = {}


def get_receptivity_history(scope: Scope, lookback_days: Annotated[int, Field(ge=1, le=14)] = 14) -> Result[History]:
    """This person's own earlier answers: their usual level, their latest answers and how long ago, the trend,
    mood, desire for support and availability by time of day, and which way the most relevant answers lean."""
    past = scope.past
    items = {item: found for item in past.answers.values if (found := _item_history(past, item, lookback_days))}
    history = History(part_of_day=PARTS_OF_DAY[int(past.clock.hour(past.now) // 6)], items=items)
    if not items:
        return Result(history, "This person has no earlier answers." if past.answers.values else WITHHELD)

    focus = [item for item in focus_items(past) if item in items]
    weights = relevance(past, scope.diary)
    for item in focus:
        items[item].leans = leans(past.answers.values[item], past.config.items[item].bounds, weights)
    n_recent = int((past.answers.time >= past.now - lookback_days * DAY).sum())
    lines = [
        f"{counted(len(past.answers.time), 'earlier survey')}, {n_recent} in the last {counted(lookback_days, 'day')}. "
        f"It is now {history.part_of_day}.",
        *(_item_text(item, items[item], past.config.items[item].binary, lookback_days) for item in focus),
    ]
    if len(past.answers.time) > 1:
        lines.append(f"Leans, in SDs from their mean and shrunk where answers are few, for: {' | '.join(weights)}")
        lines += [f"  {item}: {' | '.join(map(_lean_text, items[item].leans.values()))}" for item in focus]
    others = [
        f"{item} {found.last:g} ({_mean(found.usual.mean)})" for item, found in items.items() if item not in focus
    ]
    if others:
        lines.append(f"Other items, last answer (mean so far): {', '.join(others)}.")
    return Result(history, "\n".join(lines))


def focus_items(past: Past) -> list[str]:
    """The items that get told in full: all of a short survey's, and the focus of a long one's."""
    config = past.config
    return list(config.items) if len(config.items) <= 4 else [config.targets[name] for name in config.focus_targets]


def _item_history(past: Past, item: str, lookback_days: int) -> ItemHistory | None:
    answers = past.answers
    answered = ~np.isnan(answers.values[item])
    if not answered.any():
        return None
    values, states, time = answers.values[item][answered], answers.states[item][answered], answers.time[answered]
    recent = np.flatnonzero(time >= past.now - lookback_days * DAY)
    lately = list(zip(values[recent].tolist(), states[recent].tolist(), strict=True))
    parts: dict[int, list[tuple[float, float]]] = {}
    for hour, answer in zip(answers.hour[answered][recent].tolist(), lately, strict=True):
        parts.setdefault(int(hour // 6), []).append(answer)

    n, mean = len(values), values.sum() / len(values)
    found = ItemHistory(
        usual=Tally(n=n, mean=mean, n_judged=np.count_nonzero(states >= 0), n_above=np.count_nonzero(states == 1)),
        sd=math.sqrt(((values - mean) ** 2).sum() / (n - 1)) if n > 1 else None,
        last=values.item(-1),
        last_state=None if math.isnan(state := states.item(-1)) else state == 1,
        last_hours_ago=(past.now - time.item(-1)) / HOUR,
        leans={},
        recent=_tally(lately) if lately else None,
        latest=[value for value, _ in lately[-LATEST_SHOWN:]],
        by_part_of_day={PARTS_OF_DAY[part]: _tally(parts[part]) for part in sorted(parts)},
    )
    if len(recent) >= TREND_NEEDS and time[-1] - time[recent[0]] >= DAY:
        days = (time[recent] - past.now) / DAY
        days -= days.sum() / len(days)
        found.trend_per_day = float((days * values[recent]).sum() / (days**2).sum())
    return found


def _tally(answers: list[tuple[float, float]]) -> Tally:
    """Of a few values, each with its state. For so few, plain Python is quicker than NumPy."""
    values, states = zip(*answers, strict=True)
    n, n_above = len(values), states.count(1)
    return Tally(n=n, mean=math.fsum(values) / n, n_judged=n_above + states.count(0), n_above=n_above)


def _mean(value: float) -> str:
    return f"{round(value, 1) + 0:.1f}"


def _lean_text(lean: Lean) -> str:
    return f"{round(lean.z, 1) + 0:+.1f}"


def _item_text(item: str, found: ItemHistory, binary: bool, lookback_days: int) -> str:
    def level(tally: Tally) -> str:
        return f"yes in {tally.n_above} of {tally.n}" if binary else f"mean {_mean(tally.mean)} (n={tally.n})"

    def answer(value: float) -> str:
        return ("yes" if value else "no") if binary else f"{value:g}"

    spread = "" if binary or found.sd is None else f", SD {_mean(found.sd)}"
    state = {True: ", above usual", False: ", not above usual", None: ""}[None if binary else found.last_state]
    text = (
        f"{item}: over all earlier surveys, {level(found.usual)}{spread}. "
        f"Last answer {answer(found.last)}{state}, {duration(found.last_hours_ago * HOUR)} ago."
    )
    if not found.recent or found.usual.n == 1:
        return text
    facts = [level(found.recent)] if binary or found.recent.n < found.usual.n else []
    if not binary and found.recent.n_judged:
        facts.append(f"above usual in {found.recent.n_above} of {found.recent.n_judged}")
    if not binary and found.trend_per_day is not None:
        facts.append(f"trend {round(found.trend_per_day, 2) + 0:+.2f} a day")
    facts.append(f"latest, oldest first: {', '.join(map(answer, found.latest))}")
    parts = ", ".join(f"{part} {level(tally)}" for part, tally in found.by_part_of_day.items())
    return f"{text}\n  Last {counted(lookback_days, 'day')}: {'; '.join(facts)}.\n  By time of day: {parts}."
