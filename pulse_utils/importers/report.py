"""What an import did with every row."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from pulse_utils.study import Study

SHOWN = 10


class Report:
    """Counts by source, which is a file or a table. A row that is not dropped counts as kept."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.unmatched: set[str] = set()
        self._read: Counter[str] = Counter()
        self._dropped: dict[str, Counter[str]] = defaultdict(Counter)
        self._unknown: dict[str, set[str]] = defaultdict(set)

    def read(self, source: str, n: int) -> None:
        self._read[source] += n

    def count(self, source: str, reason: str, n: int) -> None:
        self._dropped[source][reason] += int(n)

    def drop(self, source: str, reason: str, rows: pd.DataFrame, unwanted: pd.Series) -> pd.DataFrame:
        """The other rows."""
        self.count(source, reason, unwanted.sum())
        return rows[~unwanted]

    def drop_unknown(self, source: str, rows: pd.DataFrame, codes: pd.Series, known: Iterable[str]) -> pd.DataFrame:
        is_unknown = ~codes.isin(list(known))
        self.unknown(source, codes[is_unknown])
        return self.drop(source, "with an unknown code", rows, is_unknown)

    def unknown(self, source: str, codes: Iterable[str]) -> None:
        self._unknown[source] |= set(codes)

    def add(self, other: "Report") -> None:
        self.notes += other.notes
        self.unmatched |= other.unmatched
        self._read.update(other._read)
        for source in other._read:
            self._dropped[source].update(other._dropped[source])
            self._unknown[source] |= other._unknown[source]

    def text(self, study: Study | None = None) -> str:
        lines = []
        for source, n in self._read.items():
            dropped = +self._dropped[source]
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())
            lines.append(f"{source}: {n:,} rows read, {n - dropped.total():,} kept, {dropped.total():,} dropped")
            lines[-1] += f" ({reasons})." if reasons else "."
            lines += [f"  Unknown codes: {listed(self._unknown[source])}."] if self._unknown[source] else []
        lines += [f"Unmatched ids, left out: {listed(self.unmatched)}."] if self.unmatched else []
        return "\n".join([*lines, *dict.fromkeys(self.notes), *(coverage(study) if study else [])])


def listed(names: Iterable[str]) -> str:
    names = sorted(names)
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(f"{name!r:.50}" for name in names[:SHOWN]) + more


def coverage(study: Study) -> list[str]:
    """What the whole study holds, and whose surveys and sensing do not meet."""
    lines, people = ["Coverage, in days of UTC:"], {}
    for name, rows in {"surveys": study.surveys, **study.sensing}.items():
        people[name] = set(rows["participant_id"])
        if len(rows):
            day = rows["start" if "start" in rows else "time"].dt.floor("D")
            days = day.groupby(rows["participant_id"]).nunique()
            lines.append(
                f"  {name}: {len(rows):,} rows of {len(days)} of {len(study.participants)} people, on a median of "
                f"{days.median():g} days each, from {day.min():%Y-%m-%d} to {day.max():%Y-%m-%d}"
            )
    lines += [f"  diaries: {(study.surveys['diary'] != '').sum():,}"] if len(study.surveys) else []
    answered, sensed = people.pop("surveys"), set().union(*people.values())
    if answered and sensed:
        lines += (
            [f"Unmatched ids with surveys and no sensing: {listed(answered - sensed)}."] if answered - sensed else []
        )
        lines += (
            [f"Unmatched ids with sensing and no surveys: {listed(sensed - answered)}."] if sensed - answered else []
        )
        if answered - sensed and sensed - answered:
            lines.append("If some are the same people, join them with `ids` or `participants`, in a new study folder.")
    return lines
