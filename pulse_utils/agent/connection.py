"""Sending requests to a server that speaks the Messages API, and reading its replies."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import anthropic

from pulse_utils.agent.conversation import Call, Step, Stop, Usage
from pulse_utils.errors import PulseError

ANTHROPIC_URL = "https://api.anthropic.com"
PLACEHOLDER_KEY = "no-key"
STOPS: dict[str | None, Stop] = {
    "refusal": "refusal",
    "model_context_window_exceeded": "context_window",
    "max_tokens": "cut_off",
    "schema_enforcement_failed": "cut_off",
}
TOO_LONG = ("prompt is too long", "exceeds the available context size")  # Anthropic's words, and llama.cpp's
FIXES = {
    401: "Check the key in the variable that api_key_env names.",
    403: "Check that this key may use this model.",
    404: "Check model and base_url.",
}


def connect(base_url: str | None, api_key_env: str | None, timeout_s: float) -> anthropic.AsyncAnthropic:
    """A client that takes its address and key from these settings alone, whatever else the environment holds."""
    variable = api_key_env or (None if base_url else "ANTHROPIC_API_KEY")
    key = os.environ.get(variable, "").strip() if variable else PLACEHOLDER_KEY
    if not key:
        raise PulseError(
            f"The environment variable {variable} is not set. Put your API key in it, or change api_key_env."
        )
    # A proxy must not carry health data off the machine when the model is on it.
    is_local = urlsplit(base_url or "").hostname in ("localhost", "127.0.0.1", "::1")
    # The SDK has no switch against these headers, which often hold a gateway's credentials.
    headers = os.environ.pop("ANTHROPIC_CUSTOM_HEADERS", None)
    try:
        return anthropic.AsyncAnthropic(
            api_key=key,
            base_url=base_url or ANTHROPIC_URL,
            timeout=timeout_s,
            open_telemetry=False,
            http_client=anthropic.DefaultAsyncHttpxClient(trust_env=not is_local, follow_redirects=False),
        )
    finally:
        if headers is not None:
            os.environ["ANTHROPIC_CUSTOM_HEADERS"] = headers


@dataclass(frozen=True)
class Connection:
    client: anthropic.AsyncAnthropic
    model: str

    async def send(self, request: dict[str, Any]) -> Step:
        try:
            message = await self.client.messages.create(**request)
        except anthropic.APIError as error:
            status = getattr(error, "status_code", 0)
            if status == 400 and any(words in error.message for words in TOO_LONG):
                return Step(stop="context_window", usage=Usage(requests=1))
            raise self._stopped(error.message, FIXES.get(status, "Check the server and the connection.")) from None
        if not isinstance(message, anthropic.types.Message) or message.content is None or message.usage is None:
            raise self._stopped("the reply is not a message", "Check that base_url serves the Messages API.")
        return _step(message)

    def _stopped(self, cause: str, fix: str) -> PulseError:
        cause = cause.replace(self.client.api_key or PLACEHOLDER_KEY, "[key]").rstrip(".")
        return PulseError(
            f"{self.model} at {self.client.base_url.host}: {cause:.400}. {fix} "
            "Finished surveys are kept, and running again resumes."
        )


def _step(message: anthropic.types.Message) -> Step:
    blocks, usage = message.content, message.usage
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
        blocks=[block for block in blocks if block.type != "text" or block.text.strip()],
    )
