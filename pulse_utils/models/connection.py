"""Sending a request to a model's server, mending an odd reply, and telling what an error means.

The SDKs try again after a passing fault, and wait as long as the server asks. `_Tries` adds what they lack.
"""

import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import chain, repeat
from types import ModuleType
from typing import Any

import anyio
import httpx2

from pulse_utils.agent.conversation import Refusal, Step, Usage
from pulse_utils.errors import PulseError, warn
from pulse_utils.models.backend import PROVIDERS, Json, ModelSettings

CHARACTERS_A_TOKEN = 4
REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
PLACEHOLDER_KEY = "no-key"
FEW_RETRIES = 3  # after a try that may be billed, or at an address that has never answered
OLDEST_OLLAMA = [0, 13]  # Older ones may ignore the request not to cut.
USE_OLLAMA = (
    "base_url: this server is Ollama. Through this provider it would drop the diary from a long conversation, and not "
    "say so. Use provider ollama, as in params/models/ollama.yaml."
)
_tries: ContextVar["_Tries"] = ContextVar("tries")  # those of the request that this task is sending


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
    """The file that speaks this provider's API."""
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

    class WatchedClient(provider.SDK.DefaultAsyncHttpxClient):  # type: ignore[name-defined]
        async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
            response = await _tries.get().watch(partial(super().send, request, **options | {"stream": True}))
            response.request = request
            return response

    # A proxy must not carry health data off the machine when the model is on it.
    http = WatchedClient(trust_env=not settings.is_on_this_machine, follow_redirects=False)
    options = {"base_url": settings.base_url} | options
    with _without_the_sdks_variables():
        client = make_client(**options, timeout=settings.timeout_s, max_retries=settings.max_retries, http_client=http)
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
    """An open client for one model's server."""

    provider: ModuleType
    client: Any
    settings: ModelSettings
    host: str
    key: str = field(repr=False)
    has_answered: bool = False
    _refused: frozenset[str] = frozenset()  # those of the provider's `EXTRAS` that this server does not take

    async def send(
        self, request: Json, note_lost: Callable[[Usage], None] = lambda _: None, max_retries: int | None = None
    ) -> Step:
        """The model's reply. A prompt that is too long, or that a content filter stops, gives a step that says so.

        `note_lost` gets an estimate for each try that gave no reply but may be billed. An error that it raises ends
        the tries. `max_retries` may lower the setting of that name.

        Raises `RejectedError` if the request itself may be at fault, and a plain `PulseError` if any would fail.
        """
        left_out = self._refused
        sent = self.provider.without(left_out, request) if left_out else request
        tries = _Tries(self, sent, note_lost, self.settings.max_retries if max_retries is None else max_retries)
        outcome = await tries.make()
        if isinstance(outcome, Step):
            self.has_answered = True
            return outcome
        if refused := {name for name in getattr(self.provider, "EXTRAS", ()) if name in outcome.text} - left_out:
            self._refused |= refused
            return await self.send(request, note_lost, max_retries)
        return self._step_or_error(outcome, tries)

    def _step_or_error(self, response: httpx2.Response, tries: "_Tries") -> Step:
        fault = Fault(response)
        if fault.is_too_long:
            return Step(stop="context_window", usage=Usage(requests=1))
        words = " ".join(fault.words.replace(self.key, "[key]").split()).encode(errors="replace").decode()
        if category := fault.code_among(FILTER_CODES):  # The prompt was read, and may be billed.
            refusal, usage = Refusal(category=category, explanation=words), tries.estimate(n_written=0)
            return Step(stop="refusal", refusal=refusal, usage=usage, usage_is_estimated=True)

        ids = [f" (request id {response.headers[name]})" for name in REQUEST_IDS if name in response.headers]
        cause = f"{self.settings.model} at {self.host}: {words.rstrip('.'):.400}{''.join(ids[:1])}."
        fix = FIXES.get(fault.status, "Check the model's parameters.")
        if fault.status in (408, 409, 429) or fault.status >= 500:
            fix = f"That was try {tries.n_made}. Check the server, base_url and the connection."
        if fault.lasting_fix or fault.status in FOR_EVERY_SURVEY:
            raise PulseError(f"{cause} {fault.lasting_fix or fix}")
        rejected = RejectedError(f"{cause} {fix}")
        rejected.cause = cause
        raise rejected


