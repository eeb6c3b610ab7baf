import time

import numpy as np
import pandas as pd

from pulse_utils.scoring import contrast
from pulse_utils.study import simulate
from pulse_utils.tools import Past, PeerPool, Toolbox
from pulse_utils.tools.toolbox import TOOLS
from tests.benchmarks.measure import timed_ms
from tests.support.messages_server import NEEDED_ARGUMENTS

DAY, N_PEOPLE, N_SURVEYS = pd.Timedelta(days=1), 5, 40


def totals(study, person, streams, start, end, by=None):
    """The plain way: filter the raw table, and aggregate."""
    for name in streams:
        rows = study.sensing[name]
        first, last = ("start", "end") if "start" in rows else ("time", "time")
        rows = rows[(rows["participant_id"] == person) & (rows[last] >= start) & (rows[first] < end)]
        amount = rows[last].clip(upper=end) - rows[first].clip(lower=start) if first == "start" else rows.iloc[:, 2]
        amount.groupby(rows[first].dt.floor(by or "D")).agg(["sum", "count"])


def in_pandas(study, person, at):
    """Simpler than the tools: these tell no gap from a zero, and write no text."""
    surveys, every = study.surveys, study.sensing
    return {
        "get_daily_summary": lambda: totals(study, person, every, at - 3 * DAY, at),
        "get_behavioral_timeline": lambda: totals(study, person, every, at - DAY, at, "3h"),
        "query_sensing": lambda: totals(study, person, ["screen"], at - DAY / 6, at, "h"),
        "query_raw_events": lambda: totals(study, person, ["gps"], at - DAY, at, "15min"),
        "compare_to_baseline": lambda: totals(study, person, ["screen"], at - 42 * DAY, at),
        "get_receptivity_history": lambda: surveys[(surveys["participant_id"] == person) & (surveys["time"] < at)].pipe(
            lambda own: own.groupby(own["time"].dt.hour // 6)[list(study.config.items)].agg(["mean", "std"])
        ),
        "find_similar_days": lambda: totals(study, person, every, at - 42 * DAY, at),
    }


def last_surveys(study, people, n=N_SURVEYS):
    return [survey for person in people for survey in study.surveys_of(person)[-n:].itertuples()]


def tool_times(studies, people, peers):
    """Each call has a new toolbox, and the surveys come in order, as in a run.

    The studies take turns, so that a slow moment of the machine is slow for both.
    """
    surveys = [last_surveys(study, people) for study in studies.values()]

    def call(tool, study, survey):
        past = Past(study, survey.participant_id, survey.time)
        Toolbox(past, peers, survey.diary).call(tool, **NEEDED_ARGUMENTS.get(tool, {}))

    def medians(tool):
        turns = (zip(studies.values(), turn, strict=True) for turn in zip(*surveys, strict=True))
        return np.median([[timed_ms(call, tool, *case) for case in turn] for turn in turns], axis=0)

    return pd.DataFrame({tool: medians(tool) for tool in TOOLS}, list(studies)).T


def tool_calls(_):
    study, long = simulate("paper_size").study, simulate(n_people=2 * N_PEOPLE, n_days=350).study
    usual, tenfold = (one.surveys.groupby("participant_id").size() for one in (study, long))
    people = usual.index[usual >= N_SURVEYS][:N_PEOPLE]  # Some drop out after three days.
    peers = PeerPool(study, study.participants["participant_id"][50:])
    plain = pd.DataFrame(
        {tool: timed_ms(work) for tool, work in in_pandas(study, survey.participant_id, survey.time).items()}
        for survey in last_surveys(study, people, 2)
    )
    table = tool_times({"ms": study, "350 days": long}, people, peers).assign(pandas=plain.median())
    faster, slower = table["pandas"] / table["ms"], table["350 days"] / table["ms"]
    return (
        f"median {table['ms'].median():.2f} ms, {faster.median():.0f} times faster than pandas, and "
        f"{slower.median():.2f} times slower (at most {slower.max():.2f}) with {tenfold[people].mean():.0f} surveys "
        f"a person for {usual[people].mean():.0f}.\n{table.round(2)}"
    )


def table_7(_):
    rng, levels = np.random.default_rng(0), [list("abcd"), range(50), range(83), list("wxyz")]
    rows = pd.MultiIndex.from_product(levels, names=["system", "participant_id", "time", "target"]).to_frame(
        index=False
    )
    rows = rows.assign(
        truth=np.tile(rng.integers(2, size=len(rows) // 4), 4), prediction=rng.integers(2, size=len(rows)), status="ok"
    )
    began = time.perf_counter()
    for pair in ("ab", "cd"):
        for by in ("entry", "person"):
            contrast(rows, *pair, by=by)
    return f"{time.perf_counter() - began:.2f} s for 10,000 resamples by entry and by person, at the paper's size."
