"""Whether the parameters suit a study."""

from pulse_utils.agent.conditions import choose_controls
from pulse_utils.errors import PulseError, suggest
from pulse_utils.runs.parameters.settings import Settings
from pulse_utils.study import Fold, Study
from pulse_utils.study.items import OPPORTUNITY
from pulse_utils.study.splits import restrict

SMALLEST_SHARED_GROUP = 5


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
    choose_controls(settings.controls)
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
