"""Reading a table's times, and how long its surveys or episodes lasted."""

import re
from dataclasses import dataclass, field, replace

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import cleaned
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import Mapping
from pulse_utils.study.config import is_timezone
from pulse_utils.study.reading import Columns, on_the_wall
from pulse_utils.study.reading.columns import NO_NUMBER
from pulse_utils.study.reading.times import Days
from pulse_utils.study.streams import Stream

CLOCK_CHANGE = "at a time that a clock change skips or repeats"
A_CLOCK = r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?\W*([ap]\.?m\.?)?"
A_DATE = r"(\d{1,4}[-/.]\w+[-/.]\d{1,4}|\d{8}|\d{5}|[^:]*[A-Za-z]{3}[^:]*\d{4})([ T]0?0:00(:00)?(\.0+)?Z?)?"
NO_TIME = ["", "0", "-1"]  # as survey platforms write it


@dataclass(frozen=True)
class Timing:
    """Reads one file's columns of times. `in_header` is the zone that the file names, and `zones` are its people's."""

    job: Job
    source: str
    in_header: str | None
    zones: pd.Series
    people: pd.Series
    local: set[str] = field(default_factory=set)  # the columns that were read in their people's zones

    @property
    def mapping(self) -> Mapping:
        return self.job.mapping

    def read(self, table: Columns, columns: tuple[str, ...], days: Days | None = None) -> pd.Series:
        """One column, or a date and a clock, in UTC. It is NaT where it is empty, or well outside the `days`."""
        mapping, name, stated = self.mapping, " and ".join(columns), _zone_of(self.in_header or "")
        written_in = self._written_in(table, columns)
        table = replace(table, local=set()).with_columns({name: joined(table, columns, mapping)})
        zones = self.zones[table.index] if written_in == "participant" else table.filled(written_in)
        may_skip = bool(mapping.stream)
        if mapping.wall_clock or mapping.offset_s:  # The times are the wall clock's, though they look like UTC.
            table.refuse(
                table.text(name).str.contains(r":\d\d(?:\.\d+)? ?[+-](?!00:?00)\d\d") & mapping.wall_clock,
                f"{name} has an offset of its own. Remove `wall_clock` from the mapping.",
            )
            times = table.time(name, table.filled("UTC"), required=False, days=days)
            if mapping.offset_s:
                offsets = table.where(times.notna()).number(mapping.offset_s, -50_400, 50_400, required=True)
                return times - pd.to_timedelta(offsets.reindex(times.index, fill_value=0), unit="s")
            table = table.with_columns({name: times.dt.tz_localize(None)})
        times = table.time(name, zones, required=False, may_skip=may_skip, days=days)
        if may_skip and mapping.repeated_hour:
            self._leave_out_both_hours(table, name, zones, times)
        self.local.update(table.local if written_in == "participant" else ())
        if stated and written_in != stated:
            clocks = [times.dropna().dt.tz_convert(zone).dt.tz_localize(None) for zone in (stated, written_in)]
            if not clocks[0].equals(clocks[1]):
                self.job.note(
                    f"WARNING: {self.source} says that its times are in {stated}, but `times_are_in` is {written_in}, "
                    "and that was used. Unless the file is wrong, remove the setting and import into a new folder."
                )
        return times

    def _leave_out_both_hours(self, table: Columns, name: str, zones: pd.Series, times: pd.Series) -> None:
        """`repeated_hour` cannot hold for someone whose clock goes through that hour twice."""
        unsettled = replace(table, spelling=table.spelling.model_copy(update={"repeated_hour": None}), left_out=set())
        unsettled.where(times.notna()).time(name, zones, required=False, may_skip=True)
        own = times[sorted(unsettled.left_out)]
        for _, night in own.groupby([self.people[own.index], own.dt.normalize()]):
            is_in_order = night.is_monotonic_increasing or night.is_monotonic_decreasing
            if not (is_in_order and (night.is_unique or self.mapping.long)):
                table.left_out.update(night.index)

    def dates(self, table: Columns, name: str, days: Days | None = None) -> pd.Series:
        mapping = self.mapping
        zones = table.filled("UTC") if mapping.wall_clock else self.zones[table.index]
        return table.with_columns({name: cleaned(table, name, mapping)}).date(name, zones, days)

    def nearest_clock(self, table: Columns, name: str, times: pd.Series, is_later: bool) -> pd.Series:
        """A column of clock times, each as the first such moment after its row's time, or as the last before it."""

        def on(dates: pd.Series) -> pd.Series:
            return self.read(table.with_columns({"its_date": dates.dt.strftime("%Y-%m-%d")}), ("its_date", name))

        dates = on_the_wall(times, self.zones[times.index])
        apart = times - on(dates)
        return on(dates + (apart.dt.ceil("D") if is_later else apart.dt.floor("D")))

    def offsets(self, table: Columns) -> pd.Series:
        """From UTC, on the phone that a survey was answered on. It is NaT where the file does not say."""
        mapping = self.mapping
        if mapping.offset_s:
            return pd.to_timedelta(table.number(mapping.offset_s), unit="s")
        text = joined(table, mapping.time, mapping)
        parts = text.str.extract(r":\d\d(?:\.\d+)? ?(?:[AP]M )?(?:GMT|UTC)?([+-])(\d\d):?(\d\d)?$")
        parts = parts.mask(parts == "")
        minutes = (parts[1].astype(float) * 60 + parts[2].astype(float).fillna(0)) * (parts[0] + "1").astype(float)
        is_the_phones = mapping.times_are_in == "participant" and not mapping.wall_clock
        return pd.to_timedelta(minutes if is_the_phones else minutes * float("nan"), unit="min")

    def how_read(self, rows: pd.DataFrame, is_local: bool) -> dict[str, object]:
        """For the spans that the study keeps of this file."""
        mapping = self.mapping
        times = mapping.time or mapping.start
        clock = mapping.model_dump(include={"times_are_in", "wall_clock", "offset_s", "time_of_day"})
        return {
            "table": " ".join(f"{name}@{'+'.join(times)}" for name in sorted(mapping.items) or [str(mapping.stream)]),
            "clock": ", ".join(f"`{name}: {value}`" for name, value in clock.items() if value),
            "zone": self.zones[rows.index].groupby(rows["participant_id"]).first() if is_local else "",
        }

    def _written_in(self, table: Columns, columns: tuple[str, ...]) -> str:
        setting = self.mapping.times_are_in
        is_set = setting not in ("ask", "participant")
        zone = _zone_of(setting) if is_set else _zone_of(self.in_header) if self.in_header else setting
        for name in columns:
            if name not in table and name.endswith("_timestamp") and not self.mapping.stream:
                raise PulseError(
                    f"{table.place}, header row: there is no {name} column. In REDCap, tick 'Export survey identifier "
                    "field and survey timestamp fields' (exportSurveyFields=true in its API), and export again."
                )
        if zone is None or zone == "ask":
            unknown = setting if is_set else self.in_header
            cause = (
                f"{unknown!r} is not a time zone" if unknown else "the file does not say which zone its times are in"
            )
            raise PulseError(
                f"{table.place}: {cause}. They are in the server's or the account's. "
                "Set `times_are_in` to an IANA name such as America/Denver, or to participant."
            )
        return zone

    def opening(self, table: Columns, days: Days | None = None) -> pd.Series:
        """When each survey was opened."""
        mapping, name = self.mapping, " and ".join(self.mapping.time)
        if not mapping.time_of_day:
            self._written_in(table, mapping.time)  # It has the better message for a column that is missing.
        text = joined(table, mapping.time, mapping)
        text = text[~text.str.lower().isin(["", *NO_NUMBER])]
        is_a_date = text.str.fullmatch(A_DATE)
        if mapping.time_of_day:
            table.refuse(
                ~is_a_date & text.str.contains(":"),
                lambda row: f"{name} is {text[row]!r:.60}, which has a time of its own. Remove `time_of_day`.",
            )
            return self._on_its_date(table, mapping.time_of_day, days)
        if is_a_date.all() and (text.nunique() > 1 or not text.str.contains(":").any()):
            table.refuse(
                is_a_date,
                lambda row: (
                    f"{name} is {text[row]!r:.60}, a date with no time. Give the mapping the earliest time at which "
                    'a survey could be opened, as in `time_of_day: "20:30"`.'
                ),
            )
        times = self.read(table, mapping.time, days)
        if mapping.duration:
            return times - _survey_durations(self.mapping, table.where(times.notna())).reindex(times.index)
        return times - mapping.takes if mapping.time_means == "submitted" else times

    def _on_its_date(self, table: Columns, clock: str, days: Days | None = None) -> pd.Series:
        self.local.add(name := self.mapping.time[0])
        dates = self.dates(table, name, days).to_frame("date")
        return Stream(shape="daily", known_at=clock).daily_known_in(dates, self.zones)

    def ends(self, table: Columns, opened: pd.Series) -> list[pd.Series]:
        """Each time at which the file or the mapping says that its surveys were finished."""
        mapping = self.mapping
        ends = [self.read(table, mapping.answered_at)] if mapping.answered_at else self._platforms_ends(table)
        if mapping.time_of_day:
            return [*ends, self._on_its_date(table, "24:00")]
        if mapping.duration:
            return [*ends, opened + _survey_durations(self.mapping, table.where(opened.notna()))]
        return [*ends, opened + mapping.takes] if mapping.takes else ends

    def _platforms_ends(self, table: Columns) -> list[pd.Series]:
        """For each row, from the first column of `ends_if_there` that has one."""
        ends = []
        for name in (name for name in self.mapping.ends_if_there if name in table):
            times = self.read(table.where(~table.codes(name).isin(NO_TIME)), (name,)).reindex(table.index)
            ends.append(times)
            table = table.where(times.isna())
        return ends

    def sending(self, table: Columns, days: Days | None) -> pd.Series:
        """When each prompt was first sent. That there will be a reminder is not known then, so its time is not used."""
        mapping = self.mapping
        times = self.read(table, mapping.sent, days)
        if mapping.reminder_of:
            is_a_reminder = ~table.codes(mapping.reminder_of).isin(NO_TIME) & times.notna()
            first = self.read(table.where(is_a_reminder), (mapping.reminder_of,), days)
            times = times.mask(is_a_reminder, first.reindex(times.index))
        return times


