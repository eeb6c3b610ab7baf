"""Sending a request to a model's server, trying again after a passing fault, and mending an odd reply."""

import json
import os
import random
import re
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from importlib import import_module
from itertools import chain, repeat
from types import ModuleType
from typing import Any, cast

import anyio
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception
from tqdm import tqdm

from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.errors import PulseError, warn
from pulse_utils.models.backend import PROVIDERS, Json, ModelSettings

CHARACTERS_A_TOKEN = 4
REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
PLACEHOLDER_KEY = "no-key"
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
    401: "Check the key in the variable that api_key_env names, or your sign-in to the cloud.",
    403: "Check that this key may use this model.",
    404: "Check model, provider and base_url. For openai and responses, base_url ends in /v1.",
}


@dataclass
class ServerError(Exception):
    """`status` is 0 if the connection failed, or the reply was no message. `lost` is what it may still have cost."""

    cause: str
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    lost: Usage | None = None

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or (self.status != 429 and bool(re.search(TOO_LONG, self.cause, re.IGNORECASE)))

    @property
    def lacks_credit(self) -> bool:
        return self.status == 402 or bool(re.search(NO_CREDIT, self.cause, re.IGNORECASE))

    @property
    def may_pass(self) -> bool:
        is_passing = self.status == 0 or self.status in PASSING or self.status >= 500
        is_passing = {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), is_passing)
        return is_passing and not self.is_too_long and not self.lacks_credit and not self.asks_too_much

    @property
    def asks_too_much(self) -> bool:
        return (self.asked_wait or 0) > LONGEST_ASKED_WAIT_S

    @property
    def asked_wait(self) -> float | None:
        """In seconds. `retry-after` is a number of them, or a date."""
        for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
            if re.fullmatch(r"\d+(\.\d+)?", self.headers.get(name, "")):
                return float(self.headers[name]) / per_second
        date = parsedate_tz(self.headers.get("retry-after", ""))
        return max(0, mktime_tz(date) - time.time()) if date else None


class RejectedError(PulseError):
    """The server gave no reply to a request. It may be down, or it may turn away only this one."""

    cause = ""  # as the server put it


def api_key(settings: ModelSettings, usual_variable: str) -> str:
    """The usual variable is read only for the provider's own address."""
    variable = settings.api_key_env or (None if settings.base_url else usual_variable)
    key = os.environ.get(variable, "").strip() if variable else PLACEHOLDER_KEY
    if not key:
        raise PulseError(
            f"The environment variable {variable} is not set. Put your API key in it, or change api_key_env."
        )
    if not re.fullmatch(r"[!-~]+", key):  # The HTTP library's own error would quote it.
        raise PulseError(f"The environment variable {variable} holds spaces or odd characters. Copy the key again.")
    return key


def provider_of(settings: ModelSettings) -> ModuleType:
    return import_module(f"pulse_utils.models.{PROVIDERS[settings.provider]}")


def tokens_in(content: Any) -> int:
    """An estimate."""
    return len(json.dumps(content, ensure_ascii=False)) // CHARACTERS_A_TOKEN


@asynccontextmanager
async def connect(settings: ModelSettings) -> AsyncIterator["Connection"]:
    """The client takes its address and headers from these settings alone, whatever else the environment holds."""
    provider = provider_of(settings)
    make_client, options = provider.sign_in(settings)
    takes = {"region": ("bedrock", "vertex"), "project": ("vertex", *(() if settings.base_url else ["foundry"]))}
    for name, providers in takes.items():
        if getattr(settings, name) and settings.provider not in providers:
            warn(f"{name} is not used, since provider {settings.provider} has its address without it.")
    # A proxy must not carry health data off the machine when the model is on it.
    http = provider.SDK.DefaultAsyncHttpxClient(trust_env=not settings.is_on_this_machine, follow_redirects=False)
    with _without_the_sdks_variables():
        client = make_client(
            **options, base_url=settings.base_url, timeout=settings.timeout_s, max_retries=0, http_client=http
        )
    async with client:
        key = options.get("api_key") or options.get("access_token") or PLACEHOLDER_KEY
        yield Connection(provider, client, settings, client.base_url.netloc.decode(), key)


