"""What survey systems put around their rows: more header records, empty forms, and a dictionary of fields."""

import json
from contextlib import suppress
from itertools import pairwise

import pandas as pd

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