@dataclass
class _Tries:
    """The SDK's tries of one request. Each passes through `watch`, which sees what the SDK would hide."""

    connection: Connection
    request: Json
    note_lost: Callable[[Usage], None]
    max_retries: int
    n_made: int = 0
    n_doubtful: int = 0
    step: Step | None = None
    error: Exception | None = None

    async def make(self) -> Step | httpx2.Response:
        """The reply, or else the last try's error."""
        provider = self.connection.provider
        _tries.set(self)
        try:
            await provider.post(self.connection.client, self.request)
        except provider.SDK.APIStatusError as failure:
            if not self.error:
                return failure.response
        except Exception as error:  # Each cloud's library has errors of its own for a sign-in that fails.
            return httpx2.Response(401, text=f"{type(error).__name__}: {error}")
        if self.error:
            raise self.error
        assert self.step
        return self.step

    async def watch(self, send: Callable[[], Awaitable[httpx2.Response]]) -> httpx2.Response:
        """Make one try. The SDK gets any failure as an error's response, marked if another try would be wrong."""
        self.n_made += 1
        try:
            response = await self._try(send)
        except Exception as error:  # An SDK might take it for a broken connection, and try again.
            self.error, response = error, httpx2.Response(502)
        if not response.is_success:
            fault = Fault(response)
            is_spent = self.n_made > self.max_retries or self.n_doubtful > FEW_RETRIES
            if self.error or is_spent or fault.is_too_long or fault.lasting_fix:
                response.headers["x-should-retry"] = "false"
        return response

    async def _try(self, send: Callable[[], Awaitable[httpx2.Response]]) -> httpx2.Response:
        settings, response = self.connection.settings, None
        if not self.connection.has_answered:
            await _check_for_ollama(settings)
        await anyio.lowlevel.checkpoint()
        deadline = anyio.current_effective_deadline()
        try:
            response = await send()
            await response.aread()
        except anyio.get_cancelled_exc_class():
            if anyio.current_time() >= deadline:  # The caller's time-out. Ctrl-C is like a kill, and notes nothing.
                with suppress(PulseError):
                    self._lose(settings.max_tokens)
            raise
        except Exception as error:
            is_late = isinstance(error, httpx2.ReadTimeout)
            if response.is_success if response else is_late:
                self._lose(settings.max_tokens)
            elif not self.connection.has_answered:
                self.n_doubtful += 1
            cause = "no reply came within timeout_s" if is_late else f"the connection failed ({error!r})"
            return httpx2.Response(502, text=cause)
        return self._read(response) if response.is_success else response

    def _read(self, response: httpx2.Response) -> httpx2.Response:
        connection, n_written = self.connection, max(1, tokens_in(response.text))
        try:
            reply = response.json()
            source = {"provider": connection.settings.provider, "host": connection.host, "model": reply.get("model")}
            step = mended(connection.provider.read(reply).model_copy(update=source))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self._lose(n_written)
            ids = {name: response.headers[name] for name in REQUEST_IDS if name in response.headers}
            return httpx2.Response(502, headers=ids, text=f"the reply is not a message ({error!r:.200})")
        if reply.get("system_fingerprint") == "fp_ollama":
            raise PulseError(USE_OLLAMA)
        if step.usage.tokens == step.usage.output_tokens:
            step.usage, step.usage_is_estimated = self.estimate(n_written), True
        self.step = step
        return response

    def _lose(self, n_written: int) -> None:
        self.n_doubtful += 1
        self.note_lost(self.estimate(n_written))

    def estimate(self, n_written: int) -> Usage:
        """What one try used, if its reply had so many tokens."""
        return Usage(requests=1, input_tokens=tokens_in(self.request), output_tokens=n_written)


