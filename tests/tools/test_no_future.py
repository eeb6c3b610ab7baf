"""The invariant, over every tool: nothing of a participant's at or after a moment changes what is said of it."""

import re

import numpy as np
import pandas as pd
import pytest

from pulse_utils.ethics.futures import WAYS, with_another_future
from pulse_utils.measures.meter import LAST_NIGHT, metric_names
from pulse_utils.study.streams import KINDS
from pulse_utils.study.tables import build_study
from pulse_utils.tools import Access, Past, PeerPool, Toolbox
from pulse_utils.tools.toolbox import TOOLS
from tests.support.studies import ITEMS, ZONE

DECLARED = {
    "heart_rate": {"shape": "samples", "values": ["bpm"]},
    "dark": {"shape": "episodes", "known_after": "1h", "rest": True},
    "workout": {"shape": "episodes", "label": "sport", "values": ["kcal"], "silent_after": "12h"},
    "steps": {"shape": "samples", "values": ["count"], "total": True, "covers": "1h"},
    "whole_day": {"shape": "daily", "values": ["score"]},
    "by_noon": {"shape": "daily", "values": ["score"], "known_at": "12:00"},
    "synced": {"shape": "daily", "values": ["score"], "known_at": "synced_at"},
}
PLACE = {"place": {"categories": ["home", "work"], "description": "where they are", "context": True}}
PEOPLE = ["participant-ann", "participant-bob", "participant-cat"]


def unruly_study(rng, kind="opened"):
    """Overlapping, repeated, empty and retracted episodes around a clock change, on a grid that makes ties common."""
    origin = pd.Timestamp(rng.choice(["2024-03-06", "2024-10-30"]), tz=ZONE)

    def rows(n, **columns):
        times = origin + pd.to_timedelta(rng.integers(0, 7 * 96, n) * 15, unit="min")
        drawn = {name: rng.choice(choices, n) for name, choices in columns.items()}
        return pd.DataFrame({"participant_id": rng.choice(PEOPLE, n), "time": times, **drawn})

    def episodes(**columns):
        frame = rows(rng.choice([4, 60, 300]), **columns).rename(columns={"time": "start"})
        end = frame["start"] + pd.to_timedelta(rng.choice([0, 15, 15, 60, 180, 600], len(frame)), unit="min")
        retracted = rng.random(len(frame)) < 0.15
        revealed = frame["start"] + pd.to_timedelta(rng.choice([0, 15, 600], len(frame)), unit="min")
        frame = frame.assign(revealed_at=revealed.where(rng.random(len(frame)) < 0.15))
        return frame.assign(end=end.mask(retracted), retracted_at=end.where(retracted))

    def days(n):
        frame = rows(n, score=range(99)).rename(columns={"time": "synced_at"})
        dates = frame["synced_at"].dt.tz_localize(None).dt.normalize() - pd.to_timedelta(
            rng.integers(3, size=n), unit="D"
        )
        return frame.assign(date=dates)

    def later(times, minutes):
        return times + pd.to_timedelta(rng.choice(minutes, len(times)), unit="min")

    sensing = {
        "screen": episodes(),
        "sleep": episodes(),
        "dark": episodes(),
        "motion": episodes(activity=KINDS["motion"]),
        "social": episodes(kind=KINDS["social"]),
        "apps": episodes(app=["A", "B"], category=["games", "news", "maps"]),
        "keyboard": episodes(characters=range(99)),
        "workout": episodes(sport=["swim", "row"], kcal=range(99)),
        "gps": rows(900, latitude=[41.2345, 41.2345, 41.2456, 41.7], longitude=[-73.9876], accuracy_m=[9, 9, 9, 200]),
        "light": rows(rng.choice([5, 900]), lux=range(99)),
        "heart_rate": rows(90, bpm=range(50, 99)),
        "steps": rows(400, count=range(999)),
        "whole_day": days(40).drop_duplicates(["participant_id", "date"]),
        "by_noon": days(40).drop_duplicates(["participant_id", "date"]),
        "synced": days(60).drop_duplicates(["participant_id", "date", "synced_at"]),
    }
    sensing = {name: events for name, events in sensing.items() if name == "gps" or rng.random() < 0.8}
    surveys = rows(
        60, pa=[*range(31), np.nan], er_desire=range(11), available=[0, 1], diary=["", "good day", "bad day"]
    )
    settings = {"format": 1, "name": "unruly", "timezone": ZONE, "items": ITEMS | PLACE, "streams": DECLARED}
    surveys = surveys.drop_duplicates(["participant_id", "time"])
    surveys["place"] = rng.choice(["home", "work", ""], len(surveys))
    if kind == "finished later":
        surveys["answered_at"] = later(surveys["time"], [0, 15, 600, 2000, np.nan])
    if kind == "prompts":
        settings["responsive_within"] = str(rng.choice(["15min", "10h"]))
        surveys["opened_at"] = later(surveys["time"], [-15, 0, 15, 600, 2000, np.nan, np.nan])
        surveys["answered_at"] = later(surveys["opened_at"], [0, 15, 600])
        answers = ["diary", *settings["items"]]
        surveys[answers] = surveys[answers].where(surveys["opened_at"].notna())
    return build_study(settings, pd.DataFrame({"participant_id": PEOPLE}), surveys, sensing), origin


