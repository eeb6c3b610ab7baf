"""What surrounds an export's rows: more header records, empty forms, a dictionary of fields, and ids in names."""

import json
import re
import zipfile
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import Mapping
from pulse_utils.study.reading import Columns, File, column_name, read_table

FIRST_COLUMN = "(first)"
FIELD = "variable_/_field_name"


def open_export(path: File, mapping: Mapping) -> tuple[Columns, str | None]:
    """The rows of answers, and the zone of their times if the header names it."""
    named = [mapping.participant, *mapping.time, *mapping.start, *mapping.end, mapping.date, *mapping.wanted_columns]
    named += ["v1"] if mapping.preset == "qualtrics" else []
    frame, zone = read_table(path, list(filter(None, named)), sheet=mapping.sheet, encoding=mapping.encoding), None
    head = frame.head(2).astype("str").fillna("")
    if len(head) and list(frame.columns[:2]) == ["v1", "v2"] and head.iat[0, 0].lower().startswith("response"):
        # Qualtrics' older files name their first ten columns in a second record.
        names = {name: column_name(head[name].iloc[0]) for name in head.filter(regex=r"^v\d+$")}
        frame = frame.iloc[1:].rename(columns=names)
    elif len(head) and (is_ids := head.iloc[:, 0].str.contains('"ImportId"')).any():
        frame = frame.drop(head.index[head.index <= is_ids.idxmax()])
        with suppress(ValueError, KeyError, IndexError, AttributeError):
            zone = json.loads(head.loc[is_ids.idxmax(), (mapping.time or ("startdate",))[0]]).get("timeZone")
    elif len(head) and "startdate" in head and column_name(head["startdate"].iloc[0]) == "start_date":
        frame = frame.iloc[1:]  # Its workbooks have the questions' text, and no third record.
    return Columns(str(path), _without_unopened_forms(frame, mapping), mapping), zone


def _without_unopened_forms(frame: pd.DataFrame, mapping: Mapping) -> pd.DataFrame:
    """REDCap writes 0 for every checkbox of a form that nobody filled in. A form's fields precede its FORM_complete."""

    def is_one_of(name: str, *values: str) -> pd.Series:
        return frame[name].astype("str").fillna("").str.strip().str.lower().isin(["", "na", *values])

    fields: list[str] = []
    for name, following in pairwise([*frame.columns[1:], ""]):  # The first column is the record's id.
        # A question's name may end so too. Every form has a field, so of two such in a row, the first is one.
        is_a_question = following.endswith("_complete") or name in mapping.wanted_columns
        if name.endswith("_complete") and not is_a_question:
            boxes = [field for field in fields if "___" in field]
            is_blank = is_one_of(name, "0", "0.0", "incomplete")
            for field in set(fields) - {name.removesuffix("complete") + "timestamp"}:
                is_blank &= is_one_of(field, "0", "0.0", "unchecked") if field in boxes else is_one_of(field)
            frame = frame.assign(**{box: frame[box].mask(is_blank) for box in boxes})
            fields = []
        elif not name.startswith("redcap_") and name != mapping.participant:
            fields.append(name)
    return frame


def refuse_identifiers(mapping: Mapping) -> None:
    """A field that a REDCap dictionary marks as an identifier must not reach a model."""
    if mapping.dictionary:
        fields = Columns.read(mapping.dictionary, [FIELD, "field_name"], mapping.encoding)
        names = fields.text(FIELD if FIELD in fields else "field_name").map(column_name)
        used = [name.partition("___")[0] for name in [*mapping.wanted_columns, *mapping.profile]]
        is_identifier = fields.text("identifier" if "identifier" in fields else "identifier?").str.lower() == "y"
        fields.refuse(
            is_identifier & names.isin(used),
            lambda row: (
                f"{names[row]} is marked as an identifier, and a model would see it. Take it out of the mapping."
            ),
        )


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
