"""The scripted server, in the wire format of each provider.

A request is checked against its format, and turned into a Messages request. One script then serves all six. Replies in
OpenAI's formats are checked against the types of its SDK.
"""

import json
import re

from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from tests.support.messages_server import MODEL, USAGE, MessagesServer, text

REGION, PROJECT = "test-region-1", "test-project"
N_SENT = USAGE["input_tokens"] + USAGE["cache_read_input_tokens"] + USAGE["cache_creation_input_tokens"]
CACHED = {"cached_tokens": USAGE["cache_read_input_tokens"], "cache_write_tokens": USAGE["cache_creation_input_tokens"]}
AS_MESSAGES = {"anthropic-version": "2023-06-01"}


class ProviderServer(MessagesServer):
    """`sent` holds the requests as they came, and `requests` holds them as Messages requests."""

    provider, request_id = "anthropic", "request-id"
    too_long = "prompt is too long: 9 tokens > 8 maximum"

    def __init__(self):
        super().__init__()
        self.sent = []

    @property
    def settings(self):
        return super().settings | {"provider": self.provider}

    def _answer(self, path, headers, request):
        self.sent.append(request)
        try:
            as_messages = self.read(path, json.loads(json.dumps(request)))
        except (AssertionError, KeyError, ValueError) as fault:
            self.rejected.append(repr(fault))
            return 400, self.error_body(repr(fault)), {}
        status, body, extra = super()._answer("/v1/messages", AS_MESSAGES | headers, as_messages)
        if isinstance(body, dict):
            body = self.write(body) if status == 200 else self.error_body(body["error"]["message"])
        return status, body, extra | {self.request_id: f"req_{len(self.sent)}"}

    def read(self, path, request):
        assert path == "/v1/messages", path
        return request

    def write(self, message):
        return message

    def error_body(self, words):
        return {"type": "error", "error": {"type": "error", "message": words}}

    def effort_in(self, request):
        return request.get("output_config", {}).get("effort")


class Foundry(ProviderServer):
    provider, request_id = "foundry", "apim-request-id"


class Bedrock(ProviderServer):
    provider, request_id = "bedrock", "x-amzn-requestid"
    too_long = "Input is too long for requested model."
    path = r"/model/(.+)/invoke"

    @property
    def settings(self):
        return super().settings | {"region": REGION}

    def read(self, path, request):
        found = re.fullmatch(self.path, path)
        assert found, path
        assert request.pop("anthropic_version")
        assert not {"model", "cache_control"} & set(request), "extra inputs are not permitted"
        for block in (block for message in request["messages"] for block in message["content"]):
            if isinstance(block, dict):
                block.pop("cache_control", None)  # Moving the mark is no edit to an earlier turn.
        first = request["messages"][0]
        first["content"] = first["content"] if isinstance(first["content"], str) else first["content"][0]["text"]
        return request | {"model": found[1]}

    def error_body(self, words):
        return {"message": words}


