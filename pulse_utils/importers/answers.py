"""From a table of raw answers, with a row for each survey, to the study's items."""

import json
from contextlib import suppress

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import ItemMapping, Mapping
from pulse_utils.study.reading import Columns, as_codes
from pulse_utils.study.reading.columns import YES_NO
from pulse_utils.study.twins import is_given, merge_twins


def cleaned(table: Columns, name: str, mapping: Mapping) -> pd.Series:
    return without_codes(table.text(name), mapping)


def without_codes(text: pd.Series, mapping: Mapping) -> pd.Series:
    """Text, with the missing codes empty. -99 is also -99.0."""
    text = text.map(_unquoted).astype("str") if mapping.json_text else text
    return text.mask(as_codes(text).isin(as_codes(pd.Series(mapping.missing, dtype="str"))), "")


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return json.loads(text).strip() if text.startswith('"') else text
    return text


def values_of(table: Columns, name: str, item: ItemMapping, mapping: Mapping) -> pd.Series:
    """One column's answers as categories, or as numbers on the item's scale that are not yet reversed."""
    text = cleaned(table, name, mapping)
    written = pd.Series([_unquoted(label) if mapping.json_text else label for label in item.labels], dtype="str")
    meanings = [
        meaning if item.categories else f"{float(meaning):.15g}".replace(".", mapping.decimal_mark or ".")
        for meaning in item.labels.values()
    ]
    labels = dict(zip(as_codes(written.str.strip()), meanings, strict=True))
    coded = as_codes(text).map(labels).astype("str").fillna(text)
    table = table.with_columns({name: coded})
    if item.categories:
        return table.category(name, item.categories, "List it under `categories`, `labels` or `missing`.")
    if item.binary:
        table.refuse(
            ~table.text(name, na_is_empty=True).str.lower().isin([*YES_NO, ""]),
            lambda row: f"{name} is {coded[row]!r:.60}, which is neither yes nor no. Give it 1 or 0 under `labels`.",
        )
        return table.yes_no(name)
    is_word = coded.str.contains(r"[^\W\deE]") & (table.text(name, na_is_empty=True) != "")
    table.refuse(
        is_word,
        f"{name} holds the unknown codes {listed(set(coded[is_word]))}. List each under `labels` or `missing`.",
    )
    _refuse_several_choices(table, name, item, mapping)
    return table.number(name, *item.bounds, fix="Fix the value or the `range`, or list it under `missing`.")


def _refuse_several_choices(table: Columns, name: str, item: ItemMapping, mapping: Mapping) -> None:
    """Survey systems write two ticked boxes as 1,3. That is a decimal only where something shows it to be."""
    text = table.text(name)
    is_list = text.str.fullmatch(r"\d+(, ?\d+)+")
    if item.bounds[1] >= 1000:  # Then 1,200 may be a thousand and two hundred, which `number` deals with.
        is_list &= ~text.str.fullmatch(r"\d{1,3}(,\d{3})+")
    if not is_list.any() or mapping.decimal_mark == ",":
        return
    has_points = any(table.frame[column].astype("str").str.fullmatch(r"-?\d+\.\d{1,2}").any() for column in table.frame)
    if mapping.decimal_mark == "." or table.frame.attrs.get("delimiter") != ";" or has_points:
        table.refuse(
            is_list,
            lambda row: (
                f"{name} is {text[row]!r:.60}, which may be several choices. Export a column for each choice, or "
                'give this answer a number under `labels`. If the comma marks decimals, set `decimal_mark: ","`.'
            ),
        )


def add_surveys(job: Job, source: str, rows: pd.DataFrame, parts: dict[tuple[str, str], pd.Series]) -> None:
    """`rows` has each row's `participant_id`, `time` and `place`. `parts` has its answers, by item and column."""
    mapping, report = job.mapping, job.report
    if mapping.sent and "opened_at" not in rows:
        raise PulseError(
            "The mapping: `sent` is for `pulse import table`. This export has no missed prompts. Remove it."
        )
    names = {key: f"part {number}" for number, key in enumerate(parts)}
    rows = rows.assign(**{names[key]: values for key, values in parts.items()})
    answers = list(names.values())
    is_blank = ~is_given(rows[answers]).any(axis="columns")
    if not mapping.sent:
        rows = report.drop(source, "with no answer", rows, is_blank)
    elif (is_unopened := rows["opened_at"].isna() & ~is_blank).any():
        raise PulseError(
            f"{rows['place'][is_unopened].iloc[0]}: {mapping.time[0]} is empty, as for a missed prompt, but there are "
            "answers. Fill it in, or list under `missing` the code that a missed prompt has."
        )
    rows = report.drop(
        source, "duplicates", rows, rows.duplicated(rows.columns.drop(["place", *rows.filter(["time_source"])]))
    )
    surveys = merge_twins(rows, answers, pd.Timedelta(mapping.twins_within))
    report.count(source, "with an earlier row of the same survey", len(rows) - len(surveys), "joined")
    if (clash := surveys.duplicated(["participant_id", "time"])).any():
        first = surveys[clash].iloc[0]
        raise PulseError(
            f"{first['place']}: {first['participant_id']} has another row at this time, with other answers. "
            "Remove one, or leave it out with `keep` or `drop`."
        )
    written = surveys[[names["diary", column] for column in mapping.diary]].to_numpy(object)
    found = {"diary": pd.Series(["\n".join(filter(None, row)) for row in written], surveys.index, "str")}
    for name, item in mapping.items.items():
        if item.categories:
            found[name] = surveys[names[name, mapping.columns_of(name)[0]]]
            continue
        scores = pd.DataFrame({column: surveys[names[name, column]] for column in mapping.columns_of(name)})
        scores[list(item.reversed)] = sum(item.bounds) - scores[list(item.reversed)]
        found[name] = scores.sum(axis="columns", skipna=False)
        if n_partial := (found[name].isna() & scores.notna().any(axis="columns")).sum():
            report.notes.append(
                f"{source}: {name} is unanswered in {n_partial:,} surveys that lack one of its columns."
            )
    job.surveys.append(
        surveys.filter(["participant_id", "time", "time_source", "opened_at", "answered_at"]).assign(**found)
    )
    job.settings.setdefault("items", {}).update({name: item.as_setting() for name, item in mapping.items.items()})
    job.settings |= mapping.model_dump(include={"responsive_within"}, exclude_none=True)


def parts_of(table: Columns, mapping: Mapping) -> dict[tuple[str, str], pd.Series]:
    parts = {("diary", column): cleaned(table, column, mapping) for column in mapping.diary}
    for name, item in mapping.items.items():
        parts |= {(name, column): values_of(table, column, item, mapping) for column in mapping.columns_of(name)}
    return parts


def widened(table: Columns, questions: pd.Series, answers: pd.Series, wanted: list[str]) -> Columns:
    """A long table with each row's answer in its question's column. Rows of one survey are joined later, as twins."""
    return table.with_columns({name: answers.where(questions == name, "") for name in wanted})
