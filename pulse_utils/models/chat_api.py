"""Chat Completions, which vLLM, llama.cpp, Gemini and most gateways speak."""

import json
from typing import Any

import openai

from pulse_utils.agent.conversation import Call, Conversation, Refusal, Step, Usage
from pulse_utils.errors import PulseError
from pulse_utils.models.backend import Json, ModelSettings
from pulse_utils.models.connection import api_key

SDK = openai
# Servers name thinking in several ways, and some want it back. The last holds Gemini's signature.
THOUGHTS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


def sign_in(settings: ModelSettings) -> tuple[Any, Json]:
    """The client's class, and its arguments from the `settings`."""
    if not settings.base_url:
        raise PulseError(
            "base_url: provider openai needs your server's address, ending in /v1. For OpenAI's own models, use "
            "provider responses."
        )
    return openai.AsyncOpenAI, {"api_key": api_key(settings, "")}


async def post(client: Any, request: Json) -> None:
    """Have the SDK send a request."""
    await client.chat.completions.with_raw_response.create(**request)


def turn_request(conversation: Conversation, settings: ModelSettings) -> Json:
    """The request for a `conversation`'s next turn, under the `settings`."""
    messages: list[Json] = [
        {"role": "system", "content": conversation.system},
        {"role": "user", "content": settings.with_hint(conversation.prompt)},
    ]
    for step in conversation.steps:
        # A call whose arguments were broken goes back with none, since many servers would choke on them.
        calls = [
            {"id": one.id, "type": "function", "function": {"name": one.tool, "arguments": json.dumps(one.arguments)}}
            for one in step.calls
        ]
        for call, signature in zip(calls, step.blocks[1:], strict=False):
            call |= signature
        said = {"role": "assistant", "content": step.text, **(step.blocks[0] if step.blocks else {})}
        messages.append(said | {"tool_calls": calls} if calls else said)
        messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in step.calls]
        if reminder := settings.with_hint(step.reminder):
            messages.append({"role": "user", "content": reminder})
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in settings.tools_for(conversation)
    ]
    return _common(settings) | {
        "messages": messages,
        "tools": [{"type": "function", "function": function} for function in functions],
        "tool_choice": "required" if settings.force_tool else "auto",
    }


def note_request(prompt: str, settings: ModelSettings) -> Json:
    """The request for a reply to one `prompt`, with no tools."""
    return _common(settings) | {"messages": [{"role": "user", "content": prompt}]}


def _common(settings: ModelSettings) -> Json:
    effort = {"reasoning_effort": settings.effort} if settings.effort else {}
    return {"model": settings.model, "max_tokens": settings.max_tokens, **effort}


def read(reply: Json) -> Step:
    """The step's `blocks` are what must go back with the message, and then with each of its calls."""
    choice = reply["choices"][0]
    finish = choice.get("finish_reason")
    is_filtered = str(finish).startswith("content_filter")  # Gemini adds its reason, and leaves out the message.
    message = (choice.get("message") or {}) if is_filtered else choice["message"]
    calls = message.get("tool_calls") or []
    blocks = [{name: part[name] for name in THOUGHTS if part.get(name)} for part in (message, *calls)]
    step = Step(
        text=message.get("content") or "",
        thinking=message.get("reasoning_content") or message.get("reasoning") or "",
        calls=[call_of(one.get("id"), one["function"]) for one in calls],
        stop="cut_off" if finish == "length" else "complete",
        usage=usage_of(reply, "prompt_tokens", "completion_tokens"),
        blocks=blocks if any(blocks) else [],
    )
    if message.get("refusal") or is_filtered:
        step.stop = "refusal"
        step.refusal = Refusal(category=finish if is_filtered else None, explanation=message.get("refusal"))
    return step


def call_of(call_id: str | None, function: Json) -> Call:
    """The arguments come as JSON in a string, which may be broken."""
    arguments = function.get("arguments") or "{}"
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = None
    is_whole = isinstance(arguments, dict)
    return Call(id=call_id or "", tool=function["name"], arguments=arguments if is_whole else {}, is_whole=is_whole)


def usage_of(reply: Json, sent: str, written: str) -> Usage:
    """Here, the count of what was sent includes the cached tokens."""
    counts = reply.get("usage") or {}
    details = counts.get(f"{sent}_details") or {}
    read, cached = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(
        requests=1,
        input_tokens=max(0, (counts.get(sent) or 0) - read - cached),
        cache_read_tokens=read,
        cache_write_tokens=cached,
        output_tokens=counts.get(written) or 0,
    )
