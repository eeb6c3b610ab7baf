"""The mapping file: what an export cannot say of itself. `docs/importing.md` describes each setting."""

from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from pulse_utils.errors import PulseError, explain, suggest
from pulse_utils.project import project_files, shipped_or_own
from pulse_utils.study.config import StateRule, checked_zone
from pulse_utils.study.items import Item
from pulse_utils.study.reading import Spelling, column_name, read_yaml
from pulse_utils.study.streams import Duration

TODO = "TODO"
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Column = Annotated[str, AfterValidator(column_name)]
ColumnList = Annotated[Texts, AfterValidator(lambda names: tuple(map(column_name, names)))]
Platform = Annotated[Literal["android", "ios"], BeforeValidator(lambda name: str(name).lower())]


class MappingError(PulseError):
    """The mapping lacks something, so leaving a file out would not help."""


class ItemMapping(Item):
    """An item, and the columns that it is the sum of. `range` is that of one column."""

    columns: ColumnList = ()
    reversed: ColumnList = ()
    labels: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _one_column(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("range"), str):
            raise ValueError("write the range as two numbers in brackets, as in [1, 5].")
        if isinstance(given, dict) and "column" in given and "columns" not in given:
            return {"columns" if name == "column" else name: value for name, value in given.items()}
        return given

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if stray := set(self.reversed) - set(self.columns):
            raise ValueError(f"{min(stray)} is reversed, but is not among its columns. Add it there.")
        if self.binary and len(self.columns) > 1:
            raise ValueError("a sum is not binary. Give it `range: [0, 1]`, which is that of each column.")
        return self

    def as_setting(self) -> dict[str, Any]:
        """As `study.yaml` has it."""
        scale = {"binary": True} if self.binary else {"range": [end * max(1, len(self.columns)) for end in self.bounds]}
        return scale | self.model_dump(include={"description", "score"}, exclude_defaults=True)


class Long(BaseModel):
    model_config = ConfigDict(extra="forbid")

    item: Column
    answer: Column


class Mapping(Spelling):
    """One file can serve all of a study's imports: each importer reads its own settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str | None = None
    population: str | None = None
    timezone: Annotated[str | None, AfterValidator(checked_zone)] = None
    profile: ColumnList = ()
    feedback: Texts | None = None
    state_rule: StateRule | None = None
    first_day: date | None = None
    last_day: date | None = None

    participants: Path | None = None
    ids: dict[str, str] = Field(default_factory=dict)
    participant: Column | None = None
    participant_from: Literal["folder", "file"] | None = None

    items: dict[str, ItemMapping] = Field(default_factory=dict)
    diary: ColumnList = ()
    missing: Texts = ()
    same_survey_within: Duration = timedelta(minutes=10)

    preset: str | None = None
    files: Texts = ()
    sheet: str | None = None
    time: ColumnList = ()
    time_means: Literal["opened", "submitted"] | None = None
    takes: Duration = timedelta(0)
    duration: Column | None = None
    times_are_in: str = "participant"
    offset_s: Column | None = None
    long: Long | None = None
    keep: dict[Column, Texts] = Field(default_factory=dict)
    drop: dict[Column, Texts] = Field(default_factory=dict)
    drop_if_there: dict[Column, Texts] = Field(default_factory=dict)
    json_text: bool = False
    dictionary: Path | None = None

    platform: Platform | None = None
    platforms: dict[str, Platform] = Field(default_factory=dict)
    device: str | None = None
    dialect: Literal["aware", "rapids"] = "aware"
    app_categories: Path | None = None
    longest_gps_gap: Duration = timedelta(minutes=5)
    survey_json: Path | None = None

    @model_validator(mode="after")
    def _says_each_thing_once(self) -> Self:
        if self.participant and self.participant_from:
            raise ValueError("participant and participant_from are both set. Keep one.")
        if self.duration and (self.takes or self.time_means == "opened"):
            raise ValueError("with duration, time is when a survey ended. Remove `takes` and `time_means: opened`.")
        return self

    def columns_of(self, item: str) -> tuple[str, ...]:
        return self.items[item].columns or (item,)


def load_mapping(path: Path | None, **given: Any) -> Mapping:
    """A mapping over its preset. Paths in it start at its own folder."""
    if path is not None:
        path = shipped_or_own(path.expanduser())
        given |= {name: value for name, value in read_yaml(path, as_text=True).items() if value is not None}
    if todo := [name for name, value in given.items() if f"'{TODO}" in repr(value)]:
        raise PulseError(f"{path}: {', '.join(todo)} still {'says' if len(todo) == 1 else 'say'} {TODO}. Fill it in.")
    if preset := given.get("preset"):
        presets = project_files("params/imports", "*.yaml")
        if str(preset) not in presets:
            raise PulseError(f"{path}: there is no preset named {preset}. {suggest(preset, presets)}")
        base = read_yaml(presets[preset], as_text=True)
        if "duration" in given and base.get("time_means") == "opened" and "time" not in given:
            raise PulseError(f"{path}: the preset's `time` is the opening already. Remove `duration`.")
        for setting, replaced in (("participant_from", "participant"), ("duration", "time_means")):
            if setting in given:
                base.pop(replaced, None)
        missing = [[own] if isinstance(own := one.get("missing", []), str) else list(own) for one in (base, given)]
        given = base | given | {"missing": missing[0] + missing[1]}
    try:
        mapping = Mapping.model_validate(given)
    except ValidationError as error:
        raise PulseError(f"{path}: {explain(error, [*Mapping.model_fields, *ItemMapping.model_fields])}") from None
    folder = path.parent if path else Path()
    return mapping.model_copy(
        update={name: folder / own.expanduser() for name, own in mapping if isinstance(own, Path)}
    )
