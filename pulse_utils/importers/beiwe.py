"""A Beiwe download, as a folder or a zip: `PATIENT/STREAM/HOUR.csv`, with one more level for surveys.

A survey's answers come from `survey_answers`, and the moment of its opening from `survey_timings`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import nan
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.answers import add_surveys, parts_of, widened
from pulse_utils.importers.episodes import hold, lasting, pair
from pulse_utils.importers.job import OUTSIDE, Job, Reduce
from pulse_utils.importers.sensors import add_calls, position, usable_fixes
from pulse_utils.study.reading import UTC, Columns, File, column_name, read_table, read_text
from pulse_utils.study.twins import is_given


def import_beiwe(job: Job) -> None:
    files: dict[str, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))  # by stream and patient
    for path in job.files():
        parts = PurePath(str(path.resolve() if hasattr(path, "resolve") else path)).parts
        if path.name.lower().endswith((".csv", ".csv.zst", ".csv.gz")) and len(parts) > 3:
            patient, stream = parts[-4:-2] if parts[-3] in SURVEY_FOLDERS else parts[-3:-1]
            files[stream][patient].append(path)
    if not (known := {*STREAMS, *SURVEY_FOLDERS}) & set(files):
        raise PulseError(
            f"{job.source}: it holds no PATIENT/STREAM/*.csv of {', '.join(sorted(known))}. Name Beiwe's download."
        )
    if unread := set(files) - known:
        job.note(f"Not read: the folders {listed(unread)}.")
    for own in files["identifiers"].items():  # Not in a worker, since this adds to the roster.
        _add_stream(job, ("identifiers", *own))
    job.in_parts(
        _add_stream, [(name, *own) for name in STREAMS if name != "identifiers" for own in files[name].items()]
    )
    if "survey_answers" in files:
        _add_surveys(job, files)


# Android logs no unlock, and a notification wakes the screen too. So that has a stream of its own.
SCREEN_ON = {"shape": "episodes", "description": "screen lit, with or without an unlock"}
MOTION = {"description": "from the accelerometer, which counts all brisk movement as walking"}
SWITCHED_OFF = ["screen turned off", "device shut down signal received", "device reboot signal received"]
# For each stream: the event that opens an episode, and those that close it.
SCREENS = {"screen": ("unlocked", ["locked"]), "screen_on": ("screen turned on", SWITCHED_OFF)}
POWER = r"power|device idle|charging|full|unplugged|unknown"
# Walking shakes a phone by about 0.3 g. As a share of the mean magnitude, which is gravity, this needs no unit.
MOVING_ABOVE, FEWEST_SAMPLES = 0.1, 5


def _gps(job: Job, fixes: pd.DataFrame) -> None:
    # A burst has a fix each second, between which jitter would pass for travel.
    fixes = usable_fixes(job, "gps", fixes)
    is_later = fixes["time"].dt.floor("min").duplicated()
    job.add("gps", job.report.drop("gps", "after the first fix of their minute", fixes, is_later))


def _power_state(job: Job, events: pd.DataFrame) -> None:
    events = job.report.drop("power_state", "about power", events, events["event"].str.match(POWER))
    known = [name for opens, closes in SCREENS.values() for name in (opens, *closes)]
    events = job.report.drop_unknown("power_state", events, events["event"], known)
    for stream, (opens, closes) in SCREENS.items():
        own = events[events["event"].isin([opens, *closes])]
        job.add(stream, pair(own, own["event"] == opens, own["event"] != opens, ["device"]), own, own["event"] != opens)
    # Whether or not a phone needs it yet, or its being there would tell of the future.
    job.streams["screen_on"] = SCREEN_ON


def _calls(job: Job, calls: pd.DataFrame) -> None:
    add_calls(job, "calls", calls, ["incoming call", "outgoing call"], ["missed call"])


def _identifiers(job: Job, rows: pd.DataFrame) -> None:
    for person, system in rows[["participant_id", "system"]].to_numpy()[:1]:
        job.roster.facts[person].setdefault("platform", "android" if "android" in system else "ios")


def _magnitude(table: Columns) -> dict[str, pd.Series]:
    return {"magnitude": np.sqrt(sum(table.number(axis) ** 2 for axis in "xyz"))}


def _by_minute(samples: pd.DataFrame) -> pd.DataFrame:
    """A minute is known once it is over, so it is stamped with its end."""
    ends = samples["time"].dt.floor("min") + pd.Timedelta(minutes=1)
    found = samples.groupby(["participant_id", "device", ends])["magnitude"].agg(["count", "mean", "std"])
    return found.reset_index()


def _accelerometer(job: Job, minutes: pd.DataFrame) -> None:
    minutes = minutes.sort_values(["time", "count"]).drop_duplicates("time", keep="last")
    minutes = minutes[minutes["count"] >= FEWEST_SAMPLES]
    activity = np.where(minutes["std"] > MOVING_ABOVE * minutes["mean"], "walking", "stationary")
    job.add("motion", hold(minutes.assign(activity=activity), "activity", ["device"]), minutes, closes=True)
    job.streams["motion"] = MOTION


STREAMS: dict[str, tuple[Reduce, Callable[[Job, pd.DataFrame], None]]] = {
    "identifiers": (lambda table: {"system": table.codes("device_os")}, _identifiers),
    "gps": (position, _gps),
    "power_state": (lambda table: {"event": table.codes("event")}, _power_state),
    "calls": (
        lambda table: {"code": table.codes("call_type"), "seconds": table.number("duration_in_seconds")},
        _calls,
    ),
    "texts": (lambda _: {}, lambda job, texts: job.add("social", lasting(texts, 0, "message"))),
    "accelerometer": (_magnitude, _accelerometer),
}


def _add_stream(job: Job, part: tuple[str, str, list[File]]) -> None:
    stream, patient, paths = part
    reduce, add = STREAMS[stream]

    def events_in(own: Job, table: Columns) -> pd.DataFrame:
        events = own.events(stream, table, table.filled(patient), "timestamp", reduce)
        # The accelerometer has too many samples to keep.
        return _by_minute(own.joined(stream, [events])) if stream == "accelerometer" else events

    pieces = job.read_logs(paths, "line_log", ["timestamp"], events_in)
    if pieces and stream == "accelerometer":
        add(job, pd.concat(pieces, ignore_index=True))
    elif pieces:
        events = job.joined(stream, pieces)
        add(job, events.sort_values(["time", *events.columns[3:]], ignore_index=True))


SURVEY_FOLDERS = ("survey_answers", "survey_timings")
SOURCE = "survey_answers"
NAMES = ("question_id", "question_text")
NO_ANSWER = ("NO_ANSWER_SELECTED", "NOT_PRESENTED")
STAMP = r"(\d{4}-\d\d-\d\d)[ _T](\d\d)[_:](\d\d)[_:](\d\d)"
TAKES = pd.Timedelta(minutes=5)  # for a survey with no timings, unless the mapping says
SECOND = pd.Timedelta(seconds=1)  # A file's name keeps whole seconds.


@dataclass
class Submission:
    """One file of answers, with the timings of its survey since the file before it."""

    table: Columns
    saved_at: pd.Timestamp
    timings: pd.DataFrame
    questions: pd.Series  # each row's question, by the name that the mapping would use
    answers: pd.Series


def _add_surveys(job: Job, files: dict[str, dict[str, list[File]]]) -> None:
    """`files` are the download's, by stream and patient."""
    mapping, wanted, asked = job.mapping, job.mapping.wanted_columns, set()
    job.report.tables[SOURCE] = "surveys"
    choices = dict(_choices_in(_survey_json(job)))
    rows, parts, takes = [], [], TAKES if mapping.takes is None else mapping.takes
    for patient, paths in files[SOURCE].items():
        job.report.read(SOURCE, len(paths))
        people = job.roster.participants(pd.Series(patient, range(len(paths)), "str"), job.report, SOURCE)
        if people.empty:
            continue
        timings = read_timings(job, files["survey_timings"][patient])
        submissions = _submissions(job, paths, timings)
        versions = read_versions(job, files["identifiers"][patient])
        _label_radio_buttons(job, patient, submissions, versions, choices)
        for one in submissions:
            asked |= {column_name(name) for column in NAMES for name in one.table.text(column)}
            found = parts_of(widened(one.table, one.questions, one.answers, wanted), mapping)
            parts.append({key: _first_answer(own) for key, own in found.items()})
            opened = opening_of(one.timings, one.table.text("question_id")[one.answers != ""])
            source = "survey_timings" if opened else "the file's name, less the time that a survey takes"
            rows.append((people.iloc[0], opened or one.saved_at - takes, one.saved_at, source, one.table.place))

    if not mapping.items:
        job.report.count(SOURCE, "since the mapping has no `items`", len(rows))
        job.note(f"Name each question by its id or its text, such as {listed(asked)}.")
    elif rows:
        if never := set(wanted) - asked:
            raise PulseError(
                f"{job.source}: no question has the id or text {listed(never)}. There are {listed(asked)}."
            )
        surveys = pd.DataFrame(rows, columns=["participant_id", "time", "answered_at", "time_source", "place"])
        outside = job.roster.outside_the_study(surveys["participant_id"], surveys["time"])
        sources = Counter(surveys.loc[~outside, "time_source"])
        told = ", ".join(f"{name} ({n:,})" for name, n in sources.items())
        job.note(f"{SOURCE}: each file is a row. Times are from: {told}.")
        columns = {key: pd.Series([own[key] for own in parts]) for key in parts[0]}
        add_surveys(job, SOURCE, job.report.drop(SOURCE, OUTSIDE, surveys, outside), columns)


