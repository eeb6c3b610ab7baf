"""What a server's error means, in whichever shape it comes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import httpx2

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


@dataclass
class Fault:
    """A failed try: its HTTP status, the server's own words, and every code that came with them."""

    status: int
    words: str
    codes: tuple[Any, ...] = ()
    asked_wait_s: int = 0

    @classmethod
    def of(cls, response: httpx2.Response) -> Self:
        """The error may be plain text, or lie inside a list, an `error` or a `detail`."""
        said: Any = response.text
        with suppress(ValueError):
            said = response.json()
        while inner := _inside(said):
            said = inner
        said = said if isinstance(said, dict) else {"message": said}
        details = said["details"] if isinstance(said.get("details"), dict) else {}
        wait = response.headers.get("retry-after", "")
        return cls(
            response.status_code,
            str(said.get("message") or response.text or f"HTTP {response.status_code}"),
            (said.get("code"), said.get("type"), details.get("error_code")),
            int(wait) if wait.isdecimal() else 0,
        )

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
