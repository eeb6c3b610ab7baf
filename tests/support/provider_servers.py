"""The scripted server, in the wire format of each provider.

A request is checked against its format, and turned into a Messages request. One script then serves them all. Replies in
OpenAI's formats are checked against the types of its SDK.
"""

import json
import re

from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from tests.support.messages_server import MODEL, USAGE, MessagesServer, digest, error, text

REGION, PROJECT = "test-region-1", "test-project"
N_SENT = USAGE["input_tokens"] + USAGE["cache_read_input_tokens"] + USAGE["cache_creation_input_tokens"]
CACHED = {"cached_tokens": USAGE["cache_read_input_tokens"], "cache_write_tokens": USAGE["cache_creation_input_tokens"]}
AS_MESSAGES = {"anthropic-version": "2023-06-01"}


class NotTakenError(Exception):
    """The body of a 400 that a client cannot foresee, and so is no mistake of its own."""


class ProviderServer(MessagesServer):
    """`sent` holds the requests as they came, and `requests` holds them as Messages requests."""

    provider, request_id = "anthropic", "request-id"
    too_long = error(400, "prompt is too long: 9 tokens > 8 maximum")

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
        except NotTakenError as fault:
            return 400, fault.args[0], {}
        except (AssertionError, KeyError, ValueError) as fault:
            self.rejected.append(repr(fault))
            return 400, self.error_body(repr(fault)), {}
        status, body, extra = super()._answer("/v1/messages", AS_MESSAGES | headers, as_messages)
        if isinstance(body, dict) and status == 200:
            body = self.write(body)
        return status, body, extra | {self.request_id: f"req_{len(self.sent)}"}

    def read(self, path, request):
        assert path == "/v1/messages", path
        return request

    def write(self, message):
        return message

    def effort_in(self, request):
        return request.get("output_config", {}).get("effort")


class Foundry(ProviderServer):
    provider, request_id = "foundry", "apim-request-id"


class Bedrock(ProviderServer):
    provider, request_id = "bedrock", "x-amzn-requestid"
    too_long = error(400, "Input is too long for requested model.")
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

    def error_body(self, words, code=None):
        return {"message": words}


