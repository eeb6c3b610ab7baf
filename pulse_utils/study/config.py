"""The contents of `study.yaml`."""

import re
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ConfigDict, Field, PrivateAttr, ValidationError, field_validator, model_validator

from pulse_utils.errors import PulseError, explain, suggest
from pulse_utils.study.items import OPPORTUNITY, PAPER_ITEMS, PAPER_NAMES, RESPONSIVE, SCORED_ITEMS, Item, category_name
from pulse_utils.study.reading import Spelling
from pulse_utils.study.streams import BUILT_IN, RESERVED_NAMES, Duration, Stream

FORMAT = 1
StateRule = Literal["mean", "median", "running_mean"]
COORDINATES = {"lat", "lon", "lng", "long", "latitude", "longitude"}
NOT_ITEMS = {"participant_id", "time", "diary", "reasoning", "confidence"}


def is_timezone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


def checked_zone(name: str | None) -> str | None:
    if name is not None and not is_timezone(name):
        raise ValueError(f"{name!r} is not a time zone. Use an IANA name, such as America/New_York.")
    return name


def _check_name(name: str, reserved: set[str]) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise ValueError(f"{name!r} cannot be a name. Use up to 40 lower-case letters, digits and underscores.")
    if name in reserved:
        raise ValueError(f"the name {name} is taken. Choose another.")


