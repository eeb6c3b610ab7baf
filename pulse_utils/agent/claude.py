"""What is asked of Claude, or of any model behind the Messages API."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from pulse_utils.agent.answer import Answer
from pulse_utils.agent.conversation import Conversation, Step

CACHE = {"type": "ephemeral"}
Send = Callable[[dict[str, Any]], Awaitable[Step]]


@dataclass(frozen=True)
class ClaudeModel:
    """`force_tool` and `tool_hint` are for small local models. Current Claude models refuse a forced tool."""

    reads_findings: ClassVar[bool] = False

    send: Send
    model: str
    max_tokens: int
    force_tool: bool
    tool_hint: str | None

    async def reply(self, conversation: Conversation) -> Step:
        # Without forcing, the tools never change, since that would void the cache.
        tools = conversation.tools[-1:] if self.force_tool and conversation.is_last_turn else conversation.tools
        # Writing to the cache costs extra, so a prompt that expects no second turn caches only its shared prefix.
        follows = {"cache_control": CACHE} if len(conversation.tools) > 1 else {}
        return await self._send(
            system=[{"type": "text", "text": conversation.system, "cache_control": CACHE}],
            tools=[vars(tool) for tool in tools],
            tool_choice={"type": "any" if self.force_tool else "auto"},
            messages=_messages(conversation, self.tool_hint),
            **follows,
        )

    async def reflect(self, prompt: str, answer: Answer) -> Step:
        return await self._write(prompt)

    async def summarise(self, prompt: str) -> Step:
        return await self._write(prompt)

    async def _write(self, prompt: str) -> Step:
        step = await self._send(messages=[{"role": "user", "content": prompt}])
        return step.model_copy(update={"text": ""}) if step.stop in ("refusal", "rejected") else step

    async def _send(self, **request: Any) -> Step:
        return await self.send({"model": self.model, "max_tokens": self.max_tokens} | request)


def _messages(conversation: Conversation, hint: str | None) -> list[dict[str, Any]]:
    def with_hint(text: str) -> str:
        return "\n\n".join(filter(None, [text, hint]))

    messages: list[dict[str, Any]] = [{"role": "user", "content": with_hint(conversation.prompt)}]
    for step in conversation.steps:
        # The API may send an empty reply, or only thinking, but does not take one back.
        if step.text.strip() or step.calls:
            messages.append({"role": "assistant", "content": step.blocks})
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": call.result, "is_error": call.is_error}
            for call in step.calls
        ]
        reminder = [{"type": "text", "text": text}] if (text := with_hint(step.reminder)) else []
        messages.append({"role": "user", "content": [*results, *reminder]})
    return messages
