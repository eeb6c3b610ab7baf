"""Ten times the participants."""

import pandas as pd

from pulse_utils.study import Study, save_study, simulate
from tests.benchmarks.measure import in_a_process


def compared(small, large):
    return ", ".join(
        f"{small[name]:.3g} and {large[name]:.3g} {name} ({large[name] / small[name]:.1f} times)"
        for name in ("seconds", "gb")
    )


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
