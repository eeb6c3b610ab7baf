"""Ids that stand in the name of a file, or of a folder around it."""

import re
import zipfile
from collections import defaultdict
from pathlib import Path

from pulse_utils.errors import PulseError
from pulse_utils.importers.job import Job
from pulse_utils.study.reading import File

EXTENSIONS = r"(?i)(\.(csv|tsv|txt|dat|xls[xm]|parquet|gz|zst))+$"
# One person may have a folder in each of these.
ROUND, DATE = (
    r"(wave|week|phase|round|batch|export|download)[\W_]*",
    r"20\d\d\D?(0[1-9]|1[0-2])\D?(0[1-9]|[12]\d|3[01])",
)
A_ROUND = rf"(?i){ROUND}\w{{0,2}}|({ROUND})?{DATE}"
NO_PERSON = (
    r"(?i)([\W_]|sleep|score|steps|heart|rate|physical|activity|daily|data|global|export|takeout|fitbit|apple|health|"
    r"garmin|oura|withings|samsung)+"
)


def ids_in_names(job: Job, paths: list[File]) -> list[str]:
    """One for each file. Two people's archives have the same folders inside, and must not become one person."""
    mapping, ids, folders = job.mapping, [], defaultdict(set)
    for path in paths:
        around = Path(path.at).parent if isinstance(path, zipfile.Path) else path.parent.resolve()
        folder = ["", *around.parts][-(mapping.folder_level or 1) :][0]
        name = (re.sub(EXTENSIONS, "", path.name) if mapping.participant_from == "file" else folder).strip()
        if not name:
            raise PulseError(
                f"{path}: it has no {mapping.participant_from} name to take an id from. Move or rename it."
            )
        ids.append(name)
        folders[name].add(around.parts)
    for name, places in folders.items():
        differing = set().union(*places) - set.intersection(*map(set, places))
        may_be_a_person = len(folders) > 1 or re.search(r"\d", name)
        is_shared = any(not (may_be_a_person and re.fullmatch(A_ROUND, part)) for part in differing)
        is_shared &= mapping.participant_from == "folder" or len(folders) == 1
        if (is_shared or re.fullmatch(NO_PERSON, name)) and not (mapping.folder_level or job.roster.is_listed(name)):
            cause = "different folders give the same id," if is_shared else "this does not look like a person's id:"
            raise PulseError(
                f"{Path(*min(places))}: {cause} {name!r}. Set `participant_from: folder`, and say which folder is "
                "named for the person: `folder_level: 1` holds the file, and 2 is the one around that. "
                "If the id is right, you can also list it in `ids` or `participants`."
            )
    return ids
