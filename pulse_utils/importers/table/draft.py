"""A first mapping, written from a file's own columns, for the user to finish."""

import json
import re
from pathlib import Path

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import without_codes
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import TODO, Mapping, is_of_devices, load_mapping
from pulse_utils.importers.table import table_files
from pulse_utils.importers.table.exports import EXTENSIONS, FIRST_COLUMN, open_export
from pulse_utils.importers.table.sensing import AN_END, later_columns
from pulse_utils.importers.table.timing import A_CLOCK, A_DATE
from pulse_utils.study.config import COORDINATES
from pulse_utils.study.items import PAPER_ITEMS
from pulse_utils.study.reading import Columns
from pulse_utils.study.reading.columns import YES_NO, as_numbers
from pulse_utils.study.streams import BUILT_IN, RESERVED_NAMES

PRESETS = {"redcap": r"^redcap_|_complete$", "qualtrics": r"^responseid$", "mpath": r"^timestampstart$"}
ID = r"^(participant|subject|record|user|study|person|p)?_?(id|code)$|^(participant|subject|externalreference|pid$)"
TIME = r"time|date|clock|opened|start|submitted"
END = r"(?:^|_)end|end(?:ed)?$|stop|finish|complet|submit"
A_TIME = r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|^1\d{9}(?:\d{3})?$"
SENSOR = (
    r"steps|step_?count|heart_?rate|(?:^|_)(?:hrv?|bpm|rmssd|spo2|lux|rem|kcal)(?:$|_)|calories|readiness|^latitude"
    r"|efficiency|deep_?sleep|bedtime_(?:start|end)|minutes_?asleep|(?:sleep|stress|overall)_score|temperature_"
)
MOST_TABLES = 30
A_SURVEY_FILE = r"survey|question|diary|mood|(?<![a-z])(?:ema|esm)(?![a-z])"
A_SENSOR_FILE = rf"{SENSOR}|sleep(?!.?(?:log|qual))|activit|transition|workout|exercise|location|gps"
PLACE = {"latitude": r"(?:^|[\W_])lat(?:itude)?$", "longitude": r"(?:^|[\W_])(?:lng|long?(?:itude)?)$"}
PLACE["accuracy_m"] = r"accuracy"
MOTION = {
    "stationary": r"still|stationary|tilting|sedentary",
    "walking": r"walk|on_?foot",
    "running": r"run",
    "cycling": r"cycl|bik",
    "automotive": r"vehicle|automotive|driv",
}
NO_VALUE = r"version|(?:^|_)(?:id|uuid|offset|timezone)$"
BOOKKEEPING = (
    r"^redcap_|_complete$|^recipient|^location|^timestamp|beepid$|name|initials|alias|email|phone|address|^(connectionid|status|"
    r"progress|finished|duration_.*|responseid|distributionchannel|userlanguage|timezoneoffset|deltautc)$"
)


