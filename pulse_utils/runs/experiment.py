"""A study, a split and a model: what every notebook starts from."""

import sys
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.conditions import SWITCHES, choose_controls, control_files
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError
from pulse_utils.runs import parameters as meaning
from pulse_utils.runs.baselines import read_baselines, write_baselines
from pulse_utils.runs.dry_run import write_dry_run
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.manifest import Manifest, check_alike, describe_run, made_from
from pulse_utils.runs.records import Record, predictions_table
from pulse_utils.runs.replay import Replay
from pulse_utils.runs.retry import Retry, plan_retry
from pulse_utils.runs.settings import PRIVACY_SETTINGS, REQUEST_SETTINGS
from pulse_utils.study import Study, split_participants
from pulse_utils.study.splits import restrict
from pulse_utils.tools import Access

OF_THE_RELEASE = ("prompts", "method")
# A run that is only being read may come from an earlier release, or have been made under other limits.
MAY_DIFFER_WHEN_READ = (*OF_THE_RELEASE, "max_turns", *REQUEST_SETTINGS, *PRIVACY_SETTINGS)
SURVEY = ["participant_id", "time"]


class Experiment:
    """Takes the notebook parameters by name. `study` may also be a `Study` that is already loaded."""

    def __init__(self, study: str | Path | Study = "demo", **parameters: Any) -> None:
        self.study, self.settings, self.output_dir = meaning.open_study(study, parameters)
        settings = self.settings
        self.split = split_participants(
            self.study, **settings.model_dump(include={"min_surveys", "n_evaluated", "folds", "seed"})
        )
        named = [meaning.participant_id(self.study, given, "participants") for given in settings.participants or ()]
        self.folds = restrict(self.split, list(dict.fromkeys(named))) if named else self.split
        self.smallest_group = meaning.SMALLEST_SHARED_GROUP if settings.shareable else 1
        self.opportunity = meaning.opportunity_targets(self.study, settings)
        self.workers = settings.spread
        self._mask = settings.masker()
        self._wanted_controls = choose_controls(settings.controls)
        if settings.shareable:
            meaning.check_shareable(settings, self.folds)
        meaning.check_analyses(self.study, settings, self.split)

    @cached_property
    def surveys(self) -> pd.DataFrame:
        """The surveys to predict."""
        people = sorted(person for fold in self.folds for person in fold.evaluated)
        return pd.concat(self.study.surveys_of(person)[: self.settings.max_surveys] for person in people)

    @property
    def controls(self) -> list[str]:
        """Those that the `controls` parameter asks for, and any other that has been run with this model."""
        begun = {name for name in control_files() if self._run_of(name, is_named=False).has_records()}
        return sorted({*self._wanted_controls, *begun})

    def condition(self, name: str | None = None) -> Condition:
        """A condition by name, or the `condition` parameter's, with the switches that the parameters set."""
        condition = load_condition(name or self.settings.condition, **self.settings.model_dump(include=set(SWITCHES)))
        Access(streams=condition.streams).visible_streams(self.study.config)  # Raises for an unknown stream.
        return condition

    def run(self, condition: str | None = None, *, progress: bool = True) -> Run:
        """Predict every survey that has no record yet. This is the only call that reaches a language model."""
        return self._catch_up(self.condition(condition), progress)

    def dry_run(self, condition: str | None = None) -> pd.DataFrame:
        """Write what a few surveys would send into `OUTPUT_DIR/dry_run`, and estimate the tokens and cost."""
        chosen = self.condition(condition)
        if self.settings.retry_failed:
            self._retry(chosen)
        folder = self.output_dir / "dry_run" / self._run_of(chosen.name).folder.name
        return write_dry_run(folder, self._shown, chosen, self.settings, self.folds, self._moments(chosen))

    def predictions(self, conditions: Iterable[str] = CONDITIONS, *, progress: bool = True) -> pd.DataFrame:
        """The conditions' predictions for these surveys, as far as they exist. Missing offline ones are computed."""
        conditions = list(conditions)
        if self.settings.run_name and len(conditions) > 1:
            raise PulseError(
                "run_name names one run, and several are needed here. Leave it out; use output_dir instead."
            )
        tables, manifests = [predictions_table("", [], self.study.labels)], {}
        for condition in map(self.condition, conditions):
            run = self._run_of(condition.name)
            if self.settings.model == OFFLINE and not self._is_finished(run, condition):
                self._catch_up(condition, progress)
            if run.has_records():
                run.check(self._manifest(condition), ignoring=MAY_DIFFER_WHEN_READ)
                manifests[run.folder.name] = run.manifest
                tables.append(self._table(condition, run.records()).merge(self._moments(condition)[SURVEY]))
        check_alike(manifests)
        return pd.concat(tables, ignore_index=True)

    def records(self, condition: str | None = None) -> list[Record]:
        """A condition's records of these surveys, as far as they exist, by person and then in order."""
        chosen = self.condition(condition)
        run = self._run_of(chosen.name)
        if run.has_records():
            run.check(self._manifest(chosen), ignoring=MAY_DIFFER_WHEN_READ)
        wanted = self._moments(chosen).groupby("participant_id").size()
        return [record for person, n in wanted.items() for record in islice(run.records(person), n)]

    def runs(self) -> list[Run]:
        """Every run in `output_dir` that has predictions for this data and split, whatever its model and name."""
        runs = [Run(path.parent) for path in sorted(self.output_dir.glob("runs/*/predictions.csv"))]
        return [run for run in runs if made_from(self.study, self.split).items() <= run.manifest.hashes.items()]

    def save_baselines(self, predictions: pd.DataFrame) -> None:
        """Keep the baselines' predictions table, for `baselines` to find."""
        write_baselines(self.output_dir / "baselines", predictions, made_from(self.study, self.split))

    def baselines(self) -> pd.DataFrame:
        """The baselines' predictions for these surveys. Empty unless they were made for them all, under this split."""
        stored = read_baselines(self.output_dir / "baselines", made_from(self.study, self.split))
        labels = self.study.labels.loc[self.surveys.index].dropna(subset=list(self.study.config.targets), how="all")
        if stored is None or len(stored[SURVEY].drop_duplicates().merge(labels[SURVEY])) < len(labels):
            return predictions_table("", [], self.study.labels)
        return stored.merge(labels[SURVEY])

    @cached_property
    def _shown(self) -> Study:
        """The study as the model gets it."""
        return self._mask.study(self.study) if self._mask else self.study

    def _catch_up(self, condition: Condition, progress: bool, is_named: bool = True) -> Run:
        if self.settings.dry_run:
            raise PulseError("dry_run is set, so nothing is run. Call dry_run(), or leave the parameter out.")
        run, moments = self._run_of(condition.name, is_named), self._moments(condition)
        retry = self._retry(condition) if self.settings.retry_failed and is_named else None
        is_finished = self._is_finished(run, condition) and not (retry and retry.n_kept)
        followed = self._followed_by(condition, progress) if condition.follows_the_agent and not is_finished else None
        with run.opened(self._manifest(condition), ignoring=(*OF_THE_RELEASE, "mask") if is_finished else ()):
            try:
                for person, n_kept in retry.n_kept.items() if retry else ():
                    run.supersede(person, n_kept)
                if not is_finished:
                    Replay(self._shown, condition, self.settings, run, moments, followed, progress).catch_up(
                        self.folds, self.output_dir
                    )
            finally:
                # A peer who was once run by name keeps their records, but is no part of the split's own results.
                people = {person for fold in self.split for person in fold.evaluated}
                kept = (one for one in run.records() if self.settings.participants or one.participant_id in people)
                run.save_predictions(self._table(condition, kept))
        return Run(run.folder)

    def _retry(self, condition: Condition) -> Retry:
        n_surveys = self._moments(condition)["participant_id"].value_counts().items()
        retry = plan_retry(self._run_of(condition.name), n_surveys, condition, self.settings)
        print(retry.text, file=sys.stderr, flush=True)
        return retry

    def _followed_by(self, condition: Condition, progress: bool) -> Run:
        """The agent's run that a control takes its number of votes, or its memory, from."""
        agent = load_condition(condition.twin(agentic=True), **condition.shared_switches)
        run = self._run_of(agent.name, is_named=False)
        if self.settings.model == OFFLINE:
            return self._catch_up(agent, progress, is_named=False)
        if not self._is_finished(run, agent):
            raise PulseError(f"{condition.name} follows {agent.name}, which has not done these surveys. Run it first.")
        run.check(self._manifest(agent), ignoring=MAY_DIFFER_WHEN_READ)
        return run

    def _moments(self, condition: Condition) -> pd.DataFrame:
        """When a condition predicts. Skipped moments stop at the first survey that `max_surveys` leaves out."""
        if condition.moments == "answered":
            return self._shown.surveys.loc[self.surveys.index]
        skipped = self.study.skipped_labels[SURVEY].assign(diary="")
        until = self.study.surveys.drop(self.surveys.index).groupby("participant_id")["time"].min()
        is_late = skipped["time"] > until.reindex(skipped["participant_id"]).set_axis(skipped.index)
        return skipped[skipped["participant_id"].isin(self.surveys["participant_id"]) & ~is_late]

    def _table(self, condition: Condition, records: Iterable[Record]) -> pd.DataFrame:
        labels = self.study.labels if condition.moments == "answered" else self.study.skipped_labels
        return predictions_table(condition.name, records, labels)

    def _is_finished(self, run: RunWriter, condition: Condition) -> bool:
        wanted = self._moments(condition)["participant_id"].value_counts()
        return all(run.n_records(person) >= n for person, n in wanted.items())

    def _run_of(self, condition: str, is_named: bool = True) -> RunWriter:
        settings = self.settings
        name = f"{condition}-{settings.model}" + (f"-repeat_{settings.repeat}" if settings.repeat > 1 else "")
        return RunWriter(self.output_dir / "runs" / ((is_named and settings.run_name) or meaning.folder_name(name)))

    def _manifest(self, condition: Condition) -> Manifest:
        return describe_run(self.study, self.split, condition, self.settings)
