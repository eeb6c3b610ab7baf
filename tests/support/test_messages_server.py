"""The scripted server is only worth something if it can say no."""

import anthropic
import pytest

from tests.support.messages_server import MODEL, call, reply, thinking

TOOLS = [{"name": "look", "description": "", "input_schema": {"type": "object"}}]
BREAKAGES = {
    "forced tool_choice": lambda request: request.update(tool_choice={"type": "any"}),
    "prefill": lambda request: request["messages"].append({"role": "assistant", "content": "Well"}),
    "needs its tool_result": lambda request: request["messages"][2].update(content="Go on"),
    "at the start": lambda request: request["messages"][2]["content"].insert(0, {"type": "text", "text": "First"}),
    "must come back": lambda request: request["messages"][1]["content"].pop(0),
    "something before it": lambda request: request["messages"][0].update(content="Edited"),
    "must not be empty": lambda request: request["messages"].append({"role": "user", "content": " "}),
    "extra or missing": lambda request: request.update(extra_body={"temperature": 0}),
}


@pytest.mark.parametrize("complaint", BREAKAGES)
def test_the_server_rejects_what_the_real_api_rejects(server, complaint):
    client = anthropic.Anthropic(api_key="dummy", base_url=server.url)
    server.script = [reply(thinking("Hm"), call("look")), reply()]
    request = {"model": MODEL, "max_tokens": 9, "tools": TOOLS, "messages": [{"role": "user", "content": "Hello"}]}
    content = client.messages.create(**request).content
    result = {"type": "tool_result", "tool_use_id": content[1].id, "content": "Seen"}
    request["messages"] += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    client.messages.create(**request)

    BREAKAGES[complaint](request)
    with pytest.raises(anthropic.BadRequestError, match=complaint):
        client.messages.create(**request)
    server.rejected.clear()
