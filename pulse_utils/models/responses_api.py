"""OpenAI's Responses API. It is told to store nothing, so each request carries the whole conversation."""

import json
from copy import deepcopy
from itertools import zip_longest
from typing import Any

import openai

from pulse_utils.agent.conversation import Conversation, Refusal, Step
from pulse_utils.models.backend import Json, ModelSettings
from pulse_utils.models.chat_api import call_of, usage_of
from pulse_utils.models.connection import api_key

SDK = openai
# A request can do without these. An organisation that is not verified is refused the first, and a model before GPT-5.6
# the second. An error that names one makes the connection leave it out.
EXTRAS = SUMMARY, CACHE_MARKS = "reasoning.summary", "prompt_cache_"


def sign_in(settings: ModelSettings) -> tuple[Any, Json]:
    """The client's class, and its arguments from the `settings`."""
    return openai.AsyncOpenAI, {"api_key": api_key(settings, "OPENAI_API_KEY")}


async def post(client: Any, request: Json) -> None:
    """Have the SDK send a request."""
    await client.responses.with_raw_response.create(**request)


def turn_request(conversation: Conversation, settings: ModelSettings) -> Json:
    """The request for a `conversation`'s next turn, under the `settings`."""
    # Other surveys read the cache only up to a breakpoint, which `instructions` cannot hold.
    system = {"type": "input_text", "text": conversation.system, "prompt_cache_breakpoint": {"mode": "explicit"}}
    items: list[Json] = [
        {"role": "developer", "content": [system]},
        {"role": "user", "content": settings.with_hint(conversation.prompt)},
    ]
    for step in conversation.steps:
        # Reasoning comes back encrypted, with the reply that it led to. Alone, it would be refused.
        items += _output_of(step) if step.text.strip() or step.calls else []
        items += [{"type": "function_call_output", "call_id": call.id, "output": call.result} for call in step.calls]
        if reminder := settings.with_hint(step.reminder):
            items.append({"role": "user", "content": reminder})
    # Strict, which is the default, would make every optional argument required.
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in settings.tools_for(conversation)
    ]
    only_to_the_breakpoint = {} if conversation.is_likely_to_go_on else {"prompt_cache_options": {"mode": "explicit"}}
    return _common(settings) | {
        **only_to_the_breakpoint,
        "input": items,
        "tools": [tool | {"strict": False} for tool in tools],
        "tool_choice": "required" if settings.force_tool else "auto",
        "include": ["reasoning.encrypted_content"],
    }


def _output_of(step: Step) -> list[Json]:
    """Its items as they came, but for a call's id or arguments that had to be mended. A dry run has only the calls."""
    items = deepcopy(step.blocks)
    as_they_came = [item for item in items if item["type"] == "function_call"]
    for call, item in zip_longest(step.calls, as_they_came):
        made = {"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": json.dumps(call.arguments)}
        if item:
            item |= {"call_id": call.id} if call.is_whole else made
        else:
            items.append(made)
    return items


def without(extras: frozenset[str], request: Json) -> Json:
    """A copy of the request, without these of the `EXTRAS`."""
    request = deepcopy(request)
    if SUMMARY in extras:
        request.get("reasoning", {}).pop("summary", None)
    if CACHE_MARKS in extras and "tools" in request:
        request.pop("prompt_cache_options", None)
        del request["input"][0]["content"][0]["prompt_cache_breakpoint"]
    return request


def note_request(prompt: str, settings: ModelSettings) -> Json:
    """The request for a reply to one `prompt`, with no tools."""
    return _common(settings) | {"input": [{"role": "user", "content": prompt}]}


def _common(settings: ModelSettings) -> Json:
    effort = {"reasoning": {"effort": settings.effort, "summary": "auto"}} if settings.effort else {}
    return {"model": settings.model, "max_output_tokens": settings.max_tokens, "store": False, **effort}


def read(reply: Json) -> Step:
    """A server's `reply` as a step."""
    if reply.get("status") not in (None, "completed", "incomplete"):
        raise ValueError((reply.get("error") or {}).get("message", "it was not finished"))
    items, cause = reply["output"], (reply.get("incomplete_details") or {}).get("reason")
    said = [part for item in items if item["type"] == "message" for part in item["content"]]
    thoughts = [item for item in items if item["type"] == "reasoning"]
    step = Step(
        text="".join(part["text"] for part in said if part["type"] == "output_text"),
        thinking="\n".join(
            part["text"] for item in thoughts for part in item.get("summary") or item.get("content") or []
        ),
        calls=[call_of(item.get("call_id"), item) for item in items if item["type"] == "function_call"],
        stop="cut_off" if reply.get("status") == "incomplete" else "complete",
        usage=usage_of(reply, "input_tokens", "output_tokens"),
        blocks=items,
    )
    refused = " ".join(part["refusal"] for part in said if part["type"] == "refusal")
    if refused or cause == "content_filter":
        step.stop, step.refusal = "refusal", Refusal(category=cause, explanation=refused or None)
    return step
