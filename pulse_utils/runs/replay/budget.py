"""What a run has spent, and whether it can afford more."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio

from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.errors import PulseError
from pulse_utils.runs.folder.writer import RunWriter
from pulse_utils.runs.parameters.settings import Settings


@dataclass
class Flight:
    """The surveys, or the requests, under way. Each is expected to use as much as the dearest so far."""

    n: int = 0
    dearest: float | None = None  # as a share of the budget
    landed: anyio.Event | None = None


@dataclass
class Budget:
    """Near the limit, fewer surveys run side by side, so that what is left finishes some and does not begin many."""

    settings: Settings
    spent: Usage
    when_spent: str = "Nothing is lost: raise it, and run again."
    stopped_by: PulseError | None = None
    surveys: Flight = field(default_factory=Flight)
    requests: Flight = field(default_factory=Flight)

    def share(self, usage: Usage) -> float:
        """Of the limit that it comes nearest to."""
        cost, tokens = self.settings.max_cost_usd, self.settings.max_tokens_total
        return max((self.settings.cost_usd(usage) or 0) / cost if cost else 0, usage.tokens / tokens if tokens else 0)

    def expect(self, flight: Flight, usage: Usage) -> None:
        flight.dearest = max(flight.dearest or 0, self.share(usage))

    @asynccontextmanager
    async def room_in(self, flight: Flight) -> AsyncIterator[None]:
        """Wait until one more fits. A request that does not fit alone stops the run."""
        while flight.n and not self._fits(flight):
            flight.landed = flight.landed or anyio.Event()
            await flight.landed.wait()
        if flight is self.requests and not self._fits(flight):
            raise PulseError(
                f"The run stopped at {self.settings.spending(self.spent)}, since the next request would pass "
                f"{self._limits()}. {self.when_spent}"
            )
        if self.stopped_by:
            raise self.stopped_by
        flight.n += 1
        try:
            yield
        finally:
            flight.n -= 1
            if landed := flight.landed:
                flight.landed = None
                landed.set()

    async def pay_for(self, send: Send, request: dict[str, Any]) -> Step:
        async with self.room_in(self.requests):
            step = await send(request)
            self.spent += step.usage
            self.expect(self.requests, step.usage)
        return step

    def _fits(self, flight: Flight) -> bool:
        if not self._limits():
            return True
        if flight.dearest is None:  # The first goes alone, to show what one uses.
            return not flight.n and self.share(self.spent) < 1
        return self.share(self.spent) + (flight.n + 1) * flight.dearest <= 1 + 1e-9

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
