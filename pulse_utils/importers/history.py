"""What a study folder keeps of its imports: how their times were read, the spans they covered, and their counts.

Read in another way, rows that are stored would come in again at other times.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.files import file_digest, no_formula
from pulse_utils.importers.mapping import Mapping
from pulse_utils.importers.report import Report
from pulse_utils.importers.roster import Roster
from pulse_utils.importers.spans import AWAY, HOME, as_spans, united
from pulse_utils.study import Study
from pulse_utils.study.folder import table_files
from pulse_utils.study.reading import Columns, File, read_table, read_text

HISTORY, SPANS, COUNTS = "imports.json", "import_spans.parquet", "import_counts.csv"
# Added later, these settle what was not in doubt, and change no time.
SETTLING = {"date_order", "excel_dates", "repeated_hour", "duration_unit"}
TIMING = {"time", "time_means", "takes", "duration", "times_are_in", "offset_s", *SETTLING}
TIMING |= {"wall_clock", "sent", "reminder_of", "start", "date", "time_of_day"}
TWICE = "Import into a new folder."


class History:
    def __init__(self, folder: Path, before: Study | None) -> None:
        self.folder = folder
        try:
            self.files: dict[str, Any] = json.loads(read_text(folder / HISTORY)) if (folder / HISTORY).is_file() else {}
        except json.JSONDecodeError:
            raise PulseError(f"{folder / HISTORY}: it is damaged. Delete it.") from None
        self.spans = self._by_hand = as_spans()
        self._is_new = before is None  # also if its tables were removed
        if before is None:
            return
        # Tables that left no spans may have had local times: those written by hand, or imported by release 2587889.
        zones = as_spans(
            before.participants[["participant_id"]].assign(stream="", zone=before.participants["timezone"])
        )
        tables = table_files(folder)
        if any(tables[name].suffix.lower() == ".csv" for name in tables.keys() - {"participants"}):
            self._by_hand = zones
        if (folder / SPANS).is_file():
            spans = as_spans(read_table(folder / SPANS, []))
            still_there = ["", *before.sensing, *(["surveys", AWAY, HOME] if len(before.surveys) else [])]
            self.spans = spans[spans["stream"].isin(still_there)]
        elif self.files:
            self.spans = zones

    def refuse_new_zones(self, roster: Roster) -> None:
        local = as_spans(self.spans, self._by_hand).query("zone != ''")
        now = roster.zones(local["participant_id"])
        for row in local.index[local["zone"] != now]:
            raise PulseError(
                f"timezone: that of {local['participant_id'][row]} is now {now[row]}, but their rows in {self.folder} "
                f"were read in {local['zone'][row]}. They would move, or be there twice. {TWICE}"
            )

    def refuse_new_clocks(self, spans: pd.DataFrame) -> None:
        """A running study's exports have another name and content each day, so this goes by whose rows they hold."""
        key = ["participant_id", "stream"]
        read = spans[~spans["stream"].isin([AWAY, HOME])]
        both = read.merge(self.spans, on=key, suffixes=("", "_then")).query("first <= last_then and first_then <= last")
        tables = both[["table", "table_then"]].to_numpy()
        both = both.loc[[not set(now.split()).isdisjoint(then.split()) for now, then in tables]]
        both = both.assign(is_same=both["clock"] == both["clock_then"])
        is_known = both.groupby([*key, "clock"])["is_same"].transform("any")
        for person, stream, now, then in both.loc[~is_known, [*key, "clock", "clock_then"]].to_numpy():
            raise PulseError(
                f"The mapping: {stream} of {person} were imported with {then}, and not with {now}. They would be there "
                f"twice. {TWICE}"
            )

    def add(self, *spans: pd.DataFrame) -> None:
        self.spans = united(as_spans(self.spans, *spans), ["participant_id", "stream", "table", "clock", "zone"])

    def add_files(self, tables: list[tuple[Mapping, list[File]]]) -> None:
        before = dict(self.files)
        for mapping, paths in tables:
            timing = mapping.model_dump(mode="json", include=TIMING)
            # One file may hold several tables.
            part = mapping.stream or (mapping.sheet if len(tables) > 1 else None)
            for path in paths:
                content = file_digest(path)  # type: ignore[arg-type]
                key = f"{path.name}: {part}" if part else path.name
                for name, earlier in before.items():
                    is_the_same = name == key or (earlier["sha256"] == content and earlier.get("part") == part)
                    if is_the_same and (changed := _changed(earlier["timing"], timing, mapping)):
                        raise PulseError(
                            f"{path}: it was imported with another `{changed[0]}`, so its "
                            f"{'rows' if mapping.stream else 'surveys'} would be there twice. {TWICE} "
                            "If it is another export with the same name, rename it."
                        )
                self.files[key] = {"sha256": content, "timing": timing} | ({"part": part} if part else {})

    def contents(self, report: Report, has_changed: bool) -> dict[str, str | bytes]:
        """The files to write. An import that changes nothing is not counted again."""
        files: dict[str, str | bytes] = {SPANS: self.spans.to_parquet(index=False)}
        if self.files:
            files[HISTORY] = json.dumps(self.files, indent=2, sort_keys=True) + "\n"
        path = self.folder / COUNTS
        goes_on = path.is_file() and not self._is_new
        if has_changed or not goes_on:
            earlier = read_table(path, ["import"]) if goes_on else pd.DataFrame(columns=["import"])
            number = int(max([0, *Columns(str(path), earlier).number("import", required=True)])) + 1
            counts = pd.concat([earlier, report.counts().map(no_formula).assign(**{"import": number}).astype("str")])
            files[COUNTS] = counts.to_csv(index=False, lineterminator="\n")
        return files


def _changed(earlier: dict[str, Any], timing: dict[str, Any], mapping: Mapping) -> list[str]:
    then, now = ({one: _said(own.get(one)) for one in timing} for own in (earlier, timing))
    changed = [one for one in timing if then[one] != now[one] and (then[one] or one not in SETTLING)]
    if not (mapping.stream or then["takes"] or then["duration"]):
        # The surveys have the file's own times, so they are found again even if those are their ends.
        return [one for one in changed if one not in ("takes", "duration", "time_means")]
    return changed


def _said(setting: object) -> object:
    return None if not setting or setting == "0min" else setting