def _first_answer(answers: pd.Series) -> float | str:
    return next(iter(answers[is_given(answers)]), nan if answers.dtype == float else "")


def _submissions(job: Job, paths: list[File], timings: pd.DataFrame) -> list[Submission]:
    saved, wanted, found = {path: _saved_at(path) for path in paths}, job.mapping.wanted_columns, []
    for survey in sorted(set(map(survey_of, paths))):
        own_timings = timings[timings["survey"] == survey]
        own_files = {path: time for path, time in saved.items() if survey_of(path) == survey}
        for path, time in own_files.items():
            try:
                table = _read(job, path)
                ids, texts = (table.text(name).map(column_name).astype("str") for name in NAMES)
                answers = table.text("answer").replace(list(NO_ANSWER), "")
            except PulseError as error:
                job.report.unreadable.append(str(error))
                job.report.count(SOURCE, "that cannot be read", 1)
                continue
            since = max((other for other in own_files.values() if other < time), default=pd.Timestamp(0, tz="UTC"))
            during = own_timings[own_timings["time"].between(since + SECOND, time + SECOND, inclusive="left")]
            found.append(Submission(table, time, during, ids.where(ids.isin(wanted), texts), answers))
    return found


def _read(job: Job, path: File) -> Columns:
    """The apps write no quoting, so a quote may be part of an answer. A spreadsheet that saved the file again does."""
    try:
        table = Columns(str(path), read_table(path, ["question_id"]), job.mapping)
    except PulseError:
        table = Columns(str(path), read_table(path, ["question_id"], "unquoted"), job.mapping)
    job.report.notes += table.encoding_note()
    return table


