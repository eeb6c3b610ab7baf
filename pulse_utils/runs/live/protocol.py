"""When a trial may treat someone, and the draw that decides."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from pulse_utils.files import text_digest
from pulse_utils.runs.live.log import TIME
from pulse_utils.runs.live.predict import hours_since_data, staleness
from pulse_utils.runs.settings import Settings
from pulse_utils.runs.setup import Setup
from pulse_utils.study.streams import duration
from pulse_utils.tools import Past

RULES = ("daily_cap", "min_gap", "quiet_hours", "stale_after", "treat_probability", "treat_probability_wait")
FAILURE = "failure: "
NOT_TREATED: dict[str, Any] = {"availability": 0, "prob_treatment": 0.0, "treatment": 0}


@dataclass(frozen=True)
class Protocol:
    """The `RULES` among the `settings`. A `secret` keeps the draws from being worked out."""

    settings: Settings
    secret: str = ""

    def described(self) -> dict[str, Any]:
        """With spans in hours, so that 2h and 120min are the same protocol."""
        own = self.settings.pick(*RULES) | ({"secret": self.secret} if self.secret else {})
        return own | {name: f"{duration(own[name]) / timedelta(hours=1):g}h" for name in ("min_gap", "stale_after")}

    def obstacle(self, past: Past, treated: list[datetime]) -> str | None:
        """Why someone with this `past`, `treated` at those times, may not be now. It begins with the setting's name."""
        settings, at = self.settings, past.survey_at
        if self._is_quiet(f"{at:%H:%M}"):
            return f"quiet_hours: It is {at:%H:%M} for them."
        if silence := staleness(hours_since_data(past), settings):
            return f"stale_after: {silence}"
        n_today = sum(time.astimezone(past.clock.zone).date() == at.date() for time in treated)
        if n_today >= settings.daily_cap:
            return f"daily_cap: They have had {n_today} today."
        if treated and at - treated[-1] < duration(settings.min_gap):
            return f"min_gap: They had one {(at - treated[-1]) / timedelta(minutes=1):.0f} minutes ago."
        return None

    def _is_quiet(self, clock: str) -> bool:
        if self.settings.quiet_hours == "none":
            return False
        start, end = self.settings.quiet_hours.split("-")
        return start <= clock < end if start < end else clock >= start or clock < end

    def draw(self, person: str, at: pd.Timestamp, advice: str) -> dict[str, Any]:
        """Whether a `person` is treated `at` a moment, on this `advice`. No other row, and no restart, changes it."""
        settings = self.settings
        chance = settings.treat_probability if advice == "act" else settings.treat_probability_wait
        digest = text_digest(f"{self.secret}{settings.seed}:{person}:{at.tz_convert('UTC'):{TIME}}")
        drawn = int(digest[:13], 16) / 16**13  # from 0 up to just under 1
        return {"availability": int(chance > 0), "prob_treatment": float(chance), "treatment": int(drawn < chance)}


def follow_protocol(experiment: Setup, moments: pd.DataFrame) -> pd.DataFrame:
    """What a trial would have done at some moments of a finished study, under the `experiment`'s protocol.

    `moments` has `participant_id`, `time` and `advice`. It comes back in order, with the log's `availability`,
    `prob_treatment`, `treatment` and `reason`. A moment without advice counts as a failure.
    """
    protocol, moments, rows = Protocol(experiment.settings), moments.sort_values(["participant_id", "time"]), []
    for person, own in moments.groupby("participant_id"):
        study, treated = experiment.study.of([person]), list[datetime]()
        for at, advice in zip(own["time"], own["advice"], strict=True):
            obstacle = protocol.obstacle(Past(study, person, at, experiment.access), treated)
            if obstacle or advice not in ("act", "wait"):
                rows.append(NOT_TREATED | {"reason": obstacle or f"{FAILURE}There is no prediction."})
            else:
                rows.append(protocol.draw(person, at, advice) | {"reason": f"{advice}: That is the advice."})
            if rows[-1]["treatment"]:
                treated.append(at)
    return moments.assign(**pd.DataFrame(rows, moments.index, [*NOT_TREATED, "reason"]))
