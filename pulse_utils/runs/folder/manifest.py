"""What made a run, and whether other settings would make the same."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import asdict
from importlib.metadata import version
from itertools import pairwise
from typing import Any

from pydantic import BaseModel

from pulse_utils.agent import Condition
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.agent.prompts import templates_digest
from pulse_utils.errors import PulseError
from pulse_utils.runs.parameters.settings import PRIVACY_SETTINGS, REQUEST_SETTINGS, Settings
from pulse_utils.study import Fold, Study
from pulse_utils.tools.toolbox import DESCRIPTIONS

FORMAT = 1
# Raise this when a change to the tools, the loop or the offline model would change a run's results.
METHOD = 2
# Settings that early manifests lack, with the values that their runs had.
IMPLIED = {"evidence": "summary", "votes": 1, "moments": "answered"}
IMPLIED |= {"mask": False, "mask_terms": None, "peer_diaries": True, "stray_fixes": "kept"}
OF_THE_RELEASE = ("prompts", "method", "stray_fixes")
# A run that is only being read may come from an earlier release, or have been made under other limits.
MAY_DIFFER_WHEN_READ = (*OF_THE_RELEASE, "max_turns", *REQUEST_SETTINGS, *PRIVACY_SETTINGS)
PACKAGES = ("pulse-utils", "anthropic", "mcp", "numpy", "pandas", "scikit-learn")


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

    @property
    def condition(self) -> Condition:
        return Condition(**{name: value for name, value in self.settings.items() if name in ("condition", *SWITCHES)})

    @property
    def of_its_release(self) -> tuple[str, ...]:
        """What the user had no say in. Masking is on by default, and a run from before it could not ask for it."""
        return OF_THE_RELEASE if "mask" in self.settings else (*OF_THE_RELEASE, "mask")

    def differences(self, wanted: "Manifest", ignoring: tuple[str, ...] = ()) -> list[str]:
        own = IMPLIED | self.settings
        changed = [
            f"{name} was {own.get(name)} and is now {value}"
            for name, value in (IMPLIED | wanted.settings).items()
            if name not in ignoring and own.get(name) != value
        ]
        return changed + [
            f"the {name} changed"
            for name, digest in wanted.hashes.items()
            if name not in ignoring and self.hashes.get(name) != digest
        ]


def describe_run(
    study: Study, split: list[Fold], condition: Condition, settings: Settings, has_stray_fixes: bool
) -> Manifest:
    # Earlier runs kept stray GPS fixes. This is no new METHOD, so that those of a study with none can be finished.
    strays = {"stray_fixes": "dropped"} if has_stray_fixes else {}
    deciding = {"seed", "min_surveys", "folds", "model", "max_turns"}
    if settings.model != OFFLINE:
        deciding |= {*REQUEST_SETTINGS, "mask", "peer_diaries"}
    # The terms are names, so only their hash is kept.
    terms = {"mask_terms": _digest(sorted(settings.terms()))[:16]} if settings.mask_terms and "mask" in deciding else {}
    # As a number, so that naming the default size changes nothing.
    size = {"n_evaluated": None if settings.folds else len(split[0].evaluated)}
    descriptions = list(DESCRIPTIONS.values())
    return Manifest(
        format=FORMAT,
        study=study.config.name,
        synthetic=study.config.synthetic,
        model=settings.model,
        settings=condition.model_dump(mode="json", by_alias=True)
        | settings.model_dump(include=deciding)
        | size
        | terms
        | strays
        | {"method": METHOD},
        hashes=made_from(study, split) | {"prompts": _digest([templates_digest(), descriptions])},
        split=[asdict(fold) for fold in split],
        versions={package: version(package) for package in PACKAGES},
    )


def check_alike(manifests: dict[str, Manifest], own_settings: Collection[str]) -> None:
    """Conditions can be compared only if nothing else differs between their runs than what their files set."""
    for (first, one), (second, other) in pairwise(manifests.items()):
        if differences := one.differences(other, ignoring=("condition", *SWITCHES, *own_settings)):
            raise PulseError(
                f"The runs {first} and {second} cannot be compared. From the one to the other, "
                f"{'; '.join(differences)}. Move one away, and run it again."
            )


def made_from(study: Study, split: list[Fold]) -> dict[str, str]:
    return {"data": study.digest, "split": _digest([asdict(fold) for fold in split])}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
