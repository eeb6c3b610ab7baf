"""Other people's moments that resemble this one, and how those people answered."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from pulse_utils.measures.access import SILENCE, Access
from pulse_utils.measures.clock import weekday_and_time
from pulse_utils.measures.fingerprints import CLOCK_FEATURES, survey_fingerprints
from pulse_utils.measures.history import focus_items
from pulse_utils.measures.past import Past
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools.cache import recall
from pulse_utils.tools.peers import HOURS_APART, PeerPool
from pulse_utils.tools.tool import Arguments, Evidence, Probe, Result, Scope, Streams, Tool, ToolError
from pulse_utils.tools.wording import DIARY_SHOWN, answer_text, counted, metric_text, quote

SearchMode = Literal["text", "sensing"]
STANDS_OUT_Z, STANDS_OUT_SHOWN = 1, 4
SURVEYS_FOR_A_RATE = 20


class PeerCase(BaseModel):
    similarity: float
    when: str
    diary: str | None
    outcomes: dict[str, float]
    answers: dict[str, float] = {}


class Outcome(BaseModel):
    """The share of true among the cases that answered, or their mean score."""

    n: int
    mean: float


class PeerCases(BaseModel):
    """A binary target's `leaning` is its share among the cases, less its base rate.

    `rates_now` are the base rates of the `n_now` surveys near this hour, on this kind of day.
    """

    search_mode: SearchMode
    cases: list[PeerCase]
    n_people: int
    summary: dict[str, Outcome]
    base_rates: dict[str, float]
    leanings: dict[str, float] = {}
    n_now: int = 0
    rates_now: dict[str, float] = {}


def find_peer_cases(
    scope: Scope,
    search_mode: Annotated[SearchMode | None, Field(description="by default text, if that finds any")] = None,
    query: Annotated[str | None, Field(description="words to match; by default the current diary")] = None,
    top_k: Annotated[int, Field(ge=1, le=30)] = 10,
) -> Result[PeerCases]:
    """Moments of other participants that resemble this one, how they answered, and peers' base rates, overall and
    around this hour."""
    past, peers = scope.past, scope.peers
    assert peers is not None, "the toolbox offers this tool only with peers"
    text = (query or scope.diary).strip()
    has_diaries = past.access.may_read_a_diary(past.config)
    if not has_diaries and (search_mode == "text" or (text and search_mode is None)):
        raise ToolError("Diaries are not available here. Use search_mode sensing.")
    if not past.streams and search_mode == "sensing":
        raise ToolError("Sensing is not available here. Use search_mode text.")
    matches = peers.by_text(text, top_k, past.participant) if text and search_mode != "sensing" else {}
    can_sense = bool(past.available) or not has_diaries
    mode: SearchMode = search_mode or ("sensing" if can_sense and not matches else "text")

    if mode == "text":
        lead = "by the words of their diaries (similarity 1 is the same words, and 0 none)"
        why_none = "no peer's diary shares a word with it" if text else "there is no diary to match on"
    else:
        today = recall(scope.cache, past, "fingerprint", SILENCE, lambda: past.as_it_stood(past.now, _fingerprint))
        sensed = not np.isnan(list(today.values())).all()
        matches = peers.by_sensing(today, top_k, past.participant) if sensed else {}
        lead = "by the day's behaviour so far and the hour (similarity 1 is the same, and 0 as alike as any two)"
        lead += _stands_out(peers, today) if matches else ""
        why_none = "no peer has comparable sensing" if sensed else "there is no sensing of today to match on"

    found = _gather(peers, matches, mode)
    binary = [name for name in found.summary if name in past.config.targets]
    found.leanings = {name: round(found.summary[name].mean - found.base_rates[name], 4) for name in binary}
    is_weekend = past.clock.is_weekend(past.survey)
    found.n_now, found.rates_now = peers.around(past.clock.hour(past.survey), is_weekend, past.participant)
    if matches:
        heading = f"{counted(len(matches), 'case')} from {counted(found.n_people, 'peer')}, matched {lead}."
        lines = [heading, *_table(past.config, found), _summary(past.config, found)]
    else:
        lines = [f"No peer cases by {mode}: {why_none}.", f"All peers: {_rates(past.config, found.base_rates)}."]
    if found.n_now >= SURVEYS_FOR_A_RATE:
        now = f"within {HOURS_APART} h of the survey's hour on a {'weekend day' if is_weekend else 'weekday'}"
        lines.append(f"Peers {now} ({found.n_now:,} surveys): {_rates(past.config, found.rates_now)}.")
    return Result(found, "\n".join(lines))


def _fingerprint(past: Past) -> dict[str, float]:
    return {name: values[0] for name, values in survey_fingerprints(past, [past.now]).items()}


def _gather(peers: PeerPool, matches: dict[int, float], mode: SearchMode) -> PeerCases:
    cases, people = [], set()
    for row, similarity in matches.items():
        participant, moment, diary, outcomes, given = peers.case(row)
        when = weekday_and_time(moment)
        shown = diary if mode == "text" and peers.quoted else None
        cases.append(PeerCase(similarity=similarity, when=when, diary=shown, outcomes=outcomes, answers=given))
        people.add(participant)
    answers = {name: [case.outcomes[name] for case in cases if name in case.outcomes] for name in peers.base_rates}
    summary = {name: Outcome(n=len(own), mean=sum(own) / len(own)) for name, own in answers.items() if own}
    return PeerCases(search_mode=mode, cases=cases, n_people=len(people), summary=summary, base_rates=peers.base_rates)


def _stands_out(peers: PeerPool, today: dict[str, float]) -> str:
    scaled = zip(peers.reference.names, peers.reference.scale(today), strict=True)
    odd = {
        name: z for name, z in scaled if abs(z) >= STANDS_OUT_Z and not name.endswith(("_episodes", *CLOCK_FEATURES))
    }
    names = sorted(odd, key=lambda name: -abs(odd[name]))[:STANDS_OUT_SHOWN]
    traits = ", ".join(f"{'high' if odd[name] > 0 else 'low'} {metric_text(name)}" for name in names)
    return f". Against peers, today has {traits}" if traits else ""


def _rate(config: StudyConfig, name: str, mean: float) -> str:
    return f"mean {mean:.1f}" if name in config.scores else f"{mean:.0%}"


def _rates(config: StudyConfig, rates: dict[str, float]) -> str:
    return ", ".join(f"{name} {_rate(config, name, rate)}" for name, rate in rates.items()) or "there are none"


def _table(config: StudyConfig, found: PeerCases) -> list[str]:
    """A column for each focus item's target, with the answer itself beside a state."""
    targets = {target: item for target, item in config.targets.items() if item in focus_items(config)}

    def cell(case: PeerCase, target: str, item: str) -> str:
        answer = answer_text(config.variables[item], case.answers.get(item, math.nan))
        if target == item or target not in case.outcomes:
            return answer
        return f"{'yes' if case.outcomes[target] else 'no'} ({answer})"

    names = [target if target == item else f"{target} ({item})" for target, item in targets.items()]
    rows = [["similarity", "when", *names, *(["diary"] if found.cases[0].diary is not None else [])]]
    for case in found.cases:
        diary = [] if case.diary is None else [quote(case.diary, DIARY_SHOWN)]
        rows.append([f"{case.similarity:.2f}", case.when, *(cell(case, *pair) for pair in targets.items()), *diary])
    return [" | ".join(row) for row in rows]


