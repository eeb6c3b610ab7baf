"""What passes between the loop and a model."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from pydantic import BaseModel, Field

from pulse_utils.agent.answer import Answer
from pulse_utils.errors import PulseError
from pulse_utils.tools.toolbox import ToolSpec

Stop = Literal["complete", "cut_off", "refusal", "context_window", "rejected"]


class RejectedError(PulseError):
    """The server gave no reply to a request. It may be down, or it may turn away only this one."""

    cause = ""  # as the server put it


class Usage(BaseModel):
    """Tokens, as the server reported them. `input_tokens` leaves out those read from or written to the cache."""

    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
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
    findings: dict[str, Any] | None = Field(None, exclude=True)


class Step(BaseModel):
    """One reply of the model, and the reminder that the loop sent after it, if any."""

    text: str = ""
    thinking: str = ""
    calls: list[Call] = []
    stop: Stop = "complete"
    reminder: str = ""
    usage: Usage = Field(default_factory=Usage)
    probabilities: dict[str, float] = Field(default_factory=dict, exclude=True)
    blocks: list[Any] = Field(default_factory=list, exclude=True)  # the reply as it came, to be sent back untouched

    def in_full(self) -> dict[str, Any]:
        """With the fields that a record leaves out, and that are needed to go on from this reply."""
        calls = [call.model_dump() | {"is_whole": call.is_whole} for call in self.calls]
        return self.model_dump() | {"calls": calls, "blocks": self.blocks}


def mended(step: Step) -> Step:
    """A reply that can be stored and sent back: half an emoji is replaced, and each call gets an id of its own."""
    text = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(step.in_full(), ensure_ascii=False))
    step, taken = Step.model_validate_json(text), {""}
    blocks = [block for block in step.blocks if block.get("type") == "tool_use"]
    for call, block in zip(step.calls, blocks, strict=True):
        while call.id in taken:
            call.id = block["id"] = f"{call.id}_{len(taken)}"
        taken.add(call.id)
    return step


@dataclass(frozen=True)
class Briefing:
    """What the first prompt says, as typed values. `diary` and `memory` are None where the condition has none."""

    moment: str
    hour: float
    weekday: int  # 0 is Monday
    profile: dict[str, str]
    diary: str | None
    memory: str | None = None
    evidence: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Conversation:
    """Only ever appended to, which keeps it cacheable. The last of `tools` takes the answer."""

    briefing: Briefing
    system: str
    prompt: str
    tools: list[ToolSpec]
    max_turns: int
    steps: list[Step] = field(default_factory=list)

    @property
    def is_last_turn(self) -> bool:
        return len(self.steps) + 1 == self.max_turns


class Model(Protocol):
    reads_findings: ClassVar[bool]  # or only the tools' text

    async def reply(self, conversation: Conversation) -> Step:
        """Call tools, or submit the answer."""

    async def reflect(self, prompt: str, answer: Answer) -> Step:
        """Write a note on the answer just given."""

    async def summarise(self, prompt: str) -> Step:
        """Fold older notes into a summary."""
