"""What a run gives a model: its settings, and what it may learn from."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, field_validator, model_validator

from pulse_utils.agent import Condition
from pulse_utils.agent.conversation import Conversation, Step
from pulse_utils.errors import suggest
from pulse_utils.files import Json
from pulse_utils.study import Study
from pulse_utils.tools import PeerPool
from pulse_utils.tools.toolbox import ToolSpec
from pulse_utils.workers import Workers

OFFLINE = "offline"
# Each provider's file in this folder. It is imported when first used, since an SDK takes seconds to load.
PROVIDERS = {
    "anthropic": "messages_api",
    "bedrock": "messages_api",
    "vertex": "messages_api",
    "foundry": "messages_api",
    "openai": "chat_api",
    "responses": "responses_api",
    "ollama": "ollama_api",
}
# What each API takes. In OpenAI's two, it depends on the model.
EFFORTS = {
    "messages_api": ("low", "medium", "high", "xhigh", "max"),
    "ollama_api": ("none", "low", "medium", "high", "max"),
}
BEFORE_CLAUDE_4_7 = r"claude-(instant|v?[1-3]\b|[a-z]+-4-([0-6]|\d{8})\b)"
SHAPING_A_REPLY = ("provider", "max_tokens", "effort", "force_tool", "tool_hint")
Send = Callable[[Json], Awaitable[Step]]


class ModelSettings(BaseModel):
    """The parameters that a provider reads.

    `force_tool` and `tool_hint` are for small local models. Current Claude models refuse a forced tool.
    """

    model: str = Field(OFFLINE, min_length=1)
    provider: str = "anthropic"
    max_tokens: int = Field(8000, ge=1)
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    force_tool: bool = False
    tool_hint: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")  # These two become part of an address.
    project: str | None = Field(None, pattern=r"^[\w.:-]+$")
    timeout_s: float = Field(600, gt=0)
    max_retries: int = Field(30, ge=0)

    @field_validator("provider")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in PROVIDERS:
            raise ValueError(f"there is none named {name}. {suggest(name, PROVIDERS)}")
        return name

    def with_hint(self, text: str) -> str:
        """A message's `text`, followed by any `tool_hint`."""
        return "\n\n".join(filter(None, [text, self.tool_hint]))

    def tools_for(self, conversation: Conversation) -> list[ToolSpec]:
        """Those to offer next in a `conversation`. Without forcing they never change, which would void the cache.

        A small model calls tools for as long as it may, so it must answer a turn early to have one left for a repair.
        """
        must_answer = conversation.is_last_turn or 0 < len(conversation.steps) == conversation.max_turns - 2
        return conversation.tools[-1:] if self.force_tool and must_answer else conversation.tools

    @property
    def is_on_this_machine(self) -> bool:
        """Whether `base_url` is a loopback address."""
        return bool(
            re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", urlsplit(self.base_url or "").hostname or "")
        )

    @property
    def root_url(self) -> str:
        """The server's address without its /v1."""
        return (self.base_url or "").rstrip("/").removesuffix("/v1")

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url is not None and not (parts.scheme in ("http", "https") and parts.hostname):
            raise ValueError("this is not a server's address. Write it as http://127.0.0.1:8089.")
        if parts.username or parts.password or parts.query:
            raise ValueError("it may hold a secret, which a notebook would show. Pass the key through api_key_env.")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_not_the_key(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("give the name of the environment variable that holds the key, never the key itself.")
        return name

    @model_validator(mode="after")
    def _provider_takes_them(self) -> Self:
        if self.model == OFFLINE:
            return self
        efforts = EFFORTS.get(PROVIDERS[self.provider])
        if self.effort and efforts and self.effort not in efforts:
            raise ValueError(
                f"effort: provider {self.provider} does not take {self.effort}. Choose from: {', '.join(efforts)}."
            )
        # A gateway, and an account's own profile, may give a model any name.
        may_be_claude = self.base_url or re.search(r"^arn:|anthropic\.claude-", self.model)
        if self.provider == "bedrock" and (not may_be_claude or re.search(BEFORE_CLAUDE_4_7, self.model)):
            raise ValueError(
                f"model: provider bedrock does not take {self.model}. Give Bedrock's id for Claude 4.7 or later, such "
                "as us.anthropic.claude-sonnet-5-6."
            )
        return self


@dataclass(frozen=True)
class Training:
    """What a model may learn from: one fold's peers, as the condition shows them. `cache` is for this study alone.

    Where the peers are predicted too, their calls are kept for that in `shared_calls`.
    """

    study: Study
    condition: Condition
    peers: PeerPool
    seed: int = 0
    cache: Path | None = None
    workers: Workers = field(default_factory=Workers)
    progress: bool = False
    shared_calls: Path | None = None
