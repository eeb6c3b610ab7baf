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
Bounds = tuple[float, float]


class Answer(BaseModel):
    """`probabilities` are those of 1, as far as the model gave them. `reasoning` holds the evidence that it gave."""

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

    def __init__(
        self, targets: tuple[str, ...], focus: tuple[str, ...], bounds: tuple[tuple[str, Bounds], ...]
    ) -> None:
        self._targets, self._scores = targets, [item for item, _ in bounds]

        def unused(name: str) -> str:
            return unused(f"{name}_") if name in (*targets, *self._scores) else name

        self._evidence, self._chances = unused("evidence"), {name: unused(f"{name}_probability") for name in focus}
        # Evidence comes first, so that the answers are written in the light of it. A model may refuse a request for
        # its reasoning. The length is asked for and not checked: a long one is not worth a repair.
        about: dict[str, Any] = {"description": "the facts that decided it", "json_schema_extra": {"maxLength": 600}}
        fields: list[Any] = [(str, Field(alias=self._evidence, min_length=1, **about))]
        fields += [(float, Field(alias=item, ge=low, le=high)) for item, (low, high) in bounds]
        fields += [(bool, Field(alias=name)) for name in targets]
        fields += [(float | None, Field(None, alias=name, ge=0, le=1)) for name in self._chances.values()]
        fields += [(float, Field(alias="confidence", ge=0, le=1))]
        # Aliased, since an item may share its name with one of pydantic's attributes.
        numbered: dict[str, Any] = {f"field_{number}": field for number, field in enumerate(fields)}
        self._model: type[BaseModel] = create_model(SUBMIT, **numbered)
        schema = lean_schema(self._model)
        schema["required"] = list(schema["properties"])  # An answer without its probabilities is still accepted.
        self.spec = ToolSpec(SUBMIT, "Give your final answer. Every field is required.", schema)

    def read(self, arguments: dict[str, Any], probabilities: dict[str, float] | None = None) -> Answer:
        """A user's own prompt may still ask for `reasoning`, which serves as the evidence."""
        if "reasoning" in arguments:
            arguments = {self._evidence: arguments["reasoning"]} | arguments
        try:
            given = self._model.model_validate(arguments).model_dump(by_alias=True)
        except ValidationError as error:
            raise ToolError(f"Not accepted. {explain(error)} Call {SUBMIT} again with every field.") from None
        stated = {target: given[name] for target, name in self._chances.items() if given[name] is not None}
        return Answer(
            binary={target: given[target] for target in self._targets},
            scores={item: given[item] for item in self._scores},
            probabilities=probabilities or stated,
            reasoning=given[self._evidence],
            confidence=given["confidence"],
        )


_form = cache(AnswerForm)  # One takes as long to make as a survey's calls do.


def answer_form(config: StudyConfig) -> AnswerForm:
    """The form for the targets and scores in a study's `config`."""
    bounds = tuple((item, config.items[item].bounds) for item in config.scores)
    return _form(tuple(config.targets), tuple(config.focus_targets), bounds)


def vote(answers: list[Answer]) -> Answer:
    """The majority on each target, where the most confident answer breaks a tie. Numbers are averaged.

    A probability that not all of them gave is the share of the votes. The evidence is that of the nearest answer.
    """
    if len(answers) == 1:
        return answers[0]
    surest = max(answers, key=lambda answer: answer.confidence)
    shares = {target: fmean(answer.binary[target] for answer in answers) for target in surest.binary}
    binary = {target: surest.binary[target] if share == 0.5 else share > 0.5 for target, share in shares.items()}
    stated = [target for target in shares if all(target in answer.probabilities for answer in answers)]
    return Answer(
        binary=binary,
        scores={item: fmean(answer.scores[item] for answer in answers) for item in surest.scores},
        probabilities=shares | {name: fmean(answer.probabilities[name] for answer in answers) for name in stated},
        reasoning=max(answers, key=lambda answer: len(answer.binary.items() & binary.items())).reasoning,
        confidence=fmean(answer.confidence for answer in answers),
    )
