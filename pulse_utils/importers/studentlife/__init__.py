"""StudentLife (Wang et al., UbiComp 2014): phone sensing and momentary surveys of 49 students in spring 2013."""

from pulse_utils.errors import PulseError
from pulse_utils.importers.job import Job
from pulse_utils.importers.studentlife.profiles import read_profiles
from pulse_utils.importers.studentlife.release import ZONE
from pulse_utils.importers.studentlife.sensing import add_sensing
from pulse_utils.importers.studentlife.surveys import read_surveys

# These three loggers wrote only episodes of one to ten hours.
LONG_EPISODES = {"shape": "episodes", "known_after": "1h"}
SETTINGS = {
    "name": "studentlife",
    "population": "university students during a ten-week spring term",
    "timezone": ZONE,
    "items": {
        "pa": {"range": [1, 16], "description": "positive affect, from the photo they pick to match their mood"},
        "na": {"range": [0, 4], "description": "stress (0 feeling great, 1 good, 2 a little stressed, 4 stressed out)"},
    },
    "feedback": ["pa_state"],
    "streams": {
        "phonelock": LONG_EPISODES | {"description": "phone left locked", "rest": True},
        "dark": LONG_EPISODES | {"description": "phone in the dark", "rest": True},
        "phonecharge": LONG_EPISODES | {"description": "phone charging"},
    },
}


def import_studentlife(job: Job) -> None:
    root = next((root for root in (job.source, job.source / "dataset") if (root / "EMA" / "response").is_dir()), None)
    if root is None:
        raise PulseError(f"{job.source}: there is no EMA/response folder here. Name the release's dataset folder.")
    if job.mapping.first_day or job.mapping.last_day:
        job.report.notes.append("WARNING: first_day and last_day are not used. StudentLife is imported for its term.")
    surveys = read_surveys(root, job.report)
    job.surveys.append(surveys.loc[job.roster.participants(surveys["participant_id"], job.report, "surveys").index])
    add_sensing(job, root)
    profiles = read_profiles(root)
    job.settings = SETTINGS | {"profile": list(profiles.columns)}
    tables = [*job.surveys, *(table for pieces in job.sensing.values() for table in pieces)]
    profiles = profiles.reindex(sorted({person for table in tables for person in table["participant_id"].unique()}))
    for person, profile in profiles.astype("str").fillna("").iterrows():
        job.roster.facts[person] |= profile.to_dict() | {"platform": "android"}
