"""Telling a survey that the server always rejects from an outage, by asking it about another survey."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from pulse_utils.agent.agent import Agent
from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import RejectedError, Step, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import PulseError
from pulse_utils.runs.folder.writer import RunWriter
from pulse_utils.runs.models import language_model
from pulse_utils.runs.parameters.settings import Settings
from pulse_utils.runs.replay.backlog import Backlog, Moment
from pulse_utils.runs.replay.journal import Journal

N_TRIED = 2  # surveys of each kind, since those may be rejected too


@dataclass(frozen=True)
class Rejections:
    """`send` pays for one request, and is quick to give up."""

    run: RunWriter
    settings: Settings
    send: Send
    backlogs: dict[str, Backlog]

    async def settle(
        self, error: RejectedError, request: dict[str, Any], agent: Agent, moment: Moment, memory: Memory
    ) -> Step:
        """The request's reply after all, or else its failure. In an outage this raises, and nothing is recorded."""
        spent = await self._ask_another(agent, moment, memory)
        if spent is None:
            raise PulseError(
                f"At the survey of {moment.participant} on {moment.at:%Y-%m-%d %H:%M} UTC, and then at every other "
                f"that could be tried: {error}"
            )
        try:
            step = await self.send(request)  # An outage may have ended just now.
        except RejectedError as again:
            step = Step(stop="rejected", text=again.cause)
        return step.model_copy(update={"usage": step.usage + spent})

    async def _ask_another(self, agent: Agent, moment: Moment, memory: Memory) -> Usage | None:
        """What it cost to see the server answer for another survey. None if it did not."""
        backlog = self.backlogs[moment.participant]
        later = (one for one in backlog.moments if one.at > moment.at and one.at not in backlog.old)
        # A failure leaves memory as it is, so this reply is kept for the survey's own turn, and costs nothing more.
        for other in islice(later, N_TRIED):
            journal = Journal(self.run, other.participant, other.at, self.send)
            with suppress(RejectedError):
                await self._first_reply(agent, other, other.memory or memory, journal.send_anew)
                return Usage()
        for other in islice(self._others(agent, moment), N_TRIED):
            with suppress(RejectedError):
                return (await self._first_reply(agent, other, Memory(), self.send)).usage
        return None

    def _others(self, agent: Agent, moment: Moment) -> Iterator[Moment]:
        """Surveys that the server has answered before, and then other people's."""
        answered = list(islice((one for one in self.run.records() if one.status == "ok"), N_TRIED))
        for record in reversed(answered):
            surveys = agent.study.surveys_of(record.participant_id)
            diary = "".join(surveys.loc[surveys["time"] == record.time, "diary"])
            yield Moment(record.participant_id, pd.Timestamp(record.time), diary)
        yield from (one.moments[-1] for person, one in self.backlogs.items() if person != moment.participant)

    async def _first_reply(self, agent: Agent, moment: Moment, memory: Memory, send: Send) -> Step:
        async def and_no_more(request: dict[str, Any]) -> Step:
            return Step(stop="rejected", usage=(await send(request)).usage)

        asking = replace(agent, model=language_model(and_no_more, self.settings))
        done = await asking.predict(moment.participant, moment.at, moment.diary, memory, votes=1)
        return done.conversation.steps[0]