def write_draft(job: Job) -> Path:
    """Beside the study folder. Nothing that the file does not settle is guessed: it says TODO."""
    path = job.folder.resolve().with_name(f"{job.folder.resolve().name}.{_stem(job.source.name)}.yaml")
    if path.exists():
        raise PulseError(f"{path}: a draft is there already. Pass it with --mapping, or delete it for a new one.")
    (files,) = table_files(job, [job.mapping])
    # One file stands for all that have its name, or its name but for the digits.
    kinds = {re.sub(r"\d+(?:[-_]\d+)*", "*", file.name): file for file in reversed(files)}
    exports = {pattern: open_export(kinds[pattern], job.mapping) for pattern in sorted(kinds)[:MOST_TABLES]}
    job.report.notes += [note for table, _ in exports.values() for note in table.encoding_note()]
    lines = [
        f"# A draft for {job.source.name}. Settle each {TODO}, check the rest, and pass it with --mapping.",
        f"timezone: {TODO}  # where the participants live, such as America/New_York",
        *([f"encoding: {job.mapping.encoding}"] if job.mapping.encoding else []),
        "# population: office workers  # how the participants are described to a model",
        "# profile: [COLUMN]  # what a model may know of a person",
        "# groups: [COLUMN]  # to split the results by, such as the site; no model sees it",
        "# focus: [NAME_state]  # the targets that reports lead with",
    ]
    if len(exports) == 1 or not any(_is_sensing(table, pattern) for pattern, (table, _) in exports.items()):
        lines += _table_lines(*next(iter(exports.values())), files[0].name, [])
    else:
        lines.append("tables:  # Delete those that you do not need.")
        taken: list[str] = []
        for pattern, (table, zone) in exports.items():
            lines += [
                f"  - files: {json.dumps(pattern)}",
                *(f"    {line}" for line in _table_lines(table, zone, pattern, taken)),
            ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def _is_sensing(table: Columns, file_name: str) -> bool:
    """By the names of its columns, by its own name, or by a column that names a sensor or an activity in each row."""
    names = table.usable_names()
    if _column(names, "|".join(PRESETS.values())) or PAPER_ITEMS.keys() & names:
        return False
    if _column(names, SENSOR):
        return True
    heads = [table.text(name).head(200).str.lower() for name in names]
    has_ratings = sum(head.str.fullmatch(r"\d?|10").all() and head.any() for head in heads) > 1
    if has_ratings or re.search(A_SURVEY_FILE, file_name.lower()):
        return False
    kinds = "|".join([SENSOR, *MOTION.values()])
    has_places = _column(names, PLACE["latitude"]) and _column(names, PLACE["longitude"])
    has_kinds = any(head.str.contains(kinds).mean() > 0.7 for head in heads)
    return bool(re.search(A_SENSOR_FILE, file_name.lower()) or has_places or has_kinds)


def _table_lines(table: Columns, zone: str | None, file_name: str, taken: list[str]) -> list[str]:
    ids = [name for name in table.usable_names() if re.search(ID, name) and table.text(name).any()]
    return (
        _sensing_lines(table, ids, file_name, taken)
        if _is_sensing(table, file_name)
        else _survey_lines(table, zone, ids)
    )


def _participant_lines(ids: list[str]) -> list[str]:
    other_way = ["# participant_from: folder  # or file: in place of that, if the id is in that name"]
    return [f"participant: {_quoted(ids[0]) if ids else TODO}  # the column of ids", *([] if ids else other_way)]


def _sensing_lines(table: Columns, ids: list[str], file_name: str, taken: list[str]) -> list[str]:
    """When a row becomes known is the researcher's to say, since a wrong guess would show the future."""
    texts = {
        name: table.text(name, na_is_empty=True).replace("--", "") for name in table.usable_names() if name not in ids
    }
    filled = {name: text[text != ""] for name, text in texts.items() if text.any()}
    times = [name for name, text in filled.items() if text.str.contains(A_TIME).all()]
    has_a_clock = r"(?<![+-])\b(?!0?0:00)\d\d?:\d\d|T(?!00:00)\d|^\d{10}"
    dates = [name for name in times if not filled[name].str.contains(has_a_clock).any()]
    start, end = _column(times, "start|begin|^from$"), _column(times, AN_END)
    others = {name: text for name, text in filled.items() if name not in times and not re.search(NO_VALUE, name)}
    numbers = [name for name, text in others.items() if as_numbers(text).notna().mean() > 0.5]
    values: dict[str, str] = {}
    for n, name in enumerate(numbers, start=1):
        value = _name(re.sub(r"^com\.\S+\.", "", name))
        if not COORDINATES & set(value.split("_")):
            values[f"value_{n}" if not value or value in values else value] = name
    clocks = [name for name, text in others.items() if text.str.fullmatch(A_CLOCK).all()]
    marks = next((name for name, text in others.items() if text.str.fullmatch("(?i)enter|exit").all()), None)
    label = _column(
        [name for name in others if name != marks],
        r"activity(?:_?(?:type|name))?$|transition|^(?:type|state|label|sport)$",
    )
    place = {value: column for value, pattern in PLACE.items() if (column := _column(numbers, pattern))}
    time = f"{_quoted(times[0]) if len(times) == 1 else TODO}  # one of: {', '.join(times or filled)}"
    if dates and (clock := _column(clocks, "^(?:time|clock|hour)$")):
        time, dates, clocks = f"[{_quoted(dates[0])}, {clock}]", [], []
    total = f"total: {TODO}  # true if the values add up, as steps do; false to average them"

    stream = _name(re.sub(r"^com\.\w+\.\w+\.", "", _stem(file_name))) or TODO
    stream += "_records" if (stream in BUILT_IN and (dates or numbers)) or stream in RESERVED_NAMES else ""
    stream = f"{stream[:36]}_{len(taken)}" if stream in taken else stream
    taken.append(stream)
    if {"latitude", "longitude"} <= place.keys() and not (start and end):
        stream, values, lines = "gps", place, [f"time: {time}"]
    elif dates:
        lines = [f"date: {_quoted(dates[0])}", _known_at_line(table, dates[0])]
    elif start and end:
        lines = [
            f"start: {_quoted(start)}",
            f"end: {_quoted(end)}",
            f"# label: {_quoted(label or 'COLUMN')}  # its kind",
        ]
        lines += [total] if values else []
    elif duration := _column(list(others), "duration") or _column(clocks, "time"):
        lines = [f"start: {time}", f"duration: {_quoted(duration)}"]
        lines += [] if duration in clocks else [f"duration_unit: {TODO}  # ms, s, min or h"]
        values = {value: column for value, column in values.items() if column != duration}
        lines += [total] if values else []
    elif label and set(numbers) <= {label, _column(numbers, "confidence")}:
        stream, values = "motion", {}
        lines = [
            f"start: {time}",
            f"until_next: {TODO}  # A row lasts until the next, and at most this long, such as 1h.",
        ]
        lines += [f"keep: {{{_quoted(marks)}: [enter]}}"] if marks else []
        lines += [f"label: {_quoted(label)}", f'labels:  # {", ".join(MOTION)}, or "" for no episode']
        lines += [f"  {_quoted(kind)}: {_activity(kind)}" for kind in sorted(set(filled[label]))[:MOST_TABLES]]
    else:
        covers = f"covers: {TODO}  # the span that a row stands for from that time, such as 1h; 0s for an instant"
        lines = [f"time: {time}", covers, total]
    if (device := next(filter(is_of_devices, others), None)) and others[device].nunique() > 1:
        lines.append(f"# keep: {{{_quoted(device)}: [NAME]}}  # if several devices record the same thing")
    lines = [f"stream: {stream}  # This looks like sensing.", *_participant_lines(ids), *lines]
    lines.append("# description: TEXT  # a few words for the model")
    if values:
        lines.append("# long: {item: COLUMN, answer: COLUMN}  # if each row holds one value; then name its items below")
        lines.append("values:  # Delete those that you do not need. A name is best ended by its unit.")
    return lines + [f"  {value}: {_quoted(column)}" for value, column in values.items()]


def _known_at_line(table: Columns, date: str) -> str:
    later = [columns for columns in later_columns(table, date) if columns != (date,)]
    if not later:
        return '# known_at: "12:00"  # if the values surely exist by then, and not only when their day has ended'
    end = _column([columns[0] for columns in later if len(columns) == 1], AN_END)
    choices = ", ".join(f"[{', '.join(columns)}]" for columns in later)
    return f"known_at: {_quoted(end or TODO)}  # when a row's values came to exist, of: {choices}. Check its date."


def _activity(kind: str) -> str:
    if re.search("exit|unknown", kind.lower()):
        return '""'
    return next((name for name, pattern in MOTION.items() if re.search(pattern, kind.lower())), TODO)


def _column(names: list[str], pattern: str) -> str | None:
    return next((name for name in names if re.search(pattern, name)), None)


def _stem(file_name: str) -> str:
    return re.sub(rf"{EXTENSIONS}|\.zip$", "", file_name)


def _survey_lines(table: Columns, zone: str | None, ids: list[str]) -> list[str]:
    names = table.usable_names()
    preset = next((name for name, sign in PRESETS.items() if _column(names, sign)), None)
    known = load_mapping(None, preset=preset)
    times = [name for name in names if re.search(TIME, name)]
    times = [name for name in times if name.endswith("_timestamp")] or times
    lines = [f"preset: {preset}"] if preset else []
    if not known.participant:
        lines += _participant_lines(ids)
    if not known.time:
        choice = _quoted(times[0]) if len(times) == 1 else TODO
        lines.append(f"time: {choice}  # one, or [date, clock], of: {', '.join(times or names)}")
    if times and all(table.text(name).str.fullmatch(f"({A_DATE})?").all() for name in times):
        lines.append(f'time_of_day: {TODO}  # the earliest time at which a survey could be opened, such as "20:30"')
    elif known.time_means != "opened":
        lines += [] if known.time_means else [f"time_means: {TODO}  # opened or submitted"]
        lead = "" if known.time_means else "# "
        lines.append(f"{lead}takes: {TODO}  # with times of submitting: how long a survey takes at most, such as 5min")
    if known.times_are_in == "ask" and not zone:
        lines.append(f"times_are_in: {TODO}  # the server's or account's zone, such as America/Denver")
    lines += ["# date_order: dmy  # or mdy, for dates such as 03/04/2024", "# missing: [-99]  # codes for no answer"]
    lines += [f"# keep: {{{name}: [main]}}  # only the daily surveys" for name in names if name == "questionlistname"]
    ends = [name for name in names if re.search(END, name) and table.text(name).str.contains(A_TIME).any()]
    finished = f"answered_at: {_quoted(ends[0])}" if len(ends) == 1 and times != ends else "# answered_at: COLUMN"
    lines += [
        "# long: {item: COLUMN, answer: COLUMN}  # if each row holds one answer",
        *([] if preset else [f"{finished}  # when it was finished"]),
        "# responsive_within: 10min  # to keep missed prompts, and predict whether one is opened in that time",
        *([] if preset == "mpath" else ["# sent: COLUMN  # with that: when the prompt was first sent"]),
    ]
    taken = {*ids[:1], *times, *ends, names[0] if known.participant == FIRST_COLUMN else known.participant}
    described = [
        _describe(table, name, known) for name in names if name not in taken and not re.search(BOOKKEEPING, name)
    ]
    lines += [line for line in described if "diary:" in line[:8]]
    lines += [
        "items:  # Uncomment the ones to predict. Name them pa, na, er_desire or available where they mean that.",
        *(line for line in described if line and "diary:" not in line[:8]),
        "  # An item also takes `score: true`, a cut-off such as `above: 2`, or `context: true`.",
    ]
    return lines


def _name(text: str) -> str:
    """Empty if it has no plain letter to start with."""
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:40]
    return name if name[:1].isalpha() else ""


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else json.dumps(name, ensure_ascii=False)


def _describe(table: Columns, name: str, preset: Mapping) -> str:
    """A line for one column. The range is the questionnaire's, so what was seen only goes in the comment."""
    text = without_codes(table.frame[name].astype("str").fillna("").str.strip(), preset)
    text = text[(text != "") & (text.str.lower() != "na")]
    numbers, item = as_numbers(text), _name(name) or f"item_{table.frame.columns.get_loc(name) + 1}"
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
        unordered = f"in place of range and labels, if they have no order: categories: {json.dumps(sorted(set(text)))}"
        return f"{lead}range: [{TODO}, {TODO}], labels: {{{labels}}}{end}  # {unordered}"
    return f"{'' if name == 'diary' else '# '}diary: {_quoted(name)}  # free text"
