"""The person's own earlier answers."""

import math
from typing import Annotated

from pydantic import BaseModel, Field

from pulse_utils.measures.clock import DAY, HOUR, PARTS_OF_DAY
from pulse_utils.measures.history import ItemHistory, Lean, Tally, focus_items, item_history, leans, relevance
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Tool
from pulse_utils.tools.wording import WITHHELD, counted, duration


class History(BaseModel):
    part_of_day: str
    items: dict[str, ItemHistory] = {}


def get_receptivity_history(scope: Scope, lookback_days: Annotated[int, Field(ge=1, le=14)] = 14) -> Result[History]:
    """This person's own earlier answers: their usual level, their latest answers and how long ago, the trend,
    mood, desire for support and availability by time of day, and which way the most relevant answers lean."""
    past = scope.past
    histories = {item: item_history(past, item, lookback_days) for item in past.answers.values}
    items = {item: found for item, found in histories.items() if found}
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


def evidence(findings: History) -> Evidence:
    numbers = Evidence()
    for item, found in findings.items.items():
        usual, spread, trust = found.usual.mean, found.sd or math.inf, found.usual.n / (found.usual.n + 1)
        # Between them, these two let the weights shrink a short history's mean towards the peers'.
        numbers[f"own mean {item}"], numbers[f"length of the history of {item}"] = usual * trust, trust
        numbers[f"last {item} against own mean"] = (found.last - usual) / spread
        numbers[f"last {item} above own mean"] = float(found.last > usual)
        numbers[f"own rate of high {item}"] = (found.usual.n_above + 1) / (found.usual.n_judged + 2)
        for name, lean in found.leans.items():
            numbers[f"own {item} {name}"] = lean.z
            numbers[f"own share of high {item} {name}"] = lean.share_above
        if found.latest and not found.leans:
            numbers[f"latest few {item} against own mean"] = (sum(found.latest) / len(found.latest) - usual) / spread
    return numbers


TOOL = Tool(
    get_receptivity_history,
    needs_sensing=False,
    probes=lambda streams, access: [] if access.own_history == "none" else [Probe()],
    evidence=evidence,
)