class Vertex(Bedrock):
    provider, request_id, too_long = "vertex", "request-id", ProviderServer.too_long
    path = rf"/projects/{PROJECT}/locations/{REGION}/publishers/anthropic/models/(.+):rawPredict"

    @property
    def settings(self):
        return super().settings | {"project": PROJECT}

    def error_body(self, words):
        return {"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}


class OpenAiFormat(ProviderServer):
    request_id = "x-request-id"

    @property
    def settings(self):
        return super().settings | {"base_url": f"{self.url}/v1"}

    def error_body(self, words):
        return {"error": {"message": words, "type": "invalid_request_error", "param": None, "code": None}}

    def as_messages(self, max_tokens, system, functions, turns):
        """`turns` are pairs of a role and a block. Neighbours with the same role make one message."""
        messages = []
        for role, block in turns:
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"].append(block)
            else:
                messages.append({"role": role, "content": [block]})
        tools = [
            {"name": one["name"], "description": one["description"], "input_schema": one["parameters"]}
            for one in functions
        ]
        request = {"model": MODEL, "max_tokens": max_tokens, "messages": messages}
        return request | ({"system": system, "tools": tools} if tools else {})


class ChatCompletions(OpenAiFormat):
    """As vLLM speaks it, with thinking in `reasoning_content`."""

    provider = "openai"
    too_long = "This model's maximum context length is 8 tokens. However, you requested 9 tokens."

    def __init__(self):
        super().__init__()
        self._thoughts = {}

    def read(self, path, request):
        assert path == "/v1/chat/completions", path
        assert set(request) <= set(CompletionCreateParamsNonStreaming.__annotations__)
        system, turns = None, []
        for message in request["messages"]:
            if message["role"] == "system":
                system = message["content"]
            elif message["role"] == "tool":
                turns.append(("user", _result(message["tool_call_id"], message["content"])))
            else:
                blocks = [text(message["content"])] if message["content"] else []
                for one in message.get("tool_calls", []):
                    assert one["type"] == "function"
                    blocks.append(_call(one["id"], one["function"]))
                if "reasoning_content" in message:
                    blocks.insert(0, self._thoughts[message["reasoning_content"], message["tool_calls"][0]["id"]])
                turns += [(message["role"], block) for block in blocks]
        functions = [tool["function"] for tool in request.get("tools", [])]
        return self.as_messages(request["max_tokens"], system, functions, turns)

    def write(self, message):
        blocks, stop = message["content"], message["stop_reason"]
        said = {"role": "assistant", "content": "".join(block.get("text", "") for block in blocks) or None}
        calls = [
            {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": _arguments(block)}}
            for block in blocks
            if block["type"] == "tool_use"
        ]
        said |= {"tool_calls": calls} if calls else {}
        for block in blocks:
            if block["type"] == "thinking":
                said["reasoning_content"] = block["thinking"]
                self._thoughts[block["thinking"], calls[0]["id"] if calls else None] = block
        if stop == "refusal":
            said["refusal"] = message["stop_details"]["explanation"]
        finish = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}.get(stop, "stop")
        usage = {"prompt_tokens": N_SENT, "prompt_tokens_details": CACHED, "completion_tokens": USAGE["output_tokens"]}
        reply = {"id": "chat_1", "object": "chat.completion", "created": 0, "model": message["model"]}
        reply["choices"] = [{"index": 0, "message": said, "finish_reason": finish}]
        reply |= {"usage": usage | {"total_tokens": N_SENT + USAGE["output_tokens"]}} if message["usage"] else {}
        ChatCompletion.model_validate(reply)
        return reply

    def effort_in(self, request):
        return request.get("reasoning_effort")


class Responses(OpenAiFormat):
    """It stores nothing, so reasoning must come back encrypted."""

    provider = "responses"
    too_long = "Your input exceeds the context window of this model. Please adjust your input and try again."

    def read(self, path, request):
        assert path == "/v1/responses", path
        assert set(request) <= set(ResponseCreateParamsNonStreaming.__annotations__)
        assert request["store"] is False and "previous_response_id" not in request
        assert "tools" not in request or "reasoning.encrypted_content" in request["include"]
        assert all(tool["type"] == "function" and tool["strict"] is False for tool in request.get("tools", []))
        turns = []
        for item in request["input"]:
            if item.get("type") == "function_call":
                turns.append(("assistant", _call(item["call_id"], item)))
            elif item.get("type") == "function_call_output":
                turns.append(("user", _result(item["call_id"], item["output"])))
            elif item.get("type") == "reasoning":
                turns.append(("assistant", json.loads(item["encrypted_content"])))
            else:
                turns.append((item["role"], text(str(item["content"]))))
        return self.as_messages(
            request["max_output_tokens"], request.get("instructions"), request.get("tools", []), turns
        )

    def write(self, message):
        stop, output, parts = message["stop_reason"], [], []
        for block in message["content"]:
            if block["type"] == "thinking":
                summary = [{"type": "summary_text", "text": block["thinking"]}]
                output.append(
                    {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": json.dumps(block)}
                )
            elif block["type"] == "tool_use":
                call = {"call_id": block["id"], "name": block["name"], "arguments": _arguments(block)}
                output.append({"type": "function_call", **call})
            else:
                parts.append({"type": "output_text", "text": block["text"], "annotations": []})
        if stop == "refusal":
            parts.append({"type": "refusal", "refusal": message["stop_details"]["explanation"]})
        if parts:
            output.append(
                {"type": "message", "id": "m_1", "role": "assistant", "status": "completed", "content": parts}
            )
        cause = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(stop)
        usage = {"input_tokens": N_SENT, "input_tokens_details": CACHED, "output_tokens": USAGE["output_tokens"]}
        usage |= {"output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": N_SENT + USAGE["output_tokens"]}
        reply = {"id": "resp_1", "object": "response", "created_at": 0, "model": message["model"], "output": output}
        reply |= {
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage if message["usage"] else None,
        }
        reply |= {"status": "incomplete", "incomplete_details": {"reason": cause}} if cause else {"status": "completed"}
        Response.model_validate(reply)
        return reply

    def effort_in(self, request):
        return request.get("reasoning", {}).get("effort")


def _arguments(block):
    """A script gives broken arguments as text."""
    return block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])


def _call(call_id, function):
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": json.loads(function["arguments"])}


def _result(call_id, content):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


SERVERS = (ProviderServer, Bedrock, Vertex, Foundry, ChatCompletions, Responses)