class Vertex(Bedrock):
    provider, request_id, too_long = "vertex", "request-id", ProviderServer.too_long
    path = rf"/projects/{PROJECT}/locations/{REGION}/publishers/anthropic/models/(.+):rawPredict"

    @property
    def settings(self):
        return super().settings | {"project": PROJECT}

    def error_body(self, words, code=None):
        return {"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}


class OpenAiFormat(ProviderServer):
    request_id = "x-request-id"

    @property
    def settings(self):
        return super().settings | {"base_url": f"{self.url}/v1"}

    def error_body(self, words, code=None, param=None):
        return {"error": {"message": words, "type": "invalid_request_error", "param": param, "code": code}}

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
    too_long = error(400, "This model's maximum context length is 8 tokens. However, you requested 9 tokens.")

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


class Gemini(ChatCompletions):
    """A reply's first call is signed, and must come back so. An error is a list."""

    def read(self, path, request):
        for first in (message["tool_calls"][0] for message in request["messages"] if "tool_calls" in message):
            assert first.get("extra_content") == self.signature(first), "Function call is missing a thought_signature"
        return super().read(path, request)

    def write(self, message):
        reply = super().write(message)
        for first in reply["choices"][0]["message"].get("tool_calls", [])[:1]:
            first["extra_content"] = self.signature(first)
        return reply

    def signature(self, call):
        return {"google": {"thought_signature": f"signed {call['id']}"}}

    def error_body(self, words, code=None):
        return [{"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}]


class Ollama(ChatCompletions):
    """Its own API, and the three that it imitates. `cut` counts the requests from which it dropped the diary.

    Unless told not to truncate, it silently drops the oldest messages of a conversation that passes its context.
    """

    provider, too_long = "ollama", error(400, "the input length exceeds the context length")

    def __init__(self):
        super().__init__()
        self.pages["/api/version"] = {"version": "0.24.0"}
        self.longest_context, self.cut = 131_072, 0

    @property
    def settings(self):
        return super().settings | {"base_url": self.url}

    def read(self, path, request):
        self._path, options = path, request.get("options", {})
        if len(json.dumps(request)) / 4 > min(options.get("num_ctx", 4096), self.longest_context):
            if path == "/api/chat" and request.get("truncate") is False and request.get("shift") is False:
                raise NotTakenError(self.error_body(self.too_long["message"]))
            self.cut += 1
        if path == "/v1/messages":
            return request
        if path == "/v1/responses":
            return Responses().read(path, request)
        if path == "/api/chat":
            assert set(request) <= {"model", "messages", "tools", "options", "stream", "think", "truncate", "shift"}
            assert request["stream"] is False and request.get("think") in (None, False, "low", "medium", "high", "max")
            for message in request["messages"]:
                assert message["role"] != "tool" or message["tool_name"]
                if "thinking" in message:
                    message["reasoning_content"] = message.pop("thinking")
                for one in message.get("tool_calls", []):
                    assert isinstance(one["function"]["arguments"], dict)
                    one["type"], one["function"]["arguments"] = "function", json.dumps(one["function"]["arguments"])
            chat = {"messages": request["messages"], "tools": request.get("tools", [])}
            request = chat | {"max_tokens": options["num_predict"]}
        return super().read("/v1/chat/completions", request)

    def write(self, message):
        if self._path in ("/v1/messages", "/v1/responses"):
            return message if self._path == "/v1/messages" else Responses().write(message)
        reply = super().write(message) | {"system_fingerprint": "fp_ollama"}
        if self._path != "/api/chat":
            return reply
        said = reply["choices"][0]["message"]
        said["content"] = said["content"] or ""
        if "reasoning_content" in said:
            said["thinking"] = said.pop("reasoning_content")
        for one in said.get("tool_calls", []):
            del one["type"]
            one["function"]["arguments"] = json.loads(one["function"]["arguments"])
        counts = {"prompt_eval_count": N_SENT, "eval_count": USAGE["output_tokens"]} if message["usage"] else {}
        done = {"done": True, "done_reason": "length" if message["stop_reason"] == "max_tokens" else "stop"}
        return {"model": message["model"], "message": said} | done | counts

    def error_body(self, words, code=None):
        return {"error": words}

    def effort_in(self, request):
        return request.get("think")


class Responses(OpenAiFormat):
    """It stores nothing, so reasoning must come back encrypted, and each item as it came.

    `marked` holds each request's prefix up to its breakpoint, which is all that another conversation can read from the
    cache. With `is_verified` false it gives no summaries, and with `is_recent` false it knows no breakpoints.
    """

    provider = "responses"
    too_long = error(400, "Please adjust your input and try again.", code="context_length_exceeded")

    def __init__(self):
        super().__init__()
        self.is_verified, self.is_recent, self.marked, self._outputs = True, True, [], {}

    def read(self, path, request):
        assert path == "/v1/responses", path
        assert set(request) <= set(ResponseCreateParamsNonStreaming.__annotations__)
        assert request["store"] is False and "previous_response_id" not in request
        assert "tools" not in request or "reasoning.encrypted_content" in request["include"]
        assert all(tool["type"] == "function" and tool["strict"] is False for tool in request.get("tools", []))
        if "summary" in request.get("reasoning", {}) and not self.is_verified:
            words = "Your organization must be verified to generate reasoning summaries."
            raise NotTakenError(self.error_body(words, "unsupported_value", "reasoning.summary"))
        for name in ("prompt_cache_options", "prompt_cache_breakpoint"):
            if name in json.dumps(request) and not self.is_recent:
                raise NotTakenError(self.error_body(f"{name} is not supported on this model", param=name))
        system, turns = request.get("instructions"), []
        for item in request["input"]:
            if item.get("role") == "developer":
                (part,) = item["content"]
                assert part["type"] == "input_text" and not turns
                system = part["text"]
                if part.get("prompt_cache_breakpoint") == {"mode": "explicit"}:
                    self.marked.append(json.dumps([request["tools"], item]))
            elif item.get("type") == "function_call":
                ids = self._outputs[item["call_id"]]
                assert [one["id"] for one in request["input"] if one.get("id") in ids] == ids, "items were changed"
                turns.append(("assistant", _call(item["call_id"], item)))
            elif item.get("type") == "function_call_output":
                turns.append(("user", _result(item["call_id"], item["output"])))
            elif item.get("type") == "reasoning":
                turns.append(("assistant", json.loads(item["encrypted_content"])))
            else:
                turns.append((item["role"], text(str(item["content"]))))
        return self.as_messages(request["max_output_tokens"], system, request.get("tools", []), turns)

    def write(self, message):
        stop, output, parts = message["stop_reason"], [], []
        for block in message["content"]:
            if block["type"] == "thinking":
                summary = [{"type": "summary_text", "text": block["thinking"]}]
                output.append({"type": "reasoning", "summary": summary, "encrypted_content": json.dumps(block)})
            elif block["type"] == "tool_use":
                call = {"call_id": block["id"], "name": block["name"], "arguments": _arguments(block)}
                output.append({"type": "function_call", **call})
            else:
                parts.append({"type": "output_text", "text": block["text"], "annotations": []})
        if stop == "refusal":
            parts.append({"type": "refusal", "refusal": message["stop_details"]["explanation"]})
        if parts:
            output.append({"type": "message", "role": "assistant", "status": "completed", "content": parts})
        for position, item in enumerate(output):
            item["id"] = f"{item['type']}_{digest(message, position)}"
        self._outputs |= {item["call_id"]: [one["id"] for one in output] for item in output if "call_id" in item}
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


SERVERS = (ProviderServer, Bedrock, Vertex, Foundry, ChatCompletions, Responses, Ollama)
