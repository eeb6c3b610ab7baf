"""The `submit_prediction` tool, through which every answer comes, and voting among several."""

from functools import cache
from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field, ValidationError, create_model

from pulse_utils.errors import explain
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools.tool import ToolError, lean_schema
from pulse_utils.tools.toolbox import ToolSpec

SUBMIT = "submit_prediction"


class Answer(BaseModel):
    """`probabilities` are those of 1, from a model that has them."""

    binary: dict[str, bool]
    scores: dict[str, float]
    probabilities: dict[str, float] = {}
    reasoning: str
    confidence: float

    def chance(self, target: str) -> float:
        """That a target is true: its probability, or else what the answer and its confidence imply."""
        return self.probabilities.get(target, self.confidence if self.binary[target] else 1 - self.confidence)


class AnswerForm:
    """A field for each of a study's targets, whichever the person will turn out to answer."""

    def __init__(self, targets: tuple[str, ...], bounds: tuple[tuple[str, tuple[float, float]], ...]) -> None:
        self._targets, self._scores = targets, [item for item, _ in bounds]
        # Reasoning comes first, so that the answers are written in the light of it.
        # Its length is asked for and not checked: a long one is not worth a repair.
        reasoning = Field(min_length=1, description="the deciding evidence", json_schema_extra={"maxLength": 600})
        fields: dict[str, Any] = {"reasoning": (str, reasoning)}
        fields |= {item: (float, Field(ge=low, le=high)) for item, (low, high) in bounds}
        # Aliased, since a target may share its name with one of pydantic's attributes.
        fields |= {f"target_{name}": (bool, Field(alias=name)) for name in targets}
        fields["confidence"] = (float, Field(ge=0, le=1))
        self._model: type[BaseModel] = create_model(SUBMIT, **fields)
        self.spec = ToolSpec(SUBMIT, "Give your final answer. Every field is required.", lean_schema(self._model))

    def read(self, arguments: dict[str, Any], probabilities: dict[str, float] | None = None) -> Answer:
        try:
            given = self._model.model_validate(arguments).model_dump(by_alias=True)
        except ValidationError as error:
            raise ToolError(f"Not accepted. {explain(error)} Call {SUBMIT} again with every field.") from None
        return Answer(
            binary={target: given[target] for target in self._targets},
            scores={item: given[item] for item in self._scores},
            probabilities=probabilities or {},
            reasoning=given["reasoning"],
            confidence=given["confidence"],
        )


_form = cache(AnswerForm)  # One takes as long to make as a survey's calls do.


def answer_form(config: StudyConfig) -> AnswerForm:
    return _form(tuple(config.targets), tuple((item, config.items[item].bounds) for item in config.scores))


def vote(answers: list[Answer]) -> Answer:
    """The majority on each target, where the most confident answer breaks a tie. Numbers are averaged.

    A probability is the share of the votes, and the reasoning is that of the answer nearest to the result.
    """
    if len(answers) == 1:
        return answers[0]
    surest = max(answers, key=lambda answer: answer.confidence)
    shares = {target: fmean(answer.binary[target] for answer in answers) for target in surest.binary}
    binary = {target: surest.binary[target] if share == 0.5 else share > 0.5 for target, share in shares.items()}
    return Answer(
        binary=binary,
        scores={item: fmean(answer.scores[item] for answer in answers) for item in surest.scores},
        probabilities=shares,
        reasoning=max(answers, key=lambda answer: len(answer.binary.items() & binary.items())).reasoning,
        confidence=fmean(answer.confidence for answer in answers),
    )
