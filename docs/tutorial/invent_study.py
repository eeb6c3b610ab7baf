"""Write the tutorial's invented study into the current folder. No real person is in it.

In this study, stress is higher after a poor night, and carries over from one evening to the next.
"""

from pathlib import Path

import numpy as np
import pandas as pd

PEOPLE = [f"P{number:02}" for number in range(1, 13)]
DAYS = pd.date_range("2025-05-05", periods=12)
CALM_NOTES = ["A quiet day at work.", "Long walk, felt good.", "Dinner with friends.", "Nothing special."]
TENSE_NOTES = ["Too many deadlines.", "Tired and on edge.", "An argument at home.", "Nothing special."]


def invent_person(person: str, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """One person's evening surveys, nights and hourly steps."""
    sleep_quality = rng.normal(size=len(DAYS))
    carried_over = pd.Series(rng.normal(size=len(DAYS))).ewm(alpha=0.6).mean().to_numpy()
    tension = 1.5 * carried_over - 0.7 * sleep_quality
    usual_stress = rng.uniform(3, 6)
    surveys = pd.DataFrame(
        {
            "ID": person,
            "Started": DAYS + pd.to_timedelta(rng.integers(19 * 60, 21 * 60, len(DAYS)), unit="min"),
            "Stress": (usual_stress + 1.5 * tension).round().clip(0, 10).astype(int),
            "Free to talk": rng.choice(["Yes", "No"], len(DAYS)),
            "Notes": [rng.choice(TENSE_NOTES if level > 0 else CALM_NOTES) for level in tension],
        }
    )
    nights = pd.DataFrame(
        {
            "day": DAYS.date,
            "woke_at": DAYS + pd.to_timedelta(rng.integers(6 * 60, 8 * 60, len(DAYS)), unit="min"),
            "sleep_score": (75 + 8 * sleep_quality).round().astype(int),
        }
    )
    hours = pd.date_range(DAYS[0], periods=24 * len(DAYS), freq="h")
    steps = pd.DataFrame({"hour": hours, "steps": rng.integers(0, 900, len(hours)) * (hours.hour >= 8)})
    return surveys, nights, steps


def main() -> None:
    rng = np.random.default_rng(0)
    everyones_surveys = []
    for person in PEOPLE:
        surveys, nights, steps = invent_person(person, rng)
        everyones_surveys.append(surveys)
        folder = Path("watch", person)
        folder.mkdir(parents=True, exist_ok=True)
        nights.to_csv(folder / "nights.csv", index=False)
        steps.to_csv(folder / "steps.csv", index=False)
    pd.concat(everyones_surveys).to_excel("surveys.xlsx", index=False)
    print(f"Wrote surveys.xlsx and watch/, for {len(PEOPLE)} invented people.")


if __name__ == "__main__":
    main()
