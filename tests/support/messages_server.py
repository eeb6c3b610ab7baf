"""A scripted Messages API on loopback, which rejects what the real one rejects."""

import hashlib
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "claude-sonnet-5-6"
SUBMIT = "submit_prediction"
FIELDS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "cache_control", "metadata", "thinking"}
FIELDS |= {"output_config"}
USAGE = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 50}
NEEDED_ARGUMENTS = {
    "query_sensing": {"modality": "screen"},
    "query_raw_events": {"modality": "gps", "hours_before": 24},
    "compare_to_baseline": {"metric": "screen_minutes"},
    "get_daily_summary": {"lookback_days": 2},
}


def digest(*things):
    return hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()[:16]


def text(words):
    return {"type": "text", "text": words}


def thinking(words):
    return {"type": "thinking", "thinking": words}


def call(tool, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments}


def submit(**changes):
    """A valid answer for whichever study is asking, with some fields changed. None leaves a field out."""

    def block(request):
        fields = next(tool for tool in request["tools"] if tool["name"] == SUBMIT)["input_schema"]["properties"]
        # The evidence depends on every byte received, so a leak would carry on into memory.
        samples = {"boolean": True, "string": f"Reasons {digest(request)}."}
        answer = {name: samples.get(field["type"], field.get("maximum")) for name, field in fields.items()} | changes
        return call(SUBMIT, **{name: value for name, value in answer.items() if value is not None})

    return block


def reply(*blocks, stop=None):
    """Any other field of a message may be added to this, such as `model`, `usage` or `stop_details`."""
    return {"content": blocks, "stop_reason": stop}


def error(status, message, headers=None, code=None):
    """In the server's own shape. A `message` of bytes is the whole body."""
    return {"status": status, "message": message, "headers": headers or {"retry-after-ms": "1"}, "code": code}


def broken(body, delay_s=0, headers=None):
    """These bytes as a successful reply. With None, the connection is dropped."""
    return {"raw": body, "delay_s": delay_s, "headers": headers or {}}


def investigate(request):
    """Call every tool on offer in one turn, and then answer. Asked for a note, write one."""
    if "tools" not in request:
        return reply(text(f"Note {digest(request)}."))
    tools = [tool["name"] for tool in request["tools"] if tool["name"] != SUBMIT]
    if tools and len(request["messages"]) == 1:
        return reply(*(call(tool, **NEEDED_ARGUMENTS.get(tool, {})) for tool in tools))
    return reply(submit())


def one_at_a_time(request):
    """Call every tool on offer, one to a turn, and then answer."""
    tools, turn = [tool["name"] for tool in request.get("tools", [])], len(request["messages"]) // 2
    if turn + 1 < len(tools):
        return reply(call(tools[turn], **NEEDED_ARGUMENTS.get(tools[turn], {})))
    return reply(submit()) if tools else reply(text(f"Note {digest(request)}, of the usual length. " * 5))