def _saved_at(path: File) -> pd.Timestamp:
    try:
        return pd.Timestamp("{} {}:{}:{}".format(*re.findall(STAMP, path.name)[0]), tz="UTC")
    except (IndexError, ValueError):
        raise PulseError(f"{path}: its name holds no time. Restore Beiwe's own name for it.") from None


def _label_radio_buttons(
    job: Job,
    patient: str,
    submissions: list[Submission],
    known: dict[pd.Timestamp, bool],
    choices: dict[str, list[str]],
) -> None:
    """Turn Android's answers into what an iPhone would have written. `known` is what `read_versions` gave."""
    labels = {label for item in job.mapping.items.values() for label in item.labels}
    used = []
    for one in submissions:
        is_radio = (one.table.text("question_type") == "Radio Button Question") & (one.answers != "")
        timed = answers_in(one.timings)["answer"] if is_radio.any() else {}
        for row, question in one.table.text("question_id")[is_radio].items():
            options, are_exact = options_in(one.table.text("question_answer_options")[row], labels)
            if question in choices:
                options, are_exact = choices[question], True
            restored = {text.replace(",", ";"): text for text in [*labels, *options]}
            written, in_timings = (restored.get(text, text) for text in (one.answers[row], timed.get(question, "")))
            press = Press(f"{one.table.place}, row {row}", one.saved_at, written, options, are_exact, in_timings)
            # The version is sent only at registration. Any answer may show that the app was updated since.
            if press.is_label is not None:
                known[press.time] = press.is_label
            if one.questions[row] in job.mapping.wanted_columns:
                used.append((one, row, press))
    signs = pd.Series(known, dtype=bool).sort_index()
    for one, row, press in used:
        one.answers[row] = label_of(job, patient, press, signs)


