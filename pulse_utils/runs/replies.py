"""One person's log of paid replies. A request that is in it is never sent, and spending is its sum."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from pulse_utils.agent.agent import Agent, Moment, Record
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import PulseError
from pulse_utils.files import Json, append_line, json_lines, text_digest
from pulse_utils.models.connection import Connection, RejectedError, mended
from pulse_utils.models.language import LanguageModel
from pulse_utils.runs.budget import Budget
from pulse_utils.runs.folder import FAILED

LONG_AGO = timedelta(days=3650)  # before any study's first row


class ReplyLog:
    """Drives an `agent` with the model behind a `connection`. Without a `path`, no reply is kept.

    An entry has the `time` of its survey, the hash of its `request`, the reply as a `step`, its `usage`, and what that
    cost in `usd`. One with no request was paid for and is of no use, as a reply that came too late.
    `RunWriter.keep` adds two other kinds: a mark where a survey `FAILED`, and any `record` that a retry replaced.
    """

    def __init__(self, path: Path | None, agent: Agent, connection: Connection, budget: Budget) -> None:
        self._path, self._agent, self._connection, self._budget = path, agent, connection, budget
        self._unused: dict[str | None, list[Json]] = defaultdict(list)  # by their survey's time
        for entry in json_lines(path) if path else ():
            self._unused[entry.get("time")].append(entry)
            if entry.get("request") == FAILED:  # To try a failed survey again is to ask again.
                del self._unused[entry["time"]]

    async def predict(self, moment: Moment, memory: Memory) -> Record:
        """The agent's record of a `moment`. Its usage includes what was paid for in vain."""
        model = LanguageModel(self._budget.settings, partial(self.send, moment))
        record = await self._agent.predict(model, moment, memory)
        in_vain = [entry for entry in self._unused.pop(moment.at.isoformat(), []) if not entry["request"]]
        record.usage = sum((Usage(**entry["usage"]) for entry in in_vain), record.usage)
        return record

    async def send(self, moment: Moment, request: Json) -> Step:
        """The reply to a `request`: from the log, or else bought and added to it."""
        digest, unused = text_digest(json.dumps(request, sort_keys=True)), self._unused[moment.at.isoformat()]
        for entry in unused:
            if entry["request"] == digest:
                unused.remove(entry)  # Votes repeat a request, and each has its own reply.
                return mended(Step.model_validate(entry["step"]))
        try:
            return await self._buy_unless_rejected(moment, request, digest)
        except PulseError as error:  # It lies with the server, the budget or the disk, and not with this person.
            self._budget.stop(error)
            raise

    async def _buy_unless_rejected(self, moment: Moment, request: Json, digest: str) -> Step:
        """A rejection is the survey's own fault only if the server takes one that holds nobody's data."""
        try:
            return await self._buy(moment, request, digest)
        except RejectedError as error:
            if not await self._takes_an_empty_survey(moment):
                place = f"At the survey of {moment.participant} on {moment.at:%Y-%m-%d %H:%M} UTC"
                raise PulseError(f"{place}: {error} A survey with no data failed too.") from None
        try:
            return await self._buy(moment, request, digest, max_retries=1)  # An outage may have ended just now.
        except RejectedError as error:
            return Step(stop="rejected", text=error.cause)

    async def _takes_an_empty_survey(self, moment: Moment) -> bool:
        """It has no profile, peers, diary or past. Its two turns and its note are one request of each kind."""
        study = self._agent.study.of([moment.participant])
        agent = replace(
            self._agent,
            study=replace(study, config=study.config.model_copy(update={"profile": ()})),
            condition=self._agent.condition.model_copy(update={"peers": False}),
            max_turns=2,
        )
        empty = Moment(moment.participant, moment.at - LONG_AGO, "", votes=1, reflects=False)
        model = LanguageModel(self._budget.settings, partial(self._buy, moment, digest=None, max_retries=1))
        with suppress(RejectedError):
            await agent.predict(model, empty, Memory(agent.prompts))
            if agent.condition.memory:
                await model.note("Reply with one word.")
            return True
        return False

    async def _buy(self, moment: Moment, request: Json, digest: str | None, max_retries: int | None = None) -> Step:
        def note_lost(usage: Usage) -> None:
            self._add(moment, usage)
            self._budget.check()

        self._budget.check()
        step = await self._connection.send(request, note_lost, max_retries)
        self._add(moment, step.usage, digest, step)
        return step

    def _add(self, moment: Moment, usage: Usage, digest: str | None = None, step: Step | None = None) -> None:
        time = moment.at.isoformat()
        entry = {"time": time, "request": digest, "usage": dict(usage), "usd": self._budget.settings.cost_usd(usage)}
        self._budget.add(entry)
        if not digest:
            self._unused[time].append(entry)
        if self._path:
            append_line(self._path, json.dumps(entry | {"step": step and step.in_full()}))
