"""A study, a split and a model: what every notebook starts from."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError
from pulse_utils.project import project_root
from pulse_utils.runs.baselines import read_baselines, write_baselines
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.manifest import Manifest, describe_run, made_from
from pulse_utils.runs.records import Record, predictions_table
from pulse_utils.runs.replay import Replay
from pulse_utils.runs.settings import REQUEST_SETTINGS, parse_settings
from pulse_utils.study import Study, load_study, split_participants
from pulse_utils.study.splits import restrict
from pulse_utils.study.synthetic import SIZES
from pulse_utils.tools import Access

# A run that is only being read may come from an earlier release, or have been made under other limits.
MAY_DIFFER_WHEN_READ = ("prompts", "method", "max_turns", *REQUEST_SETTINGS)
SMALLEST_SHARED_GROUP = 5


class Experiment:
    """Takes the notebook parameters by name. `study` may also be a `Study` that is already loaded."""

    def __init__(self, study: str | Path | Study = "demo", **parameters: Any) -> None:
        loaded = isinstance(study, Study)
        self.settings = settings = parse_settings(parameters | ({} if loaded else {"study": study}))
        if settings.signal != 1 and (loaded or settings.study not in SIZES):
            raise PulseError(f"signal shapes only the synthetic cohorts ({', '.join(SIZES)}). Leave it out.")
        self.study = (
            study if isinstance(study, Study) else load_study(study, seed=settings.seed, signal=settings.signal)
        )
        default = project_root() / "outputs" / _folder_name(self.study.config.name)
        self.output_dir = Path(settings.output_dir).expanduser() if settings.output_dir else default
        self.split = split_participants(
            self.study, **settings.model_dump(include={"min_surveys", "n_evaluated", "folds", "seed"})
        )
        named = list(dict.fromkeys(map(self._participant, settings.participants or ())))
        self.folds = restrict(self.split, named) if named else self.split
        self.smallest_group = SMALLEST_SHARED_GROUP if settings.shareable else 1
        self._check_shareable()
        self._check_case()

    def _check_shareable(self) -> None:
        for name in ("participants", "case_participant") if self.settings.shareable else ():
            if getattr(self.settings, name) is not None:
                raise PulseError(f"shareable is set, and {name} would put ids in the notebooks. Leave one of them out.")
        if (n := sum(len(fold.evaluated) for fold in self.folds)) < self.smallest_group:
            raise PulseError(
                f"shareable needs at least {self.smallest_group} evaluated people, and there are {n}. "
                "Raise n_evaluated, or use folds."
            )

    def _check_case(self) -> None:
        given, number = self.settings.case_participant, self.settings.case_survey
        if given is None and number is not None:
            raise PulseError("case_survey counts one person's surveys. Name them in case_participant.")
        if given is not None:
            person = self._participant(given, "case_participant")
            restrict(self.split, [person], "case_participant")  # Raises for someone who cannot be predicted.
            if (number or 1) > (n := len(self.study.surveys_of(person))):
                raise PulseError(f"case_survey is {number}, but {person} has {n} surveys. Choose 1 to {n}.")

    def _participant(self, given: int | str, parameter: str = "participants") -> str:
        ids = self.study.participants["participant_id"]
        if isinstance(given, int) and ids.str.fullmatch(r"0\d+").any():
            raise PulseError(
                f"{parameter}: {given} was read as a number, and ids here have leading zeros. "
                "Put ids in quotes in YAML, or pass them to papermill with -r."
            )
        self.study.person(str(given))
        return str(given)

    @cached_property
    def surveys(self) -> pd.DataFrame:
        """The surveys to predict."""
        people = sorted(person for fold in self.folds for person in fold.evaluated)
        return pd.concat(self.study.surveys_of(person)[: self.settings.max_surveys] for person in people)

    def condition(self, name: str | None = None) -> Condition:
        """A condition by name, or the `condition` parameter's, with the switches that the parameters set."""
        condition = load_condition(name or self.settings.condition, **self.settings.model_dump(include=set(SWITCHES)))
        Access(streams=condition.streams).visible_streams(self.study.config)  # Raises for an unknown stream.
        return condition

    def run(self, condition: str | None = None, *, progress: bool = True) -> Run:
        """Predict every survey that has no record yet. This is the only call that reaches a language model."""
        chosen = self.condition(condition)
        run = self._run_of(chosen)
        with run.opened(self._manifest(chosen)):
            try:
                Replay(self.study, chosen, self.settings, run, progress).catch_up(self.folds)
            finally:
                run.save_predictions(predictions_table(chosen.name, self._records_in_scope(run), self.study))
        return Run(run.folder)

    def predictions(self, conditions: Iterable[str] = CONDITIONS, *, progress: bool = True) -> pd.DataFrame:
        """The conditions' predictions for these surveys, as far as they exist. Missing offline ones are computed."""
        conditions = list(conditions)
        if self.settings.run_name and len(conditions) > 1:
            raise PulseError(
                "run_name names one run, and several are needed here. Leave it out; use output_dir instead."
            )
        tables, manifests = [predictions_table("", [], self.study)], {}
        for condition in map(self.condition, conditions):
            run = self._run_of(condition)
            if self.settings.model == OFFLINE and not self._is_finished(run):
                self.run(condition.name, progress=progress)
            if run.has_records():
                run.check(self._manifest(condition), ignoring=MAY_DIFFER_WHEN_READ)
                manifests[run.folder.name] = run.manifest
                tables.append(predictions_table(condition.name, run.records(), self.study))
        _check_alike(manifests)
        return pd.concat(tables).merge(self.surveys[["participant_id", "time"]])

    def records(self, condition: str | None = None) -> list[Record]:
        """A condition's records of these surveys, as far as they exist, by person and then in order."""
        chosen = self.condition(condition)
        run = self._run_of(chosen)
        if run.has_records():
            run.check(self._manifest(chosen), ignoring=MAY_DIFFER_WHEN_READ)
        wanted = self.surveys.groupby("participant_id").size()
        return [record for person, n in wanted.items() for record in islice(run.records(person), n)]

    def save_baselines(self, predictions: pd.DataFrame) -> None:
        """Keep the baselines' predictions table, for `baselines` to find."""
        write_baselines(self.output_dir / "baselines", predictions, made_from(self.study, self.split))

    def baselines(self) -> pd.DataFrame:
        """The baselines' predictions for these surveys. Empty unless they were made for them all, under this split."""
        stored = read_baselines(self.output_dir / "baselines", made_from(self.study, self.split))
        labels = self.study.labels.loc[self.surveys.index].dropna(subset=list(self.study.config.targets), how="all")
        wanted = labels[["participant_id", "time"]]
        if stored is None or len(stored[wanted.columns].drop_duplicates().merge(wanted)) < len(wanted):
            return predictions_table("", [], self.study)
        return stored.merge(wanted)

    def _records_in_scope(self, run: Run) -> Iterable[Record]:
        """A peer who was once run by name keeps their records, but is no part of the split's own results."""
        evaluated = {person for fold in self.split for person in fold.evaluated}
        return (record for record in run.records() if self.settings.participants or record.participant_id in evaluated)

    def _is_finished(self, run: RunWriter) -> bool:
        return all(run.n_records(person) >= n for person, n in self.surveys["participant_id"].value_counts().items())

    def _run_of(self, condition: Condition) -> RunWriter:
        name = self.settings.run_name or _folder_name(f"{condition.name}-{self.settings.model}")
        return RunWriter(self.output_dir / "runs" / name)

    def _manifest(self, condition: Condition) -> Manifest:
        return describe_run(self.study, self.split, condition, self.settings)


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+|^\.", "_", text)


def _check_alike(manifests: dict[str, Manifest]) -> None:
    """Conditions can be compared only if nothing else differs between their runs."""
    for (first, one), (second, other) in pairwise(manifests.items()):
        if differences := one.differences(other, ignoring=("condition", *SWITCHES)):
            raise PulseError(
                f"The runs {first} and {second} cannot be compared. From the one to the other, "
                f"{'; '.join(differences)}. Move one away, and run it again."
            )
