"""One prediction from start to finish: the briefing, the loop, the reflection, and its record."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from pulse_utils.agent.answer import SUBMIT, Answer, answer_form, vote
from pulse_utils.agent.calling import calling
from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.conversation import Briefing, Call, Conversation, Model, Step, Usage
from pulse_utils.agent.loop import MAX_REPAIRS, Status, investigate
from pulse_utils.agent.memory import Memory, Reflection, feedback, remember
from pulse_utils.agent.prompts import Prompts
from pulse_utils.measures.access import AT_ONCE
from pulse_utils.measures.clock import MICROSECOND, as_datetime, instant
from pulse_utils.measures.nights import can_tell_nights
from pulse_utils.measures.past import known_from
from pulse_utils.study import Study
from pulse_utils.tools import Past, PeerPool, Toolbox
from pulse_utils.tools.tool import Tool
from pulse_utils.tools.toolbox import ToolSpec
from pulse_utils.tools.wording import definition, shorten

MAX_TURNS = 16
DIARY_LIMIT = 8000  # characters
FOR_TOOL_CALLS = (
    "Your own server needs a tool parser (vLLM: --enable-auto-tool-choice --tool-call-parser NAME; llama.cpp: "
    "--jinja). A small model also needs force_tool and tool_hint, as in params/models/local.yaml."
)


@dataclass(frozen=True)
class Moment:
    """When to predict. A control that follows the agent takes its `votes`, or its `memory`, from the agent's run.

    Only where it `reflects` does the model learn of the answer, and write a note.
    """

    participant: str
    at: pd.Timestamp
    diary: str
    votes: int | None = None
    memory: Memory | None = None
    reflects: bool = True


class Record(BaseModel):
    """All that happened for one survey. It holds no truth but the feedback bit.

    `answers_until` is the time from which the person's surveys were hidden, if that was before this one's.
    """

    participant_id: str
    time: datetime
    answers_until: datetime | None = None
    status: Status
    system_prompt: str
    prompt: str
    steps: list[Step]
    answer: Answer | None
    reflection: Reflection | None
    usage: Usage
    seconds: float

    @property
    def calls(self) -> list[Call]:
        """The investigation's tool calls, in order, without the answer."""
        return [call for step in self.steps for call in step.calls if call.tool != SUBMIT]

    @property
    def failure(self) -> str:
        """Its status, with the cause as far as it is known. Empty if it did not fail."""
        if self.status == "ok":
            return ""
        last = self.steps[-1]
        if last.refusal:
            words = [last.refusal.category, last.refusal.explanation]
        elif last.stop == "cut_off":
            words = ["the reply was cut off, perhaps by max_tokens"]
        elif last.stop == "complete" and not last.calls:
            wrote_a_call = any(step.has_call_as_text for step in self.steps)
            cause = "the model wrote its tool calls as plain text" if wrote_a_call else "the model called no tool"
            words = [f"{cause}. {FOR_TOOL_CALLS}"]
        else:
            words = [
                last.text if last.stop != "complete" else "",
                *(call.result for call in last.calls if call.is_error),
            ]
        return ": ".join([self.status, *(shorten(text, 300) for text in words if text)])