def _survey_json(job: Job) -> Any:
    path = job.mapping.survey_json
    try:
        return json.loads(read_text(path)) if path else None
    except ValueError as error:
        raise PulseError(f"{path}: not valid JSON ({error}). Download it again from Beiwe.") from None


def _choices_in(part: Any) -> Iterator[tuple[str, list[str]]]:
    """Questions, wherever they are in a study's settings or a survey's history."""
    if isinstance(part, dict) and "question_id" in part and part.get("answers"):
        labels = [str(choice["text"] if isinstance(choice, dict) else choice) for choice in part["answers"]]
        yield part["question_id"], labels
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _choices_in(inner)


LONGEST_PAUSE = pd.Timedelta(hours=2)
TIMINGS_COLUMNS = {"time": UTC, "survey": "str", "question": "str", "answer": "str", "event": "str"}


def survey_of(path: File | str) -> str:
    return PurePath(str(path)).parent.name


def read_timings(job: Job, paths: list[File]) -> pd.DataFrame:
    """One patient's rows in order, with whether each is an `opening`. A file may hold rows of several surveys."""

    def rows_in(_job: Job, table: Columns) -> pd.DataFrame:
        table = table.with_blank("survey_id", "answer", "event")
        found = {name.removesuffix("_id"): table.text(name) for name in ("survey_id", "question_id", "answer", "event")}
        times = table.time("timestamp", table.filled("UTC"), required=False, strict=False)
        rows = pd.DataFrame({"time": times, **found}).dropna()
        return rows.assign(survey=rows["survey"].replace("", survey_of(table.place)))

    pieces = job.read_logs(paths, "line_log", ["question_id"], rows_in)
    rows = pd.concat([pd.DataFrame(columns=list(TIMINGS_COLUMNS)).astype(TIMINGS_COLUMNS), *pieces])
    rows = rows.sort_values("time", kind="stable", ignore_index=True)
    what = (rows["question"] + " " + rows["event"]).str.lower()  # Android writes its events in place of a question.
    ends = what.str.contains("submit|expired|notified")
    begins = (
        ends.groupby(rows["survey"]).shift(fill_value=True)
        | what.str.contains("first rendered")
        | (rows.groupby("survey")["time"].diff() > LONGEST_PAUSE)
    )
    return rows.assign(opening=begins & ~ends)


def answers_in(timings: pd.DataFrame) -> pd.DataFrame:
    """The row in which each question was last answered, by question."""
    answered = timings[(timings["answer"] != "") & timings["event"].str.lower().isin(["", "changed"])]
    return answered.drop_duplicates("question", keep="last").set_index("question")


def opening_of(timings: pd.DataFrame, answered: pd.Series) -> pd.Timestamp | None:
    """The last opening before any answer that was handed in. `answered` has the ids of those questions."""
    given = answers_in(timings)
    first_answer = given.loc[given.index.isin(answered), "time"].min()
    openings = timings.loc[timings["opening"], "time"]
    openings = openings[~(openings > first_answer)]
    if len(openings):
        return openings.iloc[-1]
    return None if pd.isna(first_answer) else first_answer


