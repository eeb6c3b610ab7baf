"""One prediction from start to finish: the briefing, the loop and the reflection."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import anyio
from mcp import Client
from mcp.server.lowlevel import Server
from mcp.types import LATEST_PROTOCOL_VERSION

from pulse_utils.agent.answer import Answer, answer_form
from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.conversation import Briefing, Conversation, Model
from pulse_utils.agent.handout import handed_calls
from pulse_utils.agent.loop import MAX_REPAIRS, Status, investigate, run_call
from pulse_utils.agent.memory import Memory, Reflection, feedback, remember
from pulse_utils.agent.prompts import render
from pulse_utils.agent.voting import vote
from pulse_utils.errors import first_error
from pulse_utils.study import Study
from pulse_utils.tools import Past, PeerPool, make_server
from pulse_utils.tools.clock import MICROSECOND

MAX_TURNS = 16
DIARY_LIMIT = 8000  # characters
# Asking it for its version, or validating its results again, would cost more than a call.
OUR_OWN_SERVER: dict[str, Any] = {
    "mode": LATEST_PROTOCOL_VERSION,
    "raise_exceptions": True,
    "validate_tool_results": False,
}


@dataclass(frozen=True)
class Investigation:
    conversation: Conversation
    status: Status
    answer: Answer | None


@asynccontextmanager
async def _client_of(server: Server[Any]) -> AsyncIterator[Client]:
    """The client would wrap an error in groups, where no caller could catch it."""
    try:
        async with Client(server, **OUR_OWN_SERVER) as client:
            yield client
    except ExceptionGroup as errors:
        raise first_error(errors) from None


def brief(past: Past, diary: str, memory: str | None = None) -> Briefing:
    if len(diary) > DIARY_LIMIT:
        diary = f"{diary[:DIARY_LIMIT]}… [{len(diary) - DIARY_LIMIT:,} more characters are not shown]"
    return Briefing(
        moment=past.clock.label(past.now),
        hour=past.clock.hour(past.now),
        weekday=past.today.weekday(),
        profile=past.profile,
        diary=diary if past.access.diary else None,
        memory=memory,
    )


@dataclass(frozen=True)
class Agent:
    """A model under one condition, with one fold's peers.

    Agents that work side by side share `at_the_tools`, and take turns. Interleaved, they would all finish late, and
    so stay in step.
    """

    study: Study
    condition: Condition
    peers: PeerPool | None
    model: Model
    max_turns: int = MAX_TURNS
    at_the_tools: anyio.Lock = field(default_factory=anyio.Lock)
    _system_prompts: dict[tuple[str, ...], str] = field(default_factory=dict)

    async def predict(
        self, participant: str, at: datetime, diary: str, memory: Memory, votes: int | None = None
    ) -> Investigation:
        """`votes` is how often to ask, for a condition that leaves that to the agent's run."""
        condition, form = self.condition, answer_form(self.study.config)
        past = Past(self.study, participant, at, condition.access)
        toolbox = condition.toolbox(past, self.peers, diary)
        briefing = brief(past, diary, memory.text() if condition.memory else None)
        max_turns = self.max_turns if condition.agentic else min(self.max_turns, 1 + MAX_REPAIRS)
        system = self._system_prompt(tuple(toolbox.names), max_turns)
        server = make_server(toolbox, findings=self.model.reads_findings)
        async with _client_of(server) as tools:
            for call in handed_calls(condition, toolbox.names, past, diary):
                briefing.evidence.append(await run_call(call, tools))
            offered = [*(toolbox.specs() if condition.agentic else []), form.spec]
            prompt = render("survey", briefing=briefing, investigates=len(offered) > 1 and max_turns > 1)
            asked = [
                Conversation(briefing, system, prompt, offered, max_turns) for _ in range(votes or int(condition.votes))
            ]
            ends = [await investigate(self.model, one, tools, form, self.at_the_tools) for one in asked]
        whole = replace(asked[0], steps=[step for conversation in asked for step in conversation.steps])
        answers = [answer for _, answer in ends if answer]
        return Investigation(whole, "ok", vote(answers)) if answers else Investigation(whole, *ends[0])

    def _system_prompt(self, tools: tuple[str, ...], max_turns: int) -> str:
        if tools not in self._system_prompts:
            config, condition = self.study.config, self.condition
            self._system_prompts[tools] = render(
                "system",
                config=config,
                condition=condition,
                tools=tools,
                peers=self.peers if condition.peers else None,
                feedback=condition.access.feedback_targets(config) if condition.memory else (),
                max_turns=max_turns,
            )
        return self._system_prompts[tools]

    async def reflect(self, participant: str, at: datetime, done: Investigation, memory: Memory) -> Reflection | None:
        """After a survey has been answered. There is nothing to reflect on without memory or a prediction."""
        if not self.condition.memory or self.condition.moments == "skipped" or done.answer is None:
            return None
        held = feedback(Past(self.study, participant, at + MICROSECOND, self.condition.access))
        briefing = done.conversation.briefing
        prompt = render("reflection", config=self.study.config, briefing=briefing, answer=done.answer, held=held)
        return await remember(self.model, memory, await self.model.reflect(prompt, done.answer), briefing.moment, held)
