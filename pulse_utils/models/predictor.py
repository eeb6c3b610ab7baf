"""A user's own class as a model. It is handed `past` and the diary, and gives probabilities."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np

from pulse_utils.agent.answer import Answer
from pulse_utils.agent.conversation import Conversation, Step
from pulse_utils.errors import suggest
from pulse_utils.models.backend import Training
from pulse_utils.own_code import OwnCode, blaming
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools import Past


def fit_predictor(code: OwnCode, training: Training) -> "Predictor":
    """An instance of the class that `code` names, fitted to the `training` people if it has a `fit`."""
    kind = code.load()
    if not isinstance(kind, type) or not hasattr(kind, "predict"):
        raise code.mistake(f"{code.name} must be a class with a method `predict(self, past, diary)`.")
    with blaming(code.path, line=code.line):
        instance = kind()
        if hasattr(instance, "fit"):
            instance.fit(Cases(training))
    return Predictor(code, instance, training.peers.base_rates)


@dataclass(frozen=True)
class Cases:
    """Can be looped over again and again, and holds one person's events at a time. The truth has what was answered."""

    training: Training

    def __len__(self) -> int:
        return len(self.training.peers)

    def __iter__(self) -> Iterator[tuple[Past, str, dict[str, float]]]:
        study, access = self.training.study, self.training.condition.access
        for person, surveys in self.training.peers.surveys.groupby("participant_id"):
            own, truths = study.of([person]), study.labels.loc[surveys.index].drop(columns=["participant_id", "time"])
            for row, time, diary in surveys[["time", "diary"]].itertuples():
                past = Past(own, person, time, access)
                yield past, diary if past.has_a_diary else "", truths.loc[row].dropna().to_dict()


@dataclass(frozen=True)
class Predictor:
    """The user's fitted `instance`, behind the protocol `Model`. It says yes above the peers' `base_rates`."""

    code: OwnCode
    instance: Any
    base_rates: dict[str, float]

    async def reply(self, conversation: Conversation) -> Step:
        """The answer at the `conversation`'s moment, with no tool call."""
        config = conversation.scope.past.config
        with blaming(self.code.path, line=self.code.line):
            given = self.instance.predict(conversation.scope.past, conversation.briefing.diary or "")
        numbers = self._checked({} if given is None else given, config)
        lacking = [target for target in config.targets if target not in numbers]
        if lacking:
            return Step(stop="invalid_answer", text=f"It gave no probability for {', '.join(lacking)}.")
        probabilities = {target: numbers[target] for target in config.targets}
        binary = {target: chance > self.base_rates.get(target, 0.5) for target, chance in probabilities.items()}
        answer = Answer(
            binary=binary,
            scores={item: numbers[item] for item in config.scores if item in numbers},
            probabilities=probabilities,
            reasoning=f"From {self.code.label}, which is not a language model.",
            confidence=fmean(numbers[name] if binary[name] else 1 - numbers[name] for name in config.focus_targets),
        )
        return Step(answer=answer)

    def _checked(self, given: Any, config: StudyConfig) -> dict[str, float]:
        """None and NaN are no answer. Anything else that is not a number in its range is a mistake."""
        if not isinstance(given, Mapping):
            raise self.code.mistake(
                f"predict returned {given!r:.60}. Return a dict with a probability for each target."
            )
        bounds = dict.fromkeys(config.targets, (0.0, 1.0)) | {item: config.items[item].bounds for item in config.scores}
        numbers = {}
        for name, value in given.items():
            if name not in bounds:
                raise self.code.mistake(f"predict returned {name!r}, which is no target. {suggest(name, bounds)}")
            if value is None or (isinstance(value, Real) and math.isnan(value)):
                continue
            low, high = bounds[name]
            if not isinstance(value, Real | np.bool_) or not low <= float(value) <= high:
                raise self.code.mistake(
                    f"predict gave {value!r:.60} for {name}. Give a number from {low:g} to {high:g}."
                )
            numbers[name] = float(value)
        return numbers

    async def note(self, prompt: str) -> Step:
        """It writes none, whatever the `prompt`."""
        return Step()