def _summary(config: StudyConfig, found: PeerCases) -> str:
    def among_cases(name: str) -> str:
        if (outcome := found.summary.get(name)) is None:
            return "unanswered"
        return f"mean {outcome.mean:.1f}" if name in config.scores else f"{outcome.mean * outcome.n:.0f}/{outcome.n}"

    told = (f"{name} {among_cases(name)} ({_rate(config, name, rate)})" for name, rate in found.base_rates.items())
    return f"Among these cases (and among all peers): {', '.join(told)}."


def evidence(findings: PeerCases) -> Evidence:
    return {
        f"{name} of peers by {findings.search_mode}": (found.mean - findings.base_rates[name]) * found.n / (found.n + 3)
        for name, found in findings.summary.items()
    }


def choices(scope: Scope) -> dict[str, Any]:
    if not (scope.past.access.may_read_a_diary(scope.past.config) and scope.peers and scope.peers.has_diaries):
        return {"search_mode": {"type": "string", "enum": ["sensing"]} if scope.streams else None, "query": None}
    return {} if scope.streams else {"search_mode": {"type": "string", "enum": ["text"]}}


def every_call(scope: Scope) -> list[Arguments]:
    can_match = {"sensing": scope.past.available, "text": scope.diary}
    return [{"search_mode": mode} for mode in can_match if can_match[mode]]


def probes(streams: Streams, access: Access) -> list[Probe]:
    by_sensing = [Probe({"search_mode": "sensing"}, needs="sensing", reads=SILENCE)] if streams else []
    return by_sensing + ([Probe({"search_mode": "text"}, needs="diary", reads=SILENCE)] if access.diary else [])


TOOL = Tool(
    find_peer_cases,
    needs_sensing=False,
    needs_peers=True,
    is_handed_over=True,
    every_call=every_call,
    choices=choices,
    recorded=("leanings",),
    probes=probes,
    evidence=evidence,
)
