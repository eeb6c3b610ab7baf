"""Anthropic's Messages API. Like every provider, it has `turn_request`, `note_request` and `connect`."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import anthropic

from pulse_utils.agent.conversation import Call, Conversation, Step, Stop, Usage
from pulse_utils.models.backend import ModelSettings
from pulse_utils.models.connection import Connection, ServerError, api_key, mended

ANTHROPIC_URL = "https://api.anthropic.com"
CACHE = {"type": "ephemeral"}
STOPS: dict[str | None, Stop] = {
    "refusal": "refusal",
    "model_context_window_exceeded": "context_window",
    "max_tokens": "cut_off",
    "schema_enforcement_failed": "cut_off",
}


def turn_request(conversation: Conversation, settings: ModelSettings) -> dict[str, Any]:
    """`force_tool` and `tool_hint` are for small local models. Current Claude models refuse a forced tool."""
    # Without forcing, the tools never change, since that would void the cache.
    tools = conversation.tools[-1:] if settings.force_tool and conversation.is_last_turn else conversation.tools
    request = {
        "model": settings.model,
        "max_tokens": settings.max_tokens,
        "system": [{"type": "text", "text": conversation.system, "cache_control": CACHE}],
        "tools": [vars(tool) for tool in tools],
        "tool_choice": {"type": "any" if settings.force_tool else "auto"},
        "messages": _messages(conversation, settings.tool_hint),
    }
    # Writing to the cache costs extra, so a prompt that expects no second turn caches only its shared prefix.
    return request | {"cache_control": CACHE} if len(conversation.tools) > 1 else request


def note_request(prompt: str, settings: ModelSettings) -> dict[str, Any]:
    return {
        "model": settings.model,
        "max_tokens": settings.max_tokens,
        "messages": [{"role": "user", "content": prompt}],
    }


def _messages(conversation: Conversation, hint: str | None) -> list[dict[str, Any]]:
    def with_hint(text: str) -> str:
        return "\n\n".join(filter(None, [text, hint]))

    messages: list[dict[str, Any]] = [{"role": "user", "content": with_hint(conversation.prompt)}]
    for step in conversation.steps:
        # The API may send an empty reply, or only thinking, but does not take one back.
        if step.text.strip() or step.calls:
            calls = [{"type": "tool_use", "id": one.id, "name": one.tool, "input": one.arguments} for one in step.calls]
            messages.append({"role": "assistant", "content": step.blocks or calls})  # A dry run has only the calls.
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": call.result, "is_error": call.is_error}
            for call in step.calls
        ]
        reminder = [{"type": "text", "text": with_hint(step.reminder)}] if step.reminder or hint else []
        messages.append({"role": "user", "content": [*results, *reminder]})
    return messages


@asynccontextmanager
async def connect(settings: ModelSettings) -> AsyncIterator[Connection]:
    """The client takes its address and key from these settings alone, whatever else the environment holds."""
    key, url = api_key(settings, "ANTHROPIC_API_KEY"), settings.base_url or ANTHROPIC_URL
    # A proxy must not carry health data off the machine when the model is on it.
    is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    http = anthropic.DefaultAsyncHttpxClient(trust_env=not is_local, follow_redirects=False)
    # The SDK has no switch against these headers, which often hold a gateway's credentials.
    headers = os.environ.pop("ANTHROPIC_CUSTOM_HEADERS", None)
    try:
        client = anthropic.AsyncAnthropic(
            api_key=key, base_url=url, timeout=settings.timeout_s, max_retries=0, open_telemetry=False, http_client=http
        )
    finally:
        if headers is not None:
            os.environ["ANTHROPIC_CUSTOM_HEADERS"] = headers
    async with client:
        yield Connection(partial(_post, client), settings, client.base_url.host, key)


async def _post(client: anthropic.AsyncAnthropic, request: dict[str, Any]) -> Step:
    try:
        return mended(_step(await client.messages.create(**request)))
    except anthropic.APIStatusError as error:
        said = error.body.get("error") if isinstance(error.body, dict) else None
        cause = said.get("message", error.message) if isinstance(said, dict) else error.message
        raise ServerError(str(cause), error.status_code, error.response.headers) from None
    except anthropic.APIConnectionError as error:
        raise ServerError(error.message) from None
    # The SDK passes on whatever a broken reply makes its parser raise.
    except (anthropic.APIError, ValueError, TypeError, AttributeError, RecursionError):
        raise ServerError("the reply is not a message") from None


def _step(message: anthropic.types.Message) -> Step:
    blocks, usage = message.content, message.usage
    if message.stop_reason is None:
        raise ValueError("the reply was not finished")
    # Running out of tokens breaks only the last block, so an answer before it is not wasted.
    n_whole = {"max_tokens": len(blocks) - 1, "schema_enforcement_failed": 0}.get(str(message.stop_reason), len(blocks))
    return Step(
        text="".join(block.text for block in blocks if block.type == "text"),
        thinking="".join(block.thinking for block in blocks if block.type == "thinking"),
        calls=[
            Call(
                id=block.id,
                tool=block.name,
                arguments=block.input if isinstance(block.input, dict) else {},
                is_whole=position < n_whole,
            )
            for position, block in enumerate(blocks)
            if block.type == "tool_use"
        ],
        stop=STOPS.get(message.stop_reason, "complete"),
        usage=Usage(
            requests=1,
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cache_read_input_tokens or 0,
            cache_write_tokens=usage.cache_creation_input_tokens or 0,
            output_tokens=usage.output_tokens,
        ),
        blocks=[
            block.to_dict(mode="json", warnings=False) for block in blocks if block.type != "text" or block.text.strip()
        ],
    )
