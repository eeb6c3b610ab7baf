"""What the parameters mean for one study."""

import re
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from pulse_utils.agent import Condition, load_condition
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.errors import PulseError
from pulse_utils.project import project_root
from pulse_utils.runs.parameters import checks
from pulse_utils.runs.parameters.settings import Settings, parse_settings
from pulse_utils.runs.parameters.unused import settings_under
from pulse_utils.study import Study, load_study, split_participants
from pulse_utils.study.splits import restrict
from pulse_utils.study.synthetic import SIZES
from pulse_utils.tools import Access
from pulse_utils.tools.index import has_stray_fixes


class Design:
    """Who is evaluated, at which surveys and against which peers, and where the results go."""

    def __init__(self, study: str | Path | Study = "demo", **parameters: Any) -> None:
        self.study, self.settings, self.output_dir = open_study(study, parameters)
        settings = self.settings
        self.split = split_participants(
            self.study, **settings.model_dump(include={"min_surveys", "n_evaluated", "folds", "seed"})
        )
        named = [checks.participant_id(self.study, given, "participants") for given in settings.participants or ()]
        self.folds = restrict(self.split, list(dict.fromkeys(named))) if named else self.split
        self.smallest_group = checks.SMALLEST_SHARED_GROUP if settings.shareable else 1
        self.opportunity = checks.opportunity_targets(self.study, settings)
        self.workers = settings.spread
        self._mask = settings.masker()
        if settings.shareable:
            checks.check_shareable(settings, self.folds)
        checks.check_analyses(self.study, settings, self.split)

    @cached_property
    def surveys(self) -> pd.DataFrame:
        """The surveys to predict."""
        people = sorted(person for fold in self.folds for person in fold.evaluated)
        return pd.concat(self.study.surveys_of(person)[: self.settings.max_surveys] for person in people)

    @cached_property
    def shown(self) -> Study:
        """The study as the model gets it."""
        return self._mask.study(self.study) if self._mask else self.study

    @cached_property
    def has_stray_fixes(self) -> bool:
        return has_stray_fixes(self.study)

    def under(self, condition: str) -> Self:
        """With the settings that a condition's file gives its own run."""
        settings = settings_under(condition, self.settings)
        if settings is self.settings:
            return self
        own = copy(self)
        own.settings = settings
        return own

    def condition(self, name: str | None = None) -> Condition:
        """A condition by name, or the `condition` parameter's, with the switches that the parameters set."""
        condition = load_condition(name or self.settings.condition, **self.settings.model_dump(include=set(SWITCHES)))
        Access(streams=condition.streams).visible_streams(self.study.config)  # Raises for an unknown stream.
        return condition

    def run_folder(self, condition: str, run_name: str | None = None) -> Path:
        repeat = f"-repeat_{self.settings.repeat}" if self.settings.repeat > 1 else ""
        return self.output_dir / "runs" / (run_name or folder_name(f"{condition}-{self.settings.model}{repeat}"))


def open_study(study: str | Path | Study, parameters: dict[str, Any]) -> tuple[Study, Settings, Path]:
    """The study, the checked parameters, and the output folder."""
    settings = parse_settings(parameters | ({} if isinstance(study, Study) else {"study": study}))
    if settings.signal != 1 and (isinstance(study, Study) or settings.study not in SIZES):
        raise PulseError(f"signal shapes only the synthetic cohorts ({', '.join(SIZES)}). Leave it out.")
    if not isinstance(study, Study):
        study = load_study(study, seed=settings.seed, signal=settings.signal)
    name = study.config.name
    if settings.state_rule not in (None, study.config.state_rule):
        study = replace(study, config=study.config.model_copy(update={"state_rule": settings.state_rule}))
        name += f"-{settings.state_rule}"
    default = project_root() / "outputs" / folder_name(name)
    return study, settings, Path(settings.output_dir).expanduser() if settings.output_dir else default


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+|^\.", "_", text)
