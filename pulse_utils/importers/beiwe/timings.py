"""Beiwe's `survey_timings`: when a survey was opened, and what was on the screen as it was answered."""

from pathlib import PurePath

import pandas as pd

from pulse_utils.importers.job import Job
from pulse_utils.study.reading import UTC, Columns, File

LONGEST_PAUSE = pd.Timedelta(hours=2)
COLUMNS = {"time": UTC, "survey": "str", "question": "str", "answer": "str", "event": "str"}


def survey_of(path: File | str) -> str:
    return PurePath(str(path)).parent.name


def read_timings(job: Job, paths: list[File]) -> pd.DataFrame:
    """One patient's rows in order, with whether each is an `opening`. A file may hold rows of several surveys."""

    def rows_in(_job: Job, table: Columns) -> pd.DataFrame:
        names = {"survey": "survey_id", "answer": "answer", "event": "event"}
        found = {name: table.text(column) if column in table else "" for name, column in names.items()}
        times = table.time("timestamp", pd.Series("UTC", table.frame.index), required=False, strict=False)
        rows = pd.DataFrame({"time": times, "question": table.text("question_id"), **found}).dropna()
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
