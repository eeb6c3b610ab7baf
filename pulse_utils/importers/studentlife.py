"""StudentLife (Wang et al., UbiComp 2014): phone sensing and momentary surveys of 49 students in spring 2013."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.episodes import hold
from pulse_utils.importers.job import Job
from pulse_utils.importers.report import Report
from pulse_utils.study.reading import Columns, read_text

ZONE = "America/New_York"
TERM_START, TERM_END = pd.Timestamp("2013-03-27", tz=ZONE), pd.Timestamp("2013-06-01", tz=ZONE)
# 2001 to 2033: wide enough for the calls already on a phone, and narrow enough to catch a wrong unit.
PLAUSIBLE_S = (1e9, 2e9)


def files_by_person(folder: Path, suffix: str) -> dict[str, Path]:
    """Files are named as in `gps_u07.csv`."""
    return {path.stem.rpartition("_")[2]: path for path in sorted(folder.glob(f"[!.]*_u[0-9][0-9]{suffix}"))}


def in_term(times: pd.Series) -> pd.Series:
    return times.between(TERM_START, TERM_END, inclusive="left")


# These three loggers wrote only episodes of one to ten hours.
LONG_EPISODES = {"shape": "episodes", "known_after": "1h"}
PHOTO = (
    "positive affect, from which of 16 photos they pick to match their mood (1-4 are unpleasant and calm, 5-8 "
    "unpleasant and aroused, 9-12 pleasant and calm, 13-16 pleasant and aroused)"
)
STRESS = "stress (0 feeling great, 1 feeling good, 2 a little stressed, 3 definitely stressed, 4 stressed out)"
SETTINGS = {
    "name": "studentlife",
    "population": "university students during a ten-week spring term",
    "timezone": ZONE,
    "items": {
        "pa": {"range": [1, 16], "description": PHOTO},
        "na": {"range": [0, 4], "description": STRESS},
    },
    "feedback": ["pa_state"],
}
STREAMS = {
    "phonelock": LONG_EPISODES | {"description": "phone left locked", "rest": True},
    "dark": LONG_EPISODES | {"description": "phone in the dark", "rest": True},
    "phonecharge": LONG_EPISODES | {"description": "phone charging"},
}


def import_studentlife(job: Job) -> None:
    root = next((root for root in (job.source, job.source / "dataset") if (root / "EMA" / "response").is_dir()), None)
    if root is None:
        raise PulseError(f"{job.source}: there is no EMA/response folder here. Name the release's dataset folder.")
    if job.mapping.first_day or job.mapping.last_day:
        job.note("WARNING: first_day and last_day are not used. StudentLife is imported for its term.")
    surveys = read_surveys(root, job.report)
    job.surveys.append(surveys.loc[job.roster.participants(surveys["participant_id"], job.report, "surveys").index])
    files = [(folder, *own) for folder in SENSING for own in files_by_person(root / folder, ".csv").items()]
    job.in_parts(_add_file, files)
    profiles = read_profiles(root)
    job.settings, job.streams = SETTINGS | {"profile": list(profiles.columns)}, STREAMS
    for person, profile in profiles.reindex(sorted(job.people())).astype("str").fillna("").iterrows():
        job.roster.facts[person] |= profile.to_dict() | {"platform": "android"}


# Survey times run ahead of the sensing clock. Left so, every window "before the survey" would hold the future.
CLOCK_AHEAD_S = 4 * 3600
# The photo meter opens the other instruments. As separate surveys, each would give away the next one's label.
ONE_SURVEY_WITHIN_S = 600
# The photo meter's score for each grid position, and the stress levels from least to most stressed.
PAM_SCORES = dict(enumerate([6, 8, 14, 16, 5, 7, 13, 15, 2, 4, 10, 12, 1, 3, 9, 11], start=1))
STRESS_SCORES = {5: 0, 4: 1, 1: 2, 2: 3, 3: 4}
INSTRUMENTS = {"PAM": ("picture_idx", "pa"), "Stress": ("level", "na"), "Comment": ("comment", "diary")}


def read_surveys(root: Path, report: Report) -> pd.DataFrame:
    answers = [
        (person, *answer)
        for instrument in INSTRUMENTS
        for person, path in files_by_person(root / "EMA" / "response" / instrument, ".json").items()
        for answer in _answers(path, instrument)
    ]
    surveys: list[dict[str, Any]] = []
    for person, seconds, column, value in sorted(answers, key=lambda answer: answer[:2]):
        is_same_person = surveys and surveys[-1]["participant_id"] == person
        if not is_same_person or seconds - surveys[-1]["time"] > ONE_SURVEY_WITHIN_S:
            surveys.append({"participant_id": person, "time": seconds})
        if column not in surveys[-1]:
            surveys[-1] |= {column: value, "answered_at": seconds}
    table = pd.DataFrame(surveys, columns=["participant_id", "time", "answered_at", "diary", "pa", "na"])
    for column in ("time", "answered_at"):
        table[column] = pd.to_datetime(table[column], unit="s", utc=True)
    report.notes.append("The surveys' times were moved back four hours.")
    report.read("surveys", len(answers))
    report.count("surveys", "with an earlier answer of the same survey", len(answers) - len(table), "joined")
    table = report.drop("surveys", "outside 27 March to 31 May", table, ~in_term(table["time"]))
    return report.drop("surveys", "with neither mood nor stress", table, table["pa"].isna() & table["na"].isna())


def _answers(path: Path, instrument: str) -> Iterator[tuple[int, str, Any]]:
    key, column = INSTRUMENTS[instrument]
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise PulseError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Download it again.") from None
    if not isinstance(entries, list):
        raise PulseError(f"{path}: expected a list of answers. Download it again.")
    for number, entry in enumerate(entries, start=1):
        try:
            # Early rows have only the key "null", which mixes answers with coordinates.
            if entry.get(key) is None or not (text := str(entry[key]).strip()):
                continue
            value = text if column == "diary" else (PAM_SCORES if column == "pa" else STRESS_SCORES)[int(text)]
            if not PLAUSIBLE_S[0] <= (seconds := int(entry["resp_time"])) <= PLAUSIBLE_S[1]:
                raise ValueError
            yield seconds - CLOCK_AHEAD_S, column, value
        except (AttributeError, KeyError, TypeError, ValueError):
            raise PulseError(
                f"{path}, answer {number}: no valid {key} with a resp_time in Unix seconds. Fix or remove it."
            ) from None


ACTIVITIES = {0: "stationary", 1: "walking", 2: "running"}  # 3 is unknown
INCOMING, OUTGOING = 1, 2


def _add_file(job: Job, part: tuple[str, str, Path]) -> None:
    folder, person, path = part
    stream, convert = SENSING[folder]
    table = Columns.read(path, ["time", "timestamp", "start", "start_timestamp"])
    job.report.read(folder, len(table))
    if len(people := job.roster.participants(table.filled(person), job.report, folder)):
        job.add(stream, (events := convert(table)).assign(participant_id=people.iloc[0]))
        if convert is _calls:
            job.report.count(folder, "that hold no answered call of the term", len(table) - len(events))


def _unix(table: Columns, column: str, per_second: int = 1) -> pd.Series:
    low, high = (per_second * limit for limit in PLAUSIBLE_S)
    ticks = table.number(column, low, high, required=True, fix="Use the release's own file, with its Unix times.")
    return pd.to_datetime((ticks * (1_000_000 // per_second)).astype("int64"), unit="us", utc=True)


def _episodes(table: Columns, suffix: str = "") -> pd.DataFrame:
    start, end = _unix(table, f"start{suffix}"), _unix(table, f"end{suffix}")
    table.refuse(end < start, "the episode ends before it starts. Fix or remove the row.")
    return pd.DataFrame({"start": start, "end": end})


def _conversations(table: Columns) -> pd.DataFrame:
    return _episodes(table, "_timestamp").assign(kind="conversation")


def _gps(table: Columns) -> pd.DataFrame:
    place = {"latitude": table.number("latitude", -90, 90), "longitude": table.number("longitude", -180, 180)}
    return pd.DataFrame({"time": _unix(table, "time"), **place, "accuracy_m": table.number("accuracy", low=0)})


def _calls(table: Columns) -> pd.DataFrame:
    """Most rows hold no call, and the log reaches back years. A missed call is no contact."""
    if "calls_date" not in table:
        return pd.DataFrame()
    table = table.where(table.number("calls_type").isin([INCOMING, OUTGOING]))
    start = _unix(table, "calls_date", per_second=1000)
    end = start + pd.to_timedelta(table.number("calls_duration", low=0, required=True), unit="s")
    return pd.DataFrame({"start": start, "end": end, "kind": "call"})[in_term(start)]


def _motion(table: Columns) -> pd.DataFrame:
    samples = pd.DataFrame({"time": _unix(table, "timestamp"), "code": table.number("activity_inference", 0, 3)})
    samples = samples.sort_values(["time", "code"]).drop_duplicates("time").assign(participant_id="")
    episodes = hold(samples, "code", ["participant_id"])
    return episodes.assign(activity=episodes.pop("code").map(ACTIVITIES)).dropna()


# Each folder's stream, and the function that reads one of its files.
SENSING: dict[str, tuple[str, Callable[[Columns], pd.DataFrame]]] = {
    "sensing/gps": ("gps", _gps),
    "sensing/activity": ("motion", _motion),
    "sensing/conversation": ("social", _conversations),
    "call_log": ("social", _calls),
    **{f"sensing/{name}": (name, _episodes) for name in STREAMS},
}
ANSWERED_AT_LEAST = 0.8


@dataclass(frozen=True)
class Scale:
    """Items count from 1, and a negative one is reversed. Answers run from `lowest` upwards."""

    file: str
    answers: tuple[str, ...]
    lowest: int
    items: tuple[int, ...]
    summed: bool = False


PHQ = ("not at all", "several days", "more than half the days", "nearly every day")
PSS = ("never", "almost never", "sometime", "fairly often", "very often")
UCLA = ("never", "rarely", "sometimes", "often")
BFI = ("disagree strongly", "disagree a little", "neither agree nor disagree", "agree a little", "agree strongly")
UCLA_ITEMS = tuple(-item if item in (1, 4, 5, 6, 9, 10, 15, 16, 19, 20) else item for item in range(1, 21))
SCALES = {
    "depression_phq9": Scale("PHQ-9", PHQ, 0, tuple(range(1, 10)), summed=True),
    "stress_pss10": Scale("PerceivedStressScale", PSS, 0, (1, 2, 3, -4, -5, 6, -7, -8, 9, 10), summed=True),
    "loneliness_ucla20": Scale("LonelinessScale", UCLA, 1, UCLA_ITEMS, summed=True),
    "flourishing_8_to_56": Scale("FlourishingScale", tuple("1234567"), 1, tuple(range(1, 9)), summed=True),
    "positive_affect_1_to_5": Scale("panas", tuple("12345"), 1, (1, 4, 8, 9, 11, 12, 14, 15, 17)),
    "negative_affect_1_to_5": Scale("panas", tuple("12345"), 1, (2, 3, 5, 6, 7, 10, 13, 16, 18)),
    "extraversion_1_to_5": Scale("BigFive", BFI, 1, (1, -6, 11, 16, -21, 26, -31, 36)),
    "neuroticism_1_to_5": Scale("BigFive", BFI, 1, (4, -9, 14, 19, -24, 29, -34, 39)),
}


def read_profiles(root: Path) -> pd.DataFrame:
    """Questionnaires from before the term. The `post` rows are the future, and are never read."""
    paths = {name: root / "survey" / f"{scale.file}.csv" for name, scale in SCALES.items()}
    return pd.DataFrame({name: _score(path, SCALES[name]) for name, path in paths.items() if path.is_file()})


def _score(path: Path, scale: Scale) -> pd.Series:
    table = Columns.read(path, ["uid"])
    table = table.where((table.choice("type", ("pre", "post"), required=True) == "pre") & ~table.frame.duplicated())
    ids, questions = table.text("uid", required=True), table.frame.columns.drop(["uid", "type"])
    table.refuse(ids.duplicated(), lambda row: f"{ids[row]} has two pre rows. Keep one.")
    if len(questions) < max(map(abs, scale.items)):
        raise PulseError(f"{path}, header row: some questions are missing. Use the release's own file.")
    steps = {answer: step for step, answer in enumerate(scale.answers)}
    points = {}
    for item in scale.items:
        step = table.choice(questions[abs(item) - 1], scale.answers).map(steps).astype(float)
        points[item] = scale.lowest + (step if item > 0 else len(steps) - 1 - step)
    answered = pd.DataFrame(points).set_axis(ids)
    mean = answered.mean(axis="columns").where(answered.notna().mean(axis="columns") >= ANSWERED_AT_LEAST)
    return (mean * len(scale.items) if scale.summed else mean).round(1)
