"""A synthetic study that is still running: its people begin together, and their data comes in instalments."""

import tempfile
from pathlib import Path

import pandas as pd
import yaml

from pulse_utils.importers import import_study
from pulse_utils.study import simulate
from tests.support.studies import changed

FIRST_DAY = pd.Timestamp("2024-03-03", tz="UTC")  # America's clocks go forward a week later.


def day(number, hour=9):
    """Day 0 is the first. Everyone is asleep at 09:00 UTC, and awake from 16:00 to 01:00."""
    return FIRST_DAY + pd.Timedelta(days=number, hours=hour)


def together(n_people, n_days, seed=2):
    study = simulate(n_people=n_people, n_days=n_days, seed=seed).study
    first = study.surveys.groupby("participant_id")["time"].min() - pd.Timedelta(hours=9)
    shifts = FIRST_DAY - first.dt.floor("D")

    def shifted(table):
        times = table.select_dtypes("datetimetz")
        return table.assign(**{name: times[name] + table["participant_id"].map(shifts) for name in times})

    sensing = {name: shifted(table) for name, table in study.sensing.items() if len(table)}
    return changed(study, {"name": "trial"}, surveys=shifted(study.surveys), sensing=sensing)


def import_until(study, folder, until, since=None, people=None, streams=None):
    """Export what began before `until` and was not over by `since`, and import that. Episodes end at the cut."""
    people = study.participants[study.participants["participant_id"].isin(people or study.participants.iloc[:, 0])]
    items = {
        name: item.model_dump(mode="json", include={"range", "binary"}, exclude_defaults=True)
        for name, item in study.config.items.items()
    }
    tables = [{"files": "surveys.csv", "time": "time", "time_means": "opened", "diary": "diary", "items": items}]
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch, "export")
        export.mkdir()
        for name in ["surveys", *(study.sensing if streams is None else streams)]:
            rows = study.surveys if name == "surveys" else study.sensing[name]
            first, last = ("start", "end") if "start" in rows else ("time", "time")
            is_due = (rows[first] < until) & (rows[last] >= (since or rows[last].min()))
            rows = rows[is_due & rows["participant_id"].isin(people["participant_id"])]
            rows = rows.assign(**{last: rows[last].clip(upper=until)}).drop(columns="retracted_at", errors="ignore")
            if len(rows):
                rows.to_csv(export / f"{name}.csv", index=False)
            if len(rows) and name != "surveys":
                tables.append(_stream_table(study, name, rows))
        people.to_csv(Path(scratch, "people.csv"), index=False)
        mapping = {
            "timezone": "America/New_York",
            "population": study.config.population,
            "participants": "people.csv",
            "profile": list(study.config.profile),
            "participant": "participant_id",
            "tables": [table for table in tables if (export / table["files"]).exists()],
        }
        Path(scratch, "mapping.yaml").write_text(yaml.safe_dump(mapping, sort_keys=False))
        return import_study("table", export, folder, Path(scratch, "mapping.yaml"))


def _stream_table(study, name, rows):
    label, times = study.config.all_streams[name].label, rows.select_dtypes("datetimetz").columns
    values = rows.columns.drop(["participant_id", *times, *filter(None, [label])])
    table = {"files": f"{name}.csv", "stream": name} | {column: column for column in times}
    return (
        table | ({"label": label} if label else {}) | ({"values": {one: one for one in values}} if len(values) else {})
    )
