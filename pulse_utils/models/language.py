"""A language model, behind any provider. A dry run puts a stand-in where its server would be."""

import math
from dataclasses import dataclass, field

from pulse_utils.agent.answer import SUBMIT
from pulse_utils.agent.conversation import Call, Conversation, Step, Usage
from pulse_utils.models.backend import Json, ModelSettings, Send
from pulse_utils.models.connection import provider_of, tokens_in
from pulse_utils.tools.extra import example_arguments
from pulse_utils.tools.toolbox import TOOLS

OUTPUT_TOKENS = 300  # a guess at one reply. A model that thinks at length writes several times as much.
NOTE = "A stand-in for the model's own note, of the usual length. " * 3


@dataclass(frozen=True)
class LanguageModel:
    """Writes each request in its provider's format, and hands it to `send`."""

    settings: ModelSettings
    send: Send

    async def reply(self, conversation: Conversation) -> Step:
        """The next turn of a `conversation`."""
        return await self.send(provider_of(self.settings).turn_request(conversation, self.settings))

    async def note(self, prompt: str) -> Step:
        """The reply to one `prompt`, with no tools. A refusal gives no text."""
        step = await self.send(provider_of(self.settings).note_request(prompt, self.settings))
        return step.model_copy(update={"text": ""}) if step.stop in ("refusal", "rejected") else step


@dataclass
class DryRunModel:
    """Keeps the requests that would be sent. It calls its first `n_calls` tools, one to a turn, and then answers."""

    settings: ModelSettings
    n_calls: float = math.inf
    requests: list[Json] = field(default_factory=list)
    _cached: int = 0

    async def reply(self, conversation: Conversation) -> Step:
        """A stand-in for the next turn of a `conversation`, with its tokens estimated."""
        turn, tools = len(conversation.steps), conversation.tools
        # The tools and the system prompt come from the cache, and so do a conversation's earlier turns.
        cached = self._cached if turn else tokens_in([list(map(vars, tools)), conversation.system])
        self.requests.append(provider_of(self.settings).turn_request(conversation, self.settings))
        n_new, is_cached = max(0, tokens_in(self.requests[-1]) - cached), conversation.is_likely_to_go_on
        new, self._cached = {"cache_write_tokens" if is_cached else "input_tokens": n_new}, cached + n_new * is_cached

        tool = tools[-1] if conversation.is_last_turn or turn >= self.n_calls else tools[min(turn, len(tools) - 1)]
        if tool.name in TOOLS:
            arguments = TOOLS[tool.name].default_call(conversation.scope)
        else:
            arguments = example_arguments(tool.input_schema, NOTE if tool.name == SUBMIT else "example")
        usage = Usage(requests=1, cache_read_tokens=cached, output_tokens=OUTPUT_TOKENS, **new)
        return Step(calls=[Call(id=f"call_{turn}", tool=tool.name, arguments=arguments)], usage=usage)

    async def note(self, prompt: str) -> Step:
        """A stand-in for the reply to a `prompt`."""
        self.requests.append(provider_of(self.settings).note_request(prompt, self.settings))
        usage = Usage(requests=1, input_tokens=tokens_in(self.requests[-1]), output_tokens=OUTPUT_TOKENS)
        return Step(text=NOTE, usage=usage)
