"""Ollama's own API, which is close to Chat Completions. Only here can it be told not to cut a conversation."""

import json
from typing import Any

import httpx2
import openai

from pulse_utils.agent.conversation import Conversation, Step
from pulse_utils.errors import PulseError
from pulse_utils.models import chat_api
from pulse_utils.models.backend import Json, ModelSettings
from pulse_utils.models.connection import api_key

SDK = openai
PROMPT_TOKENS = 24_000  # An agent that calls every tool needs about a third of this.


def sign_in(settings: ModelSettings) -> tuple[Any, Json]:
    """The client's class, and its arguments."""
    if not settings.base_url:
        raise PulseError("base_url: provider ollama needs it. See params/models/ollama.yaml.")
    return openai.AsyncOpenAI, {"api_key": api_key(settings, ""), "base_url": settings.root_url}


async def post(client: Any, request: Json) -> None:
    """Have the SDK send a request."""
    await client.post("/api/chat", body=request, cast_to=httpx2.Response)


def turn_request(conversation: Conversation, settings: ModelSettings) -> Json:
    """Here a call's arguments are an object, a result names its tool, and no tool can be forced."""
    chat, tools = chat_api.turn_request(conversation, settings), {}
    for message in chat["messages"]:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
            tools[call["id"]] = call["function"]["name"]
        if message["role"] == "tool":
            message["tool_name"] = tools[message["tool_call_id"]]
    return _common(settings) | {"messages": chat["messages"], "tools": chat["tools"]}


def note_request(prompt: str, settings: ModelSettings) -> Json:
    """A request with no tools."""
    return _common(settings) | {"messages": [{"role": "user", "content": prompt}]}


def _common(settings: ModelSettings) -> Json:
    think = {"think": settings.effort != "none" and settings.effort} if settings.effort else {}
    options = {"num_ctx": PROMPT_TOKENS + settings.max_tokens, "num_predict": settings.max_tokens}
    return {"model": settings.model, "stream": False, "truncate": False, "shift": False, "options": options, **think}


def read(reply: Json) -> Step:
    """The reply, as a step."""
    if not reply["done"]:
        raise ValueError("it was not finished")
    choice = {"message": reply["message"], "finish_reason": reply.get("done_reason")}
    usage = {"prompt_tokens": reply.get("prompt_eval_count"), "completion_tokens": reply.get("eval_count")}
    step = chat_api.read({"choices": [choice], "usage": usage})
    if thinking := reply["message"].get("thinking"):
        step.thinking, step.blocks = thinking, [{"thinking": thinking}]
    return step
