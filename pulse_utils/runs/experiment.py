"""A study, a split and a model: what every notebook starts from."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import asdict
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.agent import Record
from pulse_utils.agent.conditions import SWITCHES, choose_controls, control_files
from pulse_utils.errors import PulseError, suggest
from pulse_utils.files import keep_out_of_git
from pulse_utils.runs.arm import Arm, Progress
from pulse_utils.runs.batch import Batch
from pulse_utils.runs.dry_run import check_before_running, write_dry_run
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.inputs import Inputs, folder_name
from pulse_utils.runs.manifest import OWN, Manifest, Sources, digest_of
from pulse_utils.runs.predictions import predictions_table, read_baselines, write_baselines
from pulse_utils.runs.settings import DECIDING, check_file_is_obeyed, parameters_in_file
from pulse_utils.study import Fold, Study, split_participants
from pulse_utils.study.labels import running_chance
from pulse_utils.study.splits import eligible_participants, restrict
from pulse_utils.study.study import SURVEY

SMALLEST_SHARED_GROUP = 5


class Experiment(Inputs):
    """Takes the notebook parameters by name. `study` may also be a `Study` that is already loaded."""

    only_reads = False  # Its parameters came from a folder, so it may call no language model and run no user's code.

    def __init__(self, study: str | Path | Study = "demo", **parameters: Any) -> None:
        super().__init__(study, **parameters)
        is_the_demo = not isinstance(study, Study) and self.settings.study == "demo"
        self.split = self._split(is_the_demo)
        if not self.settings.peer_study:  # Whoever passes the settings on then gets the same split.
            size = {"folds": len(self.split)} if len(self.split) > 1 else {"n_evaluated": len(self.split[0].evaluated)}
            self.settings = self.settings.model_copy(update=size)
        settings = self.settings
        named = [self._participant(given, "participants") for given in settings.participants or ()]
        self.folds = restrict(self.split, list(dict.fromkeys(named))) if named else self.split
        self.smallest_group = SMALLEST_SHARED_GROUP if settings.shareable else 1
        if settings.shareable:
            self._check_shareable()
        self._check_analyses()

    def run(self, condition: str | None = None, *, progress: bool = True) -> Run:
        """Predict every survey that has no record yet. No other method reaches a language model."""
        if self.settings.dry_run:
            raise PulseError("dry_run is set, so nothing is run. Call dry_run(), or leave the parameter out.")
        if self.only_reads and not self.backend.runs_unasked:
            raise PulseError(f"model: {self.backend.name} was only read from parameters.yaml. To run it, name it.")
        arm = self._arm(condition)
        keep_out_of_git(self.output_dir)
        with arm.run.locked():
            has_work = arm.plan_retry() or not arm.is_finished()
            if has_work:
                self.refuse_doubtful_times()
            follows = has_work and arm.condition.follows_the_agent
            followed = self._agent_for(arm.condition, progress) if follows else None
            arm.begin(has_work)
            try:
                if has_work:
                    check_before_running(arm)
                    groups = arm.groups(followed)
                    batch = Batch(
                        arm.experiment, arm.condition, arm.run, groups, progress, before_keeping_a_reply=arm.set_aside
                    )
                    with Progress(arm, batch) as so_far:
                        batch.predict_all(arm.keep, so_far.count)
            finally:
                arm.write_table()
        return Run(arm.run.folder)

    def dry_run(self, condition: str | None = None) -> pd.DataFrame:
        """Write what a few surveys would send into `OUTPUT_DIR/dry_run`, and estimate the tokens and cost."""
        arm = self._arm(condition)
        check_file_is_obeyed(arm.condition.name, arm.settings)
        self.refuse_doubtful_times()
        keep_out_of_git(self.output_dir)
        arm.plan_retry()
        return write_dry_run(arm)

    def predictions(self, conditions: Iterable[str] | None = None, *, progress: bool = True) -> pd.DataFrame:
        """The conditions' predictions for these surveys, as far as they exist. Missing offline ones are computed."""
        conditions = self.conditions if conditions is None else list(conditions)
        if self.settings.run_name and len(conditions) > 1:
            raise PulseError(
                "run_name names one run, and several are needed here. Leave it out; use output_dir instead."
            )
        tables, manifests = [predictions_table("", [], self.study.labels)], {}
        for arm in map(self._arm, conditions):
            if self.backend.runs_unasked and (not arm.is_finished() or arm.has_new_data()):
                self.run(arm.condition.name, progress=progress)
            if arm.run.has_records():
                tables.append(arm.table(arm.records()))
                manifests[arm.run.folder.name] = arm.run.manifest

        # Conditions can be compared only if nothing differs between their runs but what their files set.
        theirs = {name for one in conditions for name in parameters_in_file(one) if name in DECIDING}
        for (first, one), (second, other) in pairwise(manifests.items()):
            unshared = {name for name in one.hashes.keys() ^ other.hashes.keys() if name.startswith(OWN)}
            unshared -= {name for name in unshared if name.endswith(".jinja") and self.backend.is_remote}
            differences = one.differences(other, ignoring={"condition", *SWITCHES, *theirs, *unshared})
            if differences:
                raise PulseError(
                    f"The runs {first} and {second} cannot be compared. From the one to the other, "
                    f"{'; '.join(differences)}. Move one away, and run it again."
                )
        return pd.concat(tables, ignore_index=True)

    def records(self, condition: str | None = None) -> list[Record]:
        """A condition's records of these surveys, as far as they exist, by person and then in order."""
        return list(self._arm(condition).records())

    def runs(self) -> list[Run]:
        """Every run in `output_dir` that has predictions for this data and split, whatever its model and name."""
        runs = [Run(path.parent) for path in sorted(self.output_dir.glob("runs/*/predictions.csv"))]
        runs = [run for run in runs if self._has_this_data(run.manifest)]
        for run in runs:
            run.warn_if_mixed(names_hosts=not self.settings.shareable)
        return runs

    def save_baselines(self, predictions: pd.DataFrame) -> None:
        """Keep the baselines' predictions table, for `baselines` to find."""
        keep_out_of_git(self.output_dir)
        write_baselines(self.output_dir / "baselines", self.with_chance(predictions), self.made_from)

    def baselines(self) -> pd.DataFrame:
        """The baselines' predictions for these surveys. Empty unless they were made for them all, under this split."""
        stored = read_baselines(self.output_dir / "baselines", self.made_from)
        labels = self.study.labels.loc[self.surveys.index].dropna(subset=list(self.study.config.targets), how="all")
        if stored is None or len(stored[SURVEY].drop_duplicates().merge(labels[SURVEY])) < len(labels):
            return predictions_table("", [], self.study.labels)
        return self.with_chance(stored.merge(labels[SURVEY]))

    def with_chance(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Under `running_mean`, with the column `chance` that scoring then needs. A target may be `opportunity`."""
        config, chances = self.study.config, self.study.surveys[SURVEY].copy()
        if config.state_rule != "running_mean" or "truth" not in predictions:
            return predictions
        parts = {"opportunity": self.opportunity} | {target: (target,) for target in config.targets}
        for target in parts.keys() & set(predictions["target"]):
            if any(config.variables[config.targets[part]].is_personal for part in parts[target]):
                chances[target] = running_chance(self.study.surveys, config, parts[target])
        chances = chances.melt(SURVEY, var_name="target", value_name="_chance").astype({"target": "str"})
        chance = predictions[[*SURVEY, "target"]].merge(chances, how="left")["_chance"].set_axis(predictions.index)
        return predictions.assign(chance=chance.astype(float).where(chance.notna(), predictions.get("chance")))

    @property
    def conditions(self) -> list[str]:
        """The paper's five. Without diaries, those that read one would repeat the others, so they must be named."""
        has_diaries = (self.study.moments["diary"] != "").any()
        return [name for name in CONDITIONS if has_diaries or not load_condition(name).diary or self._is_begun(name)]

    @property
    def controls(self) -> list[str]:
        """Those that the `controls` parameter asks for, and any other that has been run with this model."""
        return sorted({*choose_controls(self.settings.controls), *filter(self._is_begun, control_files())})

    @cached_property
    def surveys(self) -> pd.DataFrame:
        """The surveys to predict."""
        people = sorted(person for fold in self.folds for person in fold.evaluated)
        rows = pd.concat(self.study.surveys_of(person)[: self.settings.max_surveys] for person in people)
        return self.study.moments.loc[rows.index]

    def run_folder(self, condition: str, run_name: str | None = None) -> Path:
        repeat = f"-repeat_{self.settings.repeat}" if self.settings.repeat > 1 else ""
        return self.output_dir / "runs" / (run_name or folder_name(f"{condition}-{self.backend.short_name}{repeat}"))

    @cached_property
    def made_from(self) -> dict[str, str]:
        """Hashes of the whole study, and of the split. Borrowed peers count as part of the split."""
        borrowed = [self.sources.peers] if self.settings.peer_study else []
        return {"data": self.study.digest, "split": digest_of([*map(asdict, self.split), *borrowed])}

    @cached_property
    def sources(self) -> Sources:
        return Sources(
            study_yaml=self.study.digest_of([]),
            peers=digest_of([self.peers_digest(fold.training) for fold in self.split]),
            evaluated=self.study.digest_of([person for fold in self.split for person in fold.evaluated]),
        )

    def _has_this_data(self, manifest: Manifest) -> bool:
        return manifest.sources == self.sources or self.made_from.items() <= manifest.hashes.items()

    def _split(self, is_the_demo: bool) -> list[Fold]:
        settings, people = self.settings, eligible_participants(self.study, self.settings.min_surveys)
        if not settings.peer_study:
            size = settings.model_dump(include={"n_evaluated", "folds"}, exclude_none=True) or self._size_so_far()
            if is_the_demo and not size:  # It is meant to be quick.
                size = {"n_evaluated": max(1, len(people) // 4)}
            return split_participants(self.study, min_surveys=settings.min_surveys, seed=settings.seed, **size)
        if not people:
            raise PulseError(
                f"{self.study.config.name}: nobody has min_surveys={settings.min_surveys} surveys yet. "
                "Lower min_surveys."
            )
        return [Fold(tuple(people), self.possible_peers)]

    def _size_so_far(self) -> dict[str, Any]:
        """The `folds` or `n_evaluated` of this study's runs in `output_dir`. This very run's, or this model's, lead."""
        own = self.run_folder(self.settings.condition, self.settings.run_name)
        runs = [*own.parent.glob(f"*-{folder_name(self.backend.short_name)}"), *sorted(own.parent.glob("*"))]
        for run in filter(RunWriter.has_records, map(RunWriter, [own, *runs])):
            with suppress(PulseError):  # Whoever reads that run is told of its damaged manifest.
                size = {name: run.manifest.settings.get(name) for name in ("n_evaluated", "folds")}
                if run.manifest.study == self.study.config.name and any(size.values()) and not run.manifest.log:
                    return size
        return {}

    def _is_begun(self, condition: str) -> bool:
        return RunWriter(self.run_folder(condition)).has_records()

    def _arm(self, condition: str | None) -> Arm:
        return Arm(self, self.condition(condition))

    def _agent_for(self, control: Condition, progress: bool) -> Run:
        """The run that a control takes its number of votes, or its memory, from."""
        name, agents = control.twin(agentic=True), copy(self)
        own = {"run_name": None, "retry_failed": False} | dict.fromkeys(SWITCHES) | control.shared_switches
        agents.settings = self.settings.model_copy(update=own)
        if self.backend.runs_unasked:
            return agents.run(name, progress=progress)
        arm = agents._arm(name)
        if not arm.is_finished():
            raise PulseError(f"{control.name} follows {name}, which has not done these surveys. Run it first.")
        arm.check()
        return arm.run

    def _participant(self, given: int | str, parameter: str) -> str:
        if isinstance(given, int) and self.study.participants["participant_id"].str.fullmatch(r"0\d+").any():
            raise PulseError(
                f"{parameter}: {given} was read as a number, and ids here have leading zeros. "
                "Put ids in quotes in YAML, or pass them to papermill with -r."
            )
        self.study.person(str(given))
        return str(given)

    def _check_shareable(self) -> None:
        for name in ("participants", "case_participant"):
            if getattr(self.settings, name) is not None:
                raise PulseError(f"shareable is set, and {name} would put ids in the notebooks. Leave one of them out.")
        if isinstance(self.settings.mask_terms, tuple):
            raise PulseError(
                "shareable is set, and a list of mask_terms would show in the notebooks. Put them in a file."
            )
        n = sum(len(fold.evaluated) for fold in self.folds)
        if n < SMALLEST_SHARED_GROUP:
            raise PulseError(
                f"shareable needs at least {SMALLEST_SHARED_GROUP} evaluated people, and there are {n}. "
                "Raise n_evaluated, or use folds."
            )

    def _check_analyses(self) -> None:
        """So that a mistake in a late notebook's parameter shows before the first one runs."""
        choose_controls(self.settings.controls)
        columns = [*self.study.config.groups, *self.study.config.profile]
        if self.settings.group_by not in (None, *columns):
            raise PulseError(
                f"group_by: {self.settings.group_by} is not in the study's profile or groups. "
                f"{suggest(self.settings.group_by, columns)}"
            )
        given, number = self.settings.case_participant, self.settings.case_survey
        if given is None and number is not None:
            raise PulseError("case_survey counts one person's surveys. Name them in case_participant.")
        if given is not None:
            person = self._participant(given, "case_participant")
            restrict(self.split, [person], "case_participant")  # Raises for someone who cannot be predicted.
            n = len(self.study.surveys_of(person))
            if (number or 1) > n:
                raise PulseError(f"case_survey is {number}, but {person} has {n} surveys. Choose 1 to {n}.")
