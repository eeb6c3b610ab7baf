"""What a run has spent, whether it can afford more, and the journal by which it pays for no reply twice."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio

from pulse_utils.agent.agent import Moment
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.errors import PulseError
from pulse_utils.models.backend import Send
from pulse_utils.models.connection import mended
from pulse_utils.provenance import text_digest
from pulse_utils.runs.folder import RunWriter
from pulse_utils.runs.settings import Settings


@dataclass
class InFlight:
    """The surveys, or the requests, under way. Each is expected to use as much as the most expensive so far."""

    n: int = 0
    most_expensive: float | None = None  # as a share of the budget
    one_ended: anyio.Event | None = None


@dataclass
class Budget:
    """Near the limit, fewer surveys run side by side, so that what is left finishes some and does not begin many."""

    settings: Settings
    spent: Usage
    when_spent: str = "Nothing is lost: raise it, and run again."
    stopped_by: PulseError | None = None
    surveys: InFlight = field(default_factory=InFlight)
    requests: InFlight = field(default_factory=InFlight)

    def share(self, usage: Usage) -> float:
        """Of the limit that it comes nearest to."""
        cost, tokens = self.settings.max_cost_usd, self.settings.max_tokens_total
        return max((self.settings.cost_usd(usage) or 0) / cost if cost else 0, usage.tokens / tokens if tokens else 0)

    def expect(self, in_flight: InFlight, usage: Usage) -> None:
        in_flight.most_expensive = max(in_flight.most_expensive or 0, self.share(usage))

    @asynccontextmanager
    async def room_in(self, in_flight: InFlight) -> AsyncIterator[None]:
        """Wait until one more fits. A request that does not fit alone stops the run."""
        while in_flight.n and not self._fits(in_flight):
            in_flight.one_ended = in_flight.one_ended or anyio.Event()
            await in_flight.one_ended.wait()
        if in_flight is self.requests and not self._fits(in_flight):
            raise PulseError(
                f"The run stopped at {self.settings.spending(self.spent)}, since the next request would pass "
                f"{self._limits()}. {self.when_spent}"
            )
        if self.stopped_by:
            raise self.stopped_by
        in_flight.n += 1
        try:
            yield
        finally:
            in_flight.n -= 1
            if in_flight.one_ended:
                in_flight.one_ended.set()
                in_flight.one_ended = None

    async def pay_for(self, send: Send, request: dict[str, Any]) -> Step:
        async with self.room_in(self.requests):
            step = await send(request)
            self.spent += step.usage
            self.expect(self.requests, step.usage)
        return step

    def _fits(self, in_flight: InFlight) -> bool:
        if not self._limits():
            return True
        if in_flight.most_expensive is None:  # The first goes alone, to show what one uses.
            return not in_flight.n and self.share(self.spent) < 1
        return self.share(self.spent) + (in_flight.n + 1) * in_flight.most_expensive <= 1 + 1e-9

    def _limits(self) -> str:
        limits = self.settings.model_dump(include={"max_cost_usd", "max_tokens_total"}, exclude_none=True)
        return " or ".join(f"{name} ({value:,})" for name, value in limits.items())


def budget_after(run: RunWriter, settings: Settings) -> Budget:
    """All that a run has paid for counts: its records, those set aside, and replies that have none yet."""
    budget, last = Budget(settings, Usage()), {}
    set_aside = {(one.participant_id, one.time, one.seconds): one.usage for one in run.superseded()}
    for record in run.records():
        set_aside.pop((record.participant_id, record.time, record.seconds), None)  # It was used again.
        budget.spent += record.usage
        budget.expect(budget.surveys, record.usage)
        for step in record.steps:
            budget.expect(budget.requests, step.usage)
        last[record.participant_id] = record.time
    pending = (Usage(**entry["step"]["usage"]) for entry in run.unrecorded(last))
    budget.spent += sum([*set_aside.values(), *pending], Usage())
    return budget


class Journal:
    """The replies of one survey, kept as they arrive. Only the very same request gets a kept reply."""

    def __init__(self, run: RunWriter, moment: Moment) -> None:
        self._run, self._moment, self._kept = run, moment, run.pending(moment.participant, moment.at)

    @property
    def unused(self) -> Usage:
        """What kept replies cost that nothing asked for again, since the memory had changed."""
        return sum((Usage(**entry["step"]["usage"]) for entry in self._kept), Usage())

    def reply_to(self, request: dict[str, Any]) -> Step | None:
        for entry in self._kept:
            if entry["request"] == _digest(request):
                with suppress(ValueError):  # A reply that is past mending is asked for again.
                    step = mended(Step.model_validate(entry["step"]))
                    self._kept.remove(entry)  # Votes repeat a request, and each has its own reply.
                    return step
        return None

    def keep(self, request: dict[str, Any], step: Step) -> None:
        entry = {"request": _digest(request), "step": step.in_full()}
        self._run.add_pending(self._moment.participant, self._moment.at, entry)


def _digest(request: dict[str, Any]) -> str:
    return text_digest(json.dumps(request, sort_keys=True))
