"""The mapping file: what an export cannot say of itself. `docs/importing.md` describes each setting."""

# Pydantic copies a mutable default.
# ruff: noqa: RUF012

import datetime
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from pulse_utils.errors import PulseError, explain, suggest
from pulse_utils.project import project_files, shipped_or_own
from pulse_utils.study.config import StateRule, checked_zone
from pulse_utils.study.items import Item
from pulse_utils.study.reading import Spelling, column_name, read_yaml
from pulse_utils.study.streams import BUILT_IN, CLOCK_TIME, Duration, Stream


def _lower(name: object) -> str:
    return str(name).lower()


def _checked_clock(text: str) -> str:
    if not re.fullmatch(CLOCK_TIME, text) or text == "24:00":
        raise ValueError(f'{text!r} is not a time of day. Write it as "20:30".')
    return text


TODO = "TODO"
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Column = Annotated[str, AfterValidator(column_name)]
ColumnList = Annotated[Texts, AfterValidator(lambda names: tuple(map(column_name, names)))]
Platform = Annotated[Literal["android", "ios"], BeforeValidator(_lower)]
WHOSE = {"participant", "participant_from", "folder_level"}
FOR_SURVEYS = (
    *("items", "diary", "time_means", "takes", "same_survey_within", "dictionary", "time_of_day"),
    *("sent", "reminder_of", "answered_at", "ends_if_there", "responsive_within"),
)
FOR_A_STREAM = ("shape", "description", "total", "covers", "known_at", "known_after", "silent_after", "rest")
FOR_SENSING = (
    *("values", "label", "labels", "start", "end", "date", "until_next", "same_date", "zeros_are_real"),
    *FOR_A_STREAM,
)
# Each of these settings means nothing without another.
NEEDS = {
    "labels": "label",
    "duration_unit": "duration",
    "same_date": "known_columns",
    "folder_level": "participant_from",
}
FOR_THE_STUDY = (
    *("name", "population", "timezone", "profile", "groups", "focus", "feedback", "state_rule"),
    *("clocks_checked", "first_day", "last_day", "participants", "ids", "tables"),
)
SHAPES = [
    (["time"], "samples"),
    (["date"], "daily"),
    *((names, "episodes") for names in (["start", "end"], ["start", "duration"], ["end", "duration"])),
    (["start", "until_next"], "episodes"),
    (["time", "duration"], "episodes"),  # As for a survey, that time is the end.
]


def is_of_devices(column: str) -> bool:
    return bool(re.fullmatch(r"(data_?)?(source|origin|dev(ice)?)(_?(id|uuid|name|type))?", column))


class MappingError(PulseError):
    """The mapping lacks something, so leaving a file out would not help."""


