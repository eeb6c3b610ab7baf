"""What passes between the loop and a model."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import BaseModel, Field

from pulse_utils.agent.answer import SUBMIT, Answer
from pulse_utils.tools.tool import Scope
from pulse_utils.tools.toolbox import ToolSpec

Stop = Literal["complete", "cut_off", "refusal", "context_window", "rejected", "invalid_answer"]
# A model's own tags, JSON with a name, a call as in Python, or the answer's tool before its fields
CALL_AS_TEXT = rf'<tool_call|<function|\[TOOL_CALLS|"name"\s*:\s*"\w+"|\w_\w+\(|{SUBMIT}\W*{{'


class Usage(BaseModel):
    """Tokens, as the server reported them. `input_tokens` leaves out those read from or written to the cache."""

    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        """Of all four kinds together."""
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


class Call(BaseModel):
    """A tool call. The loop fills in its result, and runs only one that `is_whole`."""

    id: str
    tool: str
    arguments: dict[str, Any]
    result: str | None = None
    is_error: bool = False
    is_whole: bool = Field(True, exclude=True)
    findings: dict[str, Any] | None = None  # A record keeps only those that the tool names.


class Refusal(BaseModel):
    """Why a model declined, as far as its provider says."""

    category: str | None = None
    explanation: str | None = None


class Source(BaseModel):
    """Who gave a language model's reply. The `model` is the one that the reply itself names."""

    provider: str | None = None
    host: str | None = None
    model: str | None = None


class Step(Source):
    """One reply of the model, and the reminder that the loop sent after it, if any."""

    text: str = ""
    thinking: str = ""
    calls: list[Call] = []
    stop: Stop = "complete"
    refusal: Refusal | None = None
    reminder: str = ""
    usage: Usage = Field(default_factory=Usage)
    usage_is_estimated: bool = False
    answer: Answer | None = Field(None, exclude=True)  # from a model that has it ready, and needs no checking
    blocks: list[Any] = Field(default_factory=list, exclude=True)  # the reply as it came, to be sent back untouched

    @property
    def has_call_as_text(self) -> bool:
        """The model tried to call a tool, and the server passed that on as text, as one with no tool parser does."""
        return self.stop == "complete" and not self.calls and bool(re.search(CALL_AS_TEXT, self.text))

    def in_full(self) -> dict[str, Any]:
        """With the fields that a record leaves out, and that are needed to go on from this reply."""
        calls = [call.model_dump() | {"is_whole": call.is_whole} for call in self.calls]
        return self.model_dump() | {"calls": calls, "blocks": self.blocks}


@dataclass(frozen=True)
class Briefing:
    """What the first prompt says, as typed values. `diary` and `memory` are None where the condition has none.

    `moment`, `hour` and `weekday` are the survey's. `times` tells the present, and the survey's time if that is later.
    """

    moment: str
    times: str
    hour: float
    weekday: int  # 0 is Monday
    profile: dict[str, str]
    diary: str | None
    memory: str | None = None
    evidence: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Conversation:
    """Only ever appended to, which keeps it cacheable. The last of `tools` takes the answer."""

    scope: Scope
    briefing: Briefing
    system: str
    prompt: str
    tools: list[ToolSpec]
    max_turns: int
    steps: list[Step] = field(default_factory=list)

    @property
    def is_likely_to_go_on(self) -> bool:
        """Writing to the cache costs extra, so it pays only then."""
        return len(self.tools) > 1 and bool(self.steps or not self.briefing.evidence)

    @property
    def is_last_turn(self) -> bool:
        """Whether the next reply must be the answer."""
        return len(self.steps) + 1 == self.max_turns


class Model(Protocol):
    """All that the agent knows of a model. `pulse_utils/models` has those that there are.

    One may also have `run(toolbox, call)`. It then makes its own tool calls, and they do not go through MCP.
    """

    async def reply(self, conversation: Conversation) -> Step:
        """Call tools, or submit the answer."""

    async def note(self, prompt: str) -> Step:
        """Write what the `prompt` asks for: a note on the answer just given, or a summary of older notes."""
