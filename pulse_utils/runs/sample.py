"""Who is predicted, at which surveys, and with whom as their peers."""

from dataclasses import asdict
from functools import cached_property

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.files import digest_of
from pulse_utils.runs.manifest import Sources
from pulse_utils.runs.settings import Parameters, Settings
from pulse_utils.runs.studies import Studies
from pulse_utils.study import Fold, split_participants
from pulse_utils.study.splits import eligible_participants, restrict


class Sample:
    """The `split` that the `settings` give these `studies`, and its `folds` with only the named `participants`."""

    def __init__(self, studies: Studies, settings: Settings, is_the_demo: bool) -> None:
        self._studies, self._settings, study = studies, settings, studies.own
        people, size = eligible_participants(study, settings.min_surveys), settings.pick("n_evaluated", "folds")
        if not settings.peer_study:
            if is_the_demo and not size:  # It is meant to be quick.
                size = {"n_evaluated": max(1, len(people) // 4)}
            self.split = split_participants(study, **settings.pick("min_surveys", "seed"), **size)
        elif people:
            self.split = [Fold(tuple(people), studies.possible_peers(settings.min_surveys))]
        else:
            raise PulseError(
                f"{study.config.name}: nobody has min_surveys={settings.min_surveys} surveys yet. Lower min_surveys."
            )
        self.evaluated = [person for fold in self.split for person in fold.evaluated]
        named = [self.participant(given, "participants") for given in settings.participants or ()]
        self.folds = restrict(self.split, list(dict.fromkeys(named))) if named else self.split

    @property
    def size(self) -> Parameters:
        """The parameter that gives this split again, whatever the default."""
        if self._settings.peer_study:
            return {}
        return {"folds": len(self.split)} if len(self.split) > 1 else {"n_evaluated": len(self.evaluated)}

    @cached_property
    def surveys(self) -> pd.DataFrame:
        """The surveys to predict."""
        study, people = self._studies.own, sorted(person for fold in self.folds for person in fold.evaluated)
        rows = pd.concat(study.surveys_of(person)[: self._settings.max_surveys] for person in people)
        return study.moments.loc[rows.index]

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Of the whole study, and of the split. Borrowed peers count as part of the split."""
        borrowed = [self.sources.peers] if self._settings.peer_study else []
        return {"data": self._studies.own.digest, "split": digest_of([*map(asdict, self.split), *borrowed])}

    @cached_property
    def sources(self) -> Sources:
        """Hashes of the study's parts, which tell one that has grown from one that has changed."""
        return Sources(
            study_yaml=self._studies.own.digest_of([]),
            peers=digest_of([self._studies.peers_digest(fold.training) for fold in self.split]),
            evaluated=self._studies.own.digest_of(self.evaluated),
        )

    def participant(self, given: int | str, parameter: str) -> str:
        """The id that was `given` in a `parameter`, once it is known to be someone's."""
        study = self._studies.own
        if isinstance(given, int) and study.participants["participant_id"].str.fullmatch(r"0\d+").any():
            raise PulseError(
                f"{parameter}: {given} was read as a number, and ids here have leading zeros. "
                "Put ids in quotes in YAML, or pass them to papermill with -r."
            )
        study.person(str(given))
        return str(given)
