"""Beiwe's surveys: the answers from `survey_answers`, and the moment of opening from `survey_timings`."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.answers import add_surveys, parts_of, wanted_columns, widened
from pulse_utils.importers.job import OUTSIDE, Job
from pulse_utils.study.reading import Columns, File, column_name, read_table, read_text

SURVEY_FOLDERS = ("survey_answers", "survey_timings")
SOURCE = "survey_answers"
NO_ANSWER = ("NO_ANSWER_SELECTED", "NOT_PRESENTED")
STAMP = r"(\d{4}-\d\d-\d\d)[ _T](\d\d)[_:](\d\d)[_:](\d\d)"
LONGEST_PAUSE = pd.Timedelta(minutes=30)
Files = dict[str, list[File]]


def add_beiwe_surveys(job: Job, answers: Files, timings: Files) -> None:
    mapping, wanted, asked = job.mapping, wanted_columns(job.mapping), set()
    choices = dict(_choices_in(_survey_json(job)))
    rows, parts = [], []
    for patient, paths in answers.items():
        job.report.read(SOURCE, len(paths))
        people = job.roster.participants(pd.Series(patient, range(len(paths)), "str"), job.report, SOURCE)
        for path, (time, source) in _opened(job, paths, timings.get(patient, [])).items() if len(people) else ():
            table = _read(job, path)
            ids, texts = (table.text(name).map(column_name).astype("str") for name in ("question_id", "question_text"))
            asked |= set(ids) | set(texts)
            questions = ids.where(ids.isin(wanted), texts)
            given = _labelled(job, table.where(questions.isin(wanted)), questions, choices)
            found = parts_of(widened(table, questions, given.reindex(ids.index, fill_value=""), wanted), mapping)
            parts.append(
                {
                    key: next((one for one in own.dropna() if one != ""), "" if key[0] == "diary" else None)
                    for key, own in found.items()
                }
            )
            rows.append((people.iloc[0], time, source, str(path)))
    if not mapping.items:
        job.report.count(SOURCE, "since the mapping has no `items`", len(rows))
        job.report.notes.append(f"Name each question by its id or its text, such as {listed(asked)}.")
    elif rows:
        if never := set(wanted) - asked:
            raise PulseError(
                f"{job.source}: no question has the id or text {listed(never)}. There are {listed(asked)}."
            )
        surveys = pd.DataFrame(rows, columns=["participant_id", "time", "time_source", "place"])
        outside = job.roster.outside_the_study(surveys["participant_id"], surveys["time"])
        sources = Counter(surveys.loc[~outside, "time_source"])
        told = ", ".join(f"{name} ({n:,})" for name, n in sources.items())
        job.report.notes.append(f"{SOURCE}: each file is a row. Times are from: {told}.")
        columns = {
            key: pd.Series([own[key] for own in parts], dtype="str" if key[0] == "diary" else float) for key in parts[0]
        }
        add_surveys(job, SOURCE, job.report.drop(SOURCE, OUTSIDE, surveys, outside), columns)


def _read(job: Job, path: File) -> Columns:
    """The apps write no quoting, so a quote may be part of an answer. A spreadsheet that saved the file again does."""
    try:
        return Columns(str(path), read_table(path, ["question_id"]), job.mapping)
    except PulseError:
        return Columns(str(path), read_table(path, ["question_id"], "unquoted"), job.mapping)


def _opened(job: Job, answers: list[File], timings: list[File]) -> dict[File, tuple[pd.Timestamp, str]]:
    """Each file of answers was opened at the latest opening since that survey's file before it."""
    found = {}
    for survey in sorted({_survey_of(path) for path in answers}):
        openings = _openings(job, [path for path in timings if _survey_of(path) == survey])
        saved = {path: _saved_at(path) for path in answers if _survey_of(path) == survey}
        second = pd.Timedelta(seconds=1)  # A name keeps whole seconds.
        for path, time in saved.items():
            since = max((other + second for other in saved.values() if other < time), default=pd.Timestamp(0, tz="UTC"))
            own = [opening for opening in openings if since <= opening < time + second]
            found[path] = (
                (max(own), "survey_timings") if own else (time, "the file's name, which is later than the opening")
            )
    return found


def _survey_of(path: File) -> str:
    return PurePath(str(path)).parent.name


def _saved_at(path: File) -> pd.Timestamp:
    try:
        return pd.Timestamp("{} {}:{}:{}".format(*re.findall(STAMP, path.name)[0]), tz="UTC")
    except (IndexError, ValueError):
        raise PulseError(f"{path}: its name holds no time. Restore Beiwe's own name for it.") from None


def _openings(job: Job, paths: list[File]) -> list[pd.Timestamp]:
    events = []
    for table in (_read(job, path) for path in paths):
        what = table.text("question_id") + " " + (table.text("event") if "event" in table else "")
        times = table.time("timestamp", pd.Series("UTC", table.frame.index), required=False, strict=False)
        events.append(pd.DataFrame({"time": times, "what": what.str.lower()}).dropna())
    if not events:
        return []
    rows = pd.concat(events).sort_values("time", kind="stable")
    ends = rows["what"].str.contains("submit|expired|notified")
    begins = (
        ends.shift(fill_value=True)
        | rows["what"].str.contains("first rendered")
        | (rows["time"].diff() > LONGEST_PAUSE)
    )
    return rows["time"][begins & ~ends].tolist()


def _labelled(job: Job, table: Columns, questions: pd.Series, choices: dict[str, list[str]]) -> pd.Series:
    """The answers as an iPhone gives them. For a radio button, Android gives the choice's position."""
    given = table.text("answer").replace(list(NO_ANSWER), "")
    for row in given.index[(table.text("question_type") == "Radio Button Question") & given.str.isdigit()]:
        options = choices.get(table.text("question_id")[row])
        if options is None:
            # Android turns commas into semicolons, so one choice may look like two.
            options = [option.strip() for option in table.text("question_answer_options")[row].strip("[]").split(";")]
            items = [item for name, item in job.mapping.items.items() if questions[row] in job.mapping.columns_of(name)]
            labels = {label.lower() for item in items for label in item.labels}
            is_numbers = all(re.fullmatch(r"-?\d+(\.\d+)?", option) for option in options)
            if not is_numbers and not set(map(str.lower, options)) <= labels:
                raise PulseError(
                    f"{table.place}, row {row}: Android gives this answer as a position among choices that it does "
                    "not write exactly. Name the study's survey JSON in `survey_json`."
                )
        if int(given[row]) >= len(options):
            raise PulseError(f"{table.place}, row {row}: there is no choice {given[row]}. Check `survey_json`.")
        given[row] = options[int(given[row])]
    return given


def _survey_json(job: Job) -> Any:
    path = job.mapping.survey_json
    try:
        return json.loads(read_text(path)) if path else None
    except ValueError as error:
        raise PulseError(f"{path}: not valid JSON ({error}). Download it again from Beiwe.") from None


def _choices_in(part: Any) -> Iterator[tuple[str, list[str]]]:
    """Questions, wherever they are in a study's settings or a survey's history."""
    if isinstance(part, dict) and "question_id" in part and part.get("answers"):
        yield (
            part["question_id"],
            [str(choice["text"] if isinstance(choice, dict) else choice) for choice in part["answers"]],
        )
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _choices_in(inner)
