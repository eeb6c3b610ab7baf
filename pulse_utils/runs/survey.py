"""One participant's surveys in order, since memory carries over, each from its prompt to its record."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime

import pandas as pd

from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.runs.records import Record, memory_after


@dataclass(frozen=True)
class Backlog:
    """A participant's moments that have no record yet, and their memory before the first of them.

    `followed` holds the agent's records, for a control that takes something from them. `reusable` ones need no asking.
    """

    participant: str
    moments: list[tuple[pd.Timestamp, str]]  # each with its diary
    memory: Memory
    followed: dict[datetime, Record] = field(default_factory=dict)
    reusable: dict[datetime, Record] = field(default_factory=dict)


async def predict_survey(
    agent: Agent, participant: str, at: pd.Timestamp, diary: str, memory: Memory, votes: int | None = None
) -> Record:
    began = time.perf_counter()
    done = await agent.predict(participant, at, diary, memory, votes)
    reflection = await agent.reflect(participant, at, done, memory)
    steps = done.conversation.steps
    return Record(
        participant_id=participant,
        time=at.to_pydatetime(),
        status=done.status,
        system_prompt=done.conversation.system,
        prompt=done.conversation.prompt,
        steps=steps,
        answer=done.answer,
        reflection=reflection,
        usage=sum((step.usage for step in steps), reflection.usage if reflection else Usage()),
        seconds=round(time.perf_counter() - began, 4),
    )


async def work_through(
    backlog: Backlog, agent: Agent, predict: Callable[..., Awaitable[Record]] = predict_survey
) -> AsyncIterator[Record]:
    memory, followed = backlog.memory, backlog.followed
    for at, diary in backlog.moments:
        if agent.condition.moments == "skipped":
            memory = memory_after(one for one in followed.values() if one.time < at)
        votes = len(followed[at].steps) if agent.condition.votes == "agent" else None
        record = backlog.reusable.get(at) or await predict(agent, backlog.participant, at, diary, memory, votes)
        memory = memory.after(record.reflection)
        yield record
