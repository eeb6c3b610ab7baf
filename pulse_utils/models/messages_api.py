"""Anthropic's Messages API, at Anthropic or at one of three clouds.

Every provider's file has the same names: `SDK`, `sign_in`, `post`, `turn_request`, `note_request` and `read`.
"""

import os
import re
from importlib import import_module
from types import ModuleType
from typing import Any

import anthropic

from pulse_utils.agent.conversation import Call, Conversation, Refusal, Step, Stop, Usage
from pulse_utils.errors import PulseError
from pulse_utils.models.backend import Json, ModelSettings
from pulse_utils.models.connection import PLACEHOLDER_KEY, api_key

SDK = anthropic
CACHE = {"cache_control": {"type": "ephemeral"}}
THINKS_ANYWAY = r"claude-[a-z]+-([5-9]|[1-9]\d)\b"  # So asking to see it changes nothing else.
STOPS: dict[str, Stop] = {
    "refusal": "refusal",
    "model_context_window_exceeded": "context_window",
    "max_tokens": "cut_off",
    "schema_enforcement_failed": "cut_off",
}


async def post(client: Any, request: Json) -> None:
    """Have the SDK send a request. The connection reads the reply as it passes."""
    await client.messages.with_raw_response.create(**request)


def turn_request(conversation: Conversation, settings: ModelSettings) -> Json:
    """The request for a `conversation`'s next turn, under the `settings`."""
    request: Json = _common(settings) | {
        "system": [{"type": "text", "text": conversation.system, **CACHE}],
        "tools": [vars(tool) for tool in settings.tools_for(conversation)],
        "tool_choice": {"type": "any" if settings.force_tool else "auto"},
        "messages": _messages(conversation, settings),
    }
    if not conversation.is_likely_to_go_on:
        return request
    if settings.provider not in ("bedrock", "vertex"):
        return request | CACHE
    last = request["messages"][-1]  # These two take the mark only on a block.
    blocks = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
    last["content"] = [*blocks[:-1], blocks[-1] | CACHE]
    return request


def note_request(prompt: str, settings: ModelSettings) -> Json:
    """The request for a reply to one `prompt`, with no tools."""
    return _common(settings) | {"messages": [{"role": "user", "content": prompt}]}


def _common(settings: ModelSettings) -> Json:
    request: Json = {"model": settings.model, "max_tokens": settings.max_tokens}
    if settings.effort:
        request["output_config"] = {"effort": settings.effort}
    if re.search(THINKS_ANYWAY, settings.model):
        request["thinking"] = {"type": "adaptive", "display": "summarized"}
    return request


def _messages(conversation: Conversation, settings: ModelSettings) -> list[Json]:
    messages: list[Json] = [{"role": "user", "content": settings.with_hint(conversation.prompt)}]
    for step in conversation.steps:
        # The API may send an empty reply, or only thinking, but does not take one back.
        if step.text.strip() or step.calls:
            calls = [{"type": "tool_use", "id": one.id, "name": one.tool, "input": one.arguments} for one in step.calls]
            messages.append({"role": "assistant", "content": step.blocks or calls})  # A dry run has only the calls.
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": call.result, "is_error": call.is_error}
            for call in step.calls
        ]
        if reminder := settings.with_hint(step.reminder):
            blocks.append({"type": "text", "text": reminder})
        messages.append({"role": "user", "content": blocks})
    return messages


def read(reply: Json) -> Step:
    """A server's `reply` as a step."""
    blocks, stop, counts = reply["content"], reply["stop_reason"], reply.get("usage") or {}
    if stop is None:
        raise ValueError("it was not finished")
    # Running out of tokens breaks only the last block, so an answer before it is not wasted.
    n_whole = {"max_tokens": len(blocks) - 1, "schema_enforcement_failed": 0}.get(stop, len(blocks))
    calls = []
    for position, block in enumerate(blocks):
        if block["type"] == "tool_use":
            is_whole = isinstance(block.get("input"), dict) and position < n_whole
            block["input"] = block["input"] if isinstance(block.get("input"), dict) else {}
            calls.append(Call(id=block["id"], tool=block["name"], arguments=block["input"], is_whole=is_whole))
    return Step(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        thinking="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        calls=calls,
        stop=STOPS.get(stop, "complete"),
        refusal=Refusal.model_validate(reply.get("stop_details") or {}) if stop == "refusal" else None,
        usage=Usage(
            requests=1,
            input_tokens=counts.get("input_tokens") or 0,
            cache_read_tokens=counts.get("cache_read_input_tokens") or 0,
            cache_write_tokens=counts.get("cache_creation_input_tokens") or 0,
            output_tokens=counts.get("output_tokens") or 0,
        ),
        blocks=[block for block in blocks if block["type"] != "text" or block["text"].strip()],
    )


AZURE_SCOPE = "https://ai.azure.com/.default"


def sign_in(settings: ModelSettings) -> tuple[Any, Json]:
    """The client's class, and its arguments.

    At a cloud, a key in the variable that `api_key_env` names comes first. Otherwise its usual sign-in is used, but
    none is looked up for a server on this machine.
    """
    options: Json = {"open_telemetry": False}
    if settings.provider == "bedrock":
        key = None if _signs_requests(settings) else _key(settings, "AWS_BEARER_TOKEN_BEDROCK")
        if not key:
            _extra("boto3", "bedrock")
        return anthropic.AsyncAnthropicBedrock, options | {"api_key": key, "aws_region": _needed(settings, "region")}
    if settings.provider == "vertex":
        token = _key(settings, "")
        if not token:
            _extra("google.auth", "vertex")
        place = {"region": _needed(settings, "region"), "project_id": _needed(settings, "project")}
        return anthropic.AsyncAnthropicVertex, options | {"access_token": token, **place}
    if settings.provider == "foundry":
        options["api_key"] = _key(settings, "ANTHROPIC_FOUNDRY_API_KEY")
        if not settings.base_url:
            options["resource"] = _needed(settings, "project")
        if not options["api_key"]:
            azure = _extra("azure.identity", "foundry")
            credential = azure.DefaultAzureCredential()
            options["azure_ad_token_provider"] = azure.get_bearer_token_provider(credential, AZURE_SCOPE)
        return anthropic.AsyncAnthropicFoundry, options
    return anthropic.AsyncAnthropic, options | {"api_key": api_key(settings, "ANTHROPIC_API_KEY")}


def _key(settings: ModelSettings, usual_variable: str) -> str | None:
    if settings.api_key_env:
        return api_key(settings, usual_variable)
    return PLACEHOLDER_KEY if settings.is_on_this_machine else os.environ.get(usual_variable, "").strip() or None


def _signs_requests(settings: ModelSettings) -> bool:
    """Keys in AWS's own variables need no looking up, and a signature does not give them away."""
    return settings.is_on_this_machine and not settings.api_key_env and "AWS_ACCESS_KEY_ID" in os.environ


def _needed(settings: ModelSettings, name: str) -> str:
    if not getattr(settings, name):
        raise PulseError(f"{name}: {settings.provider} needs it. See params/models/{settings.provider}.yaml.")
    return getattr(settings, name)


def _extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise PulseError(
            f"provider: signing in to {extra} needs another package. Run: pip install 'pulse-utils[{extra}]'"
        ) from None
