"""A language model, behind any provider. A dry run puts a stand-in where its server would be."""

import json
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

from pulse_utils.agent.answer import SUBMIT, Answer
from pulse_utils.agent.conversation import Call, Conversation, Step, Usage
from pulse_utils.models.backend import PROVIDERS, Backend, ModelSettings, Send
from pulse_utils.models.connection import Connection
from pulse_utils.tools.extra import example_arguments
from pulse_utils.tools.toolbox import TOOLS

CHARACTERS_A_TOKEN = 4
OUTPUT_TOKENS = 300  # a guess at one reply. A model that thinks at length writes several times as much.
NOTE = "A stand-in for the model's own note, of the usual length. " * 3


class LanguageBackend(Backend):
    """It is not fitted. A run connects, and makes a `LanguageModel` around each survey's `send`."""

    is_remote = True


def provider_of(settings: ModelSettings) -> ModuleType:
    return import_module(f"pulse_utils.models.{PROVIDERS[settings.provider]}")


def connect(settings: ModelSettings) -> AbstractAsyncContextManager[Connection]:
    return provider_of(settings).connect(settings)


@dataclass(frozen=True)
class LanguageModel:
    settings: ModelSettings
    send: Send

    async def reply(self, conversation: Conversation) -> Step:
        return await self.send(provider_of(self.settings).turn_request(conversation, self.settings))

    async def note(self, prompt: str, answer: Answer | None = None) -> Step:
        step = await self.send(provider_of(self.settings).note_request(prompt, self.settings))
        return step.model_copy(update={"text": ""}) if step.stop in ("refusal", "rejected") else step


@dataclass
class DryRunModel:
    """Keeps the requests that would be sent. It calls each tool once, one to a turn, and then answers."""

    settings: ModelSettings
    requests: list[dict[str, Any]] = field(default_factory=list)

    async def reply(self, conversation: Conversation) -> Step:
        turn, tools = len(conversation.steps), conversation.tools
        # The tools and the system prompt come from the cache, and so do a conversation's earlier turns.
        cached = _tokens(self.requests[-1] if turn else [list(map(vars, tools)), conversation.system])
        self.requests.append(provider_of(self.settings).turn_request(conversation, self.settings))
        new = {"cache_write_tokens" if len(tools) > 1 else "input_tokens": max(0, _tokens(self.requests[-1]) - cached)}

        tool = tools[-1] if conversation.is_last_turn else tools[min(turn, len(tools) - 1)]
        if tool.name in TOOLS:
            arguments = TOOLS[tool.name].default_call(conversation.past)
        else:
            arguments = example_arguments(tool.input_schema, NOTE if tool.name == SUBMIT else "example")
        usage = Usage(requests=1, cache_read_tokens=cached, output_tokens=OUTPUT_TOKENS, **new)
        return Step(calls=[Call(id=f"call_{turn}", tool=tool.name, arguments=arguments)], usage=usage)

    async def note(self, prompt: str, answer: Answer | None = None) -> Step:
        self.requests.append(provider_of(self.settings).note_request(prompt, self.settings))
        usage = Usage(requests=1, input_tokens=_tokens(self.requests[-1]), output_tokens=OUTPUT_TOKENS)
        return Step(text=NOTE, usage=usage)


def _tokens(content: Any) -> int:
    return len(json.dumps(content, ensure_ascii=False)) // CHARACTERS_A_TOKEN
