"""One participant's surveys in order, since memory carries over, each from its prompt to its record."""

import time
from collections.abc import Awaitable, Callable

from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.replay.backlog import Backlog, Moment


async def work_through(
    backlog: Backlog, predict: Callable[[Moment, Memory], Awaitable[Record]], keep: Callable[[Record], None]
) -> None:
    memory = backlog.memory
    for moment in backlog.moments:
        then, old = backlog.old.get(moment.at, (None, None))
        keep(record := old if old and then == memory else await predict(moment, moment.memory or memory))
        memory = memory.after(record.reflection)


async def predict_survey(agent: Agent, moment: Moment, memory: Memory) -> Record:
    began, participant, at = time.perf_counter(), moment.participant, moment.at
    done = await agent.predict(participant, at, moment.diary, memory, moment.votes)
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
