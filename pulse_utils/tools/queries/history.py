"""The person's own earlier answers."""

import math
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from pulse_utils.tools.clock import DAY, HOUR, PARTS_OF_DAY, Bools, Floats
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
    items = _item_histories(past, lookback_days)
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


class _Timing:
    """When an item was answered, as positions among its answers. The `recent` ones lie in the lookback."""

    def __init__(self, past: Past, answered: Bools, lookback_days: int) -> None:
        time = past.answers.time[answered]
        self.last_hours_ago = (past.now - time.item(-1)) / HOUR
        self.recent = slice(time.searchsorted(past.now - lookback_days * DAY), None)
        lately, parts = time[self.recent], past.answers.hour[answered][self.recent] // 6
        self.recent_by_part = {
            name: own for part, name in enumerate(PARTS_OF_DAY) if (own := (parts == part).nonzero()[0].tolist())
        }
        self.trend_days: Floats | None = None
        if len(lately) >= TREND_NEEDS and lately[-1] - lately[0] >= DAY:
            days = (lately - past.now) / DAY
            self.trend_days = days - days.sum() / len(days)


def _item_histories(past: Past, lookback_days: int) -> dict[str, ItemHistory]:
    items, timings = {}, dict[bytes, _Timing]()
    for item, values in past.answers.values.items():
        if np.count_nonzero(answered := ~np.isnan(values)):
            if (key := answered.tobytes()) not in timings:  # Most items were answered at the same surveys.
                timings[key] = _Timing(past, answered, lookback_days)
            items[item] = _item_history(values[answered], past.answers.states[item][answered], timings[key])
    return items


def _item_history(values: Floats, states: Floats, timing: _Timing) -> ItemHistory:
    n, mean, days = len(values), float(values.sum()) / len(values), timing.trend_days
    lately = list(zip(values[timing.recent].tolist(), states[timing.recent].tolist(), strict=True))
    return ItemHistory(
        usual=Tally(n=n, mean=mean, n_judged=np.count_nonzero(states >= 0), n_above=np.count_nonzero(states == 1)),
        sd=math.sqrt(((values - mean) ** 2).sum() / (n - 1)) if n > 1 else None,
        last=values.item(-1),
        last_state=None if math.isnan(state := states.item(-1)) else state == 1,
        last_hours_ago=timing.last_hours_ago,
        leans={},
        recent=_tally(lately) if lately else None,
        latest=[value for value, _ in lately[-LATEST_SHOWN:]],
        trend_per_day=None if days is None else (days * values[timing.recent]).sum() / (days**2).sum(),
        by_part_of_day={name: _tally([lately[one] for one in own]) for name, own in timing.recent_by_part.items()},
    )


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
