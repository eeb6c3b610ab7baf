"""Sending requests to a server that speaks the Messages API, and reading its replies."""

import os
import random
import re
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import anthropic
import anyio
from tqdm import tqdm

from pulse_utils.agent.conversation import Call, RejectedError, Step, Stop, Usage, mended
from pulse_utils.errors import RESUMES, PulseError

ANTHROPIC_URL = "https://api.anthropic.com"
PLACEHOLDER_KEY = "no-key"
STOPS: dict[str | None, Stop] = {
    "refusal": "refusal",
    "model_context_window_exceeded": "context_window",
    "max_tokens": "cut_off",
    "schema_enforcement_failed": "cut_off",
}
# In the words of Anthropic, llama.cpp, vLLM and gateways
TOO_LONG = (
    "(prompt|input) is too long|exceeds the available context size|maximum context length is|maximum model length"
    "|context.length.exceeded|exceeds? (the )?context (limit|window)"
)
NO_CREDIT = "credit balance|insufficient.(quota|funds)|usage limits?\\b.*regain|spend limit"
PASSING = (408, 409, 429)  # and every 5xx
FOR_EVERY_SURVEY = (401, 402, 404, 429)  # Any other fault may lie in one survey's text.
FIRST_WAIT_S, LONGEST_WAIT_S, LONGEST_ASKED_WAIT_S = 0.5, 60, 900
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
    if not re.fullmatch(r"[!-~]+", key):  # The HTTP library's own error would quote it.
        raise PulseError(f"The environment variable {variable} holds spaces or odd characters. Copy the key again.")
    # A proxy must not carry health data off the machine when the model is on it.
    is_local = urlsplit(base_url or "").hostname in ("localhost", "127.0.0.1", "::1")
    # The SDK has no switch against these headers, which often hold a gateway's credentials.
    headers = os.environ.pop("ANTHROPIC_CUSTOM_HEADERS", None)
    try:
        return anthropic.AsyncAnthropic(
            api_key=key,
            base_url=base_url or ANTHROPIC_URL,
            timeout=timeout_s,
            max_retries=0,
            open_telemetry=False,
            http_client=anthropic.DefaultAsyncHttpxClient(trust_env=not is_local, follow_redirects=False),
        )
    finally:
        if headers is not None:
            os.environ["ANTHROPIC_CUSTOM_HEADERS"] = headers


@dataclass
class Connection:
    """A passing fault is tried again, after a wait that holds back every other request too."""

    client: anthropic.AsyncAnthropic
    model: str
    max_retries: int
    _quiet_until: float = 0
    _has_answered: bool = False

    async def send(self, request: dict[str, Any], max_retries: int | None = None) -> Step:
        """A request that may be at fault itself ends in `RejectedError`."""
        retries = self.max_retries if max_retries is None else min(max_retries, self.max_retries)
        for attempt in count():
            while (wait := self._quiet_until - time.monotonic()) > 0:
                await anyio.sleep(wait)
            try:
                step = mended(_step(await self.client.messages.create(**request)))
                self._has_answered = True
                return step
            except anthropic.APIStatusError as error:
                status, cause = error.status_code, _cause(error)
                if status == 413 or (status != 429 and re.search(TOO_LONG, cause, re.IGNORECASE)):
                    return Step(stop="context_window", usage=Usage(requests=1))
                if status == 402 or re.search(NO_CREDIT, cause, re.IGNORECASE):
                    raise self._stopped(402, cause, "Add credit to the account, or raise its limit.") from None
                if status < 500 and status not in PASSING:
                    raise self._stopped(status, cause, FIXES.get(status, "Check the model's parameters.")) from None
                asked, patience = _asked_wait(error.response.headers), retries
            # The SDK passes on whatever a broken reply makes its parser raise.
            except (anthropic.APIError, ValueError, TypeError, AttributeError, RecursionError) as error:
                is_cut_off = isinstance(error, anthropic.APIConnectionError)
                status, cause = 0, str(error) if is_cut_off else "the reply is not a message"
                # From a server that has never answered, this is likelier to be a wrong address than an outage.
                asked, patience = None, retries if self._has_answered else min(retries, 3)
            if (asked or 0) > LONGEST_ASKED_WAIT_S:
                raise self._stopped(429, cause, f"That was try {attempt + 1}, and the server asks for a long wait.")
            if attempt >= patience:
                break
            wait = min(FIRST_WAIT_S * 2**attempt, LONGEST_WAIT_S) * random.uniform(0.75, 1) if asked is None else asked
            if wait > 5:
                tqdm.write(f"{self._about(cause)} Waiting {wait:.0f} s.", sys.stderr)
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        fix = f"That was try {attempt + 1}. Check the server, base_url and the connection."
        raise self._stopped(status, cause, fix)

    def _about(self, cause: str) -> str:
        cause = " ".join(cause.replace(self.client.api_key or PLACEHOLDER_KEY, "[key]").split()).rstrip(".")
        return f"{self.model} at {self.client.base_url.host}: {cause:.400}."

    def _stopped(self, status: int, cause: str, fix: str) -> PulseError:
        about = self._about(cause).encode("utf-8", "replace").decode()
        if status in FOR_EVERY_SURVEY:
            return PulseError(f"{about} {fix} {RESUMES}")
        error = RejectedError(f"{about} {fix} {RESUMES}")
        error.cause = about
        return error


def _cause(error: anthropic.APIStatusError) -> str:
    said = error.body.get("error") if isinstance(error.body, dict) else None
    return str(said.get("message", error.message)) if isinstance(said, dict) else error.message


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    """In seconds. `retry-after` is a number of them, or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0, mktime_tz(date) - time.time()) if date else None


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