async def _check_for_ollama(settings: ModelSettings) -> None:
    """Ollama imitates three APIs. It signs its Chat Completions, and for the other two it must be asked who it is."""
    if not settings.base_url or settings.provider not in ("anthropic", "responses", "ollama"):
        return
    try:
        async with httpx2.AsyncClient(trust_env=not settings.is_on_this_machine) as http:
            version = (await http.get(f"{settings.root_url}/api/version")).json()["version"]
        release = [int(part) for part in version.split(".")[:2]]
    except (httpx2.HTTPError, OSError, ValueError, LookupError, TypeError, AttributeError):
        return
    if settings.provider != "ollama":
        raise PulseError(USE_OLLAMA)
    if release < OLDEST_OLLAMA:
        raise PulseError(f"base_url: Ollama {version} may drop the diary from a long conversation. Update Ollama.")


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


# An error is told by its code. Words are for servers that give it none, and gateways that quote another's error.
TOO_LONG_CODES = ("context_length_exceeded", "exceed_context_size_error")
TOO_LONG_WORDS = (
    "(prompt|input) is too long|maximum (context|model) length|longer than the context length|context.length.exceeded"
    "|exceeds? (the )?(available )?context (limit|window|length|size)|exceeds the maximum number of tokens"
)
NO_CREDIT_CODES = (
    "insufficient_quota",
    "billing_error",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
)
NO_CREDIT_WORDS = r"credit balance|insufficient.(funds|quota)|spend limit|usage limits?\b.*regain"
FILTER_CODES = ("content_filter", "content_policy_violation")
LONGEST_ASKED_WAIT_S = 120  # OpenAI's SDK waits no longer than this, and Anthropic's would wait for days.
FOR_EVERY_SURVEY = (401, 404, 429)  # Any other status may be due to one survey's text.
FIXES = {
    401: "Check the key in the variable that api_key_env names, or your sign-in to the cloud.",
    403: "Check that this key may use this model.",
    404: "Check model, provider and base_url. For openai and responses, base_url ends in /v1.",
}


class Fault:
    """A failed try: its HTTP status, the server's own words, and every code that came with them."""

    def __init__(self, response: httpx2.Response) -> None:
        """The error may be plain text, or lie inside a list, an `error` or a `detail`."""
        said: Any = response.text
        with suppress(ValueError):
            said = response.json()
        while inner := _inside(said):
            said = inner
        said = said if isinstance(said, dict) else {"message": said}
        details = said["details"] if isinstance(said.get("details"), dict) else {}
        wait = response.headers.get("retry-after", "")
        self.status, self.asked_wait_s = response.status_code, int(wait) if wait.isdecimal() else 0
        self.words = str(said.get("message") or response.text or f"HTTP {self.status}")
        self.codes = said.get("code"), said.get("type"), details.get("error_code")

    def code_among(self, codes: tuple[str, ...]) -> str | None:
        """The first of its codes that is one of these."""
        return next((code for code in self.codes if code in codes), None)

    @property
    def is_too_long(self) -> bool:
        """The prompt does not fit the model's context."""
        is_said = self.status != 429 and re.search(TOO_LONG_WORDS, self.words, re.IGNORECASE)
        return bool(self.status == 413 or self.code_among(TOO_LONG_CODES) or is_said)

    @property
    def lasting_fix(self) -> str | None:
        """What to do about a fault that no try of any survey would get past. None for any other."""
        if (
            self.status == 402
            or self.code_among(NO_CREDIT_CODES)
            or re.search(NO_CREDIT_WORDS, self.words, re.IGNORECASE)
        ):
            return "Add credit to the account, or raise its limit."
        if self.asked_wait_s > LONGEST_ASKED_WAIT_S:
            return f"The server asks for a wait of {self.asked_wait_s} s. Try again after that."
        return None


def _inside(said: Any) -> Any:
    if isinstance(said, dict) and not said.get("message"):
        return said.get("error") or said.get("detail")
    return said[0] if isinstance(said, list) and said else None