class StudyConfig(Spelling):
    """What a study measures and what a model may be told about it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    format: int
    name: str = Field(min_length=1)
    population: str = "study participants"
    synthetic: bool = False
    timezone: Annotated[str | None, AfterValidator(checked_zone)] = None
    profile: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    items: dict[str, Item]  # none until surveys are imported
    responsive_within: Duration | None = None
    focus: tuple[str, ...] | None = Field(None, min_length=1)
    feedback: tuple[str, ...] | None = None
    state_rule: StateRule = "mean"
    streams: dict[str, Stream] = Field(default_factory=dict)
    clocks_checked: bool = False
    # These two are set by `borrowing`, and are no part of study.yaml.
    _lender: "StudyConfig | None" = PrivateAttr(None)
    _unpredicted: frozenset[str] = PrivateAttr(frozenset())

    @field_validator("format")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"this PULSE reads format {FORMAT}, not {version}. Upgrade PULSE, or fix the number.")
        return version

    @field_validator("profile")
    @classmethod
    def _identifies_nobody(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        for column in columns:
            if column.lower() in {"participant_id", *COORDINATES}:
                raise ValueError(f"{column} may not be shown to a model. Remove it from the list.")
        return columns

    @field_validator("items")
    @classmethod
    def _are_described(cls, items: dict[str, Item]) -> dict[str, Item]:
        for name, item in items.items():
            _check_name(name, NOT_ITEMS | {f"{other}_state" for other in items})
            if name not in PAPER_ITEMS and not item.description:
                raise ValueError(f"{name} is not one of the paper's items, so a model needs its `description`. Add it.")
            if item.above is not None and not item.bounds[0] <= item.above < item.bounds[1]:
                raise ValueError(
                    f"{name} runs from {item.scale}, so `above: {item.above:g}` would be the same for every answer. "
                    "Give a cut-off from the lowest answer up to just under the highest."
                )
        return items

    @field_validator("streams", mode="before")
    @classmethod
    def _extend_built_ins(cls, declared: Any) -> Any:
        if not isinstance(declared, dict):
            return declared
        return {
            name: BUILT_IN[name].model_dump(exclude_defaults=True) | given
            if name in BUILT_IN and isinstance(given, dict)
            else given
            for name, given in declared.items()
        }

    @field_validator("streams")
    @classmethod
    def _can_be_served(cls, streams: dict[str, Stream]) -> dict[str, Stream]:
        for name, stream in streams.items():
            _check_name(name, RESERVED_NAMES)
            if own := BUILT_IN.get(name):
                if (stream.shape, stream.label, stream.values) != (own.shape, own.label, own.values):
                    raise ValueError(f"{name} is built in, so its columns are fixed. Declare yours under a new name.")
                if (stream.total and stream.shape == "samples") or (name == "gps" and stream.covers):
                    raise ValueError(f"{name} does not take {'total' if stream.total else 'covers'}. Remove it.")
                continue
            taken = {"participant_id", "time", "start", "end", "retracted_at", "minutes", "episodes"}
            if stream.shape == "daily":
                taken = {"participant_id", "date", "time", "start", *filter(None, [stream.known_column])}
                _check_name(stream.known_column or "known_at", {"participant_id", "date"})
            for column in filter(None, (stream.label, *stream.values)):
                _check_name(column, taken)
                if COORDINATES & set(column.split("_")):
                    raise ValueError(f"{name} would show {column} to a model. Put coordinates in the gps stream.")
        return streams

    @field_validator("responsive_within")
    @classmethod
    def _is_some_time(cls, span: timedelta | None) -> timedelta | None:
        if span == timedelta(0):
            raise ValueError("no prompt is opened in no time. Give a span such as 10min.")
        return span

    @model_validator(mode="after")
    def _names_its_targets(self) -> Self:
        made = [f"{name}_{category_name(one)}" for name, item in self.items.items() for one in item.categories]
        made += [RESPONSIVE, "opened_at", "answered_at"] if self.responsive_within else []
        names = [*self.items, *(f"{name}_state" for name in self.items), *made]
        for name in made:
            if names.count(name) > 1:
                raise ValueError(f"items: the name {name} is taken by a target or a column. Rename the item.")
        for setting, targets in {"focus": self.focus or (), "feedback": self.feedback or ()}.items():
            for target in targets:
                if target not in self.targets:
                    raise ValueError(f"{setting}: {target} is not a binary target. {suggest(target, self.targets)}")
        return self

    def borrowing(self, lender: "StudyConfig", unpredicted: set[str]) -> "StudyConfig":
        """With its peers from another study, and with the variables that they lack as context."""
        fields = {name: getattr(self, name) for name in self.model_fields_set}
        config = StudyConfig.model_construct(**fields)
        config._lender, config._unpredicted = lender, frozenset(unpredicted)
        return config

    @property
    def lender(self) -> "StudyConfig | None":
        """The other study that its peers come from, if they do."""
        return self._lender

    @cached_property
    def categories(self) -> dict[str, tuple[str, str]]:
        """The yes or no for each category, with its item and the category."""
        pairs = [(name, category) for name, item in self.items.items() for category in item.categories]
        return {f"{name}_{category_name(category)}": (name, category) for name, category in pairs}

    @cached_property
    def variables(self) -> dict[str, Item]:
        """The numbers in a survey: `responsive`, the items, and a yes or no in place of each category."""
        found = {}
        if self.responsive_within:
            minutes = self.responsive_within / timedelta(minutes=1)
            found[RESPONSIVE] = Item(binary=True, description=f"they open the prompt within {minutes:g} minutes")
        for name, item in self.items.items():
            if not item.categories:
                found[name] = item
            for category in item.categories:
                about = f"{self.describe(name)}: the answer is {category}"
                found[f"{name}_{category_name(category)}"] = Item(binary=True, context=item.context, description=about)
        for name in self._unpredicted:
            found[name] = found[name].model_copy(update={"context": True})
        return found

    @cached_property
    def targets(self) -> dict[str, str]:
        """Each binary target, with the variable that it comes from."""
        predicted = {name: item for name, item in self.variables.items() if not item.context}
        return {name if item.binary else f"{name}_state": name for name, item in predicted.items()}

    @cached_property
    def scores(self) -> list[str]:
        """The items that are also predicted as numbers."""
        numbers = {name: item for name, item in self.variables.items() if item.range and not item.context}
        papers = [name for name in SCORED_ITEMS if name in numbers and numbers[name].score is not False]
        return papers + [name for name, item in numbers.items() if item.score and name not in papers]

    @cached_property
    def focus_targets(self) -> list[str]:
        """Unless `focus` names them: the paper's four, as far as the study has them, and otherwise its first four."""
        if named := [target for target in dict.fromkeys(self.focus or ()) if target in self.targets]:
            return named
        papers = [target for target in PAPER_NAMES if target in self.targets]
        return [RESPONSIVE, *papers] if papers and self._predicts_response else papers or list(self.targets)[:4]

    @cached_property
    def opportunity(self) -> tuple[str, ...]:
        """The targets that are all true at a moment to act, unless a parameter names others."""
        if set(OPPORTUNITY) <= set(self.targets):
            return OPPORTUNITY
        return (RESPONSIVE,) if self._predicts_response else ()

    @property
    def _predicts_response(self) -> bool:
        return bool(self.responsive_within) and RESPONSIVE in self.targets

    @cached_property
    def feedback_targets(self) -> tuple[str, ...]:
        """The conjunction that reflection is told about. Empty if there is none."""
        if self.feedback is None:
            return self.opportunity
        return tuple(target for target in self.feedback if target in self.targets)

    @cached_property
    def all_streams(self) -> dict[str, Stream]:
        """Every stream that could exist. It does not depend on the data, so it tells nothing of the future."""
        return BUILT_IN | self.streams

    @property
    def source(self) -> str:
        """How a result names its data."""
        own = f"{self.name} ({'synthetic' if self.synthetic else 'real'})"
        return f"{own}, with peers from {self.lender.source}" if self.lender else own

    def describe(self, item: str) -> str:
        return (self.items.get(item) or self.variables[item]).description or PAPER_ITEMS[item]


def parse_config(settings: Any, place: str = "study.yaml") -> StudyConfig:
    if not settings:
        raise PulseError(f"{place}: expected lines of `name: value`. Start with `format: {FORMAT}`.")
    try:
        return StudyConfig.model_validate({name: value for name, value in settings.items() if value is not None})
    except ValidationError as error:
        known = [*StudyConfig.model_fields, *Item.model_fields, *Stream.model_fields]
        raise PulseError(f"{place}: {explain(error, known)}") from None
