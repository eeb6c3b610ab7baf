"""What a run was made from, and how that differs from another run."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel

from pulse_utils.agent.conditions import SWITCHES, Condition
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.prompts import is_built_in
from pulse_utils.runs.settings import DEFAULTS

FORMAT = 2
# Raise this when a change to the tools, the loop or the offline model would change a run's results.
METHOD = 4
OF_THE_RELEASE = ("prompts", "method")  # The user has no say in these.
PEERS = "the peers' data"
OWN = "text of "  # begins the name of each hash of a user's own file


def differing(one: dict, other: dict) -> list[str]:
    """The names whose values are not the same in `one` as in the `other`."""
    return [name for name in one | other if one.get(name) != other.get(name)]


class Sources(BaseModel):
    """Hashes of the parts of a run's data. It can go on for as long as the first two stay the same."""

    study_yaml: str
    peers: str
    evaluated: str


class Manifest(BaseModel):
    """`settings` and `hashes` decide the results. The rest only describes them."""

    format: int = FORMAT
    study: str
    synthetic: bool
    model: str
    settings: dict[str, Any]
    hashes: dict[str, str]
    split: list[dict[str, list[str]]] = []
    versions: dict[str, str]
    prices: dict[str, float] = {}
    focus: list[str] = []
    sources: Sources | None = None
    peer_data: str | None = None  # the digest of the `peer_study`
    log: str | None = None  # For the records of `pulse decide`: the way from OUTPUT_DIR to the trial's log.

    @property
    def condition(self) -> Condition:
        """The condition, with its switches as they were."""
        return Condition(**{name: value for name, value in self.settings.items() if name in ("condition", *SWITCHES)})

    @property
    def is_remote(self) -> bool:
        """Whether a language model made it."""
        return "max_tokens" in self.settings

    @property
    def own_files(self) -> list[str]:
        """The user's own templates, tools and predictor that it was made with."""
        return [name.removeprefix(OWN) for name in self.hashes if name.startswith(OWN)]

    def cost_usd(self, tokens: Mapping[str, float]) -> float | None:
        """At the prices that the run began with, or None without them. `tokens` has the fields of a `Usage`."""
        return DEFAULTS.model_copy(update=self.prices).cost_usd(Usage.model_validate(dict(tokens)))

    def changes(self, wanted: "Manifest", ignoring: Collection[str] = ()) -> dict[str, str]:
        """Each setting or hash that differs from the `wanted` one, with that in words, `ignoring` some by name."""
        own, theirs = self.settings, wanted.settings
        changes = {name: f"{name} was {own.get(name)} and is now {theirs.get(name)}" for name in differing(theirs, own)}
        changes |= {name: f"the {name} changed" for name in differing(wanted.hashes, self.hashes)}
        if self.sources and wanted.sources:
            if self.sources.study_yaml != wanted.sources.study_yaml:
                changes["data"] = "the data changed, in study.yaml"
            elif self.sources.peers == wanted.sources.peers:  # What is left is for each person's own check.
                ignoring = [*ignoring, "data", "split"]
            elif changes.pop("data", None) or self.peer_data != wanted.peer_data:
                changes[PEERS] = "the data changed among the peers"
        return {name: text for name, text in changes.items() if name not in ignoring}

    def has_data(self, sources: Sources | None, hashes: dict[str, str]) -> bool:
        """Whether it was made from these `sources`, or from the very data and split that have these `hashes`."""
        return bool(sources and sources == self.sources) or hashes.items() <= self.hashes.items()

    def differs_from(self, other: "Manifest") -> list[str]:
        """How it differs from an `other`, in few words. A setting that only one kind of model has is no difference."""
        found = [
            f"{name}: {value}" for name, value in self.settings.items() if other.settings.get(name, value) != value
        ]
        own, theirs = self._edited, other._edited
        for name in differing(own, theirs):
            how = "without" if name not in own else "changed" if name in theirs else "with"
            found.append(f"{how} {name}")
        return found

    @property
    def _edited(self) -> dict[str, str]:
        hashes = {name.removeprefix(OWN): digest for name, digest in self.hashes.items()}
        return {name: digest for name, digest in hashes.items() if not is_built_in(name, digest)}
