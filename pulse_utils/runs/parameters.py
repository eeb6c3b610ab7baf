"""What the parameters mean for one study, and whether they suit it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulse_utils.errors import PulseError, suggest
from pulse_utils.project import project_root
from pulse_utils.runs.settings import Settings, parse_settings
from pulse_utils.study import Fold, Study, load_study
from pulse_utils.study.splits import restrict
from pulse_utils.study.synthetic import SIZES

SMALLEST_SHARED_GROUP = 5
OPPORTUNITY = ("er_desire_state", "available")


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


def participant_id(study: Study, given: int | str, parameter: str) -> str:
    if isinstance(given, int) and study.participants["participant_id"].str.fullmatch(r"0\d+").any():
        raise PulseError(
            f"{parameter}: {given} was read as a number, and ids here have leading zeros. "
            "Put ids in quotes in YAML, or pass them to papermill with -r."
        )
    study.person(str(given))
    return str(given)


def opportunity_targets(study: Study, settings: Settings) -> tuple[str, ...]:
    """The targets that are all true at a moment to act. There are none if the study lacks the default two."""
    targets = study.config.targets
    for target in settings.opportunity or ():
        if target not in targets:
            raise PulseError(f"opportunity: {target} is not a binary target of this study. {suggest(target, targets)}")
    return settings.opportunity or (OPPORTUNITY if set(OPPORTUNITY) <= set(targets) else ())


def check_shareable(settings: Settings, folds: list[Fold]) -> None:
    for name in ("participants", "case_participant"):
        if getattr(settings, name) is not None:
            raise PulseError(f"shareable is set, and {name} would put ids in the notebooks. Leave one of them out.")
    if isinstance(settings.mask_terms, tuple):
        raise PulseError("shareable is set, and a list of mask_terms would show in the notebooks. Put them in a file.")
    if (n := sum(len(fold.evaluated) for fold in folds)) < SMALLEST_SHARED_GROUP:
        raise PulseError(
            f"shareable needs at least {SMALLEST_SHARED_GROUP} evaluated people, and there are {n}. "
            "Raise n_evaluated, or use folds."
        )


def check_analyses(study: Study, settings: Settings, split: list[Fold]) -> None:
    """So that a mistake in a late notebook's parameter shows before the first one runs."""
    if settings.group_by not in (None, *study.config.profile):
        raise PulseError(
            f"group_by: {settings.group_by} is not in the study's profile. "
            f"{suggest(settings.group_by, study.config.profile)}"
        )
    given, number = settings.case_participant, settings.case_survey
    if given is None and number is not None:
        raise PulseError("case_survey counts one person's surveys. Name them in case_participant.")
    if given is not None:
        person = participant_id(study, given, "case_participant")
        restrict(split, [person], "case_participant")  # Raises for someone who cannot be predicted.
        if (number or 1) > (n := len(study.surveys_of(person))):
            raise PulseError(f"case_survey is {number}, but {person} has {n} surveys. Choose 1 to {n}.")
