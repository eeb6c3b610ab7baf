"""Ten times the participants."""

import pandas as pd

from pulse_utils.study import Study, save_study, simulate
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


def tenfold(study):
    def copied(table):
        copies = [table.assign(participant_id=f"{copy}-" + table["participant_id"]) for copy in range(10)]
        return pd.concat(copies, ignore_index=True)

    sensing = {name: copied(events) for name, events in study.sensing.items()}
    return Study(study.config, copied(study.participants), copied(study.surveys), sensing)


def replayed(scratch, **settings):
    """auto_sense for 50 people of paper_size, and of ten copies of it, with loading and fitting."""
    usual = simulate("paper_size").study
    save_study(usual, scratch / "usual")
    save_study(tenfold(usual), scratch / "tenfold")
    found = []
    for folder in (scratch / "usual", scratch / "tenfold"):
        settings |= {"n_evaluated": 50, "output_dir": f"{folder}_out"}
        found.append(in_a_process(f"Experiment({str(folder)!r}, **{settings!r}).run('auto_sense', progress=False)"))
    return compared(*found)


def replay(scratch):
    return f"with two workers: {replayed(scratch, workers=2)}."


def replay_without_peers(scratch):
    return f"in one process, and with no peer index: {replayed(scratch, peers=False)}."