@contextmanager
def _without_the_sdks_variables() -> Iterator[None]:
    """They have no switch against taking an address, an organisation or a gateway's credentials from these."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("ANTHROPIC_", "OPENAI_"))}
    try:
        yield
    finally:
        os.environ.update(hidden)


@dataclass
class Connection:
    """Every try waits for room in the budget. A wait after a fault holds back every other request too."""

    provider: ModuleType
    client: Any
    settings: ModelSettings
    host: str
    key: str = field(repr=False)
    _quiet_until: float = 0
    _has_answered: bool = False

    async def send(
        self, request: Json, note_lost: Callable[[Usage], None] = lambda _: None, max_retries: int | None = None
    ) -> Step:
        """A request that may be at fault itself ends in `RejectedError`."""
        retries = self.settings.max_retries if max_retries is None else min(max_retries, self.settings.max_retries)

        def has_tried_enough(state: RetryCallState) -> bool:
            # No reply from a server that has never answered is likelier to be a wrong address than an outage.
            is_doubtful = _fault_in(state).status == 0 and not self._has_answered
            return state.attempt_number > (min(retries, 3) if is_doubtful else retries)

        is_passing = retry_if_exception(lambda error: isinstance(error, ServerError) and error.may_pass)
        attempts = AsyncRetrying(retry=is_passing, stop=has_tried_enough, before_sleep=self._hold_back, reraise=True)
        try:
            async for attempt in attempts:
                while self._quiet_until > time.monotonic():
                    await anyio.sleep(self._quiet_until - time.monotonic())
                with attempt, self._faults_named(request, note_lost):
                    raw = await self.provider.endpoint(self.client).with_raw_response.create(**request)
                    step = self._read(request, raw.http_response)
        except ServerError as error:
            if error.is_too_long:
                return Step(stop="context_window", usage=Usage(requests=1))
            raise self._stopped(error, attempt.retry_state.attempt_number) from None
        self._has_answered = True
        return step

    @contextmanager
    def _faults_named(self, request: Json, note_lost: Callable[[Usage], None]) -> Iterator[None]:
        """A reply that came too late or in pieces may be billed all the same, so it is paid for at an estimate."""
        try:
            yield
        except Exception as error:
            fault = self._fault_of(error, request)
            if fault.lost:
                note_lost(fault.lost)
            raise fault from None

    def _fault_of(self, error: Exception, request: Json) -> ServerError:
        sdk = self.provider.SDK
        if isinstance(error, ServerError):
            return error
        if isinstance(error, sdk.APIStatusError):
            said = error.body.get("error", error.body) if isinstance(error.body, dict) else None
            cause = said.get("message", error.message) if isinstance(said, dict) else error.message
            return ServerError(str(cause), error.status_code, error.response.headers)
        if isinstance(error, sdk.APITimeoutError) and "Connect" not in type(error.__cause__).__name__:
            lost = Usage(requests=1, input_tokens=tokens_in(request), output_tokens=self.settings.max_tokens)
            return ServerError(error.message, lost=lost)
        if isinstance(error, sdk.APIConnectionError):
            return ServerError(error.message)
        # Each cloud's library has errors of its own for a sign-in that fails, and they share no narrower class.
        return ServerError(f"{type(error).__name__}: {error}", 401)

    def _read(self, request: Json, response: Any) -> Step:
        estimate = Usage(requests=1, input_tokens=tokens_in(request), output_tokens=max(1, tokens_in(response.text)))
        try:
            reply = response.json()
            source = {"provider": self.settings.provider, "host": self.host, "model": reply.get("model")}
            step = mended(self.provider.read(reply).model_copy(update=source))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"the reply is not a message ({error!r:.200})"
            raise ServerError(cause, headers=response.headers, lost=estimate) from None
        n_read = step.usage.tokens - step.usage.output_tokens
        if not n_read:
            step.usage, step.usage_is_estimated = estimate, True
        elif self.settings.provider == "openai" and _was_cut(n_read, estimate.input_tokens):
            step.stop, step.text = "context_window", f"The server read {n_read:,} tokens of a longer prompt."
        return step

    def _hold_back(self, state: RetryCallState) -> None:
        wait = _fault_in(state).asked_wait
        if wait is None:
            wait = min(FIRST_WAIT_S * 2 ** (state.attempt_number - 1), LONGEST_WAIT_S) * random.uniform(0.75, 1)
        if wait > 5:
            tqdm.write(f"{self._about(_fault_in(state))} Waiting {wait:.0f} s.", sys.stderr)
        self._quiet_until = max(self._quiet_until, time.monotonic() + wait)

    def _about(self, error: ServerError) -> str:
        cause = " ".join(error.cause.replace(self.key, "[key]").split()).rstrip(".")
        ids = [f" (request id {error.headers[name]})" for name in REQUEST_IDS if name in error.headers]
        return f"{self.settings.model} at {self.host}: {cause:.400}{''.join(ids[:1])}.".encode(
            errors="replace"
        ).decode()

    def _stopped(self, error: ServerError, n_tries: int) -> PulseError:
        fix = FIXES.get(error.status, "Check the model's parameters.")
        if error.may_pass or error.asks_too_much:
            fix = f"That was try {n_tries}. Check the server, base_url and the connection."
        if error.lacks_credit:
            fix = "Add credit to the account, or raise its limit."
        if error.status in FOR_EVERY_SURVEY or error.lacks_credit or error.asks_too_much:
            return PulseError(f"{self._about(error)} {fix}")
        rejected = RejectedError(f"{self._about(error)} {fix}")
        rejected.cause = self._about(error)
        return rejected


def _was_cut(n_read: int, n_sent: int) -> bool:
    """Ollama cuts a long prompt to its context, which is a multiple of 2,048 tokens, and does not say so."""
    return n_read < 0.8 * n_sent and n_read > 2000 and -n_read % 2048 <= 32


def _fault_in(state: RetryCallState) -> ServerError:
    return cast(ServerError, state.outcome and state.outcome.exception())


def mended(step: Step) -> Step:
    """A reply that can be stored and sent back: half an emoji is replaced, and each call gets an id of its own."""
    text = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(step.in_full(), ensure_ascii=False))
    step, taken = Step.model_validate_json(text), {""}
    blocks = [block for block in step.blocks if block.get("type") == "tool_use"]
    for call, block in zip(step.calls, chain(blocks, repeat(dict[str, Any]())), strict=False):
        while call.id in taken:
            call.id = block["id"] = f"{call.id}_{len(taken)}"
        taken.add(call.id)
    return step
