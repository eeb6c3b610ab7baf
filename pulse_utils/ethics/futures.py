"""Rewriting one participant's future."""

import pandas as pd
from numpy.random import Generator

from pulse_utils.study import Study
from pulse_utils.study.tables import build_study

WAYS = ("delete", "rewrite", "add")


def with_another_future(
    study: Study, participant: str, at: pd.Timestamp, way: str, rng: Generator, keep_current_survey: bool = False
) -> Study:
    """The study with everything of that participant's at or after `at` deleted, rewritten or added to."""
    sensing = {}
    for name, events in study.sensing.items():
        first = "start" if "start" in events else "time"
        own = events["participant_id"] == participant
        future = own & (events.filter([first, "revealed_at"]).select_dtypes("datetimetz") >= at).any(axis="columns")
        kept = events[~future]
        if first == "start":
            kept = _end_otherwise(kept, own[~future], at, study.config.all_streams[name].values, rng)
        # Other people's rows too, so that a stream or a kind which this person never had may turn up.
        invented = _moved_to(events.sample(min(len(events), 30), random_state=rng), participant, at, rng)
        sensing[name] = pd.concat(
            {"delete": [kept], "rewrite": [kept, invented], "add": [kept, events[future], invented]}[way]
        )

    surveys = study.surveys
    future = (surveys["participant_id"] == participant) & (surveys["time"] >= at)
    invented = _moved_to(surveys.sample(min(len(surveys), 8), random_state=rng), participant, at, rng)
    invented["diary"] = "From the future."
    if keep_current_survey:
        invented.loc[invented["time"] == at, "diary"] = surveys.loc[future, "diary"].iloc[0]
    added = {
        "delete": [invented[: int(keep_current_survey)]],
        "rewrite": [invented],
        "add": [invented, surveys[future]],
    }
    surveys = pd.concat([surveys[~future], *added[way]]).drop_duplicates(["participant_id", "time"])
    sensing = {name: events for name, events in sensing.items() if len(events)}
    return build_study(study.config.model_dump(exclude_defaults=True), study.participants, surveys, sensing)


def _delays(n: int, rng: Generator) -> pd.TimedeltaIndex:
    """The first is zero, since the boundary itself is the likeliest place for a leak."""
    minutes = rng.choice([0, 1, 30, 600, 3000], n) * rng.random(n)
    minutes[:1] = 0
    return pd.to_timedelta((minutes * 60).round(), unit="s")


def _moved_to(rows: pd.DataFrame, participant: str, at: pd.Timestamp, rng: Generator) -> pd.DataFrame:
    rows = rows.reset_index(drop=True).assign(participant_id=participant)
    shift = at + _delays(len(rows), rng) - rows["start" if "start" in rows else "time"]
    return rows.assign(**{name: rows[name] + shift for name in rows.select_dtypes("datetimetz")})


def _end_otherwise(
    episodes: pd.DataFrame, own: pd.Series, at: pd.Timestamp, amounts: tuple[str, ...], rng: Generator
) -> pd.DataFrame:
    """An episode under way may end at any later time, with any count, or prove invalid."""
    episodes = episodes.copy()
    ongoing = episodes.index[own & (episodes["retracted_at"].fillna(episodes["end"]) >= at)]
    ends = pd.Series(at + _delays(len(ongoing), rng)[rng.permutation(len(ongoing))], ongoing).astype(
        episodes["end"].dtype
    )
    is_retracted = pd.Series(rng.random(len(ongoing)) < 0.4, ongoing)
    episodes.loc[ongoing, "end"] = ends.mask(is_retracted)
    episodes.loc[ongoing, "retracted_at"] = ends.where(is_retracted)
    for column in amounts:
        episodes.loc[ongoing, column] = rng.integers(1, 999, len(ongoing)).astype(float)
    return episodes
