"""A study, a split and a model: what every notebook starts from."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.agent import Record
from pulse_utils.agent.conditions import SWITCHES, choose_controls, control_files
from pulse_utils.errors import PulseError, suggest
from pulse_utils.models.backend import OFFLINE
from pulse_utils.runs.arm import Arm
from pulse_utils.runs.dry_run import check_before_running, write_dry_run
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.manifest import OWN
from pulse_utils.runs.output import OutputFolder, left_open
from pulse_utils.runs.predictions import predictions_table, read_baselines, with_chance, write_baselines
from pulse_utils.runs.sample import Sample
from pulse_utils.runs.settings import Parameters, parameters_in_file, parse_settings
from pulse_utils.runs.setup import Setup
from pulse_utils.study import Study
from pulse_utils.study.splits import restrict
from pulse_utils.study.study import SURVEY
from pulse_utils.tools import Access

SMALLEST_SHARED_GROUP = 5
Choice = str | Condition  # a condition with a file, by its name, or one that a notebook has made


class Experiment(Setup):
    """Takes the notebook `parameters` by name. `study` may also be a `Study` that is already loaded.

    The parameters of the data and the split that are not given are those of `output_dir`.
    """

    has_a_split = True
    only_reads = False  # Its model was read from a folder, so it may call no language model and run no user's code.

    def __init__(self, study: str | Path | Study | None = None, **parameters: Any) -> None:
        given: Parameters = parameters if study is None else parameters | {"study": study}
        named = parameters_in_file(given.get("condition")) | given
        output_dir = named.get("output_dir")
        super().__init__(**(_left_open(OutputFolder(output_dir), named) if output_dir else {}) | given)
        if not output_dir and self.folder.is_for(self.studies.stored):
            # The data has chosen this folder, so that has only the split left to say.
            kept = _left_open(self.folder, named)
            split = {name: kept[name] for name in ("seed", "min_surveys", "n_evaluated", "folds") if name in kept}
            self.settings = parse_settings(self.settings.model_dump(exclude_unset=True) | split)
        self.given = given

        self.sample = Sample(
            self.studies, self.settings, self.settings.study == "demo" and not isinstance(study, Study)
        )
        self.split, self.folds, self.surveys = self.sample.split, self.sample.folds, self.sample.surveys
        self.settings = self.settings.model_copy(update=self.sample.size)  # Whoever passes them on gets this split.
        self.smallest_group = SMALLEST_SHARED_GROUP if self.settings.shareable else 1
        if self.settings.shareable:
            self._check_shareable()
        self._check_analyses()

    def run(self, condition: Choice | None = None, *, progress: bool = True) -> Run:
        """Predict every survey that has no record yet. No other method reaches a language model.

        `condition` is by default the parameter's. With `progress`, a bar shows the surveys and the spending.
        """
        arm = self.arm(condition)
        if arm.settings.dry_run:
            raise PulseError("dry_run is set, so nothing is run. Call dry_run(), or leave the parameter out.")
        if self.only_reads and arm.settings.model != OFFLINE:
            raise PulseError(f"model: {self.backend.name} was only read from parameters.yaml. To run it, name it.")
        if arm.settings.retry_failed or not arm.is_finished():
            arm.setup.studies.refuse_doubtful_times()
        arm.setup.claim()
        with arm.run.locked():
            has_work = arm.begin()
            try:
                if has_work:
                    check_before_running(arm)
                    follows = arm.condition.follows_the_agent
                    arm.predict(self._agent_for(arm.condition, progress) if follows else None, progress)
            finally:
                arm.write_table()
        return Run(arm.run.folder)

    def dry_run(self, condition: Choice | None = None) -> pd.DataFrame:
        """Write what a few of a `condition`'s surveys would send into `OUTPUT_DIR/dry_run`, and estimate the cost."""
        self.studies.refuse_doubtful_times()
        arm = self.arm(condition)
        arm.plan_retry()
        return write_dry_run(arm)

    def predictions(self, conditions: Iterable[Choice] | None = None, *, progress: bool = True) -> pd.DataFrame:
        """The predictions of the `conditions` for these surveys, as far as they exist. By default it is the five.

        Those that the offline model lacks are computed, with a `progress` bar.
        """
        conditions = self.conditions if conditions is None else list(conditions)
        if self.settings.run_name and len(conditions) > 1:
            raise PulseError("run_name names one run, and several are needed here. Leave it out; use output_dir.")
        tables, runs = [predictions_table("", [], self.study.labels)], []
        for condition in conditions:
            arm = self.arm(condition)
            if arm.settings.model == OFFLINE and (not arm.is_finished() or arm.has_new_data()):
                self.run(condition, progress=progress)
            if arm.run.has_records():
                tables.append(arm.table(arm.records()))
                runs.append(arm.run)

        # Conditions can be compared only if nothing differs between their runs but what their files set.
        in_files = {name for run in runs for name in parameters_in_file(run.manifest.condition.name)} - {"model"}
        for first, second in pairwise(runs):
            one, other = first.manifest, second.manifest
            unshared = {name for name in one.hashes.keys() ^ other.hashes.keys() if name.startswith(OWN)}
            unshared -= {name for name in unshared if name.endswith(".jinja") and self.backend.is_remote}
            if changes := one.changes(other, ignoring={"condition", *SWITCHES, *in_files, *unshared}):
                raise PulseError(
                    f"The runs {first.folder.name} and {second.folder.name} cannot be compared. From the one to the "
                    f"other, {'; '.join(changes.values())}. Move one away, and run it again."
                )
        return pd.concat(tables, ignore_index=True)

    def records(self, condition: Choice | None = None) -> list[Record]:
        """A `condition`'s records of these surveys, as far as they exist, by person and then in order."""
        return list(self.arm(condition).records())

    def runs(self) -> list[Run]:
        """Every run in `output_dir` that has predictions for this data and split, whatever its model and name."""
        runs = [Run(path.parent) for path in sorted(self.output_dir.glob("runs/*/predictions.csv"))]
        runs = [run for run in runs if run.manifest.has_data(self.sample.sources, self.sample.hashes)]
        for run in runs:
            run.warn_if_mixed(names_hosts=not self.settings.shareable)
        return runs

    def save_baselines(self, predictions: pd.DataFrame, access: Access | None = None) -> None:
        """Keep the baselines' `predictions` table, for `baselines` to find under the `access` that they had."""
        self.claim()
        made_from = self.sample.hashes | (access or Access()).timing
        write_baselines(self.output_dir / "baselines", self.with_chance(predictions), made_from)

    def baselines(self) -> pd.DataFrame:
        """The baselines' predictions. Empty unless they are of all these surveys, with this split and `access`."""
        stored = read_baselines(self.output_dir / "baselines", self.sample.hashes | self.access.timing)
        labels = self.study.labels.loc[self.surveys.index].dropna(subset=list(self.study.config.targets), how="all")
        if stored is None or len(stored[SURVEY].drop_duplicates().merge(labels[SURVEY])) < len(labels):
            return predictions_table("", [], self.study.labels)
        return self.with_chance(stored.merge(labels[SURVEY]))

    def with_chance(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """The `predictions`, with the column `chance` that scoring needs under `running_mean`."""
        return with_chance(predictions, self.study, self.opportunity)

    @property
    def conditions(self) -> list[str]:
        """The paper's five. Without diaries, those that read one would repeat the others, so they must be named."""
        has_diaries = (self.study.moments["diary"] != "").any()
        return [name for name in CONDITIONS if has_diaries or not load_condition(name).diary or self._is_begun(name)]

    @property
    def fullest_agent(self) -> str:
        """The condition that has all that this study offers."""
        return "auto_multi" if "auto_multi" in self.conditions else "auto_sense"

    def why_not(self, control: str) -> str:
        """Why a `control` does not apply to this study, model and parameters. Empty if it does."""
        try:
            condition = self.condition(control)
        except PulseError:
            return "it sets a switch that the parameters set otherwise"
        if self.settings.model == OFFLINE and (
            condition.votes != 1 or condition.memory != self.condition("auto_multi").memory
        ):
            return "it does not apply to the offline model"
        return "this study has no sensing to take away" if control == "no_sensing" and not self.study.sensing else ""

    @property
    def controls(self) -> list[str]:
        """Those that the `controls` parameter asks for, and any other that has been run with this model."""
        return sorted({*choose_controls(self.settings.controls), *filter(self._is_begun, control_files())})

    def arm(self, condition: Choice | None = None) -> Arm:
        """One `condition` of this experiment."""
        switches = (
            dict(condition) if isinstance(condition, Condition) else {"name": condition or self.settings.condition}
        )
        own = self.under(switches["name"])
        return Arm(own, own.sample, own.condition(**switches), reads_own_files=not self.only_reads)

    def _is_begun(self, condition: str) -> bool:
        return RunWriter(self.run_folder(condition)).has_records()

    def _agent_for(self, control: Condition, progress: bool) -> Run:
        """The run that a control takes its number of votes, or its memory, from."""
        name = control.twin(agentic=True)
        its_own = dict.fromkeys(["run_name", "retry_failed", *SWITCHES])
        agents = Experiment(**self.given | its_own | control.shared_switches | {"condition": name})
        if agents.settings.model == OFFLINE:
            return agents.run(progress=progress)
        arm = agents.arm()
        if not arm.is_finished():
            raise PulseError(f"{control.name} follows {name}, which has not done these surveys. Run it first.")
        arm.check()
        return arm.run

    def _check_shareable(self) -> None:
        if name := " and ".join(self.settings.pick("participants", "case_participant")):
            raise PulseError(f"shareable is set, and {name} would put ids in the notebooks. Leave one of them out.")
        if isinstance(self.settings.mask_terms, tuple):
            raise PulseError(
                "shareable is set, and a list of mask_terms would show in the notebooks. Put them in a file."
            )
        if (n := len(self.sample.evaluated)) < SMALLEST_SHARED_GROUP:
            raise PulseError(
                f"shareable needs at least {SMALLEST_SHARED_GROUP} evaluated people, and there are {n}. "
                "Raise n_evaluated, or use folds."
            )

    def _check_analyses(self) -> None:
        """So that a mistake in a late notebook's parameter shows before the first one runs."""
        settings, columns = self.settings, [*self.study.config.groups, *self.study.config.profile]
        choose_controls(settings.controls)
        if settings.group_by not in (None, *columns):
            raise PulseError(
                f"group_by: {settings.group_by} is not in the study's profile or groups. "
                f"{suggest(settings.group_by, columns)}"
            )
        if settings.case_participant is not None:
            person = self.sample.participant(settings.case_participant, "case_participant")
            restrict(self.split, [person], "case_participant")  # Raises for someone who cannot be predicted.
            if (settings.case_survey or 1) > (n := len(self.study.surveys_of(person))):
                raise PulseError(
                    f"case_survey is {settings.case_survey}, but {person} has {n} surveys. Choose 1 to {n}."
                )
        elif settings.case_survey:
            raise PulseError("case_survey counts one person's surveys. Name them in case_participant.")


def _left_open(folder: OutputFolder, named: Parameters) -> Parameters:
    """The folder's parameters, as far as those that are `named` leave them open. None asks for the default."""
    return {} if "study" in named and folder.is_empty() else left_open(folder.parameters(), named)
