"""A Beiwe download, as a folder or a zip: `PATIENT/STREAM/HOUR.csv`, with one more level for surveys."""

from collections import defaultdict
from pathlib import PurePath

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.beiwe.sensing import STREAMS, add_sensing
from pulse_utils.importers.beiwe.surveys import SURVEY_FOLDERS, add_beiwe_surveys
from pulse_utils.importers.job import Job
from pulse_utils.study.reading import File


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
    add_sensing(job, files)
    if "survey_answers" in files:
        add_beiwe_surveys(job, files)