def joined(table: Columns, columns: tuple[str, ...], mapping: Mapping) -> pd.Series:
    text = cleaned(table, columns[0], mapping)
    for more in columns[1:]:
        # A spreadsheet may keep a date as its midnight.
        text = (text.str.replace(r"[ T]00:00(:00)?$", "", regex=True) + " " + cleaned(table, more, mapping)).str.strip()
    # A prompt that was missed has its date, and no clock time of opening. So has a night with no record.
    may_lack_a_clock = (mapping.sent or mapping.stream) and len(columns) > 1
    return text.mask(cleaned(table, columns[-1], mapping) == "", "") if may_lack_a_clock else text


def is_a_clock(table: Columns, columns: tuple[str, ...], mapping: Mapping) -> bool:
    """Whether they give times of day with no date."""
    return len(columns) == 1 and bool(cleaned(table, columns[0], mapping).str.fullmatch(A_CLOCK).any())


def _zone_of(name: str) -> str | None:
    """An IANA name, or a fixed offset, as pandas takes it."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        return f"UTC{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    return "UTC" if name == "Z" else name if is_timezone(name) else None


def _survey_durations(mapping: Mapping, table: Columns) -> pd.Series:
    """An answered survey needs one. Timed by its end, it would show a model the time in which it was answered."""
    lengths = durations(table, mapping, usually_under_s=3600)
    columns = [mapping.long.answer] if mapping.long else mapping.wanted_columns
    answers = pd.concat([cleaned(table, column, mapping) for column in columns], axis="columns")
    table.refuse(
        lengths.isna() & (answers != "").any(axis="columns"),
        f"{mapping.duration} is empty, so the survey's opening is not known. Fill it in, or remove the row.",
    )
    return lengths


SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}
SPELT = {"ms": r"ms|msecs?|millis\w*", "s": r"s|secs?|seconds?", "min": r"m|mins?|minutes?", "h": r"h|hrs?|hours?"}
A_WEEK_S, LONGEST_S = 7 * 86_400, 365 * 86_400
UNIT_FIX = "Set `duration_unit` to ms, s, min or h."


def durations(table: Columns, mapping: Mapping, usually_under_s: int) -> pd.Series:
    """Numbers are seconds, unless the mapping says otherwise. A file that speaks against their unit is refused."""
    name, unit = str(mapping.duration), mapping.duration_unit or "s"
    text = cleaned(table, name, mapping)
    is_clock = text.str.fullmatch(r"\d+:[0-5]\d(:[0-5]\d)?(\.\d+)?")
    is_short = is_clock & (text.str.count(":") == 1)
    table.refuse(
        is_short & (unit not in ("min", "h")),
        lambda row: f"{name} is {text[row]}. Set `duration_unit: min` if that is minutes and seconds, or h for hours.",
    )
    in_full = text.mask(is_short, text + ":00" if unit == "h" else "0:" + text)
    numbers = table.with_columns({name: text.mask(is_clock, "")}).number(
        name, 0, LONGEST_S / SECONDS[unit], fix=UNIT_FIX
    )

    others = "|".join(spelt for other, spelt in SPELT.items() if other != unit)
    for column in table.frame.filter(regex=rf"^({re.escape(name)}_?|duration_?|time_?)?units?$"):
        says_otherwise = table.text(column).str.lower().replace("m", "").str.fullmatch(others) & numbers.notna()
        table.refuse(says_otherwise, f"its column of units says that {name} is not in {unit}. {UNIT_FIX}")
    if not mapping.duration_unit:
        is_named = re.search(rf"(^|[\W_]|duration|time|in)({others})\W*$|minutes|hours|millis", name) and len(name) > 1
        table.refuse(numbers.notna() & bool(is_named), f"by its name, {name} is not in seconds. {UNIT_FIX}")
        typical = numbers.median()
        is_too_long = typical > A_WEEK_S or (typical > usually_under_s and numbers.count() > 2)
        table.refuse(numbers.notna() & is_too_long, f"as seconds, {name} is mostly far too long. {UNIT_FIX}")
    lengths = pd.to_timedelta((numbers * SECONDS[unit]).round(3), unit="s")
    return lengths.fillna(pd.to_timedelta(in_full.where(is_clock))).dt.as_unit("us")
