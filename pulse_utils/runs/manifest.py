"""What a run was made from, and how that differs from another run."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel

from pulse_utils.agent.conditions import SWITCHES, Condition
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.prompts import is_built_in
from pulse_utils.provenance import text_digest
from pulse_utils.runs.settings import BudgetSettings

FORMAT = 1
# Raise this when a change to the tools, the loop or the offline model would change a run's results.
METHOD = 3
# Settings that earlier manifests lack, with the values that their runs had.
IMPLIED = {name: field.default for name, field in Condition.model_fields.items() if not field.is_required()}
IMPLIED |= {"mask": False, "mask_terms": None, "peer_diaries": True, "provider": "anthropic", "effort": None}
IMPLIED |= {"peer_study": None}
OF_THE_RELEASE = ("prompts", "method")  # The user has no say in these.
PEERS = "the peers' data"
OWN = "text of "  # begins the name of each hash of a user's own file


class Sources(BaseModel):
    """Hashes of the parts of a run's data. It can go on for as long as the first two stay the same."""

    study_yaml: str
    peers: str
    evaluated: str


class Manifest(BaseModel):
    """`settings` and `hashes` decide the results. The rest only describes them."""

    format: int
    study: str
    synthetic: bool
    model: str
    settings: dict[str, Any]
    hashes: dict[str, str]
    split: list[dict[str, list[str]]]
    versions: dict[str, str]
    prices: dict[str, float] = {}
    # Runs of the first release have none of the rest.
    focus: list[str] = []
    sources: Sources | None = None
    peer_data: str | None = None  # the digest of the `peer_study`
    log: str | None = None  # For the records of `pulse decide`: the way from OUTPUT_DIR to the trial's log.

    @property
    def condition(self) -> Condition:
        return Condition(**{name: value for name, value in self.settings.items() if name in ("condition", *SWITCHES)})

    @property
    def is_remote(self) -> bool:
        return "max_tokens" in self.settings

    @property
    def own_files(self) -> list[str]:
        """The user's own templates, tools and predictor that it was made with."""
        return [name.removeprefix(OWN) for name in self.hashes if name.startswith(OWN)]

    def cost_usd(self, tokens: Mapping[str, float]) -> float | None:
        """At the prices that the run began with, or None without them. `tokens` has the fields of a `Usage`."""
        return BudgetSettings(**self.prices).cost_usd(Usage.model_validate(dict(tokens)))

    def changes(self, wanted: "Manifest") -> dict[str, str]:
        """Each setting or hash that differs, with that in words."""
        own, theirs = IMPLIED | self.settings, IMPLIED | wanted.settings
        found = {
            name: f"{name} was {own.get(name)} and is now {theirs[name]}"
            for name in theirs
            if own.get(name) != theirs[name]
        }
        hashes = [name for name in wanted.hashes | self.hashes if self.hashes.get(name) != wanted.hashes.get(name)]
        found |= {name: f"the {name} changed" for name in hashes}
        if self.sources and wanted.sources:
            if self.sources.study_yaml != wanted.sources.study_yaml:
                found["data"] = "the data changed, in study.yaml"
            elif self.sources.peers == wanted.sources.peers:  # What is left is for each person's own check.
                return {name: text for name, text in found.items() if name not in ("data", "split")}
            elif "data" in found or self.peer_data != wanted.peer_data:
                found[PEERS] = "the data changed among the peers"
                found.pop("data", None)
        return found

    def has_the_data_of(self, other: "Manifest") -> bool:
        if self.sources and other.sources:
            return self.sources == other.sources
        return all(self.hashes[name] == other.hashes[name] for name in ("data", "split"))

    def differences(self, wanted: "Manifest", ignoring: Collection[str] = ()) -> list[str]:
        return [text for name, text in self.changes(wanted).items() if name not in ignoring]

    def differs_from(self, other: "Manifest") -> list[str]:
        """In few words, for a table. A setting that only one kind of model has is no difference of its own."""
        own, theirs = IMPLIED | self.settings, IMPLIED | other.settings
        shared = [name for name in self.settings if name in other.settings or name in SWITCHES]
        found = [f"{name}: {own[name]}" for name in shared if own[name] != theirs[name]]
        own, theirs = self._edited, other._edited
        for name in own | theirs:
            if own.get(name) != theirs.get(name):
                how = "without" if name not in own else "changed" if name in theirs else "with"
                found.append(f"{how} {name}")
        return found

    @property
    def _edited(self) -> dict[str, str]:
        hashes = {name.removeprefix(OWN): digest for name, digest in self.hashes.items()}
        return {name: digest for name, digest in hashes.items() if not is_built_in(name, digest)}


def digest_of(value: Any) -> str:
    return text_digest(json.dumps(value))
