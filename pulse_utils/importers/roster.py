"""Who is who: from an export's ids to participants, with their zones, platforms and profiles."""

from collections import defaultdict

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.mapping import Mapping, MappingError
from pulse_utils.importers.report import Report
from pulse_utils.study.reading import Columns, on_the_wall
from pulse_utils.study.reading.times import Days
from pulse_utils.study.tables import own_zones


class Roster:
    """`id_column` is where the mapping's participants file has this export's ids, if they differ from the study's."""

    def __init__(
        self, mapping: Mapping, id_column: str, known: pd.DataFrame, zone: str | None, withdrawn: set[str]
    ) -> None:
        self._mapping, self._zone, self._withdrawn = mapping, mapping.timezone or zone, withdrawn
        self._owners = dict(mapping.ids)
        self._listed: set[str] = set()
        self._platforms: dict[str, str] = {}
        self.facts: dict[str, dict[str, str]] = defaultdict(dict)
        for person, row in known.set_index("participant_id").to_dict("index").items():
            self.facts[person] = {name: value for name, value in row.items() if value}
        self.notes: list[str] = []
        if mapping.participants:
            table = Columns.read(mapping.participants, ["participant_id"], mapping.encoding)
            self.notes = table.encoding_note()
            self._read(table, id_column)

    def _read(self, table: Columns, id_column: str) -> None:
        people = table.text("participant_id", required=True)
        self._listed = set(people)
        columns = {name: table.text(name) for name in (*self._mapping.profile, *self._mapping.groups) if name in table}
        for name, values in (columns | {"timezone": own_zones(table)}).items():
            self.learn(table, people, name, values)
        platforms = table.choice("platform", ("android", "ios")) if table.has_optional("platform") else None
        aliases = table.text(id_column).str.split(r"[;,\s]+").explode() if id_column in table else people
        for row, alias in aliases[aliases != ""].items():
            if id_column in table and self._owners.setdefault(alias, people[row]) != people[row]:
                raise PulseError(f"{table.place}, row {row}: {alias} also belongs to {self._owners[alias]}. Fix one.")
            if platforms is not None and platforms[row]:
                # Of a row with several phones, it may not hold for each.
                self._platforms[alias if (aliases.index == row).sum() == 1 else people[row]] = platforms[row]
                self.facts[people[row]].setdefault("platform", platforms[row])

    def learn(self, table: Columns, people: pd.Series, name: str, values: pd.Series) -> None:
        """A column that says one thing of each person."""
        given = values[(values != "") & people.notna() & ~people.isin(self._withdrawn)]
        table.refuse(
            given != given.groupby(people).transform("first"),
            lambda row: (
                f"{name} differs from an earlier row of {people[row]}. A profile must hold from the start, or it "
                "could show the future. Keep one value, or take the column from a file of `participants`."
            ),
        )
        for person, value in given.groupby(people).first().items():
            self.facts[person][name] = value

    def participants(self, ids: pd.Series, report: Report, source: str) -> pd.Series:
        """Each row's participant. Rows of nobody, and of those who withdrew, are left out and counted."""
        # An export may use a participant's own id, and a table of other ids then does not apply to it.
        owners = {person: person for person in [*self.facts, *self._listed, *self._owners.values()]} | self._owners
        people = ids.map(owners) if self._owners or self._listed else ids.mask(ids == "")
        unmatched = ids[people.isna() & (ids != "")]
        report.unmatched |= set(unmatched)
        report.count(source, "with no id", (ids == "").sum())
        report.count(source, "with an unmatched id", len(unmatched))
        return (
            report.drop(source, "of people who withdrew", people, people.isin(self._withdrawn)).dropna().astype("str")
        )

    def refuse_doubles(self, people: set[str], stored: set[str]) -> None:
        """One person under two ids would be their own peer. Two people must never be joined on a guess."""
        said = {*self._listed, *self._owners.values()}
        for alias in sorted((self._owners.keys() & stored) - said):
            if self._owners[alias] in people:
                raise PulseError(
                    f"The study has rows of {alias!r}, who is now listed as {self._owners[alias]!r}. Those rows would "
                    "be there under both ids. Import into a new folder."
                )
        alike = defaultdict(set)
        for person in people | stored:
            alike[person.casefold()].add(person)
        for ids in sorted(alike.values(), key=min):
            if len(ids) > 1 and ids & people and not ids <= said:
                raise PulseError(
                    f"The ids {listed(ids)} differ only in letter case. If they are one person, give both the id "
                    "that the study has, or either, in `ids` or `participants`. If they are two, list both there. "
                    "Either way, list everyone else too."
                )

    def is_listed(self, alias: str) -> bool:
        return alias in self._owners or alias in self._listed

    def lists_any(self, ids: pd.Series) -> bool:
        return bool(ids.isin(self._owners).any())

    def platform(self, alias: str) -> str | None:
        """As far as the user has said, of a phone or a person."""
        return self._mapping.platforms.get(alias) or self._platforms.get(alias)

    def zones(self, people: pd.Series) -> pd.Series:
        zones = {person: self.facts.get(person, {}).get("timezone", self._zone) for person in people.unique()}
        if None in zones.values():
            raise MappingError(
                "timezone: the study has none yet, and days are local. Give a mapping (--mapping FILE) with a line "
                "such as `timezone: America/New_York`."
            )
        return people.map(zones).astype("str")

    @property
    def days(self) -> Days | None:
        first, last = self._mapping.first_day, self._mapping.last_day
        return (pd.Timestamp(first or "1990-01-03"), pd.Timestamp(last or "2199-12-29")) if first or last else None

    def outside_the_study(self, people: pd.Series, times: pd.Series) -> pd.Series:
        """`times` may also be dates."""
        if self.days is None:
            return times.isna()
        local = on_the_wall(times, self.zones(people)) if times.dt.tz else times
        return ~local.dt.floor("D").between(*self.days)

    def table(self, people: set[str]) -> pd.DataFrame:
        rows = [{"participant_id": person} | self.facts.get(person, {}) for person in sorted(people)]
        columns = dict.fromkeys(["participant_id", *(name for row in rows for name in row)])
        return pd.DataFrame(rows, columns=list(columns), dtype="str").fillna("")
