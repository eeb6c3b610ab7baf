"""Trying failed surveys again."""

from collections.abc import Iterable
from dataclasses import dataclass

from pulse_utils.agent import Condition
from pulse_utils.agent.conversation import Usage
from pulse_utils.errors import PulseError
from pulse_utils.runs.folder.run import Run
from pulse_utils.runs.parameters.settings import Settings


@dataclass(frozen=True)
class Retry:
    """How many of each affected person's records stand, and what doing the others again comes to."""

    n_standing: dict[str, int]
    text: str


def plan_retry(run: Run, n_surveys: Iterable[tuple[str, int]], condition: Condition, settings: Settings) -> Retry:
    """Only a failure among a person's first `n_surveys` is tried again. With memory, so is all that followed it."""
    n_standing, again, n_failed, answered = {}, [], 0, []
    for person, n in n_surveys:
        records = list(run.records(person))
        failed = [number for number, record in enumerate(records[:n]) if record.status != "ok"]
        answered += [record.usage for record in records if record.status == "ok"]
        if failed and len(records) > n:
            raise PulseError(
                f"retry_failed: {person} has {len(records)} records, and max_surveys would stop their retry at {n}. "
                "Raise it, or leave it out."
            )
        if failed:
            n_standing[person], n_failed = failed[0], n_failed + len(failed)
            again += records[failed[0] :] if condition.memory else [records[number] for number in failed]
    if not again:
        return Retry({}, "No survey has failed, so there is none to try again.")
    # A failure may have ended early, so an answered survey is the better guide.
    guide = answered or [record.usage for record in again]
    expected = Usage(**{name: round(count * len(again) / len(guide)) for name, count in sum(guide, Usage())})
    why = ", since memory carries over" if len(again) > n_failed else ""
    return Retry(
        n_standing,
        f"Trying {n_failed:,} failed surveys again takes {len(again):,} surveys of {len(n_standing)} people{why}: "
        f"about {settings.spending(expected)}. Their old records move to superseded/.",
    )
