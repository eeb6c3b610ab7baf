"""Beiwe's surveys: the answers from `survey_answers`, and the moment of opening from `survey_timings`."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import nan
from pathlib import PurePath
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.answers import add_surveys, parts_of, widened
from pulse_utils.importers.beiwe.radio import Press, label_of, options_in, read_versions
from pulse_utils.importers.job import OUTSIDE, Job
from pulse_utils.study.reading import UTC, Columns, File, column_name, read_table, read_text
from pulse_utils.study.twins import is_given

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


def add_beiwe_surveys(job: Job, files: dict[str, dict[str, list[File]]]) -> None:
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
COLUMNS = {"time": UTC, "survey": "str", "question": "str", "answer": "str", "event": "str"}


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
    rows = pd.concat([pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS), *pieces])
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