# For a radio button, Android's app wrote the choice's position, from zero, until 3.5.0, and its label since.
FIRST_WITH_LABELS = (3, 5)


@dataclass
class Press:
    """One answer. `options` are exact only if they are from the survey's JSON, or could not have been garbled."""

    place: str
    time: pd.Timestamp
    written: str
    options: list[str]
    are_exact: bool
    in_timings: str  # Old and new apps both write the label there.

    @property
    def at_position(self) -> str | None:
        is_possible = self.written.isdecimal() and int(self.written) < len(self.options)
        return self.options[int(self.written)] if is_possible else None

    @property
    def is_label(self) -> bool | None:
        """As far as this answer itself shows."""
        could_be_label = self.written in self.options or not self.written.isdecimal()
        if not could_be_label or self.at_position is None:
            return could_be_label
        if self.at_position != self.written and self.in_timings in (self.written, self.at_position):
            return self.in_timings == self.written
        return None


def read_versions(job: Job, paths: list[File]) -> dict[pd.Timestamp, bool]:
    """Each time that a patient registered an Android app, with whether that wrote labels."""

    def versions_in(_job: Job, table: Columns) -> dict[pd.Timestamp, bool]:
        if "beiwe_version" not in table:
            return {}
        times = table.time("timestamp", table.filled("UTC"), required=False, strict=False)
        numbers = table.text("beiwe_version").str.extract(r"(?:^|-)(\d+)\.(\d+)[\d.]*[A-Za-z]*$").assign(time=times)
        android = numbers[table.text("device_os").str.lower().str.contains("android")].dropna()
        return {time: (int(major), int(minor)) >= FIRST_WITH_LABELS for major, minor, time in android.to_numpy()}

    found = job.read_logs(paths, "line_log", ["timestamp"], versions_in)
    return {time: has_labels for piece in found for time, has_labels in piece.items()}


def label_of(job: Job, patient: str, press: Press, signs: pd.Series) -> str:
    """The label of one of a patient's answers. `signs` say at some times whether their app wrote labels.

    A 2 among the choices 1 to 5 could be either form, and the latest sign of the app's version then decides.
    """
    is_label = press.is_label
    if is_label is None and press.at_position != press.written:
        before, after = (signs[: press.time].tolist(), signs[press.time :].tolist()) if len(signs) else ([], [])
        # An app is only ever updated, so this is in doubt if it could have been updated before or since.
        is_in_doubt = (not before and after[:1] != [False]) or (before[-1:] == [False] and after[:1] == [True])
        if is_in_doubt and not job.mapping.radio_answers:
            raise PulseError(
                f"{press.place}: {patient}'s answer {press.written} may be off by one. Android writes a choice's "
                "position before version 3.5.0 and its label since, and nothing shows which version wrote this. "
                "Download survey_timings and identifiers too. If they are lost, add `radio_answers: labels` to the "
                "mapping, or `radio_answers: positions` for an older app."
            )
        is_label = job.mapping.radio_answers == "labels" if is_in_doubt else (before[-1:] or after)[0]
    return press.written if is_label else _from_position(press)


def _from_position(press: Press) -> str:
    if press.are_exact and press.at_position is not None:
        return press.at_position
    if press.in_timings:
        return press.in_timings
    if press.are_exact:
        raise PulseError(f"{press.place}: there is no choice {press.written}. Check `survey_json`.")
    raise PulseError(
        f"{press.place}: Android gives this answer as a position among choices that it does not write exactly. "
        "Name the study's survey JSON in `survey_json`."
    )


def options_in(text: str, labels: set[str]) -> tuple[list[str], bool]:
    """The choices as Android lists them, and whether they are exact: it turns commas into semicolons."""
    options = [option.strip() for option in text.strip("[]").split(";")]
    are_numbers = all(re.fullmatch(r"-?\d+(\.\d+)?", option) for option in options)
    return options, are_numbers or {option.lower() for option in options} <= {label.lower() for label in labels}
