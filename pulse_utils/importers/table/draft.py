"""A first mapping, written from a file's own columns, for the user to finish."""

import json
import re
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import without_codes
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import TODO, Mapping, load_mapping
from pulse_utils.importers.table import table_files
from pulse_utils.importers.table.exports import FIRST_COLUMN, open_export
from pulse_utils.study.items import PAPER_ITEMS
from pulse_utils.study.reading import Columns
from pulse_utils.study.reading.columns import YES_NO

PRESETS = {"redcap": r"^redcap_|_complete$", "qualtrics": r"^responseid$", "mpath": r"^timestampstart$"}
ID = r"^(participant|subject|record|user|study|person|p)?_?(id|code)$|^(participant|subject|externalreference|pid$)"
TIME = r"time|date|clock|opened|start|submitted"
BOOKKEEPING = (
    r"^redcap_|_complete$|^recipient|^location|^timestamp|beepid$|name|initials|alias|email|phone|address|^(connectionid|status|"
    r"progress|finished|duration_.*|responseid|distributionchannel|userlanguage|timezoneoffset|deltautc)$"
)


def write_draft(job: Job) -> Path:
    """Beside the study folder. Nothing that the file does not settle is guessed: it says TODO."""
    path = job.folder.resolve().with_name(f"{job.folder.resolve().name}.{job.source.name.partition('.')[0]}.yaml")
    if path.exists():
        raise PulseError(f"{path}: a draft is there already. Pass it with --mapping, or delete it for a new one.")
    table, zone = open_export(table_files(job)[0], job.mapping)
    names = list(table.frame.columns)
    job.report.notes += table.encoding_note()
    preset = next((name for name, sign in PRESETS.items() if any(re.search(sign, column) for column in names)), None)
    known = load_mapping(None, preset=preset)
    ids, times = ([name for name in names if re.search(pattern, name)] for pattern in (ID, TIME))
    ids = [name for name in ids if (table.frame[name].astype("str").fillna("") != "").any()]
    times = [name for name in times if name.endswith("_timestamp")] or times
    lines = [
        f"# A draft for {job.source.name}. Settle each {TODO}, check the rest, and pass it with --mapping.",
        *([f"preset: {preset}"] if preset else []),
        f"timezone: {TODO}  # where the participants live, such as America/New_York",
        "population: study participants  # how prompts describe them",
    ]
    if not known.participant:
        lines.append(f"participant: {_quoted(ids[0]) if ids else TODO}  # the column of ids")
        if not ids:
            lines.append("# participant_from: folder  # or file: in place of that, if the id is in that name")
    if not known.time:
        choice = _quoted(times[0]) if len(times) == 1 else TODO
        lines.append(f"time: {choice}  # one, or [date, clock], of: {', '.join(times or names)}")
    if not known.time_means:
        lines.append(f"time_means: {TODO}  # opened or submitted")
    if known.times_are_in == "ask" and not zone:
        lines.append(f"times_are_in: {TODO}  # the server's or account's zone, such as America/Denver")
    lines += ["# date_order: dmy  # or mdy, for dates such as 03/04/2024", "# missing: [-99]  # codes for no answer"]
    lines += [f"# keep: {{{name}: [main]}}  # only the daily surveys" for name in names if name == "questionlistname"]
    lines += [
        "# long: {item: COLUMN, answer: COLUMN}  # if each row holds one answer",
        "# profile: [COLUMN]  # what a model may know of a person",
    ]
    taken = {*ids[:1], *times, names[0] if known.participant == FIRST_COLUMN else known.participant}
    described = [
        _describe(table, name, known) for name in names if name not in taken and not re.search(BOOKKEEPING, name)
    ]
    lines += [line for line in described if "diary:" in line[:8]]
    lines += [
        "items:  # Uncomment the ones to predict. Name them pa, na, er_desire or available where they mean that.",
        *(line for line in described if line and "diary:" not in line[:8]),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else json.dumps(name, ensure_ascii=False)


def _describe(table: Columns, name: str, preset: Mapping) -> str:
    """A line for one column. The range is the questionnaire's, so what was seen only goes in the comment."""
    text = without_codes(table.frame[name].astype("str").fillna("").str.strip(), preset)
    text = text[(text != "") & (text.str.lower() != "na")]
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    item = re.sub(r"[^a-z0-9]+", "_", name).strip("_")[:40]
    item = item if item[:1].isalpha() else f"item_{table.frame.columns.get_loc(name) + 1}"
    lead = f"  {'' if item in PAPER_ITEMS else '# '}{item}: {{column: {_quoted(name)}, "
    end = "}" if item in PAPER_ITEMS else f", description: {TODO}}}"
    if text.empty:
        return ""
    if text.str.lower().isin(YES_NO).all():
        return f"{lead}binary: true{end}"
    if numbers.notna().mean() > 0.5:
        return f"{lead}range: [{TODO}, {TODO}]{end}  # from {numbers.min():g} to {numbers.max():g} here"
    if text.nunique() <= min(11, len(text) / 2) and text.str.len().max() <= 30 and name != "diary":
        labels = ", ".join(f"{json.dumps(label, ensure_ascii=False)}: {TODO}" for label in sorted(set(text)))
        return f"{lead}range: [{TODO}, {TODO}], labels: {{{labels}}}{end}"
    return f"{'' if name == 'diary' else '# '}diary: {_quoted(name)}  # free text"
