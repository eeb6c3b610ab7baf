"""Putting the cohort together: profiles, lives, surveys and phones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.config import FORMAT
from pulse_utils.study.study import Study
from pulse_utils.study.synthetic.answers import ITEMS, answer
from pulse_utils.study.synthetic.diaries import write_diaries
from pulse_utils.study.synthetic.life import Life, live
from pulse_utils.study.synthetic.phone import record
from pulse_utils.study.tables import build_study

SIZES = {"demo": (32, 14), "paper_size": (407, 35)}  # people, days
SURVEY_WINDOWS_H = np.array([(8, 10), (13, 15), (19, 21)])
ZONES = ["America/New_York", "America/Chicago", "America/Los_Angeles"]
CANCERS = {"breast": 0.45, "prostate": 0.15, "blood": 0.14, "colorectal": 0.1, "lung": 0.06, "other": 0.1}
DROPOUT_RATE = 8 / 407


@dataclass(frozen=True)
class Cohort:
    """What `simulate` makes. `study.skipped` has what the skipped surveys would have said."""

    study: Study


def simulate(
    size: str = "demo", *, n_people: int | None = None, n_days: int | None = None, seed: int = 0, signal: float = 1.0
) -> Cohort:
    """Make a cohort of a named `size`, or of `n_people` for `n_days`. The same `seed` gives the same cohort.

    `signal` runs from 1 down to 0, where answers are independent of sensing, diary, clock, trend, skipping and
    each other over time. It changes the answers and nothing else.
    """
    if size not in SIZES:
        raise PulseError(f"There is no synthetic cohort named {size}. {suggest(size, SIZES)}")
    if not 0 <= signal <= 1:
        raise PulseError(f"signal is {signal}. Choose a value from 0 (no link to the answers) to 1.")
    n_people = SIZES[size][0] if n_people is None else n_people
    n_days = SIZES[size][1] if n_days is None else n_days
    if min(n_people, n_days) < 1:
        raise PulseError(f"A cohort of {n_people} people for {n_days} days is empty. Make both at least 1.")

    profiles, surveys = [], []
    events: dict[str, list[pd.DataFrame]] = {}
    for number in range(1, n_people + 1):
        rng, participant = np.random.default_rng([seed, number]), f"P{number:03}"
        burden = rng.normal()
        profile = _profile(rng, burden)
        first_day = (pd.Timestamp("2024-01-08") + pd.Timedelta(days=rng.integers(330))).tz_localize(profile["timezone"])
        days_stayed = min(n_days, 3) if rng.random() < DROPOUT_RATE else n_days
        life = live(rng, first_day, days_stayed, works=profile["employed"] == "yes")
        minute, answered = _prompts(rng, life)
        survey = answer(rng, life, minute.astype(int), burden, signal)
        survey.insert(0, "diary", write_diaries(rng, life, minute.astype(int)))
        survey.insert(0, "time", life.times(minute))
        survey.insert(0, "participant_id", participant)
        surveys.append(survey.assign(answered=answered))
        profiles.append({"participant_id": participant, **profile})
        for name, frame in record(rng, life, minute[answered], profile["platform"]).items():
            events.setdefault(name, []).append(frame.assign(participant_id=participant))

    settings = {
        "format": FORMAT,
        "name": size,
        "population": "adult cancer survivors",
        "synthetic": True,
        "profile": ["age", "gender", "employed", "cancer_type", "years_since_diagnosis", "phq8", "gad7"],
        "items": ITEMS,
    }
    prompted = pd.concat(surveys, ignore_index=True)
    kept = prompted.pop("answered")
    sensing = {name: pd.concat(frames, ignore_index=True) for name, frames in events.items()}
    study = build_study(settings, pd.DataFrame(profiles), prompted[kept], sensing)
    skipped = prompted[~kept].astype(study.surveys.dtypes).reset_index(drop=True)
    return Cohort(replace(study, skipped=skipped))


def _profile(rng: np.random.Generator, burden: float) -> dict[str, Any]:
    cancer = str(rng.choice(list(CANCERS), p=list(CANCERS.values())))
    return {
        "platform": "android" if rng.random() < 0.27 else "ios",
        "timezone": str(rng.choice(ZONES, p=[0.6, 0.25, 0.15])),
        "age": int(np.clip(rng.normal(54, 12), 21, 85)),
        "gender": {"breast": "woman", "prostate": "man"}.get(cancer, str(rng.choice(["woman", "man"]))),
        "employed": "yes" if rng.random() < 0.55 else "no",
        "cancer_type": cancer,
        "years_since_diagnosis": int(rng.integers(1, 6)),
        "phq8": int(np.clip(6 + 3 * burden + rng.normal(0, 3), 0, 24)),
        "gad7": int(np.clip(5 + 2.5 * burden + rng.normal(0, 3), 0, 21)),
    }


def _prompts(rng: np.random.Generator, life: Life) -> tuple[np.ndarray, np.ndarray]:
    """When each survey came, in minutes, and whether it was answered. Distress makes skipping likelier."""
    hours = rng.uniform(
        SURVEY_WINDOWS_H[:, 0], SURVEY_WINDOWS_H[:, 1], size=(len(life.midnights), len(SURVEY_WINDOWS_H))
    )
    minute = (life.midnights[:, None] + 60 * hours).ravel()
    skipping = expit(rng.normal(-1.4, 0.4) + 0.55 * life.distress[minute.astype(int)])
    return minute, rng.random(len(minute)) >= skipping
