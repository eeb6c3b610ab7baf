"""What a run has spent, whether it can afford more, and the journal by which it pays for no reply twice."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from pulse_utils.agent.agent import Moment
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import replace_file
from pulse_utils.models.connection import mended
from pulse_utils.provenance import text_digest
from pulse_utils.runs.folder import SPENT, RunWriter
from pulse_utils.runs.settings import Settings

LIMITS = ("max_cost_usd", "total_cost_usd", "max_tokens_total")


@dataclass
class InFlight:
    """The surveys, or the requests, under way. Each is expected to use as much as the most expensive so far."""

    n: int = 0
    most_usd: float = 0
    most_tokens: int = 0
    one_ended: anyio.Event | None = None


class Budget:
    """Near a limit, fewer surveys run side by side, so that what is left finishes some and does not begin many.

    Without a `run`, it is for one prediction.
    """

    def __init__(self, settings: Settings, output_dir: Path, run: RunWriter | None = None) -> None:
        self.settings, self.output_dir, self.run = settings, output_dir, run
        self.spent, self.surveys, self.requests = Usage(), InFlight(), InFlight()
        self.stopped_by: PulseError | None = None
        self._counted: dict[Path, float] = {}
        for usage, record in run.paid_for() if run else ():
            self.spent += usage
            if record:
                self.expect(self.surveys, usage)
                for step in record.steps:
                    self.expect(self.requests, step.usage)

    def expect(self, in_flight: InFlight, usage: Usage) -> None:
        in_flight.most_usd = max(in_flight.most_usd, self.settings.cost_usd(usage) or 0)
        in_flight.most_tokens = max(in_flight.most_tokens, usage.tokens)

    def pay(self, usage: Usage, was_answered: bool) -> None:
        self.spent += usage
        if was_answered:
            self.expect(self.requests, usage)
        if self.run and (cost := self.settings.cost_usd(self.spent)) is not None:
            with suppress(PulseError):  # On a full disk, keeping the reply comes first.
                replace_file(self.run.folder / SPENT, json.dumps({"usd": cost}))

    @contextmanager
    def stopping_everyone(self) -> Iterator[None]:
        """What goes wrong in sending lies with the server, the budget or the disk, and not with one person."""
        try:
            yield
        except PulseError as error:
            self.stopped_by = self.stopped_by or error
            raise

    def room_for_a_request(self) -> AbstractAsyncContextManager[None]:
        return self.room_in(self.requests)

    @asynccontextmanager
    async def room_in(self, in_flight: InFlight) -> AsyncIterator[None]:
        """Wait until one more fits. A request that does not fit alone stops the run."""
        while in_flight.n and self._passed_by(in_flight):
            in_flight.one_ended = in_flight.one_ended or anyio.Event()
            await in_flight.one_ended.wait()
        if in_flight is self.requests and (passed := self._passed_by(in_flight)):
            limits = " and ".join(f"{name} ({getattr(self.settings, name):,})" for name in passed)
            others = f" Other runs have spent ${self._spent_by_others():,.2f}." if "total_cost_usd" in passed else ""
            fix = "Nothing is lost: raise it, and run again." if self.run else "There is no prediction. Raise it."
            spent = self.settings.spending(self.spent)
            raise PulseError(f"The run stopped at {spent}, since the next request would pass {limits}.{others} {fix}")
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

    def _passed_by(self, in_flight: InFlight) -> list[str]:
        """The limits that one more would pass."""
        limits = self.settings.model_dump(include=set(LIMITS), exclude_none=True)
        if not in_flight.most_tokens and in_flight.n:  # The first goes alone, to show what one uses.
            return list(limits)
        cost = (self.settings.cost_usd(self.spent) or 0) + (in_flight.n + 1) * in_flight.most_usd
        tokens = self.spent.tokens + (in_flight.n + 1) * in_flight.most_tokens
        elsewhere = self._spent_by_others() if self.settings.total_cost_usd else 0
        used = dict(zip(LIMITS, [cost, cost + elsewhere, tokens], strict=True))
        rounding = 1e-9 if in_flight.most_tokens else -1e-9  # With nothing to go by, it needs something to be left.
        return [name for name, limit in limits.items() if used[name] > limit * (1 + rounding)]

    def _spent_by_others(self) -> float:
        """In dollars, and read afresh, since another process may be running one of them."""
        total = 0.0
        for folder in (path.parent for path in self.output_dir.glob("runs/*/manifest.json")):
            if not self.run or folder != self.run.folder:
                try:
                    total += float(json.loads((folder / SPENT).read_bytes())["usd"])
                except (OSError, ValueError, KeyError, TypeError):
                    total += self._count(RunWriter(folder))
        return total

    def _count(self, run: RunWriter) -> float:
        """For a run of an earlier release, or one with no prices."""
        if run.folder not in self._counted:
            usage = sum((usage for usage, _ in run.paid_for()), Usage()) if run.manifest.is_remote else Usage()
            cost = run.manifest.cost_usd(dict(usage))
            if cost is None and usage.tokens:
                warn(
                    f"total_cost_usd cannot count {run.folder.name}, which used {usage.tokens:,} tokens with no prices."
                )
            self._counted[run.folder] = cost or 0
        return self._counted[run.folder]


class Journal:
    """The replies of one survey, kept as they arrive. Only the very same request gets a kept reply."""

    def __init__(self, run: RunWriter, moment: Moment) -> None:
        self._run, self._moment, self._kept = run, moment, run.pending(moment.participant, moment.at)

    @property
    def unused(self) -> Usage:
        """The cost of lost replies, and of kept ones that nothing asked for again since the memory had changed."""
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

    def note_lost(self, usage: Usage) -> None:
        self._kept.append({"request": None, "step": Step(usage=usage, usage_is_estimated=True).in_full()})
        self._run.add_pending(self._moment.participant, self._moment.at, self._kept[-1])


def _digest(request: dict[str, Any]) -> str:
    return text_digest(json.dumps(request, sort_keys=True))
