"""The same study with another future for one person. Whatever a model receives must not change with it."""

import pandas as pd
from numpy.random import Generator

from pulse_utils.study import Study
from pulse_utils.study.reading import UTC
from pulse_utils.study.streams import Stream
from pulse_utils.study.study import SURVEY
from pulse_utils.study.tables import build_study, identity_of

WAYS = ("delete", "rewrite", "add")


def with_another_future(
    study: Study,
    participant: str,
    at: pd.Timestamp,
    way: str,
    rng: Generator,
    keep_current_survey: bool = False,
    surveys_from: pd.Timestamp | None = None,
) -> Study:
    """The study with everything of that participant's at or after `at` deleted, rewritten or added to.

    For their surveys, that begins at `surveys_from` if it is given.
    """
    sensing, zone = {}, study.person(participant)["timezone"]
    for name, events in study.sensing.items():
        stream, own = study.config.all_streams[name], events["participant_id"] == participant
        # Other people's rows too, so that a stream or a kind which this person never had may turn up.
        others = events.sample(min(len(events), 30), random_state=rng)
        if stream.shape == "daily":
            future = own & (stream.daily_known_from(events, zone) >= at)
            invented = _other_days(others, stream, participant, at, zone, rng)
        else:
            times = events.filter([stream.first_column, "revealed_at"]).select_dtypes("datetimetz")
            future = own & (times >= at - stream.span).any(axis="columns")
            invented = _moved_to(others, participant, at - stream.span, rng)
        kept = events[~future]
        if stream.shape == "episodes":
            kept = _end_otherwise(kept, own[~future], at, stream.values, rng)
        rows = pd.concat({"delete": [kept], "rewrite": [kept, invented], "add": [kept, events[future], invented]}[way])
        sensing[name] = rows.drop_duplicates(identity_of(name, stream)) if stream.shape == "daily" else rows

    surveys, at = study.surveys, surveys_from or at
    future = (surveys["participant_id"] == participant) & (surveys["time"] >= at)
    invented = _moved_to(surveys.sample(min(len(surveys), 8), random_state=rng), participant, at, rng)
    invented["diary"] = "From the future."
    if study.config.responsive_within:
        invented["diary"] = invented["diary"].mask(invented["opened_at"].isna(), "")
    elif keep_current_survey:
        invented.loc[invented["time"] == at, "diary"] = surveys.loc[future, "diary"].iloc[0]
    added = {
        "delete": [invented[: int(keep_current_survey)]],
        "rewrite": [invented],
        "add": [invented, surveys[future]],
    }
    earlier = _answered_otherwise(study, surveys[~future], participant, at, way, rng)
    surveys = pd.concat([earlier, *added[way]]).drop_duplicates(SURVEY)
    sensing = {name: events for name, events in sensing.items() if len(events)}
    return build_study(study.config.model_dump(exclude_defaults=True), study.participants, surveys, sensing)


def _other_days(
    rows: pd.DataFrame, stream: Stream, participant: str, at: pd.Timestamp, zone: str, rng: Generator
) -> pd.DataFrame:
    """Daily rows for the days around a moment, as far as they would come after it. Some may correct an earlier one."""
    today = at.tz_convert(zone).tz_localize(None).normalize()
    dates = today + pd.to_timedelta(rng.integers(-2, 3, len(rows)), unit="D")
    rows = rows.reset_index(drop=True).assign(participant_id=participant, date=dates)
    if stream.known_column:
        rows[stream.known_column] = at + _delays(len(rows), rng)
    return rows[stream.daily_known_from(rows, zone) >= at]


def _answered_otherwise(
    study: Study, surveys: pd.DataFrame, participant: str, at: pd.Timestamp, way: str, rng: Generator
) -> pd.DataFrame:
    """An earlier survey that is not finished by then may get any answers at any later time, or never get any."""
    answers, is_a_prompt = ["diary", *study.config.items], bool(study.config.responsive_within)
    times = surveys.filter(["opened_at", "answered_at"]).select_dtypes("datetimetz")
    is_own = surveys["participant_id"] == participant
    is_unopened = is_own & ~(surveys["opened_at"] < at) if is_a_prompt else is_own & False
    is_open = is_unopened | (is_own & (times >= at).any(axis="columns"))
    if way == "delete" and not is_a_prompt:
        return surveys[~is_open]
    surveys, n = surveys.copy(), int(is_open.sum())
    later = pd.Series(at + _delays(n, rng), surveys.index[is_open]).astype(UTC)
    given = surveys[answers].sample(n, replace=True, random_state=rng).set_axis(later.index)
    if way == "delete":
        given, later = given[:0].reindex(later.index), later[:0].reindex(later.index)
    else:
        given["diary"] = "From the future."
    surveys.loc[is_open, answers] = given
    for column in times:
        surveys.loc[is_unopened if column == "opened_at" else is_open, column] = later
    return surveys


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
    ends = pd.Series(at + _delays(len(ongoing), rng)[rng.permutation(len(ongoing))], ongoing).astype(UTC)
    is_retracted = pd.Series(rng.random(len(ongoing)) < 0.4, ongoing)
    episodes.loc[ongoing, "end"] = ends.mask(is_retracted)
    episodes.loc[ongoing, "retracted_at"] = ends.where(is_retracted)
    for column in amounts:
        episodes.loc[ongoing, column] = rng.integers(1, 999, len(ongoing)).astype(float)
    return episodes