@dataclass(frozen=True)
class Agent:
    """One condition, with one fold's peers. Any model can drive it."""

    study: Study
    condition: Condition
    peers: PeerPool
    prompts: Prompts
    max_turns: int = MAX_TURNS
    extra_tools: Sequence[Tool] = ()
    cache: Path | None = None

    async def predict(self, model: Model, moment: Moment, memory: Memory) -> Record:
        """Have a `model` predict one `moment`, with the person's `memory` so far."""
        began, condition, form = time.perf_counter(), self.condition, answer_form(self.study.config)
        toolbox, memory = self.toolbox(moment), moment.memory or memory
        answers_until = as_datetime(toolbox.scope.past.answers_until)
        recalled = memory.at(answers_until).text() if condition.memory else None
        briefing = brief(toolbox.scope.past, moment.diary, recalled)
        max_turns = self.max_turns if condition.agentic else min(self.max_turns, 1 + MAX_REPAIRS)
        offered = self.offered(toolbox)
        system = self.instructions("system", toolbox, max_turns)

        steps, outcomes = [], []
        async with calling(toolbox, model) as run:
            for tool, arguments in condition.handed_calls(toolbox):
                briefing.evidence.append(call := Call(id=tool, tool=tool, arguments=arguments))
                await run(call)
            investigates = len(offered) > 1 and max_turns > 1
            prompt = self.prompts.render(
                "survey", briefing=briefing, investigates=investigates, has_diaries=self._has_diaries
            )
            for _ in range(moment.votes or int(condition.votes)):
                conversation = Conversation(toolbox.scope, briefing, system, prompt, offered, max_turns)
                outcomes.append(await investigate(model, conversation, run, form, self.prompts))
                steps += conversation.steps
        answers = [answer for _, answer in outcomes if answer]
        answer = vote(answers) if answers else None

        reflection = None
        if answer and moment.reflects and condition.memory and condition.moments == "answered":
            reflection = await self._reflect(model, moment, memory.at(moment.at), briefing, answer)
        for call in (call for step in steps for call in step.calls if call.findings):
            recorded = toolbox.tools[call.tool].recorded
            call.findings = {name: value for name, value in (call.findings or {}).items() if name in recorded} or None
        return Record(
            participant_id=moment.participant,
            time=moment.at.to_pydatetime(),
            answers_until=answers_until if answers_until < moment.at else None,
            status="ok" if answer else outcomes[0][0],
            system_prompt=system,
            prompt=prompt,
            steps=steps,
            answer=answer,
            reflection=reflection,
            usage=sum((step.usage for step in steps), reflection.usage if reflection else Usage()),
            seconds=round(time.perf_counter() - began, 4),
        )

    def toolbox(self, moment: Moment) -> Toolbox:
        """The tools as of a `moment`."""
        past = Past(self.study, moment.participant, moment.at, self.condition.access)
        return self.condition.toolbox(past, self.peers, moment.diary, self.extra_tools, self.cache)

    def offered(self, toolbox: Toolbox) -> list[ToolSpec]:
        """The tools that the model may call. The last takes its answer."""
        return [*(toolbox.specs() if self.condition.agentic else []), answer_form(self.study.config).spec]

    def instructions(self, template: str, toolbox: Toolbox, max_turns: int) -> str:
        """A `template` for the `toolbox` and `max_turns`. It names only what there is, and nothing of one person."""
        scope, condition = toolbox.scope, self.condition
        return self.prompts.render(
            template,
            condition=condition,
            tools=toolbox.names,
            streams=list(scope.streams),
            definitions={name: text for name, spec in scope.streams.items() if (text := definition(name, spec))},
            has_nights=can_tell_nights(scope.streams),
            has_diaries=self._has_diaries,
            peers=scope.peers,
            feedback=condition.access.feedback_targets(self.study.config) if condition.memory else (),
            max_turns=max_turns,
        )

    @property
    def _has_diaries(self) -> bool:
        """Only peers can tell that a study has none, since the person's own later diaries are the future."""
        config, peers = self.study.config, self.peers
        return self.condition.access.may_read_a_diary(config) and bool(peers.has_diaries or config.lender or not peers)

    async def _reflect(
        self, model: Model, moment: Moment, memory: Memory, briefing: Briefing, answer: Answer
    ) -> Reflection | None:
        """Once the answer is known, the model learns one bit of it, and writes itself a note.

        The note stays hidden for as long as its survey does. By then all of this `memory` is shown, so it may fold it.
        """
        config, access = self.study.config, replace(self.condition.access, answers_delay=AT_ONCE, horizon=AT_ONCE)
        items = [config.targets[target] for target in access.feedback_targets(config)]
        known_at = known_from(self.study, moment.participant, moment.at, items)
        if known_at is None:  # A note that there was no answer would tell that none is still to come.
            return None
        just_after = Past(self.study, moment.participant, known_at + MICROSECOND, access)
        if just_after.answers_until < just_after.now:  # They are no longer asked, so no note would ever be read.
            return None
        held = feedback(just_after, items, moment.at)
        asked = self.prompts.render("reflection", briefing=briefing, answer=answer, held=held)
        label = just_after.clock.label(instant(moment.at))  # Only with this survey known is it sure which day is day 1.
        reflection = await remember(model, memory, await model.note(asked), label, held)
        reflection.time, reflection.known_at = moment.at.to_pydatetime(), known_at
        return reflection


def brief(past: Past, diary: str, memory: str | None = None) -> Briefing:
    """What the first prompt says of a `past`, with the current `diary` and the text of the `memory`."""
    if len(diary) > DIARY_LIMIT:
        diary = f"{diary[:DIARY_LIMIT]}… [{len(diary) - DIARY_LIMIT:,} more characters are not shown]"
    present, moment = past.clock.label(past.now), past.clock.label(past.survey)
    return Briefing(
        moment=moment,
        times=f"It is {present}." + (f" The survey will come on {moment}." if past.now < past.survey else ""),
        hour=past.clock.hour(past.survey),
        weekday=past.clock.local(past.survey).weekday(),
        profile=past.profile,
        diary=diary if past.has_a_diary else None,
        memory=memory,
    )