class MessagesServer:
    """Answers requests with tools from `script` while that lasts, and all others by `policy`."""

    def __init__(self):
        self.script, self.policy = [], investigate
        self.requests, self.headers, self.rejected = [], [], []
        self.pages = {}  # what a GET of each path gives
        self._turns = {}  # each tool call's id: the content that it was sent in

    def __enter__(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = (
                "HTTP/1.1",
                True,
            )  # Connections stay open, as the real API keeps them.

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                self.write(*outer._answer(self.path, {k.lower(): v for k, v in self.headers.items()}, request))

            def do_GET(self):
                self.write(200 if self.path in outer.pages else 404, outer.pages.get(self.path, b"Not found"), {})

            def write(self, status, body, headers):
                self.close_connection = body is None
                if body is not None:
                    body = body if isinstance(body, bytes) else json.dumps(body).encode()
                    self.send_response(status)
                    for name, value in (
                        {"content-type": "application/json", "content-length": len(body)} | headers
                    ).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            def handle(self):
                with suppress(ConnectionError):  # The client may have been killed.
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._http = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def settings(self):
        return {"model": MODEL, "base_url": self.url}

    @property
    def turns(self):
        """The requests of investigations, without those for notes."""
        return [request for request in self.requests if "tools" in request]

    def error_body(self, words, code=None):
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": {"type": "invalid_request_error", "message": words, **details}}

    def _answer(self, path, headers, request):
        self.requests.append(request)
        self.headers.append(headers)
        if fault := next(self._faults(path, headers, request), None):
            self.rejected.append(fault)
            planned = error(400, fault)
        else:
            planned = self.script.pop(0) if self.script and "tools" in request else self.policy(request)
        if "status" in planned:
            words = planned["message"]
            body = words if isinstance(words, bytes) else self.error_body(words, planned["code"])
            return planned["status"], body, planned["headers"]
        if "raw" in planned:
            time.sleep(planned["delay_s"])
            return 200, planned["raw"], planned["headers"]

        content = [dict(block(request) if callable(block) else block) for block in planned["content"]]
        for position, block in enumerate(content):
            if block["type"] == "tool_use":
                block["id"] = f"toolu_{digest(request, position)}"
                self._turns[block["id"]] = content
            elif block["type"] == "thinking":
                block["signature"] = _signature(block, request, request["messages"])
        stop = planned["stop_reason"] or ("tool_use" if any("id" in block for block in content) else "end_turn")
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
        return 200, message | {"usage": USAGE} | planned | {"content": content, "stop_reason": stop}, {}

    def _faults(self, path, headers, request):
        if (
            path != "/v1/messages"
            or "anthropic-version" not in headers
            or not {"authorization", "x-api-key"} & set(headers)
        ):
            yield "wrong path, or missing headers"
        if set(request) - FIELDS or not {"model", "max_tokens", "messages"} <= set(request):
            yield f"extra or missing fields: {sorted(request)}"
        if request["model"] == MODEL and request.get("tool_choice", {}).get("type") in ("any", "tool"):
            yield "this model does not support a forced tool_choice"
        if json.dumps(request).count('"cache_control":') > 4:
            yield "at most 4 blocks may have cache_control"
        names = [tool["name"] for tool in request.get("tools", [])]
        for tool in request.get("tools", []):
            valid = re.fullmatch(r"[\w-]{1,64}", tool["name"]) and tool["input_schema"]["type"] == "object"
            if not valid or names.count(tool["name"]) > 1 or set(tool) - {"name", "description", "input_schema"}:
                yield f"invalid tool {tool['name']}"
        messages = request["messages"]
        if messages[-1]["role"] != "user":
            yield "this model does not support prefill"
        for position in range(len(messages)):
            yield from self._message_faults(request, position)

    def _message_faults(self, request, position):
        messages = request["messages"]
        blocks = _blocks(messages[position])
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "content must not be empty"
        asked = [block["id"] for block in _blocks(messages[position - 1]) if "id" in block] if position else []
        answered = [block.get("tool_use_id") for block in blocks]
        if sorted(filter(None, answered)) != sorted(asked) or None in answered[: len(asked)]:
            yield "each tool_use needs its tool_result, at the start of the next message"
        for block in blocks:
            if block["type"] == "tool_result" and not block["content"]:
                yield "a tool_result must have content"
            if block["type"] == "thinking" and block["signature"] != _signature(block, request, messages[:position]):
                yield "a thinking block, or something before it, was changed"
            if block["type"] == "tool_use" and _thoughts(self._turns.get(block["id"], [])) != _thoughts(blocks):
                yield "thinking blocks must come back with their tool calls"


def _blocks(message):
    return [text(message["content"])] if isinstance(message["content"], str) else message["content"]


def _thoughts(blocks):
    return [block for block in blocks if "thinking" in block["type"]]


def _signature(block, request, earlier_messages):
    return digest(block["thinking"], request.get("system"), request.get("tools"), earlier_messages)
