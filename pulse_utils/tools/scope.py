"""What a tool is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from pydantic import BaseModel

from pulse_utils.tools.features.norms import Norms
from pulse_utils.tools.past import Past
from pulse_utils.tools.peers import PeerPool

Findings = TypeVar("Findings", bound=BaseModel, covariant=True)


class ToolError(Exception):
    """A mistake in a call. The message goes back to the model, which can try again."""


@dataclass(frozen=True)
class Result(Generic[Findings]):
    """Typed findings, and the same in words."""

    findings: Findings
    text: str


@dataclass(frozen=True)
class Scope:
    """One moment's past, the peers, and the diary written at that moment."""

    past: Past
    peers: PeerPool | None
    diary: str
    _norms: dict[float | None, Norms] = field(default_factory=dict)

    def norms(self, hours_before: float | None = None) -> Norms:
        if hours_before not in self._norms:
            self._norms[hours_before] = Norms(self.past, hours_before)
        return self._norms[hours_before]
