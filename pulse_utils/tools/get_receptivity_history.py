"""The person's own earlier answers."""

import math
from collections import defaultdict
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from pulse_utils.measures.clock import HOUR
from pulse_utils.measures.history import (
    Earlier,
    ItemHistory,
    Lean,
    Tally,
    counts_of,
    earlier_surveys,
    focus_items,
    item_history,
    leans,
    relevance,
    ways_of_opening,
)
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import RESPONSIVE, Item
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Tool
from pulse_utils.tools.wording import (
    DIARY_SHOWN,
    answer_text,
    answers_text,
    counted,
    duration,
    mean_text,
    number,
    quote,
    survey_noun,
)

POINTS_LISTED = 7  # With more, the shares above the mean say it better.


class Opening(BaseModel):
    """One of the `ways_of_opening` prompts."""

    mean: float
    leans: dict[str, Lean]


class History(BaseModel):
    opening: dict[str, Opening] = {}
    items: dict[str, ItemHistory] = {}
    latest: list[Earlier] = []  # newest first
    alike: list[Earlier] = []


def get_receptivity_history(scope: Scope, lookback_days: Annotated[int, Field(ge=1, le=14)] = 14) -> Result[History]:
    """This person's own earlier answers: their mean, how often they were above it (so far, lately, and near the
    survey's hour on the same kind of day), the recent trend, and the latest surveys with how long ago each was."""
    past, config = scope.past, scope.past.config
    focus = focus_items(config)
    histories = {item: item_history(past, item, lookback_days, item in focus) for item in past.answers.values}
    items = {item: found for item, found in histories.items() if found}
    history = History(items=items)
    if not past.answers.values:
        return Result(history, "This person's earlier answers are withheld here.")
    if not items:
        return Result(history, "No earlier answer of this person is known.")

    focus, weights = [item for item in focus if item in items], relevance(past, scope.diary)
    for item in focus:
        items[item].counts = counts_of(past.answers.values[item])
        items[item].leans = leans(past.answers.values[item], config.variables[item].bounds, weights)
    if config.responsive_within and RESPONSIVE in items:
        for way, values in ways_of_opening(past).items():
            history.opening[way] = Opening(mean=np.nanmean(values), leans=leans(values, (0, 1), weights))
    history.latest, history.alike = earlier_surveys(past, focus, scope.diary, lookback_days)

    lines = [_item_text(name, items[name], config.variables[name], lookback_days) for name in focus]
    others = [
        f"{item} {answer_text(config.variables[item], found.last)} ({mean_text(found.usual.mean)})"
        for item, found in items.items()
        if item not in focus and item not in config.categories
    ]
    lines += [f"Other items, last answer (mean so far): {', '.join(others)}."] if others else []
    lines += _categories_text(config, items)
    lists = {
        f"Latest {survey_noun(config)}s": history.latest,
        "Their own earlier diaries that are most like this one": history.alike,
    }
    for heading, surveys in lists.items():
        lines += [f"{heading}:", *(_survey_text(config, survey) for survey in surveys)] if surveys else []
    return Result(history, "\n".join(lines))


def _survey_text(config: StudyConfig, survey: Earlier) -> str:
    diary = f". {quote(survey.diary, DIARY_SHOWN)}" if survey.diary else ""
    when, minutes = survey.when, survey.minutes_to_open
    if config.responsive_within:  # Rounded up, so that a late opening never shows as one in time.
        when += ", not opened" if minutes is None else f", opened after {math.ceil(10 * minutes) / 10:g} min"
    return f"- {duration(survey.hours_ago * HOUR)} ago ({when}): {answers_text(config, survey.answers)}{diary}"


def _categories_text(config: StudyConfig, items: dict[str, ItemHistory]) -> list[str]:
    counts = defaultdict(list)
    for variable, (item, category) in config.categories.items():
        if variable in items and items[variable].usual.n_above:
            counts[item].append(f"{category} ({items[variable].usual.n_above})")
    return [f"{item}, each answer so far (and how often): {', '.join(own)}." for item, own in counts.items()]


def _item_text(name: str, found: ItemHistory, item: Item, lookback_days: int) -> str:
    """A share that would only repeat another is left out."""

    def share(tally: Tally) -> str:
        return f"{tally.n_high} of {tally.n}"

    level = "yes"
    if not item.binary:
        spread = "from " + ", ".join(f"{point} ({n}x)" for point, n in found.counts.items())
        spread = spread if len(found.counts) <= POINTS_LISTED else f"SD {number(found.sd or 0)}"
        line = "their mean" if item.above is None else f"{item.above:g}"
        level = f"mean {mean_text(found.usual.mean)}, {spread}. Above {line}"
    facts = [f"{level} in {share(found.usual)} so far"]
    if found.routine and 1 < found.routine.n < found.usual.n:
        facts.append(f"near this hour {share(found.routine)}")
    if found.recent and found.recent.n < found.usual.n:
        facts.append(f"last {counted(lookback_days, 'day')} {share(found.recent)}")
    if item.binary and len(found.by_part_of_day) > 1:
        facts.append("lately " + ", ".join(f"{part} {share(tally)}" for part, tally in found.by_part_of_day.items()))
    if not item.binary and found.trend_per_day is not None:
        facts.append(f"trend {round(found.trend_per_day, 2) + 0:+.2f} a day")
    return f"{name}: {'; '.join(facts)}."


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
    for way, opening in findings.opening.items():
        n = findings.items[RESPONSIVE].usual.n
        numbers[f"own mean {RESPONSIVE} ({way})"] = opening.mean * n / (n + 1)
        numbers |= {f"own {RESPONSIVE} ({way}) {name}": lean.z for name, lean in opening.leans.items()}
    return numbers


TOOL = Tool(
    get_receptivity_history,
    needs_sensing=False,
    needs_history=True,
    briefing_call={},
    probes=lambda streams, access: [] if access.own_history == "none" else [Probe()],
    evidence=evidence,
)