class ItemMapping(Item):
    """An item, and the columns that it is the sum of. `range` is that of one column."""

    columns: ColumnList = ()
    reversed: ColumnList = ()
    labels: dict[str, str] = {}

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
        if self.categories and (len(self.columns) > 1 or self.reversed):
            raise ValueError("categories cannot be summed or reversed. Give it one `column`.")
        for label, meaning in self.labels.items():
            if self.categories and meaning.lower() not in map(str.lower, self.categories):
                raise ValueError(f"labels: {meaning} is not among its categories. {suggest(meaning, self.categories)}")
            if not self.categories and not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", meaning):
                raise ValueError(f"labels: {label} stands for {meaning!r}. Give it a number.")
        return self

    def as_setting(self) -> dict[str, Any]:
        """As `study.yaml` has it."""
        summed = {"range": [end * max(1, len(self.columns)) for end in self.bounds]} if self.range else {}
        return self.model_dump(mode="json", include=set(Item.model_fields), exclude_defaults=True) | summed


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
    groups: ColumnList = ()
    focus: Texts | None = None
    feedback: Texts | None = None
    state_rule: StateRule | None = None
    clocks_checked: bool | None = None
    first_day: datetime.date | None = None
    last_day: datetime.date | None = None

    participants: Path | None = None
    ids: dict[str, str] = {}
    participant: Column | None = None
    participant_from: Literal["folder", "file"] | None = None
    folder_level: int | None = Field(None, ge=1)
    is_newest: bool = False

    items: dict[str, ItemMapping] = {}
    diary: ColumnList = ()
    missing: Texts = ()
    same_survey_within: Duration = timedelta(minutes=10)

    preset: str | None = None
    files: Texts = ()
    sheet: str | None = None
    time: ColumnList = ()
    time_means: Literal["opened", "submitted"] | None = None
    takes: Duration | None = None
    time_of_day: Annotated[str | None, AfterValidator(_checked_clock)] = None
    duration: Column | None = None
    duration_unit: Annotated[Literal["ms", "s", "min", "h"] | None, BeforeValidator(_lower)] = None
    times_are_in: str = "participant"
    offset_s: Column | None = None
    wall_clock: bool = False
    sent: ColumnList = ()
    reminder_of: Column | None = None
    answered_at: ColumnList = ()
    ends_if_there: ColumnList = ()  # for presets: the platform's columns of ends, which an export may lack
    responsive_within: Duration | None = None
    long: Long | None = None
    keep: dict[Column, Texts] = {}
    drop: dict[Column, Texts] = {}
    drop_if_there: dict[Column, Texts] = {}
    json_text: bool = False
    dictionary: Path | None = None
    tables: tuple["Mapping", ...] = ()

    stream: Column | None = None
    values: dict[Column, Column] = {}
    label: Column | None = None
    labels: dict[str, str] = {}
    until_next: Annotated[Duration, Field(gt=timedelta(0))] | None = None
    same_date: Literal["first", "revisions"] | None = None
    zeros_are_real: bool = False
    start: ColumnList = ()
    end: ColumnList = ()
    date: Column | None = None
    # These are checked as the settings of a `Stream`.
    shape: str | None = None
    description: str | None = None
    total: bool | None = None
    covers: str | None = None
    known_at: Texts = ()
    known_after: str | None = None
    silent_after: str | None = None
    rest: bool | None = None

    platform: Platform | None = None
    platforms: dict[str, Platform] = {}
    device: str | None = None
    dialect: Literal["aware", "rapids"] = "aware"
    app_categories: Path | None = None
    longest_gps_gap: Duration = timedelta(minutes=5)
    survey_json: Path | None = None
    radio_answers: Literal["labels", "positions"] | None = None

    @model_validator(mode="after")
    def _says_each_thing_once(self) -> Self:
        if self.participant and self.participant_from:
            raise ValueError("participant and participant_from are both set. Keep one.")
        if self.duration and (self.takes or self.time_means == "opened"):
            raise ValueError("with duration, time is when a survey ended. Remove `takes` and `time_means: opened`.")
        if self.wall_clock and self.offset_s:
            raise ValueError("offset_s already reads the times as the wall clock's. Remove `wall_clock`.")
        if bool(self.sent) != (self.responsive_within is not None) or (self.reminder_of and not self.sent):
            raise ValueError("prompts need both `sent` and `responsive_within`. Add what is missing.")
        if self.time_means == "opened" and set(self.time) & set(self.ends_if_there):
            raise ValueError(f"{self.time[0]} is when a survey ended. Remove `time`, or add `time_means: submitted`.")
        for name in FOR_SURVEYS if self.stream else FOR_SENSING:
            if name in self.model_fields_set:
                fix = "Remove it, or list each kind of table under `tables`." if self.stream else "Name its `stream`."
                raise ValueError(f"{name} is for a table of {'surveys' if self.stream else 'sensing'}. {fix}")
        for name, needed in NEEDS.items():
            if getattr(self, name) and not getattr(self, needed) and not self.tables:
                raise ValueError(
                    f"{name} needs {needed.replace('known_columns', 'a column as known_at')}. Add that, or remove it."
                )
        if self.folder_level and self.participant_from == "file":
            raise ValueError("folder_level is for `participant_from: folder`. Change that, or remove it.")
        if self.time_of_day and (self.takes or self.duration or self.sent or self.time_means == "submitted"):
            raise ValueError("time_of_day is when a survey opens. Remove `takes`, `duration`, `sent` and `time_means`.")
        if self.stream:
            self.stream_setting()
        return self

    @property
    def has_episodes(self) -> bool:
        return bool(self.start or self.duration)

    @property
    def known_columns(self) -> tuple[str, ...]:
        """None if `known_at` is a time of day."""
        return () if re.fullmatch(CLOCK_TIME, " ".join(self.known_at)) else tuple(map(column_name, self.known_at))

    @property
    def twins_within(self) -> timedelta:
        """A missed prompt answers nothing, so it would join any that was sent soon after it."""
        is_default = "same_survey_within" not in self.model_fields_set
        return timedelta(0) if self.sent and is_default else self.same_survey_within

    def stream_setting(self) -> dict[str, Any]:
        """As `study.yaml` has it. The columns of time show its shape."""
        given = {name for name in ("date", "time", "start", "end", "duration", "until_next") if getattr(self, name)}
        shape = next((shape for names, shape in SHAPES if given == set(names)), None)
        if shape is None:
            raise ValueError(
                "a table of sensing needs `time` for samples, `date` for daily values, or two of `start`, `end` and "
                f"`duration` for episodes. A log of changes has `start` and `until_next`. "
                f"It has {' and '.join(sorted(given)) or 'none of them'}."
            )
        built_in, is_averaged = BUILT_IN.get(str(self.stream)), shape == "episodes" and self.total is False
        if is_averaged and (built_in or self.label or not self.values):
            raise ValueError(
                "total: false averages the `values` of episodes, in a stream of your own with no `label`. Remove it, "
                "or list those values as another table."
            )
        shape = "samples" if is_averaged else shape
        wanted = self.shape or (built_in.shape if built_in else shape)
        if wanted != shape:
            raise ValueError(f"{self.stream} has the shape {wanted}, but these columns make {shape}. Change one.")
        setting = self.model_dump(include=set(FOR_A_STREAM), exclude_none=True) | {"shape": shape}
        setting |= {"covers": "0s"} if is_averaged and not self.covers else {}
        if known_at := setting.pop("known_at"):
            setting["known_at"] = known_at[0]
        if built_in:
            columns = [name for name, kind in built_in.column_types(str(self.stream)).items() if kind == "float64"]
            columns += ["app"] if self.stream == "apps" else []
            if not set(columns) - {"accuracy_m"} <= set(self.values) <= set(columns):
                raise ValueError(f"values: {self.stream} is built in, and has {', '.join(columns) or 'none'}.")
            if bool(self.label) != bool(built_in.label):
                raise ValueError(f"label: {self.stream} is built in, and has {built_in.label or 'none'}.")
        elif self.values or shape == "episodes":
            setting |= {"values": list(self.values)} | ({"label": "kind"} if self.label else {})
        else:
            raise ValueError("values: name the columns of numbers, as in `values: {bpm: Heart rate}`.")
        try:
            Stream.model_validate(setting)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        return setting | ({"known_at": "known_at"} if self.known_columns else {})

    @property
    def wanted_columns(self) -> list[str]:
        """Those that hold answers or values."""
        of_items = [name for item in self.items for name in self.columns_of(item)]
        return list(dict.fromkeys([*self.diary, *of_items, *self.values.values()]))

    def columns_of(self, item: str) -> tuple[str, ...]:
        return self.items[item].columns or (item,)


