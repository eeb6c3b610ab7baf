"""Ten times the participants: 100 and 1,000, for 14 days."""

import pandas as pd

from pulse_utils.study import save_study, simulate
from tests.benchmarks.measure import in_a_process

SIZES = (100, 1000)


def compared(small, large):
    return ", ".join(
        f"{small[name]:.3g} and {large[name]:.3g} {name} ({large[name] / small[name]:.1f} times)" for name in small
    )


def imports(scratch):
    sensing = simulate(n_people=SIZES[0], n_days=14).study.sensing
    screen, gps = sensing["screen"], sensing["gps"].rename(columns=lambda name: name.removesuffix("_m"))
    tables = {
        "screen": pd.concat(
            [
                screen.assign(time=screen[edge], screen_status=code)[["participant_id", "time", "screen_status"]]
                for edge, code in [("start", 3), ("end", 0)]
            ]
        ),
        "locations": gps,
        "light": sensing["light"].rename(columns={"lux": "double_light_lux"}),
    }
    (mapping := scratch / "mapping.yaml").write_text("{timezone: UTC, platform: android}")
    found = []
    for n in SIZES:
        (source := scratch / f"export_{n}").mkdir()
        for name, rows in tables.items():
            rows = rows.assign(timestamp=rows["time"].astype("int64") // 1000).drop(columns="time")
            copies = [rows.assign(device_id=rows["participant_id"] + f"-{copy}") for copy in range(n // SIZES[0])]
            pd.concat(copies).drop(columns="participant_id").to_csv(source / f"{name}.csv", index=False)
        found.append(
            in_a_process(f"import_study('aware', {str(source)!r}, {str(scratch / str(n))!r}, {str(mapping)!r})")
        )
    return f"{sum(map(len, tables.values())):,} rows of AWARE, and ten times as many: {compared(*found)}."


def replay(scratch):
    found = []
    for n in SIZES:
        save_study(simulate(n_people=n, n_days=14).study, folder := scratch / str(n))
        settings = {"n_evaluated": 50, "output_dir": str(scratch / f"out_{n}")}
        found.append(in_a_process(f"Experiment({str(folder)!r}, **{settings!r}).run('auto_sense', progress=False)"))
    return f"auto_sense for 50 people, loading and fitting included: {compared(*found)}."
