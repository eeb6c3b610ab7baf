"""Android's radio buttons. The app wrote a choice's position, from zero, until 3.5.0, and its label since."""

import re
from dataclasses import dataclass

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.job import Job
from pulse_utils.study.reading import Columns, File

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