def load_mapping(path: Path | None, **given: Any) -> Mapping:
    """A mapping over its preset. Paths in it start at its own folder."""
    if path is not None:
        path = shipped_or_own(path.expanduser())
    written = read_yaml(path, as_text=True) if path else {}
    given = {name: value for name, value in [*given.items(), *written.items()] if value is not None}
    if todo := [name for name, value in given.items() if f"'{TODO}" in repr(value)]:
        say, them = ("says", "it") if len(todo) == 1 else ("say", "them")
        raise PulseError(f"{path}: {', '.join(todo)} still {say} {TODO}. Fill {them} in.")
    return _checked(given, str(path or "The import"), path.parent if path else Path())


def _checked(given: dict[str, Any], place: str, folder: Path) -> Mapping:
    """Each of `tables` is a mapping of its own, with the settings around it as its defaults."""
    if "tables" in given and "preset" in given:
        raise PulseError(f"{place}: a preset belongs to one table. Move it under `tables`.")
    given = _over_preset(given, place)
    tables, around = [], {name: value for name, value in given.items() if name != "tables"}
    if "tables" in given:
        if not isinstance(given["tables"], list) or not all(isinstance(one, dict) for one in given["tables"]):
            raise PulseError(f"{place}: tables is a list. Start each table's settings with a dash.")
        for name in around.keys() & {"items", "stream"}:
            raise PulseError(f"{place}: {name} belongs to one table. Move it under `tables`.")
        for number, table in enumerate(given["tables"], start=1):
            for name in table.keys() & set(FOR_THE_STUDY):
                raise PulseError(f"{place}, table {number}: {name} is for the whole study. Move it above `tables`.")
            unshared = {"preset", *(FOR_SURVEYS if "stream" in table else ()), *(WHOSE if WHOSE & set(table) else ())}
            shared = {name: value for name, value in around.items() if name not in unshared}
            own = {name: value for name, value in table.items() if value is not None}
            tables.append(_checked(shared | own, f"{place}, table {number}", folder))
        around = {name: value for name, value in around.items() if name not in FOR_SURVEYS}
    try:
        mapping = Mapping.model_validate(around | {"tables": tables})
    except ValidationError as error:
        raise PulseError(f"{place}: {explain(error, [*Mapping.model_fields, *ItemMapping.model_fields])}") from None
    return mapping.model_copy(
        update={name: folder / own.expanduser() for name, own in mapping if isinstance(own, Path)}
    )


def presets() -> dict[str, Path]:
    return project_files("params/imports", "*.yaml")


def _over_preset(given: dict[str, Any], place: str) -> dict[str, Any]:
    preset = given.get("preset")
    if not preset:
        return given
    if str(preset) not in presets():
        raise PulseError(f"{place}: there is no preset named {preset}. {suggest(preset, presets())}")
    base = read_yaml(presets()[preset], as_text=True)
    if "duration" in given and base.get("time_means") == "opened" and "time" not in given:
        raise PulseError(f"{place}: the preset's `time` is the opening already. Remove `duration`.")
    for setting, replaced in (
        ("participant_from", "participant"),
        ("duration", "time_means"),
        ("time_of_day", "time_means"),
    ):
        if setting in given:
            base.pop(replaced, None)
    for_prompts = base.pop("with_responsive_within", {})
    base |= for_prompts if "responsive_within" in given else {}
    if "stream" in given:
        base = {name: value for name, value in base.items() if name not in FOR_SURVEYS}
    missing = [[own] if isinstance(own := one.get("missing", []), str) else list(own) for one in (base, given)]
    return base | given | {"missing": missing[0] + missing[1]}