def everything_said(study, at, access=None):
    access = access or Access()
    modes = ["text", "sensing"] if access.may_read_a_diary(study.config) else ["sensing"]
    calls = [
        *[("get_daily_summary", {"days_ago": days, "lookback_days": 2}) for days in (0, 3)],
        *[("get_behavioral_timeline", {"days_ago": days, "segment_hours": 2}) for days in (0, 1)],
        *[("find_peer_cases", {"search_mode": mode}) for mode in modes],
        *[("compare_to_baseline", {"metric": metric}) for metric in ("all", LAST_NIGHT, "apps_maps_minutes")],
        ("get_receptivity_history", {}),
        ("find_similar_days", {"top_k": 9}),
    ]
    for stream, spec in study.config.all_streams.items():
        calls += [
            ("query_sensing", {"modality": stream, "hours_before": 2, "hours_duration": 24}),
            ("query_sensing", {"modality": stream, "hours_before": 48, "granularity": "daily"}),
            ("query_raw_events", {"modality": stream, "hours_before": 12}),
            *[
                ("compare_to_baseline", {"metric": metric, "hours_before": hours})
                for metric in metric_names(stream, spec)
                for hours in (None, 3)
            ],
        ]
    assert {tool for tool, _ in calls} == set(TOOLS)
    toolbox = Toolbox(Past(study, PEOPLE[0], at, access), PeerPool(study, PEOPLE[1:], access), "good day")
    results = [toolbox.call(tool, **arguments) for tool, arguments in calls]
    tables = [toolbox.scope.past.table(name).to_csv() for name in ("surveys", *study.config.streams)]
    return tables, [
        repr(toolbox.specs()),
        *(f"{result.text}\n{result.findings.model_dump_json()}" for result in results),
    ]


@pytest.mark.parametrize("seed", range(24))
def test_altering_the_future_changes_no_tool_output(seed):
    rng = np.random.default_rng(seed)
    study, origin = unruly_study(rng, ["opened", "finished later", "prompts"][seed % 3])
    surveys = study.surveys_of(PEOPLE[0])["time"]
    at = [surveys.sample(random_state=rng).iloc[0], origin + pd.Timedelta(hours=3 * int(rng.integers(56)))][seed % 2]
    # Asking about a later moment first shows that nothing remembered from it comes back.
    everything_said(study, at + pd.Timedelta(hours=30))
    said = everything_said(study, at)
    for way in WAYS:
        assert everything_said(with_another_future(study, PEOPLE[0], at, way, rng), at) == said
    assert not re.search(r"participant-|41\.2345|41\.2456|73\.9876|2024-|March|\bnan\b", "\n".join(said[1]))


SPANS = [
    {"answers_delay": "24h"},
    {"answers_for": "2d"},
    {"horizon": "4h"},
    {"horizon": "90min", "answers_delay": "15min", "answers_for": "5d"},
]


@pytest.mark.parametrize("spans", SPANS, ids=" ".join)
@pytest.mark.parametrize("kind", ["opened", "finished later", "prompts"])
def test_altering_what_a_span_hides_changes_no_tool_output(kind, spans):
    rng = np.random.default_rng([len(kind), *map(len, spans)])
    study, _ = unruly_study(rng, kind)
    surveys, access = study.surveys_of(PEOPLE[0]), Access(**spans)
    at = surveys["time"].iloc[-2]
    lengths = {name: pd.Timedelta(span.replace("d", "D")) for name, span in ({"answers_for": "99d"} | spans).items()}
    now = at - lengths.get("horizon", pd.Timedelta(0))
    first = (surveys["answered_at"].fillna(surveys["time"]) if kind == "finished later" else surveys["time"]).min()
    hidden_from = min(now - lengths.get("answers_delay", pd.Timedelta(0)), first + lengths["answers_for"])
    everything_said(study, at)  # Nothing that is remembered from a call without the spans may come back.
    said = everything_said(study, at, access)
    for way in WAYS:
        altered = with_another_future(study, PEOPLE[0], now, way, rng, surveys_from=hidden_from)
        assert everything_said(altered, at, access) == said
    assert everything_said(altered, at) != everything_said(study, at)


@pytest.mark.parametrize("way", WAYS)
def test_the_check_notices_a_leak_of_one_second(way):
    rng = np.random.default_rng(0)
    study, _ = unruly_study(rng)
    at = study.surveys_of(PEOPLE[0])["time"].iloc[9]
    later = at + pd.Timedelta(seconds=1)
    assert everything_said(with_another_future(study, PEOPLE[0], at, way, rng), later) != everything_said(study, later)


@pytest.mark.parametrize("name", ["steps", "whole_day", "by_noon", "synced", "finished later", "prompts"])
def test_the_check_rewrites_each_kind_of_row_that_is_dated_before_it_is_known(name):
    """Otherwise it could not notice a leak in one."""
    rng = np.random.default_rng(1)
    study, origin = unruly_study(rng, name)
    at = origin + pd.Timedelta(days=4, hours=10)
    if name == "finished later":
        at = study.surveys_of(PEOPLE[0]).query("answered_at > time")["answered_at"].iloc[0]

    def dated_earlier(version):
        rows = version.events_of(PEOPLE[0], name) if name in DECLARED else version.surveys_of(PEOPLE[0])
        return rows[rows["date"] < at.tz_localize(None) if "date" in rows else rows["time"] < at].to_csv(index=False)

    assert dated_earlier(with_another_future(study, PEOPLE[0], at, "rewrite", rng)) != dated_earlier(study)
