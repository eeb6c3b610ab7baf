"""A year of 400 phones, which is 5 GB of AWARE's CSV, and a tenth of them. It needs 15 GB of free disk."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tests.benchmarks.measure import in_a_process

PHONES, DAYS = 400, 365
FIRST_MS, DAY_MS = 1_704_085_200_000, 86_400_000
ROWS_A_DAY = {"light": 180, "locations": 110, "screen": 70, "activity_recognition": 30, "applications_foreground": 30}
MAPPING = """
{timezone: America/New_York, platform: android, participant: device_id, time: timestamp, time_means: opened,
 items: {pa: {range: [0, 30]}}}
"""


def own_columns(table, n_phones, rng):
    n = n_phones * ROWS_A_DAY[table]
    if table == "light":
        return {"double_light_lux": rng.exponential(200, n).round(2), "accuracy": 3, "label": ""}
    if table == "locations":
        place = {"double_latitude": rng.normal(38, 0.1, n), "double_longitude": rng.normal(-78, 0.1, n)}
        unused = {
            name: rng.uniform(0, 99, n).round(2) for name in ("double_bearing", "double_speed", "double_altitude")
        }
        return place | unused | {"provider": "fused", "accuracy": rng.integers(3, 105, n), "label": ""}
    if table == "screen":
        return {"screen_status": np.resize([3, 0], n)}
    if table == "activity_recognition":
        return {"activity_name": rng.choice(["still", "walking", "in_vehicle"], n), "confidence": 100}
    apps = pd.Series(rng.choice(["Mail", "Maps", "News", "Chat"], n))
    return {"package_name": "org.example." + apps.str.lower(), "application_name": apps, "is_system_app": 0}


def moments(n_phones, day, n_each, rng):
    """A day's rows of each phone, with the columns that every table has."""
    phones = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))) for number in range(n_phones)]
    times = FIRST_MS + day * DAY_MS + np.sort(rng.integers(0, DAY_MS, (n_phones, n_each))).ravel()
    numbers = day * len(times) + np.arange(len(times))
    return pd.DataFrame({"_id": numbers, "timestamp": times, "device_id": np.repeat(phones, n_each)})


def write_export(folder, n_phones, days):
    """In order of time, as a server has it, so that every part of a file holds every phone. It returns the GB."""
    folder.mkdir()
    for table, n_each in ROWS_A_DAY.items():
        with (folder / f"{table}.csv").open("wb") as file:
            for day in days:
                rng = np.random.default_rng([day, n_each, len(table)])
                rows = moments(n_phones, day, n_each, rng).assign(**own_columns(table, n_phones, rng))
                options = pyarrow.csv.WriteOptions(include_header=day == days[0], quoting_style="none")
                pyarrow.csv.write_csv(pa.table(rows.sort_values("timestamp", ignore_index=True)), file, options)
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e9


def write_surveys(path, n_phones, days):
    rng = np.random.default_rng(0)
    surveys = pd.concat([moments(n_phones, day, 3, rng) for day in days])
    surveys.assign(pa=rng.integers(0, 31, len(surveys))).to_csv(path, index=False)


def said(found):
    return f"{found['seconds']:.0f} s ({found['cpu_seconds']:.0f} s of processor time) and {found['gb']:.2f} GB"


def compared(one, other):
    return f"{one['seconds'] / other['seconds']:.3g} ({one['cpu_seconds'] / other['cpu_seconds']:.3g})"


def imports(scratch):
    mapping, study = scratch / "mapping.yaml", scratch / "study"
    mapping.write_text(MAPPING)

    def imported(kind, source, folder):
        return in_a_process(f"import_study({kind!r}, {str(source)!r}, {str(folder)!r}, {str(mapping)!r})")

    size_gb = write_export(scratch / "year", PHONES, range(DAYS))
    first = imported("aware", scratch / "year", study)

    write_surveys(scratch / "surveys.csv", PHONES, range(DAYS))
    imported("table", scratch / "surveys.csv", study)
    write_export(scratch / "day", PHONES, [DAYS])
    day = imported("aware", scratch / "day", study)

    loading = in_a_process(f"from pulse_utils.study import load_study; load_study({str(study)!r})")
    parameters = f"study={str(study)!r}, output_dir={str(scratch / 'out')!r}"
    audit = in_a_process(f"from tests.support.notebooks import execute; execute('01', {parameters})")

    tenth_gb = write_export(scratch / "tenth", PHONES // 10, range(DAYS))
    tenth = imported("aware", scratch / "tenth", scratch / "small_study")
    lines = [
        f"{size_gb:.2f} GB of AWARE: {said(first)}, which is {compared(first, tenth)} times as long as a tenth.",
        f"{tenth_gb:.2f} GB: {said(tenth)}.",
        f"One more day: {said(day)}, which is {compared(day, first)} times as long as the first import.",
        f"Loading the study: {said(loading)}.",
        f"01_data_audit: {said(audit)}.",
    ]
    return "\n  ".join(lines)
