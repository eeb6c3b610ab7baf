"""What was known just before a survey. It all comes through `Past`, so a baseline cannot see the future either."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from pulse_utils.measures.clock import HOUR, MICROSECOND
from pulse_utils.measures.location import HOME_RADIUS_KM, km_from_home
from pulse_utils.measures.meter import Meter, metric_names
from pulse_utils.measures.norms import Norms, compare
from pulse_utils.measures.trust import refuse_doubtful_times
from pulse_utils.measures.windows import Windows
from pulse_utils.study import Study
from pulse_utils.study.labels import states_of
from pulse_utils.tools import Access, Past
from pulse_utils.workers import Workers


def hourly_features(
    study: Study,
    surveys: pd.DataFrame,
    hours: int = 24,
    *,
    access: Access | None = None,
    progress: bool = False,
    workers: Workers | None = None,
) -> pd.DataFrame:
    """Every stream's metrics in each hour before each survey: `h0_screen_minutes` is the hour that ends at it.

    What was not recorded is NaN. A daily stream has only its latest values, under `h0_`, and their z-scores against
    the person's earlier days, which end in `_z`.

    There is a row for each of a `study`'s `surveys`, which goes back so many `hours` from the survey, or from the
    horizon of an `access`. `workers` spread the people, and `progress` shows a bar.
    """
    refuse_doubtful_times(study)

    def measure(past: Past) -> dict[str, float]:
        ends = past.now - HOUR * np.arange(hours)
        meter = Meter(past, Windows(ends - HOUR, ends))
        return _latest_daily_values(past) | {
            f"h{hour}_{name}": value
            for stream in past.timed
            for name, values in meter.read(stream).metrics.items()
            for hour, value in enumerate(values.tolist())
        }

    return _for_each(study, surveys, access, measure, "hourly features" if progress else None, workers)


def sensor_measures(study: Study) -> dict[str, list[str]]:
    """The names of the metrics of each stream that a `study` has."""
    return {name: metric_names(name, study.config.all_streams[name]) for name in sorted(study.sensing)}


def _latest_daily_values(past: Past) -> dict[str, float]:
    daily = [stream for stream in past.available if stream not in past.timed]
    if not daily:
        return {}
    found, meter = {}, Norms(past).meter
    for stream in daily:
        for name, by_day in meter.read(stream).metrics.items():
            found[f"h0_{name}"], usual = by_day[0], compare(name, by_day[0], by_day)
            if usual.z is not None:
                found[f"h0_{name}_z"] = usual.z
    return found


def history_features(study: Study, surveys: pd.DataFrame, *, access: Access | None = None) -> pd.DataFrame:
    """For each binary target, from the person's earlier answers, and NaN until there is one:

    `rate_TARGET` is the share that were yes, or above the mean so far, and `last_TARGET` whether the latest was.
    `hours_since_TARGET` is the age of that answer, `gap_TARGET` its distance from their mean in SDs, and
    `lately_TARGET` the same for the mean of the latest three.

    There is a row for each of these `surveys` of the `study`, from the answers that `access` shows.
    """

    def measure(past: Past) -> dict[str, float]:
        found = {}
        for target, item in past.config.targets.items():
            answered = ~np.isnan(past.answers.values[item])
            if len(answers := past.answers.values[item][answered]):
                states = states_of(past.config.variables[item], answers, answers.mean())
                found[f"rate_{target}"], found[f"last_{target}"] = states.mean(), states[-1]
                gaps = (answers - answers.mean()) / (answers.std() if np.ptp(answers) else np.inf)
                found[f"gap_{target}"], found[f"lately_{target}"] = gaps[-1], gaps[-3:].mean()
                found[f"hours_since_{target}"] = (past.survey - past.answers.time[answered][-1]) / HOUR
        return found

    names = ("rate", "last", "hours_since", "gap", "lately")
    columns = [f"{name}_{target}" for target in study.config.targets for name in names]
    unsensed = replace(study, sensing={})  # Answers need no index of events.
    return _for_each(unsensed, surveys, access, measure).reindex(columns=columns)


def _for_each(
    study: Study,
    surveys: pd.DataFrame,
    access: Access | None,
    measure: Callable[[Past], dict[str, float]],
    label: str | None = None,
    workers: Workers | None = None,
) -> pd.DataFrame:
    """A row for each survey. Rows become arrays one person at a time, which keeps a large study in memory."""

    def rows_of(task: tuple[Study, str, pd.Series]) -> pd.DataFrame:
        own, person, times = task
        return pd.DataFrame([measure(Past(own, person, time, access)) for time in times], times.index, dtype=float)

    people = surveys.groupby("participant_id")["time"]
    found = (workers or Workers()).map(rows_of, ((study.of([person]), person, times) for person, times in people))
    tables = tqdm(found, label, people.ngroups, leave=False, disable=not label, mininterval=1)
    return pd.concat([pd.DataFrame(), *tables]).reindex(surveys.index).sort_index(axis="columns")


def day_so_far(past: Past, hours: float = 24) -> pd.DataFrame:
    """A row for each episode and sample in the last `hours` of a `past`: its `stream` and `kind`, and no coordinates.

    `start` and `end` are hours from the present, so none is above 0. A GPS fix's kind is `at home` or `away`.
    """
    since, rows = past.now - round(hours * HOUR), []
    for stream in past.timed:
        events = past.events(stream, since)
        kinds = [events.kinds[code] if past.streams[stream].label else "" for code in events.kind]
        if stream == "gps" and (km := km_from_home(past, events)) is not None:
            kinds = np.where(km <= HOME_RADIUS_KM, "at home", "away").tolist()
        covers = past.streams[stream].span // MICROSECOND
        start, end = (events.known_from - covers, events.known_from) if covers else (events.start, events.end)
        spans = (np.stack([start.clip(min=since), end], axis=1) - past.now) / HOUR
        rows += [(stream, kind, *span) for kind, span, is_in in zip(kinds, spans, end >= since, strict=True) if is_in]
    return pd.DataFrame(rows, columns=["stream", "kind", "start", "end"])
