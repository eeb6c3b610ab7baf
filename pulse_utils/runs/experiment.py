"""A study, a split and a model: what every notebook starts from."""

from collections.abc import Iterable

import pandas as pd

from pulse_utils.agent import CONDITIONS, load_condition
from pulse_utils.agent.conditions import choose_controls, control_files
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError
from pulse_utils.runs.arm import Arm
from pulse_utils.runs.dry_run import dry_run_files, write_dry_run
from pulse_utils.runs.folder.baselines import read_baselines, write_baselines
from pulse_utils.runs.folder.manifest import check_alike, made_from
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.folder.run import Run
from pulse_utils.runs.folder.table import predictions_table
from pulse_utils.runs.folder.writer import RunWriter
from pulse_utils.runs.folder.written import note_written
from pulse_utils.runs.parameters.design import Design
from pulse_utils.runs.parameters.unused import DECIDING, check_file_is_obeyed, parameters_in_file
from pulse_utils.study.study import SURVEY


class Experiment(Design):
    """Takes the notebook parameters by name. `study` may also be a `Study` that is already loaded."""

    @property
    def conditions(self) -> list[str]:
        """The paper's five. Without diaries, those that read one would repeat the others, so they must be named."""
        if (self.study.surveys["diary"] != "").any():
            return list(CONDITIONS)
        return [
            name
            for name in CONDITIONS
            if not load_condition(name).diary or RunWriter(self.run_folder(name)).has_records()
        ]

    @property
    def controls(self) -> list[str]:
        """Those that the `controls` parameter asks for, and any other that has been run with this model."""
        begun = {name for name in control_files() if RunWriter(self.run_folder(name)).has_records()}
        return sorted({*choose_controls(self.settings.controls), *begun})

    def run(self, condition: str | None = None, *, progress: bool = True) -> Run:
        """Predict every survey that has no record yet. This is the only call that reaches a language model."""
        return self._arm(condition).catch_up(progress)

    def dry_run(self, condition: str | None = None) -> pd.DataFrame:
        """Write what a few surveys would send into `OUTPUT_DIR/dry_run`, and estimate the tokens and cost."""
        arm = self._arm(condition)
        check_file_is_obeyed(arm.condition.name, arm.design.settings)
        arm.retry()
        folder = self.output_dir / "dry_run" / arm.run.folder.name
        estimate = write_dry_run(folder, self.shown, arm.condition, arm.design.settings, self.folds, arm.moments)
        note_written(self.output_dir, dry_run_files(folder), self.study.digest)
        return estimate

    def predictions(self, conditions: Iterable[str] | None = None, *, progress: bool = True) -> pd.DataFrame:
        """The conditions' predictions for these surveys, as far as they exist. Missing offline ones are computed."""
        conditions = self.conditions if conditions is None else list(conditions)
        if self.settings.run_name and len(conditions) > 1:
            raise PulseError(
                "run_name names one run, and several are needed here. Leave it out; use output_dir instead."
            )
        tables, manifests = [predictions_table("", [], self.study.labels)], {}
        for arm in map(self._arm, conditions):
            if self.settings.model == OFFLINE and not arm.is_finished():
                arm.catch_up(progress)
            if arm.run.has_records():
                tables.append(arm.table(arm.records()))
                manifests[arm.run.folder.name] = arm.run.manifest
        check_alike(manifests, {name for one in conditions for name in parameters_in_file(one) if name in DECIDING})
        return pd.concat(tables, ignore_index=True)

    def records(self, condition: str | None = None) -> list[Record]:
        """A condition's records of these surveys, as far as they exist, by person and then in order."""
        return list(self._arm(condition).records())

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

    def _arm(self, condition: str | None) -> Arm:
        return Arm(self, self.condition(condition))
