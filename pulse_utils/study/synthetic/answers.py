"""How one person answers a survey, given how they feel."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulse_utils.study.synthetic.life import AUTOMOTIVE, Life

# For each item on 0-10: its centre before clipping, then its weights on cheer and on distress.
LOADINGS = {
    "happy": (6.05, 1.5, 0),
    "cheerful": (5.55, 1.5, 0),
    "pleased": (5.85, 1.4, 0),
    "sad": (1.3, -0.3, 1.6),
    "afraid": (0.4, 0, 1.5),
    "miserable": (0.3, -0.3, 1.6),
    "worried": (2.0, 0, 1.7),
    "grateful": (7.0, 0.9, 0),
    "lonely": (0.8, -0.6, 0.9),
    "interaction_quality": (6.8, 1.0, -0.3),
    "pain": (1.7, -0.3, 0.8),
    "future_outlook": (6.6, 0.7, -0.6),
    "er_desire": (1.9, -0.3, 2.2),
}
ITEMS = {
    "pa": {"range": [0, 30]},
    "na": {"range": [0, 30]},
    **{name: {"range": [0, 10]} for name in ["er_desire", *LOADINGS]},
    "available": {"binary": True},
}


def answer(rng: np.random.Generator, life: Life, minute: NDArray, burden: float, signal: float) -> pd.DataFrame:
    """Answers at the given minutes. `burden` is the person's lasting distress, in standard deviations."""
    n = len(minute)

    def felt(state: NDArray) -> NDArray:
        """The one path from a life to the answers. At signal 0 only independent noise comes through."""
        return signal * state + np.sqrt(1 - signal**2) * rng.normal(size=n)

    cheer, distress = felt(life.cheer[minute]), felt(life.distress[minute])
    cheer = np.where(cheer < 0, 1.4, 0.8) * cheer  # Dips run deeper than peaks, so most moments are above the mean.
    sunny, expressive = 0.8 * rng.normal() - 0.5 * burden, rng.lognormal(0, 0.25)
    answers = {}
    for name, (centre, on_cheer, on_distress) in LOADINGS.items():
        level = (
            centre + rng.normal(0, 1.3 if name == "er_desire" else 0.6) + on_cheer * sunny + 0.8 * on_distress * burden
        )
        swing = on_cheer * cheer + on_distress * distress + rng.normal(0, 1.4, n)
        answers[name] = (level + expressive * swing).round().clip(0, 10) + 0.0

    occupied = 1.7 * life.busy[minute] + 1.0 * (life.activity[minute] == AUTOMOTIVE) - 0.4 * (life.hour[minute] > 18)
    answers["available"] = (rng.normal(0.52, 0.6) - 0.55 * felt(occupied - 0.1) + rng.normal(size=n) > 0).astype(float)
    answers["pa"] = answers["happy"] + answers["cheerful"] + answers["pleased"]
    answers["na"] = answers["sad"] + answers["afraid"] + answers["miserable"]
    return pd.DataFrame(answers)[list(ITEMS)]
