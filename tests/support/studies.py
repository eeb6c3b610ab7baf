"""Tiny studies in March 2024, in New York. The 4th is a Monday, and the clocks go forward on the 10th."""

import pandas as pd

from pulse_utils.study.tables import build_study
from pulse_utils.tools import Access, Past, Toolbox

ZONE = "America/New_York"
ITEMS = {"pa": {"range": [0, 30]}, "er_desire": {"range": [0, 10]}, "available": {"binary": True}}
COLUMNS = {
    "motion": ["start", "end", "activity"],
    "apps": ["start", "end", "app", "category"],
    "keyboard": ["start", "end", "characters"],
    "social": ["start", "end", "kind"],
    "gps": ["time", "latitude", "longitude", "accuracy_m"],
    "light": ["time", "lux"],
    "heart_rate": ["time", "bpm"],
    "steps": ["time", "count"],
    "ring": ["date", "score", "synced"],
    "workout": ["start", "end", "sport", "active_minutes"],
}


def march(when):
    """`4 09:30` is half past nine on 4 March 2024. Anything else is left as it is."""
    day, _, clock = when.partition(" ")
    return f"2024-03-{int(day):02} {clock}" if day.isdigit() else when


def table(rows, columns):
    frame = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows], columns=columns)
    for column in {"time", "start", "end", "retracted_at", "date", "synced", "opened_at", "answered_at"} & set(columns):
        frame[column] = frame[column].astype("str").fillna("").map(march)
    return frame.assign(participant_id="ann")


def tiny_study(surveys=(("31 12:00", 10),), platform="android", settings=None, **sensing):
    """One participant, ann. A survey is (time, pa, er_desire, available, diary), as far as it is given."""
    return build_study(
        {"format": 1, "name": "tiny", "timezone": ZONE, "items": ITEMS} | (settings or {}),
        pd.DataFrame({"participant_id": ["ann"], "platform": platform}),
        table(surveys, ["time", *ITEMS, "diary"]),
        {name: table(rows, COLUMNS.get(name, ["start", "end", "retracted_at"])) for name, rows in sensing.items()},
    )


def study_of(columns, rows, **settings):
    """One participant, ann, with surveys of any columns after `time`."""
    settings = {"format": 1, "name": "tiny", "timezone": ZONE, "items": ITEMS} | settings
    return build_study(settings, pd.DataFrame({"participant_id": ["ann"]}), table(rows, ["time", *columns]), {})


def tools_at(when, study, **access):
    return Toolbox(Past(study, "ann", march(when), Access(**access)))


def today(when, study, stream):
    """One stream's finding in today's summary."""
    return tools_at(when, study).call("get_daily_summary").findings.days[0].streams[stream]


def every(step, start, end, *values):
    """Samples with the same values, from start to end inclusive."""
    return [(time.isoformat(), *values) for time in pd.date_range(march(start), march(end), freq=step, tz=ZONE)]


def changed(study, settings=None, **tables):
    """A study with some settings, or some of `participants`, `surveys` and `sensing`, replaced."""
    tables = {"participants": study.participants, "surveys": study.surveys, "sensing": study.sensing} | tables
    return build_study(study.config.model_dump(exclude_defaults=True) | (settings or {}), *tables.values())


def with_only(study, items, streams=None):
    """A study with fewer items, and perhaps fewer streams, which is quicker to fit and to analyse."""
    return changed(
        study,
        {"items": {item: study.config.items[item].model_dump(exclude_defaults=True) for item in items}},
        surveys=study.surveys[["participant_id", "time", "diary", *items]],
        sensing={name: study.sensing[name] for name in streams or study.sensing},
    )
